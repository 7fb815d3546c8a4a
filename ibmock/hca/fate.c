// SPDX-License-Identifier: BSD-3-Clause
/* Makes happen what the fault rules have decided for a packet. */
#include <stdlib.h>

#include "hca/try.h"

#define RESENT_WINDOW 16 /* packets that follow a lost one before the loss is noticed */

void ibmock_try_blame(struct try *try, const struct ibmock_rule *rule)
{
	char text[IBMOCK_RULE_SIZE];

	ibmock_rule_print(text, rule);
	free(try->progress->reason);
	try->progress->reason = strdup(text);
}

bool ibmock_try_lose(struct try *try, struct ibmock_run one, bool lasting)
{
	struct ibmock_progress *progress = try->progress;
	uint32_t behind = one.flow == IBMOCK_FLOW_DATA ? try->work->packets - one.first - 1 : 0;

	try_account(try, one, IBMOCK_DROPPED);
	if (behind && try->qp->transport == IBMOCK_RC && !lasting) {
		try_account(try,
			    (struct ibmock_run){ one.flow, one.first + 1, min_u64(behind, RESENT_WINDOW), 0 },
			    IBMOCK_DISCARDED);
		try_nak(try, one.first, IBMOCK_NAK_SEQUENCE);
	}
	ibmock_try_unanswered(try, IBMOCK_WAIT_LOSS, lasting);
	/* The request's last packet goes again, to ask for the answer. */
	if (one.flow != IBMOCK_FLOW_DATA) {
		progress->reply_attempt++;
		progress->sent--;
	}
	progress->attempt++;
	return false;
}

static void flip(struct try *try, uint32_t packet, uint32_t bit)
{
	struct ibmock_damage *damage = &try->progress->damage;
	uint64_t start = try_bytes_before(try, packet), size = try_bytes_before(try, packet + 1) - start;
	uint64_t *flips = size ? realloc(damage->flips, (damage->flip_count + 1) * sizeof(*flips)) : NULL;

	if (flips) {
		damage->flips = flips;
		flips[damage->flip_count++] = start * 8 + bit % (size * 8);
	}
}

bool ibmock_try_befall(struct try *try, struct ibmock_run one, const struct ibmock_fate *fate)
{
	struct ibmock_progress *progress = try->progress;

	if (!fate->duplicate && !fate->corrupt && !fate->delay_ns && !fate->scatter_us &&
	    !fate->reorder.delay_us)
		return false;
	if (fate->corrupt && one.flow == (try->work->op->answered ? IBMOCK_FLOW_RESPONSE : IBMOCK_FLOW_DATA))
		flip(try, one.first, fate->bit);
	if (fate->duplicate) {
		ibmock_qp_count(try->qp, IBMOCK_DUPLICATES, 1);
		progress->damage.duplicated = try->qp->transport == IBMOCK_UD;
	}
	if (fate->scatter_us && try->work->op->kind == IBMOCK_OP_WRITE)
		progress->damage.scatter_us = fate->scatter_us;
	if (fate->delay_ns) {
		progress->posted_ns = progress->posted_ns ? progress->posted_ns : now_ns();
		try_wait(try, IBMOCK_WAIT_DELAY, progress->posted_ns + fate->delay_ns);
	} else if (fate->reorder.delay_us && !ibmock_connected(try->qp->transport) && !progress->member) {
		progress->overtakers = fate->reorder.window ? fate->reorder.window : UINT16_MAX;
		try_wait(try, IBMOCK_WAIT_DELAY, now_ns() + fate->reorder.delay_us * NS_PER_US);
	}
	return true;
}

void ibmock_try_flip(const struct try *try, const struct iovec *list, uint64_t from, uint64_t to)
{
	const struct ibmock_damage *damage = &try->progress->damage;

	for (uint32_t i = 0; i < damage->flip_count; i++) {
		uint64_t at = damage->flips[i] / 8;
		uint8_t byte;

		if (at < from || at >= to)
			continue;
		ibmock_iov_gather(&byte, list, at, 1);
		byte ^= 1 << damage->flips[i] % 8;
		ibmock_iov_scatter(list, at, &byte, 1);
	}
}

enum ibmock_wait ibmock_try_corrupted(struct try *try, struct ibmock_delivery *delivery)
{
	uint32_t from = *delivery->placed;
	struct iovec copy[2] = { [1] = { NULL, try->work->length } };
	enum ibmock_wait wait;

	if (try->work->op->answered) {
		wait = ibmock_respond(delivery);
		ibmock_try_flip(try, delivery->local, from, *delivery->placed);
		return wait;
	}
	copy[1].iov_base = malloc(copy[1].iov_len);
	if (!copy[1].iov_base)
		return IBMOCK_WAIT_BUSY;
	ibmock_iov_gather(copy[1].iov_base, delivery->local, 0, copy[1].iov_len);
	ibmock_try_flip(try, &copy[1], 0, copy[1].iov_len);
	delivery->local = &copy[1];
	delivery->local_count = 1;
	wait = ibmock_respond(delivery);
	delivery->local = NULL;
	free(copy[1].iov_base);
	return wait;
}
