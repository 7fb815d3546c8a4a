// SPDX-License-Identifier: BSD-3-Clause
/* The states of a connection, and the calls, messages, timers and deaths that change them. */
#include <string.h>

#include "cm/id.h"

#define WATCH_NS (20 * NS_PER_MS)
#define MAX_RETRIES 7
/* These wait for a program and not for the network, so IBMOCK_TIME_SCALE leaves them alone. */
#define ANSWER_NS (IBMOCK_CM_TRIES * (4096ULL << 24))
#define DISCONNECT_NS (IBMOCK_CM_TRIES * IBMOCK_CM_TIMEOUT_NS)

enum reason {
	REJ_TIMEOUT = 4,
	REJ_NO_LISTENER = 8,
	REJ_CONSUMER = 28,
	REJ_VENDOR_OPTION = 35,
	SIDR_SUCCESS = 0,
	SIDR_NO_LISTENER = 1,
	SIDR_REJECT = 2,
};

#define UNANSWERED (IN_STATE(REQ_SENT) | IN_STATE(REP_SENT))
#define CONNECTING (UNANSWERED | IN_STATE(REQ_RECEIVED) | IN_STATE(REP_RECEIVED))

static const struct {
	uint8_t room;	      /* for private data; the receiver always gets this much */
	unsigned int awaited; /* the sender's state while it waits for an answer */
	unsigned int heard;   /* the states in which the receiver acts on it */
} kinds[IBMOCK_CM_KINDS] = {
	[IBMOCK_CM_REQ] = { 56, IN_STATE(REQ_SENT), IN_STATE(LISTENING) },
	[IBMOCK_CM_REP] = { 196, IN_STATE(REP_SENT), IN_STATE(REQ_SENT) },
	[IBMOCK_CM_RTU] = { 0, 0, IN_STATE(REP_SENT) },
	[IBMOCK_CM_REJ] = { 148, 0, CONNECTING | IN_STATE(CONNECTED) | IN_STATE(DREQ_SENT) },
	[IBMOCK_CM_DREQ] = { 0, IN_STATE(DREQ_SENT),
			     IN_STATE(REP_SENT) | IN_STATE(REP_RECEIVED) | IN_STATE(CONNECTED) |
				     IN_STATE(DREQ_SENT) },
	[IBMOCK_CM_DREP] = { 0, 0, IN_STATE(DREQ_SENT) },
	[IBMOCK_CM_SIDR_REQ] = { 180, IN_STATE(REQ_SENT), IN_STATE(LISTENING) },
	[IBMOCK_CM_SIDR_REP] = { 136, 0, IN_STATE(REQ_SENT) },
};

static struct list watched;
static struct ibmock_timer watch_timer;

static void watch(struct ibmock_cm_id *id, struct ibmock_cm_name other)
{
	id->other = other;
	list_append(&watched, &id->watched);
	ibmock_timer_set(&watch_timer, now_ns() + WATCH_NS);
}

static void expire(struct ibmock_timer *timer);

static void enter(struct ibmock_cm_id *id, enum ibmock_cm_state state)
{
	uint64_t wait_ns = 0;

	id->state = state;
	if (BIT(state) & UNANSWERED)
		wait_ns = ANSWER_NS;
	else if (state == IBMOCK_ID_DREQ_SENT)
		wait_ns = DISCONNECT_NS;
	else if (state == IBMOCK_ID_TIMEWAIT)
		wait_ns = 1 + (4096ULL << id->terms.timeout) * ibmock_config.time_scale;
	ibmock_timer_cancel(&id->timer);
	id->timer.fire = expire;
	if (wait_ns)
		ibmock_timer_set(&id->timer, now_ns() + wait_ns);

	if (state >= IBMOCK_ID_DREQ_RECEIVED)
		list_remove(&id->watched);
}

static struct ibmock_cm_message compose(const struct ibmock_cm_id *id, enum ibmock_cm_kind kind, int reason)
{
	return (struct ibmock_cm_message){ .kind = kind,
					   .reason = reason,
					   .psn = id->psn,
					   .from = { ibmock_home->id, id->number },
					   .to = id->other,
					   .source = id->local,
					   .destination = id->remote,
					   .terms = id->terms };
}

