/* SPDX-License-Identifier: BSD-3-Clause */
/* The packets that an event stands for, as the InfiniBand transport would put them on a wire. */
#ifndef IBMOCK_CLI_WIRE_H
#define IBMOCK_CLI_WIRE_H

#include "cli/printable.h"
#include "hca/tap.h"
#include "trace/events.h"

#define WIRE_MAX_HEADERS 48
#define WIRE_MAX_MTU_SHIFT 14

struct wire_packet {
	uint32_t payload; /* with its padding */
	uint32_t header_size;
	uint8_t headers[WIRE_MAX_HEADERS]; /* the BTH and those that follow it */
};

uint32_t wire_message_packets(const struct ibmock_event *event);

/* The rest takes only events of packets and NAKs that pass this. */
bool wire_is_sound(const struct ibmock_event *event);

static inline bool wire_carries(const struct ibmock_event *event)
{
	return event->kind <= IBMOCK_EVENT_NAK;
}

uint32_t wire_count(const struct ibmock_event *event);
uint32_t wire_psn(const struct ibmock_event *event, uint32_t index);
uint32_t wire_payload(const struct ibmock_event *event, uint32_t index);
void wire_build(const struct ibmock_event *event, uint32_t index, struct wire_packet *packet);
/* Such as "write 8192 B, PSN 5-12". */
struct phrase wire_describe(const struct ibmock_event *event);
/* Why the packets did not arrive, or NULL. */
const char *wire_loss(const struct ibmock_event *event);

/* Writes a number in network order, and returns the end. */
uint8_t *wire_put(uint8_t *at, uint64_t value, unsigned int size);

#endif
