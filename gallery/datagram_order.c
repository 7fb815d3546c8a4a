/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The bug: the server allows for lost and repeated updates, but takes the one that arrived last
 * for the newest. Datagrams can overtake each other.
 */
#include <inttypes.h>

#include "side.h"

static void client(struct side *side)
{
	for (unsigned int i = 0; i < MESSAGES; i++) {
		side->out[i].value = i;
		post(side, i, NULL);
	}
	for (unsigned int i = 0; i < MESSAGES; i++)
		next_success(side);
}

static void server(struct side *side)
{
	uint64_t version = 0;
	struct ibv_wc wc;

	for (bool last_round = false; !last_round;) {
		last_round = peer_waits(side);
		while (poll_once(side, &wc)) {
			uint64_t update = side->in[wc.wr_id].value;

			if (wc.status)
				die("a receive failed: %s", ibv_wc_status_str(wc.status));
			if (side->fixed && update < version)
				continue;
			if (update < version)
				die("the state went back from version %" PRIu64 " to %" PRIu64, version,
				    update);
			version = update;
		}
	}
}

int main(int argc, char **argv)
{
	return run_sides(&(struct program){ IBV_QPT_UD, 0, client, server }, argc, argv);
}