static void tell(struct ibmock_cm_id *id, enum ibmock_cm_kind kind, int reason, enum ibmock_cm_state next)
{
	struct ibmock_cm_message message = compose(id, kind, reason);

	enter(id, next);
	ibmock_cm_send(&message);
}

/* The answer of the node, where no id is there to give one. */
static struct ibmock_cm_message bounce(const struct ibmock_cm_message *message, enum ibmock_cm_kind kind,
				       int reason)
{
	return (struct ibmock_cm_message){ .kind = kind,
					   .reason = reason,
					   .from = message->to,
					   .to = message->from,
					   .source = message->destination,
					   .destination = message->source };
}

static struct ibmock_cm_message no_listener(const struct ibmock_cm_message *request)
{
	return request->kind == IBMOCK_CM_REQ ? bounce(request, IBMOCK_CM_REJ, REJ_NO_LISTENER)
					      : bounce(request, IBMOCK_CM_SIDR_REP, SIDR_NO_LISTENER);
}

/* Raises an event with the message's parameters, as the receiving side sees them. */
static struct ibmock_cm_event *report(struct ibmock_cm_id *id, enum ibmock_cm_event_type type,
				      const struct ibmock_cm_message *message)
{
	struct ibmock_cm_event *event = ibmock_id_raise(id, type, message->reason);
	struct rdma_ucm_conn_param *conn;
	uint8_t room = kinds[message->kind].room;

	if (!event)
		return NULL;
	event->body.ece = message->ece;
	if (ibmock_id_datagram(id)) {
		memcpy(event->body.param.ud.private_data, message->param.private_data, room);
		event->body.param.ud.private_data_len = room;
		return event;
	}
	conn = &event->body.param.conn;
	*conn = message->param;
	conn->private_data_len = room;
	conn->responder_resources = message->param.initiator_depth;
	conn->initiator_depth = message->param.responder_resources;
	return event;
}

static void time_out(struct ibmock_cm_id *id)
{
	if (BIT(id->state) & UNANSWERED) {
		ibmock_info("UNREACHABLE: no answer from %s", ibmock_end_text(&id->remote).text);
		enter(id, IBMOCK_ID_ENDED);
		ibmock_id_raise(id, IBMOCK_CM_UNREACHABLE, -ETIMEDOUT);
	} else if (id->state == IBMOCK_ID_DREQ_SENT) {
		enter(id, IBMOCK_ID_TIMEWAIT);
		ibmock_id_raise(id, IBMOCK_CM_DISCONNECTED, -ETIMEDOUT);
	}
}

static void expire(struct ibmock_timer *timer)
{
	struct ibmock_cm_id *id = container_of(timer, struct ibmock_cm_id, timer);

	if (id->state != IBMOCK_ID_TIMEWAIT) {
		time_out(id);
		return;
	}
	enter(id, IBMOCK_ID_ENDED);
	ibmock_id_raise(id, IBMOCK_CM_TIMEWAIT_EXIT, 0);
}

static void learn(struct ibmock_cm_id *id, const struct ibmock_cm_message *message)
{
	id->other = message->from;
	id->remote_qpn = message->param.qp_num;
	id->remote_psn = message->psn;
	id->responder_resources = message->param.initiator_depth;
	id->initiator_depth = message->param.responder_resources;
	id->rnr_retry_count = message->param.rnr_retry_count;
}

static bool admit(struct ibmock_cm_id *listener, const struct ibmock_cm_message *request)
{
	struct ibmock_cm_event *event;
	struct ibmock_cm_id *id;

	if (listener->terms.qp_type != request->terms.qp_type || ibmock_id_create(0, 0, &id))
		return false;
	event = report(listener, IBMOCK_CM_CONNECT_REQUEST, request);
	if (!event) {
		ibmock_id_free(id);
		return false;
	}
	event->child = id;
	event->body.id = ibmock_id_handle(id);
	id->terms = request->terms;
	id->local = request->destination;
	id->remote = request->source;
	id->retry_count = request->param.retry_count;
	learn(id, request);
	watch(id, request->from);
	enter(id, IBMOCK_ID_REQ_RECEIVED);
	return true;
}

