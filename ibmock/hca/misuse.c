// SPDX-License-Identifier: BSD-3-Clause
/*
 * The mock copies a message at once, while hardware may read it at any time before the completion.
 * So each request's memory is digested when it is posted, and again when the program first has a
 * sign that it was sent. A reply is such a sign, as good as a completion.
 */
#include "hca/misuse.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "fabric/memory.h"
#include "fault/book.h"
#include "trace/events.h"

_Static_assert(IBMOCK_OBJECTS <= IBMOCK_OBJECT_KINDS, "the log has a count for each kind");

/* Each is reported once for a QP. */
enum finding {
	CHANGED,
	UNMAPPED,
	DEREGISTERED,
	SMALL_CQ
};

struct request {
	struct list link;   /* in its QP's watch, until it or a later one is polled */
	struct list unsure; /* until the program may know that it was sent */
	struct ibmock_qp *qp;
	const struct ibmock_op *op;
	uint64_t wr_id, digest, heard;
	bool signaled;
	unsigned int count;
	struct piece {
		struct iovec range;
		uint32_t key;
	} pieces[];
};

bool ibmock_misuse_on;

/* Taken last. It covers the watches, the requests and cq->owed. */
static struct ibmock_lock lock;
static struct list unsure;

void ibmock_misuse_start(bool on)
{
	lock = (struct ibmock_lock){ .held = false };
	list_init(&unsure);
	ibmock_misuse_on = on;
}

static void report(unsigned int device, uint32_t qpn, const char *text)
{
	struct ibmock_event *event = ibmock_event_begin(IBMOCK_EVENT_MISUSE, text);

	event->device = device;
	event->qpn = qpn;
	ibmock_event_commit(event, IBMOCK_RANK_ALARM);
}

PRINTF_LIKE(3) static void report_qp(struct ibmock_qp *qp, enum finding finding, const char *format, ...)
{
	char text[400];
	int length = snprintf(text, sizeof(text), "QP %u: ", qp->ibv.qp_num);
	va_list args;

	if (qp->watch.findings & BIT(finding))
		return;
	qp->watch.findings |= BIT(finding);
	va_start(args, format);
	vsnprintf(text + length, sizeof(text) - length, format, args);
	va_end(args);
	report(qp->hca->index, qp->ibv.qp_num, text);
}

static struct list *requests_of(struct ibmock_qp *qp)
{
	if (!qp->watch.requests.next)
		list_init(&qp->watch.requests);
	return &qp->watch.requests;
}

static bool is_live(const struct ibmock_qp *qp)
{
	uint32_t state = load_relaxed(&qp->shared->state);

	return state >= IBV_QPS_INIT && state <= IBV_QPS_SQD;
}

/* The packets that have reached the QP, any of which may be a reply. */
static uint64_t heard(const struct ibmock_qp *qp)
{
	return load_relaxed(&qp->shared->endpoint.counters[IBMOCK_BANK_PEER].value[IBMOCK_RX_PACKETS]);
}

/* False if some of the memory is not mapped. */
static bool digest(const struct request *request, uint64_t *sum)
{
	static uint64_t words[8192];

	*sum = 0;
	for (const struct piece *piece = request->pieces; piece < request->pieces + request->count; piece++) {
		for (size_t done = 0, size; done < piece->range.iov_len; done += size) {
			size = min_u64(piece->range.iov_len - done, sizeof(words));
			words[(size - 1) / 8] = 0;
			if (!ibmock_memory_read_safely(words, (char *)piece->range.iov_base + done, size))
				return false;
			for (size_t i = 0; i * 8 < size && !request->op->answered; i++)
				*sum = ibmock_mix(*sum ^ words[i]) + 1;
		}
	}
	return true;
}

static void verify(struct request *request)
{
	struct ibmock_qp *qp = request->qp;
	uint64_t sum;
	bool mapped;

	if (!is_live(qp))
		return;
	mapped = digest(request, &sum);
	if ((mapped && sum == request->digest) || (!request->op->answered && heard(qp) != request->heard))
		return;
	report_qp(qp, mapped ? CHANGED : UNMAPPED,
		  "the buffer of %s %#lx (at %p) was %s before its completion was polled", request->op->name,
		  request->wr_id, request->pieces[0].range.iov_base, mapped ? "changed" : "unmapped");
}

static void settle(struct request *request)
{
	if (!list_empty(&request->unsure))
		verify(request);
	list_remove(&request->unsure);
}

