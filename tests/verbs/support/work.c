/* SPDX-License-Identifier: BSD-3-Clause */
/* Posts work on an endpoint, and waits for its completions and events. */
#include <poll.h>

#include "support.h"

#define MAX_PIECES 128

struct posting {
	struct op op;
	int result;
};

struct waiting {
	enum queue queue;
	unsigned int ms;
	bool found;
	struct ibv_wc wc;
	struct ibv_async_event event;
};

/* Equal pieces; the last takes the remainder. */
static void cut(const struct ep *ep, const struct op *op, struct ibv_sge *list)
{
	require(op->pieces <= MAX_PIECES);
	for (size_t i = 0; i < op->pieces; i++) {
		size_t piece = op->length / op->pieces;

		list[i] = (struct ibv_sge){
			.addr = ep->self.addr + op->offset + i * (piece + op->gap),
			.length = i + 1 < op->pieces ? piece : op->length - i * piece,
			.lkey = op->lkey ?: ep->lkey,
		};
	}
}

static void post_here(struct ep *ep, void *arg)
{
	struct posting *posting = arg;
	const struct op *op = &posting->op;
	struct ibv_sge list[MAX_PIECES];
	struct ibv_send_wr *bad = NULL;
	struct ibv_send_wr wr = { .wr_id = op->id,
				  .sg_list = list,
				  .num_sge = op->pieces,
				  .opcode = op->opcode,
				  .send_flags = op->flags,
				  .imm_data = op->imm };

	cut(ep, op, list);
	if (ep->opts.type == IBV_QPT_UD) {
		wr.wr.ud.ah = ep->ah;
		wr.wr.ud.remote_qpn = ep->peer.qpn;
		wr.wr.ud.remote_qkey = op->qkey ?: ep->peer.qkey;
	} else if (op->opcode == IBV_WR_ATOMIC_CMP_AND_SWP || op->opcode == IBV_WR_ATOMIC_FETCH_AND_ADD) {
		wr.wr.atomic.remote_addr = ep->peer.addr + op->remote;
		wr.wr.atomic.rkey = op->rkey ?: ep->peer.rkey;
		wr.wr.atomic.compare_add = op->compare_add;
		wr.wr.atomic.swap = op->swap;
	} else {
		wr.wr.rdma.remote_addr = ep->peer.addr + op->remote;
		wr.wr.rdma.rkey = op->rkey ?: ep->peer.rkey;
	}
	posting->result = ibv_post_send(ep->qp, &wr, &bad);
	require(!posting->result || bad == &wr);
}

static void recv_here(struct ep *ep, void *arg)
{
	struct posting *posting = arg;
	struct ibv_sge list[MAX_PIECES];
	struct ibv_recv_wr *bad = NULL;
	struct ibv_recv_wr wr = { .wr_id = posting->op.id, .sg_list = list, .num_sge = posting->op.pieces };

	cut(ep, &posting->op, list);
	posting->result = ep->srq ? ibv_post_srq_recv(ep->srq, &wr, &bad) : ibv_post_recv(ep->qp, &wr, &bad);
	require(!posting->result || bad == &wr);
}

int try_post(struct ep *ep, struct op op)
{
	struct posting posting = { .op = op };

	ep_call(ep, post_here, &posting, sizeof(posting));
	return posting.result;
}

int try_recv(struct ep *ep, struct op op)
{
	struct posting posting = { .op = op };

	ep_call(ep, recv_here, &posting, sizeof(posting));
	return posting.result;
}

bool wait_cq(struct ibv_cq *cq, struct ibv_wc *wc, unsigned int ms)
{
	uint64_t start = now_ms();

	for (;;) {
		uint64_t waited = now_ms() - start;
		int count = ibv_poll_cq(cq, 1, wc);

		require(count >= 0);
		if (count || waited >= ms)
			return count;
		/* A long wait leaves the core to the tests that run beside this one. */
		if (waited > 1)
			usleep(100);
	}
}

bool readable(int fd, unsigned int ms)
{
	int count = poll(&(struct pollfd){ .fd = fd, .events = POLLIN }, 1, ms);

	require(count >= 0);
	return count;
}

static void wait_wc_here(struct ep *ep, void *arg)
{
	struct waiting *wait = arg;

	wait->found = wait_cq(wait->queue == SQ ? ep->send_cq : ep->recv_cq, &wait->wc, wait->ms);
}