static void resolved(struct ibmock_cm_id *id, const struct ibmock_cm_message *reply)
{
	struct ibmock_cm_event *event;

	enter(id, IBMOCK_ID_ENDED);
	event = report(id, reply->reason ? IBMOCK_CM_UNREACHABLE : IBMOCK_CM_ESTABLISHED, reply);
	if (!event || reply->reason)
		return;
	event->body.param.ud.ah_attr = ibmock_id_way_to_peer(id);
	event->body.param.ud.qp_num = reply->param.qp_num;
	event->body.param.ud.qkey = ibmock_id_qkey(id);
}

static void establish(struct ibmock_cm_id *id)
{
	enter(id, IBMOCK_ID_CONNECTED);
	ibmock_id_raise(id, IBMOCK_CM_ESTABLISHED, 0);
}

static void act(struct ibmock_cm_id *id, const struct ibmock_cm_message *message)
{
	switch (message->kind) {
	case IBMOCK_CM_REP:
		learn(id, message);
		enter(id, IBMOCK_ID_REP_RECEIVED);
		report(id, IBMOCK_CM_CONNECT_RESPONSE, message);
		break;
	case IBMOCK_CM_RTU:
		establish(id);
		break;
	case IBMOCK_CM_REJ:
		enter(id, IBMOCK_ID_ENDED);
		report(id, IBMOCK_CM_REJECTED, message);
		break;
	case IBMOCK_CM_DREQ:
	case IBMOCK_CM_DREP:
		if (message->kind == IBMOCK_CM_DREQ && id->state == IBMOCK_ID_DREQ_SENT)
			tell(id, IBMOCK_CM_DREP, 0, IBMOCK_ID_TIMEWAIT);
		else
			enter(id,
			      message->kind == IBMOCK_CM_DREQ ? IBMOCK_ID_DREQ_RECEIVED : IBMOCK_ID_TIMEWAIT);
		ibmock_id_raise(id, IBMOCK_CM_DISCONNECTED, 0);
		break;
	default:
		resolved(id, message);
	}
}

/* One who withdraws a request knows only the listener, and not the id that was made for it. */
static struct ibmock_cm_id *addressee(const struct ibmock_cm_message *message)
{
	if (message->kind != IBMOCK_CM_REJ || message->reason != REJ_TIMEOUT)
		return ibmock_id_by_number(message->to.id);
	list_for_each(id, &watched, struct ibmock_cm_id, watched)
		if (id->other.member == message->from.member && id->other.id == message->from.id)
			return id;
	return NULL;
}

static void receive(const struct ibmock_cm_message *message)
{
	struct ibmock_cm_id *id = addressee(message);
	bool heard = id && kinds[message->kind].heard & BIT(id->state);
	struct ibmock_cm_message answer;

	if (message->lost) {
		if (heard && message->kind != IBMOCK_CM_DREQ)
			time_out(id);
	} else if (kinds[message->kind].heard == IN_STATE(LISTENING)) {
		answer = no_listener(message);
		if (!heard || !admit(id, message))
			ibmock_cm_send(&answer);
	} else if (heard) {
		act(id, message);
	} else if (message->kind == IBMOCK_CM_DREQ) {
		answer = bounce(message, IBMOCK_CM_DREP, 0);
		ibmock_cm_send(&answer);
	}
}

static struct ibmock_cm_id *awaiting(const struct ibmock_cm_message *message)
{
	struct ibmock_cm_id *id = ibmock_id_by_number(message->from.id);

	return id && kinds[message->kind].awaited & BIT(id->state) ? id : NULL;
}

/* A DREQ is repeated even after its id is destroyed, so that random loss does not hide a disconnection. */
static bool wanted(const struct ibmock_cm_message *message)
{
	return !kinds[message->kind].awaited || message->kind == IBMOCK_CM_DREQ || awaiting(message);
}

