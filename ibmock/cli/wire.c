// SPDX-License-Identifier: BSD-3-Clause
#include "cli/wire.h"

#include <endian.h>
#include <infiniband/opcode.h>

enum header {
	DETH = BIT(0),
	RETH = BIT(1),
	ATOMIC_ETH = BIT(2),
	AETH = BIT(3),
	ATOMIC_ACK_ETH = BIT(4),
	IMM = BIT(5),
	IETH = BIT(6),
};

enum position {
	FIRST,
	MIDDLE,
	LAST,
	ONLY
};

/* How one kind of message is cut into packets. */
struct form {
	uint8_t opcode[4];	   /* by position, without the transport's bits */
	uint8_t at_first, at_last; /* headers */
	bool payload;
};

#define SPLIT(name, suffix)                                                                              \
	{                                                                                                \
		IBV_OPCODE_##name##_FIRST, IBV_OPCODE_##name##_MIDDLE, IBV_OPCODE_##name##_LAST##suffix, \
			IBV_OPCODE_##name##_ONLY##suffix                                                 \
	}

static const struct form requests[IBMOCK_OPS] = {
	[IBV_WR_SEND] = { SPLIT(SEND, ), 0, 0, true },
	[IBV_WR_SEND_WITH_IMM] = { SPLIT(SEND, _WITH_IMMEDIATE), 0, IMM, true },
	[IBV_WR_SEND_WITH_INV] = { { IBV_OPCODE_SEND_FIRST, IBV_OPCODE_SEND_MIDDLE, 0x16, 0x17 },
				   0,
				   IETH,
				   true },
	[IBV_WR_RDMA_WRITE] = { SPLIT(RDMA_WRITE, ), RETH, 0, true },
	[IBV_WR_RDMA_WRITE_WITH_IMM] = { SPLIT(RDMA_WRITE, _WITH_IMMEDIATE), RETH, IMM, true },
	[IBV_WR_RDMA_READ] = { { [ONLY] = IBV_OPCODE_RDMA_READ_REQUEST }, RETH, 0, false },
	[IBV_WR_ATOMIC_CMP_AND_SWP] = { { [ONLY] = IBV_OPCODE_COMPARE_SWAP }, ATOMIC_ETH, 0, false },
	[IBV_WR_ATOMIC_FETCH_AND_ADD] = { { [ONLY] = IBV_OPCODE_FETCH_ADD }, ATOMIC_ETH, 0, false },
};
static const struct form read_response = { SPLIT(RDMA_READ_RESPONSE, ), AETH, AETH, true };
static const struct form atomic_response = {
	{ [ONLY] = IBV_OPCODE_ATOMIC_ACKNOWLEDGE }, AETH | ATOMIC_ACK_ETH, 0, false
};
static const struct form acknowledgement = { { [ONLY] = IBV_OPCODE_ACKNOWLEDGE }, AETH, 0, false };

#define AETH_ACK 0x1f /* with no credit count */
#define AETH_RNR 0x20
#define AETH_NAK 0x60

static const struct form *form_of(const struct ibmock_event *event)
{
	if (event->flow == IBMOCK_FLOW_DATA)
		return &requests[event->opcode];
	if (event->flow == IBMOCK_FLOW_ACK)
		return &acknowledgement;
	return event->opcode == IBV_WR_RDMA_READ ? &read_response : &atomic_response;
}

uint32_t wire_message_packets(const struct ibmock_event *event)
{
	return event->length ? ((event->length - 1) >> event->mtu_shift % 32) + 1 : 1;
}

bool wire_is_sound(const struct ibmock_event *event)
{
	if (event->opcode >= IBMOCK_OPS || !requests[event->opcode].opcode[ONLY] ||
	    event->flow > IBMOCK_FLOW_RESPONSE || event->mtu_shift < 8 ||
	    event->mtu_shift > WIRE_MAX_MTU_SHIFT)
		return false;
	if (event->kind == IBMOCK_EVENT_NAK)
		return event->flow == IBMOCK_FLOW_ACK;
	if (event->outcome > IBMOCK_DISCARDED)
		return false;
	return !form_of(event)->payload ||
	       (event->count && (uint64_t)event->first + event->count <= wire_message_packets(event));
}

uint32_t wire_count(const struct ibmock_event *event)
{
	return form_of(event)->payload ? event->count : 1;
}

uint32_t wire_psn(const struct ibmock_event *event, uint32_t index)
{
	return (event->psn + index) & IBMOCK_PSN_MASK;
}

uint32_t wire_payload(const struct ibmock_event *event, uint32_t index)
{
	uint64_t before = (uint64_t)(event->first + index) << event->mtu_shift;

	return form_of(event)->payload ? min_u64(1U << event->mtu_shift, event->length - before) : 0;
}

uint8_t *wire_put(uint8_t *at, uint64_t value, unsigned int size)
{
	while (size--)
		*at++ = value >> (size * 8);
	return at;
}

