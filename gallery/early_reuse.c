/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The bug: the client fills its buffer again as soon as ibv_post_send() returns. The adapter may
 * read it at any time until the send completes, and reads it again for a retransmission.
 */
#include <inttypes.h>

#include "side.h"

static void client(struct side *side)
{
	for (unsigned int i = 0; i < MESSAGES; i++) {
		unsigned int slot = side->fixed ? i : 0;

		side->out[slot].value = i;
		post(side, slot, NULL);
	}
	for (unsigned int i = 0; i < MESSAGES; i++)
		next_success(side);
}

static void server(struct side *side)
{
	for (unsigned int i = 0; i < MESSAGES; i++) {
		uint64_t value = side->in[next_success(side).wr_id].value;

		if (value != i)
			die("message %u holds the data of message %" PRIu64, i, value);
	}
}

int main(int argc, char **argv)
{
	return run_sides(&(struct program){ IBV_QPT_RC, 7, client, server }, argc, argv);
}