/* Sends the id what its peer's kernel does when the peer is not there, or no longer. */
static void answer_for_the_dead(const struct ibmock_cm_id *id)
{
	struct ibmock_cm_message own = compose(id, IBMOCK_CM_REQ, 0), answer;

	if (ibmock_id_datagram(id))
		answer = bounce(&own, IBMOCK_CM_SIDR_REP, SIDR_REJECT);
	else if (id->state == IBMOCK_ID_CONNECTED)
		answer = bounce(&own, IBMOCK_CM_DREQ, 0);
	else if (id->state == IBMOCK_ID_DREQ_SENT)
		answer = bounce(&own, IBMOCK_CM_DREP, 0);
	else
		answer = bounce(&own, IBMOCK_CM_REJ, REJ_CONSUMER);
	ibmock_cm_send(&answer);
}

static void sent(const struct ibmock_cm_message *message, enum ibmock_cm_outcome outcome)
{
	struct ibmock_cm_id *id = awaiting(message);
	struct ibmock_cm_message answer = no_listener(message);

	if (!id)
		return;
	if (outcome == IBMOCK_CM_GIVEN_UP) {
		time_out(id);
	} else if (id->state == IBMOCK_ID_REQ_SENT && outcome == IBMOCK_CM_NOBODY_THERE) {
		ibmock_info("nobody listens at %s", ibmock_end_text(&id->remote).text);
		ibmock_cm_send(&answer);
	} else if (list_empty(&id->watched)) {
		watch(id, message->to);
	}
}

/* What a peer sent before it died comes first, and may take ids off the list. */
static void look_for_the_dead(struct ibmock_timer *timer)
{
	struct list bereaved = LIST_INIT(bereaved);

	list_for_each(id, &watched, struct ibmock_cm_id, watched)
		if (!ibmock_member_alive(id->other.member)) {
			list_remove(&id->watched);
			list_append(&bereaved, &id->watched);
		}
	ibmock_cm_receive();
	list_for_each(id, &bereaved, struct ibmock_cm_id, watched) {
		list_remove(&id->watched);
		answer_for_the_dead(id);
	}
	if (!list_empty(&watched))
		ibmock_timer_set(timer, now_ns() + WATCH_NS);
}

int ibmock_connections_start(void)
{
	static const struct ibmock_cm_wire_ops ops = { .receive = receive, .wanted = wanted, .sent = sent };

	list_init(&watched);
	watch_timer = (struct ibmock_timer){ .fire = look_for_the_dead };
	return ibmock_cm_wire_start(&ops);
}

static int send_with(struct ibmock_cm_id *id, struct ibmock_cm_message *message,
		     const struct rdma_ucm_conn_param *param, enum ibmock_cm_state next)
{
	uint8_t room = kinds[message->kind].room, size = param->private_data_len;

	if (size > room)
		return ibmock_because(EINVAL, "%u bytes of private data are more than the %u that fit", size,
				      room);
	message->param = *param;
	memset(message->param.private_data + size, 0, sizeof(param->private_data) - size);
	message->param.retry_count =
		message->kind == IBMOCK_CM_REQ ? min_u64(param->retry_count, MAX_RETRIES) : 0;
	message->param.rnr_retry_count = min_u64(param->rnr_retry_count, MAX_RETRIES);
	id->responder_resources = param->responder_resources;
	id->initiator_depth = param->initiator_depth;
	enter(id, next);
	ibmock_cm_send(message);
	return 0;
}

int ibmock_id_connect(struct ibmock_cm_id *id, const struct rdma_ucm_connect *command)
{
	struct ibmock_cm_message message =
		compose(id, ibmock_id_datagram(id) ? IBMOCK_CM_SIDR_REQ : IBMOCK_CM_REQ, 0);
	int err = ibmock_id_expect(id, IN_STATE(ROUTED));

	if (err)
		return err;
	message.ece = command->ece;
	id->retry_count = min_u64(command->conn_param.retry_count, MAX_RETRIES);
	return send_with(id, &message, &command->conn_param, IBMOCK_ID_REQ_SENT);
}

