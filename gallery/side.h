/* SPDX-License-Identifier: BSD-3-Clause */
/* What the gallery's verbs programs share: a client and a server process, with one QP each. */
#ifndef GALLERY_SIDE_H
#define GALLERY_SIDE_H

#include <infiniband/verbs.h>
#include <stdbool.h>
#include <stdint.h>

#define MESSAGES 1000

/* What a UD receiver gets: a routing header, then the payload. */
struct slot {
	char header[40];
	uint64_t value;
};

struct address {
	uint64_t memory;
	uint32_t qpn, rkey, lid;
};

struct side {
	bool fixed; /* --fixed was given */
	int socket; /* to the other side */
	struct ibv_cq *cq;
	struct ibv_qp *qp;
	struct ibv_mr *mr;
	struct ibv_ah *ah;
	struct address self, peer;
	uint8_t retries;
	struct slot out[MESSAGES], in[2 * MESSAGES];
};

struct program {
	enum ibv_qp_type type;
	uint8_t retries;
	void (*client)(struct side *side);
	void (*server)(struct side *side);
};

/* Runs both sides, connected and with every slot of in[] posted, and returns the exit status. */
int run_sides(const struct program *program, int argc, char **argv);

_Noreturn void die(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Connects afresh. Both sides call it. */
void reconnect(struct side *side);
/* Returns when both sides have called it. */
void meet(struct side *side);
/* Whether the other side waits in meet(), or has ended. */
bool peer_waits(struct side *side);

/* Posts a signaled request for the value in out[slot]. wr may be NULL for a send. */
void post(struct side *side, unsigned int slot, struct ibv_send_wr *wr);
/* A receive's wr_id is its slot in in[]. */
bool poll_once(struct side *side, struct ibv_wc *wc);
/* The next completion, whatever its status; and the next, which must be a success. */
struct ibv_wc next_completion(struct side *side);
struct ibv_wc next_success(struct side *side);

#endif