static uint8_t *put_extended(uint8_t *at, const struct ibmock_event *event, unsigned int headers)
{
	bool adds = event->opcode == IBV_WR_ATOMIC_FETCH_AND_ADD;

	if (headers & DETH) {
		at = wire_put(at, event->key, 4);
		at = wire_put(at, event->qpn & 0xffffff, 4);
	}
	if (headers & (RETH | ATOMIC_ETH)) {
		at = wire_put(at, event->remote_addr, 8);
		at = wire_put(at, event->key, 4);
	}
	if (headers & RETH)
		at = wire_put(at, event->length, 4);
	if (headers & ATOMIC_ETH) {
		at = wire_put(at, adds ? event->compare_add : event->swap, 8);
		at = wire_put(at, adds ? 0 : event->compare_add, 8);
	}
	if (headers & AETH) {
		at = wire_put(at, event->kind == IBMOCK_EVENT_NAK ? event->outcome : AETH_ACK, 1);
		at = wire_put(at, event->imm, 3);
	}
	if (headers & ATOMIC_ACK_ETH)
		at = wire_put(at, event->swap, 8);
	if (headers & (IMM | IETH))
		at = wire_put(at, headers & IMM ? be32toh(event->imm) : event->imm, 4);
	return at;
}

/* SRD's own format is not public. Its sends are shown as UD's, and the rest as RC's. */
static uint8_t transport_bits(const struct ibmock_event *event)
{
	if (event->transport == IBMOCK_UC)
		return IBV_OPCODE_UC;
	if (event->transport == IBMOCK_RC || event->flow != IBMOCK_FLOW_DATA ||
	    ibmock_ops[event->opcode].remote)
		return IBV_OPCODE_RC;
	return wire_message_packets(event) == 1 ? IBV_OPCODE_UD : IBV_OPCODE_RC;
}

void wire_build(const struct ibmock_event *event, uint32_t index, struct wire_packet *packet)
{
	const struct form *form = form_of(event);
	uint32_t number = event->first + index, size = wire_payload(event, index), pad = -size & 3;
	bool first = !form->payload || !number,
	     last = !form->payload || number + 1 == wire_message_packets(event);
	bool request = event->flow == IBMOCK_FLOW_DATA;
	bool solicits = request && last && event->flags & IBMOCK_EVENT_SOLICITED;
	uint8_t transport = transport_bits(event), *at = packet->headers;

	packet->payload = size + pad;
	at = wire_put(at, transport | form->opcode[first ? (last ? ONLY : FIRST) : (last ? LAST : MIDDLE)],
		      1);
	at = wire_put(at, solicits << 7 | 1 << 6 /* migrated */ | pad << 4, 1);
	at = wire_put(at, 0xffff /* P_Key */, 2);
	at = wire_put(at, (request ? event->peer_qpn : event->qpn) & 0xffffff, 4);
	at = wire_put(at, (request && last && transport == IBV_OPCODE_RC) << 7 /* asks for an ACK */, 1);
	at = wire_put(at, wire_psn(event, index), 3);
	at = put_extended(at, event,
			  (transport == IBV_OPCODE_UD ? DETH : 0) | (first ? form->at_first : 0) |
				  (last ? form->at_last : 0));
	packet->header_size = at - packet->headers;
}

static struct phrase nak_name(uint8_t syndrome)
{
	static const char *const codes[] = { "PSN sequence error", "invalid request", "remote access error",
					     "remote operational error" };
	unsigned int code = syndrome - AETH_NAK;

	if ((syndrome & AETH_NAK) == AETH_RNR)
		return phrase("RNR NAK");
	return code < ARRAY_SIZE(codes) ? phrase("NAK, %s", codes[code]) : phrase("NAK 0x%x", syndrome);
}

struct phrase wire_describe(const struct ibmock_event *event)
{
	const struct ibmock_op *op = &ibmock_ops[event->opcode];
	uint32_t count = wire_count(event);
	struct phrase what;

	if (event->kind == IBMOCK_EVENT_NAK)
		what = nak_name(event->outcome);
	else if (event->flow == IBMOCK_FLOW_ACK)
		what = phrase("ACK");
	else if (event->flow == IBMOCK_FLOW_RESPONSE)
		what = phrase("%s response", op->name);
	else
		what = phrase("%s %u B", op->name, op->kind == IBMOCK_OP_ATOMIC ? 8 : event->length);
	return phrase("%s, PSN %u%s%s", what.text, wire_psn(event, 0),
		      count > 1 ? phrase("\u2013%u", wire_psn(event, count - 1)).text : "",
		      event->flags & IBMOCK_EVENT_RESENT ? ", again" : "");
}

const char *wire_loss(const struct ibmock_event *event)
{
	static const char *const losses[] = {
		[IBMOCK_DROPPED] = "dropped",
		[IBMOCK_UNHEARD] = "not heard",
		[IBMOCK_DISCARDED] = "out of sequence",
	};

	return event->kind == IBMOCK_EVENT_PACKETS ? losses[event->outcome] : NULL;
}