int ibmock_id_accept(struct ibmock_cm_id *id, const struct rdma_ucm_accept *command)
{
	bool datagram = ibmock_id_datagram(id), confirms = !command->conn_param.valid;
	struct ibmock_cm_message message =
		compose(id, datagram ? IBMOCK_CM_SIDR_REP : IBMOCK_CM_REP, SIDR_SUCCESS);
	int err = ibmock_id_expect(id, confirms ? IN_STATE(REP_RECEIVED) : IN_STATE(REQ_RECEIVED));

	if (err)
		return err;
	if (confirms) {
		tell(id, IBMOCK_CM_RTU, 0, IBMOCK_ID_CONNECTED);
		return 0;
	}
	message.ece = command->ece;
	id->uid = command->uid;
	return send_with(id, &message, &command->conn_param, datagram ? IBMOCK_ID_ENDED : IBMOCK_ID_REP_SENT);
}

static struct ibmock_cm_message refusal(const struct ibmock_cm_id *id, int reason)
{
	if (ibmock_id_datagram(id))
		return compose(id, IBMOCK_CM_SIDR_REP, SIDR_REJECT);
	return compose(id, IBMOCK_CM_REJ, id->state == IBMOCK_ID_REQ_SENT ? REJ_TIMEOUT : reason);
}

static bool can_refuse(const struct ibmock_cm_id *id)
{
	return BIT(id->state) & (ibmock_id_datagram(id) ? IN_STATE(REQ_RECEIVED) : CONNECTING);
}

int ibmock_id_reject(struct ibmock_cm_id *id, const struct rdma_ucm_reject *command)
{
	struct rdma_ucm_conn_param param = { .private_data_len = command->private_data_len };
	struct ibmock_cm_message message = refusal(id, command->reason ?: REJ_CONSUMER);

	if (command->reason && command->reason != REJ_CONSUMER && command->reason != REJ_VENDOR_OPTION)
		return ibmock_because(EINVAL, "%u is not a reason that a program may give", command->reason);
	if (!can_refuse(id))
		return ibmock_id_expect(id, 0);
	memcpy(param.private_data, command->private_data, sizeof(param.private_data));
	return send_with(id, &message, &param, IBMOCK_ID_ENDED);
}

/* Once an id has tried to connect, the kernel reports success whatever its state. */
int ibmock_id_disconnect(struct ibmock_cm_id *id)
{
	if (id->state == IBMOCK_ID_CONNECTED)
		tell(id, IBMOCK_CM_DREQ, 0, IBMOCK_ID_DREQ_SENT);
	else if (id->state == IBMOCK_ID_DREQ_RECEIVED)
		tell(id, IBMOCK_CM_DREP, 0, IBMOCK_ID_TIMEWAIT);
	return id->state > IBMOCK_ID_ROUTED ? 0 : ibmock_id_expect(id, 0);
}

int ibmock_id_notify(struct ibmock_cm_id *id, uint32_t event)
{
	int err;

	if (event != IBV_EVENT_COMM_EST)
		return ibmock_because(EINVAL, "the event is not IBV_EVENT_COMM_EST");
	if (id->state == IBMOCK_ID_CONNECTED)
		return ibmock_because(EISCONN, "the id is connected already");
	err = ibmock_id_expect(id, IN_STATE(REP_SENT));
	if (!err)
		establish(id);
	return err;
}

void ibmock_id_destroy(struct ibmock_cm_id *id)
{
	struct ibmock_cm_message message = refusal(id, REJ_CONSUMER);

	list_for_each(event, &id->events, struct ibmock_cm_event, sibling)
		if (event->child)
			ibmock_id_destroy(event->child);
	if (can_refuse(id) && id->other.member)
		ibmock_cm_send(&message);
	else
		ibmock_id_disconnect(id);
	enter(id, IBMOCK_ID_ENDED);
	ibmock_id_free(id);
}
