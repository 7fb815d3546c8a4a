/* SPDX-License-Identifier: BSD-3-Clause */
/* UCP workers in one process, and tagged transfers between them, for the tag-matching suite. */
#ifndef TESTS_UCP_RIG_H
#define TESTS_UCP_RIG_H

#include <setjmp.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <ucp/api/ucp.h>

#define MAX_PEERS 3

enum peer_id {
	RECEIVER,
	SENDER,
	SECOND_SENDER,
};

struct variant {
	bool caller_requests; /* the test allocates the requests, not UCX */
	const char *scheme;   /* of the rendezvous; NULL leaves UCX's default, as does a NULL threshold */
	const char *threshold;
	unsigned int senders;
};

struct rig {
	const struct variant *variant;
	ucp_context_h context;
	size_t request_size;
	ucp_worker_h workers[MAX_PEERS];
	ucp_ep_h eps[MAX_PEERS]; /* the receiver's leads to the first sender, the senders' to the receiver */
	struct transfer *transfers;
};

/* One send or receive, with its buffer. The rig frees it. */
struct transfer {
	struct rig *rig;
	struct transfer *next;
	uint8_t *data;
	size_t size;
	uint64_t id; /* a send's bytes depend on it */
	ucp_tag_t tag;
	void *request, *storage;
	bool release_in_callback, done;
	ucs_status_t status;
	ucp_tag_recv_info_t info;
};

/* cmocka fixtures: the state is a variant before, and a rig after. */
int rig_setup(void **state);
int rig_teardown(void **state);

/* Makes progress on all workers until the condition holds; fails the test if that takes too long. */
#define rig_until(rig, condition)                             \
	for (double deadline = rig_deadline(); !(condition);) \
	rig_step(rig, deadline, #condition)

double rig_deadline(void);
void rig_step(struct rig *rig, double deadline, const char *condition);

/* Returns once all that the sender has put on the wire is with the receiver. */
void rig_flush(struct rig *rig, enum peer_id from);

/* Returns once such a message waits at the receiver, unexpected. */
void rig_await_unexpected(struct rig *rig, ucp_tag_t tag, ucp_tag_t mask);

struct transfer *rig_send(struct rig *rig, enum peer_id from, size_t size, ucp_tag_t tag);
struct transfer *rig_send_sync(struct rig *rig, enum peer_id from, size_t size, ucp_tag_t tag);

/* Posts a receive, on a buffer that is marked and has guard bytes after it. */
struct transfer *rig_recv(struct rig *rig, enum peer_id at, size_t size, ucp_tag_t tag, ucp_tag_t mask);
struct transfer *rig_recv_releasing(struct rig *rig, size_t size, ucp_tag_t tag, ucp_tag_t mask);

/* Gives the request back, whether or not it has completed. */
void transfer_release(struct transfer *transfer);

void transfer_expect_status(struct transfer *transfer, ucs_status_t status);

/* Whether recv's buffer holds the bytes of send. */
bool transfer_has_bytes(const struct transfer *recv, const struct transfer *send);

/* Nothing was written from offset on. */
void transfer_expect_untouched(const struct transfer *recv, size_t offset);

/* Waits for both, then checks length, sender tag, bytes, and the rest of the buffer. */
void transfer_expect_match(struct transfer *recv, struct transfer *send);

/* Frees the finished transfers' memory early, for the scenarios that need much of it. */
void rig_clear(struct rig *rig);

#endif