static void owe(struct ibmock_qp *qp, bool receive, int32_t change)
{
	struct ibmock_cq *cq = receive ? qp->recv_cq : qp->send_cq;

	qp->watch.owed[receive] += change;
	cq->owed += change;
	if (change > 0 && cq->owed > (uint32_t)cq->ibv.cqe && !cq->ignores_overrun && !cq->found_small) {
		cq->found_small = true;
		report_qp(qp, SMALL_CQ,
			  "its %s CQ is too small: its size is %d, and %u completions are outstanding",
			  receive ? "receive" : "send", cq->ibv.cqe, cq->owed);
	}
}

static void drop(struct request *request)
{
	owe(request->qp, false, -request->signaled);
	list_remove(&request->link);
	list_remove(&request->unsure);
	free(request);
}

static bool touches(const struct request *request, struct iovec range)
{
	for (const struct piece *piece = request->pieces; piece < request->pieces + request->count; piece++)
		if ((char *)piece->range.iov_base < (char *)range.iov_base + range.iov_len &&
		    (char *)range.iov_base < (char *)piece->range.iov_base + piece->range.iov_len)
			return true;
	return false;
}

/* The adapter is about to write there, which is not the program's doing. */
static void settle_within(struct iovec range)
{
	list_for_each(request, &unsure, struct request, unsure)
		if (!request->op->answered && touches(request, range))
			settle(request);
}

static void find_pieces(struct request *request, const struct ibmock_work *work)
{
	if (work->flags & IBV_SEND_INLINE || work->op->kind == IBMOCK_OP_LOCAL)
		return;
	for (uint32_t i = 0; i < work->sge_count; i++) {
		struct piece *piece = &request->pieces[request->count];

		piece->key = work->sge[i].lkey;
		request->count +=
			work->sge[i].length &&
			ibmock_key_resolve(ibmock_home, &work->sge[i],
					   (struct ibmock_use){ .pd = request->qp->pd }, &piece->range);
	}
}

void ibmock_misuse_send(struct ibmock_qp *qp, const struct ibmock_work *work)
{
	struct request *request = malloc(sizeof(*request) + work->sge_count * sizeof(struct piece));

	if (!request)
		return;
	ibmock_lock(&lock);
	*request = (struct request){ .qp = qp,
				     .op = work->op,
				     .wr_id = work->wr_id,
				     .heard = heard(qp),
				     .signaled = qp->signals_all || work->flags & IBV_SEND_SIGNALED };
	list_init(&request->unsure);
	find_pieces(request, work);
	for (unsigned int i = 0; work->op->answered && i < request->count; i++)
		settle_within(request->pieces[i].range);
	if (request->count && digest(request, &request->digest))
		list_append(&unsure, &request->unsure);
	else if (request->count)
		report_qp(qp, UNMAPPED, "the buffer of %s %#lx (at %p) is registered, but has been unmapped",
			  work->op->name, work->wr_id, request->pieces[0].range.iov_base);
	list_append(requests_of(qp), &request->link);
	owe(qp, false, request->signaled);
	ibmock_unlock(&lock);
}

void ibmock_misuse_receives(struct ibmock_qp *qp)
{
	uint32_t posted = load_relaxed(&qp->rq->shared->posted);

	ibmock_lock(&lock);
	owe(qp, true, posted - qp->watch.receives_seen);
	qp->watch.receives_seen = posted;
	ibmock_unlock(&lock);
}

bool ibmock_misuse_may_land(struct ibmock_qp *qp, uint64_t wr_id, const struct iovec *ranges, int count)
{
	bool mapped = true;

	ibmock_lock(&lock);
	for (int i = 0; i < count && mapped; i++) {
		settle_within(ranges[i]);
		mapped = ibmock_memory_accessible(ranges[i].iov_base, ranges[i].iov_len, true);
		if (!mapped)
			report_qp(
				qp, UNMAPPED,
				"the buffer of receive %#lx (at %p) was unmapped before its completion was polled",
				wr_id, ranges[i].iov_base);
	}
	ibmock_unlock(&lock);
	return mapped;
}

static struct request *completed_by(const struct ibmock_cqe *cqe)
{
	list_for_each(request, requests_of(cqe->qp), struct request, link)
		if (request->wr_id == cqe->wc.wr_id && (request->signaled || cqe->wc.status))
			return request;
	return NULL;
}

/* A completion stands for the unsignaled requests before it too. */
static void send_polled(const struct ibmock_cqe *cqe)
{
	struct request *last = completed_by(cqe);

	list_for_each(request, requests_of(cqe->qp), struct request, link) {
		bool ends = request == last;

		if (last && (ends || !request->signaled)) {
			settle(request);
			drop(request);
		}
		if (ends || !last)
			return;
	}
}

