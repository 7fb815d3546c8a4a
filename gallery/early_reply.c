/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The bug: the client takes a reply as proof that its request has completed. The two completions
 * belong to different work queues, so they may come in either order.
 */
#include "side.h"

static void client(struct side *side)
{
	for (unsigned int i = 0; i < MESSAGES; i++) {
		bool sent = false, answered = false;

		post(side, i, NULL);
		while (!answered || (side->fixed && !sent)) {
			if (next_success(side).opcode == IBV_WC_SEND)
				sent = true;
			else
				answered = true;
		}
		if (!sent)
			die("request %u is freed while the adapter still owns it", i);
	}
}

static void server(struct side *side)
{
	for (unsigned int received = 0, sent = 0; sent < MESSAGES;) {
		if (next_success(side).opcode == IBV_WC_SEND)
			sent++;
		else
			post(side, received++, NULL);
	}
}

int main(int argc, char **argv)
{
	return run_sides(&(struct program){ IBV_QPT_RC, 7, client, server }, argc, argv);
}
