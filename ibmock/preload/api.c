// SPDX-License-Identifier: BSD-3-Clause
/* The part of ibmock.h that reports. */
#pragma GCC visibility push(default)
#include "ibmock.h"
#pragma GCC visibility pop

#include <errno.h>
#include <string.h>

#include "hca/cq.h"

const char *ibmock_version(void)
{
	return PACKAGE_VERSION;
}

const char *ibmock_error(void)
{
	return ibmock_reason();
}

uint64_t ibmock_seed(void)
{
	ibmock_join();
	return ibmock_config.seed;
}

const char *ibmock_device_name(unsigned int index)
{
	return !ibmock_join() && index < ibmock_fabric->spec.count ? ibmock_fabric->devices[index].name
								   : NULL;
}

int ibmock_counter(enum ibmock_scope scope, const char *device, const char *name, uint64_t *value)
{
	struct ibmock_counters sums[IBMOCK_MAX_DEVICES] = { 0 };
	int err = ibmock_join(), only = 0;
	unsigned int counter = 0;

	if (err)
		return err;
	if (device && (only = ibmock_device_find(device)) == IBMOCK_NO_DEVICE)
		return ENODEV;
	while (counter < IBMOCK_COUNTERS && (!name || strcmp(name, ibmock_counter_names[counter]) != 0))
		counter++;
	if (counter == IBMOCK_COUNTERS)
		return ibmock_because(EINVAL, "there is no counter '%s'; ibmock(7) lists them",
				      name ? name : "");
	ibmock_control_lock();
	/* A datagram counts as received when its CQ has taken it. */
	ibmock_cqs_land();
	if (scope == IBMOCK_SCOPE_PROCESS)
		ibmock_home_count(ibmock_home, sums);
	else
		ibmock_fabric_count(sums);
	ibmock_control_unlock();
	*value = 0;
	for (int i = 0; i < IBMOCK_MAX_DEVICES; i++)
		*value += !device || i == only ? sums[i].value[counter] : 0;
	return 0;
}