void ibmock_misuse_polled(const struct ibmock_cqe *cqe)
{
	struct ibmock_qp *qp = cqe->qp;

	ibmock_lock(&lock);
	if (cqe->receive)
		list_for_each(request, &unsure, struct request, unsure)
			if (!request->op->answered)
				settle(request);
	if (!cqe->receive)
		send_polled(cqe);
	else if (!qp->rq->is_srq)
		owe(qp, true, -1);
	ibmock_unlock(&lock);
}

/* An error flushes unsignaled requests too. A queue that shares its CQ may never be used, so each counts
 * alone. */
static void check_room(struct ibmock_qp *qp, struct ibmock_cq *cq, const char *queue, uint32_t depth)
{
	if (depth <= (uint32_t)cq->ibv.cqe || cq->ignores_overrun || cq->found_small)
		return;
	cq->found_small = true;
	report_qp(qp, SMALL_CQ, "its %s CQ is too small: its size is %d, and that of the queue %u", queue,
		  cq->ibv.cqe, depth);
}

void ibmock_misuse_ready(struct ibmock_qp *qp)
{
	ibmock_lock(&lock);
	check_room(qp, qp->send_cq, "send", qp->attr.cap.max_send_wr);
	check_room(qp, qp->recv_cq, "receive", qp->rq->max_wr);
	ibmock_unlock(&lock);
}

void ibmock_misuse_forget(struct ibmock_qp *qp)
{
	ibmock_lock(&lock);
	list_for_each(request, requests_of(qp), struct request, link)
		drop(request);
	owe(qp, true, -qp->watch.owed[true]);
	ibmock_unlock(&lock);
}

static bool names_key(const struct request *request, uint32_t key)
{
	for (unsigned int i = 0; i < request->count; i++)
		if (request->pieces[i].key == key)
			return true;
	return false;
}

/* Finds a posted receive that names the key. */
static bool receive_names(struct ibmock_rq *rq, uint32_t key, uint64_t *wr_id)
{
	bool found = false;

	ibmock_lock(&rq->lock);
	for (uint32_t id = 0; id < rq->max_wr && !found; id++) {
		const struct ibmock_recv *recv = ibmock_recv_at(rq, id);

		for (unsigned int i = 0; load_acquire(&recv->state) == IBMOCK_RECV_POSTED && i < recv->count;
		     i++)
			found |= recv->sge[i].lkey == key;
		*wr_id = recv->wr_id;
	}
	ibmock_unlock(&rq->lock);
	return found;
}

void ibmock_misuse_revoke(struct ibmock_mr *mr, const char *call)
{
	static const char format[] = "%s took away the region with lkey %#x while %s %#lx refers to it";
	const struct ibmock_rq *searched = NULL;
	uint32_t key = mr->ibv.lkey;
	uint64_t wr_id;

	ibmock_lock(&lock);
	list_for_each(request, &unsure, struct request, unsure) {
		if (!names_key(request, key))
			continue;
		if (is_live(request->qp) && (request->op->answered || heard(request->qp) == request->heard))
			report_qp(request->qp, DEREGISTERED, format, call, key, request->op->name,
				  request->wr_id);
		list_remove(&request->unsure);
	}
	ibmock_unlock(&lock);
	if (!load_relaxed(&mr->entry->receives))
		return;
	list_for_each(qp, &to_context(mr->ibv.context)->owned[IBMOCK_QP], struct ibmock_qp, owned.link) {
		if (!is_live(qp) || qp->rq == searched)
			continue;
		searched = qp->rq;
		if (!receive_names(qp->rq, key, &wr_id))
			continue;
		ibmock_lock(&lock);
		report_qp(qp, DEREGISTERED, format, call, key, "receive", wr_id);
		ibmock_unlock(&lock);
	}
}

void ibmock_misuse_count(enum ibmock_object kind, int change)
{
	ibmock_events_head()->objects[kind] += change;
}

void ibmock_misuse_closing(struct ibmock_context *context)
{
	for (unsigned int kind = 0; kind < IBMOCK_OBJECTS; kind++)
		for (struct list *at = context->owned[kind].next; at != &context->owned[kind]; at = at->next)
			ibmock_events_head()->abandoned[kind]++;
}

void ibmock_misuse_exit(void)
{
	ibmock_events_head()->exited = true;
}
