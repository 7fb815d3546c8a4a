/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The bug: after RETRY_EXC_ERR the client reconnects and repeats its deposit. That status does not
 * say that the request was lost: it may have been executed, and only its answer lost.
 * Like much failover code, the client keeps its retry count low to notice a dead path soon.
 */
#include <inttypes.h>
#include <sys/socket.h>

#include "side.h"

enum {
	DONE,
	RECONNECT
};

static void ask(struct side *side, char what)
{
	if (send(side->socket, &what, 1, MSG_NOSIGNAL) != 1)
		die("the server has gone");
}

static bool deposit(struct side *side, uint64_t balance)
{
	/* Compare-and-swap does nothing the second time. */
	struct ibv_send_wr wr = {
		.opcode = side->fixed ? IBV_WR_ATOMIC_CMP_AND_SWP : IBV_WR_ATOMIC_FETCH_AND_ADD,
		.wr.atomic = { side->peer.memory, side->fixed ? balance : 1, balance + 1, side->peer.rkey },
	};
	enum ibv_wc_status status;

	post(side, 0, &wr);
	status = next_completion(side).status;
	if (status && status != IBV_WC_RETRY_EXC_ERR)
		die("a deposit failed: %s", ibv_wc_status_str(status));
	return !status;
}

static void client(struct side *side)
{
	for (unsigned int i = 0; i < MESSAGES; i++) {
		while (!deposit(side, i)) {
			ask(side, RECONNECT);
			reconnect(side);
		}
	}
	ask(side, DONE);
}

static void server(struct side *side)
{
	char what;

	while (recv(side->socket, &what, 1, 0) == 1 && what == RECONNECT)
		reconnect(side);
	if (side->out[0].value != MESSAGES)
		die("%d deposits of 1 came to %" PRIu64, MESSAGES, side->out[0].value);
}

int main(int argc, char **argv)
{
	return run_sides(&(struct program){ IBV_QPT_RC, 1, client, server }, argc, argv);
}