static void wait_event_here(struct ep *ep, void *arg)
{
	struct waiting *wait = arg;

	wait->found = readable(ep->context->async_fd, wait->ms);
	if (!wait->found)
		return;
	assert_int_equal(ibv_get_async_event(ep->context, &wait->event), 0);
	ibv_ack_async_event(&wait->event);
}

bool wait_wc(struct ep *ep, enum queue queue, struct ibv_wc *wc, unsigned int ms)
{
	struct waiting wait = { .queue = queue, .ms = ms };

	ep_call(ep, wait_wc_here, &wait, sizeof(wait));
	*wc = wait.wc;
	return wait.found;
}

bool wait_event(struct ep *ep, struct ibv_async_event *event, unsigned int ms)
{
	struct waiting wait = { .ms = ms };

	ep_call(ep, wait_event_here, &wait, sizeof(wait));
	*event = wait.event;
	return wait.found;
}

struct ibv_wc expect_wc_at(const char *file, int line, struct ep *ep, enum queue queue,
			   enum ibv_wc_status status)
{
	struct ibv_wc wc;

	if (!wait_wc(ep, queue, &wc, DEADLINE_MS))
		fail_at(file, line, "no completion; expected '%s'", ibv_wc_status_str(status));
	if (wc.status != status)
		fail_at(file, line, "request %llu ended with '%s'; expected '%s'",
			(unsigned long long)wc.wr_id, ibv_wc_status_str(wc.status),
			ibv_wc_status_str(status));
	return wc;
}

void expect_no_wc_at(const char *file, int line, struct ep *ep, enum queue queue)
{
	struct ibv_wc wc;

	if (wait_wc(ep, queue, &wc, QUIET_MS))
		fail_at(file, line, "request %llu ended with '%s'; expected no completion",
			(unsigned long long)wc.wr_id, ibv_wc_status_str(wc.status));
}

struct ibv_async_event expect_event_at(const char *file, int line, struct ep *ep, enum ibv_event_type type)
{
	struct ibv_async_event event;

	if (!wait_event(ep, &event, DEADLINE_MS))
		fail_at(file, line, "no event; expected '%s'", ibv_event_type_str(type));
	if (event.event_type != type)
		fail_at(file, line, "event '%s'; expected '%s'", ibv_event_type_str(event.event_type),
			ibv_event_type_str(type));
	return event;
}

void expect_no_event_at(const char *file, int line, struct ep *ep)
{
	struct ibv_async_event event;

	if (wait_event(ep, &event, QUIET_MS))
		fail_at(file, line, "event '%s'; expected none", ibv_event_type_str(event.event_type));
}

size_t headroom(const struct ep *ep)
{
	return ep->opts.type == IBV_QPT_UD ? GRH_BYTES : 0;
}

void expect_delivery(struct ep *from, struct ep *to)
{
	enum {
		LENGTH = 200,
		ID = 0xde11
	};
	static _Atomic uint32_t messages;
	uint32_t seed = ID + messages++;

	fill(from, 0, LENGTH, seed);
	post_recv(to, .id = ID, .length = headroom(to) + LENGTH);
	post(from, SEND, .id = ID, .length = LENGTH);
	assert_int_equal(expect_ok(from, SQ).wr_id, ID);
	assert_int_equal(expect_ok(to, RQ).wr_id, ID);
	expect_data(to, headroom(to), LENGTH, seed);
}

void expect_all_operations(struct ep *from, struct ep *to)
{
	static _Atomic uint32_t calls;
	const size_t length = 60000, second = 64 * KIB, word = 128 * KIB;
	uint32_t seed = ++calls;

	expect_delivery(from, to);
	fill(from, 0, length, seed);
	poke(to, word, seed);
	post_recv(to, .length = length);
	post(from, SEND, .length = length, .flags = 0);
	post(from, RDMA_WRITE, .length = length, .remote = second, .pieces = 3, .flags = 0);
	post(from, RDMA_READ, .offset = second, .length = length, .remote = second, .flags = 0);
	post(from, ATOMIC_FETCH_AND_ADD, .offset = word, .length = 8, .remote = word, .compare_add = 1);
	expect_ok(from, SQ);
	expect_ok(to, RQ);
	expect_data(to, 0, length, seed);
	expect_data(from, second, length, seed);
	assert_int_equal(peek(from, word), seed);
	assert_int_equal(peek(to, word), seed + 1);
}
