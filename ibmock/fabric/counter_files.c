// SPDX-License-Identifier: BSD-3-Clause
#include "fabric/counter_files.h"

#include <errno.h>
#include <string.h>

#include "fabric/service.h"
#include "fabric/sysfs.h"

#define LIFESPAN_MS 10 /* the kernel's default for hw_counters */

/* What a file can show, beyond the counters themselves. */
enum {
	ZERO = IBMOCK_COUNTERS,
	TX_WORDS,
	RX_WORDS,
	LINK_DOWNED,
	LIFESPAN,
	VALUES
};

static const struct {
	const char *name;
	unsigned int value;
} files[] = {
	{ "counters/port_xmit_data", TX_WORDS },
	{ "counters/port_rcv_data", RX_WORDS },
	{ "counters/port_xmit_packets", IBMOCK_TX_PACKETS },
	{ "counters/port_rcv_packets", IBMOCK_RX_PACKETS },
	{ "counters/link_downed", LINK_DOWNED },
	/* The mock has no physical layer, switch or congestion. */
	{ "counters/symbol_error", ZERO },
	{ "counters/link_error_recovery", ZERO },
	{ "counters/local_link_integrity_errors", ZERO },
	{ "counters/excessive_buffer_overrun_errors", ZERO },
	{ "counters/port_rcv_errors", ZERO },
	{ "counters/port_rcv_remote_physical_errors", ZERO },
	{ "counters/port_rcv_switch_relay_errors", ZERO },
	{ "counters/port_rcv_constraint_errors", ZERO },
	{ "counters/port_xmit_constraint_errors", ZERO },
	{ "counters/port_xmit_discards", ZERO },
	{ "counters/port_xmit_wait", ZERO },
	{ "counters/VL15_dropped", ZERO },
	{ "hw_counters/lifespan", LIFESPAN },
	/* mlx5's and efa's names. */
	{ "hw_counters/local_ack_timeout_err", IBMOCK_TIMEOUTS },
	{ "hw_counters/rnr_nak_retry_err", IBMOCK_RNR_NAKS },
	{ "hw_counters/duplicate_request", IBMOCK_DUPLICATES },
	{ "hw_counters/tx_pkts", IBMOCK_TX_PACKETS },
	{ "hw_counters/rx_pkts", IBMOCK_RX_PACKETS },
#define COUNTER(constant, name, meaning) { "hw_counters/" name, IBMOCK_##constant },
#include "trace/counters.def"
#undef COUNTER
};

/* Under the control lock: what this process last wrote. */
static uint64_t written[IBMOCK_MAX_DEVICES][VALUES];

/* Every file whose name holds part; with NULL, those whose value has changed. */
static void refresh(const char *part)
{
	struct ibmock_counters sums[IBMOCK_MAX_DEVICES] = { 0 };

	ibmock_fabric_count(sums);
	for (unsigned int device = 0; device < ibmock_fabric->spec.count; device++) {
		uint64_t values[VALUES] = {
			[TX_WORDS] = sums[device].value[IBMOCK_TX_BYTES] / 4,
			[RX_WORDS] = sums[device].value[IBMOCK_RX_BYTES] / 4,
			[LINK_DOWNED] = (ibmock_fabric->devices[device].port.changes + 1) / 2,
			[LIFESPAN] = LIFESPAN_MS,
		};

		for (unsigned int i = 0; i < IBMOCK_COUNTERS; i++)
			values[i] = sums[device].value[i];
		for (size_t i = 0; i < ARRAY_SIZE(files); i++)
			if (values[files[i].value] != written[device][files[i].value] ||
			    (part && strstr(files[i].name, part)))
				ibmock_sysfs_put_counter(device, files[i].name, values[files[i].value]);
		memcpy(written[device], values, sizeof(values));
	}
}

static void on_timer(struct ibmock_timer *timer)
{
	refresh(NULL);
	ibmock_timer_set(timer, now_ns() + LIFESPAN_MS * NS_PER_MS);
}

void ibmock_counter_files_touch(const char *path)
{
	static struct ibmock_timer timer = { .fire = on_timer };
	const char *counters = strstr(path, "counters"), *port = strstr(path, "/ports/1");
	int saved = errno;

	/* Whoever lists the port's directory may go on from there by relative paths. */
	if (!counters && !(port && (!strcmp(port, "/ports/1") || !strcmp(port, "/ports/1/"))))
		return;
	ibmock_control_lock();
	refresh(counters && !strstr(counters, "//") && strlen(counters) > sizeof("counters") ? counters : "");
	if (counters)
		ibmock_timer_set(&timer, now_ns() + LIFESPAN_MS * NS_PER_MS);
	ibmock_control_unlock();
	errno = saved;
}
