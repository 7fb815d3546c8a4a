/* SPDX-License-Identifier: BSD-3-Clause */
/* Ports, events, failing calls and QP numbers, by rule and through ibmock.h. */
#include <fcntl.h>

#include "fault_support.h"

static void query_state(struct ep *ep, void *state)
{
	*(enum ibv_port_state *)state = port_attributes(ep->context).state;
}

static enum ibv_port_state port_state(struct ep *ep)
{
	enum ibv_port_state state = IBV_PORT_NOP;

	ep_call(ep, query_state, &state, sizeof(state));
	return state;
}

/* Sends datagrams and counts those that arrive. */
static unsigned int arriving(struct pair pair, unsigned int count)
{
	unsigned int arrived = 0;
	struct ibv_wc wc;

	for (unsigned int i = 0; i < count; i++) {
		post_recv(pair.b, .length = GRH_BYTES);
		post(pair.a, SEND);
		expect_ok(pair.a, SQ);
	}
	while (wait_wc(pair.b, RQ, &wc, 0))
		arrived++;
	return arrived;
}

static void own_port_goes_down_for_its_carrier_alone(void)
{
	struct pair pair = PAIR_CARRYING("port-down dev=mock0 after=5", "", .type = IBV_QPT_UD);
	struct ep *neighbour = ep_open(OPTS(.host = pair.b->opts.host, .device = 0));

	assert_int_equal(arriving(pair, 10), 5);
	expect_event(pair.a, IBV_EVENT_PORT_ERR);
	assert_int_equal(port_state(pair.a), IBV_PORT_DOWN);
	assert_int_equal(port_state(neighbour), IBV_PORT_ACTIVE);
	expect_no_event(neighbour);
	assert_int_equal(fired(pair.a), 1);
}

static void receiver_counts_what_it_is_sent(void)
{
	struct pair pair = PAIR_CARRYING("", "port-down dev=mock1 after=3", .type = IBV_QPT_UD);

	assert_int_equal(arriving(pair, 10), 3);
	expect_event(pair.b, IBV_EVENT_PORT_ERR);
	expect_no_event(pair.a);
}

static void rc_survives_a_short_flap(void)
{
	/* The retries last for 8 times 268 ms. */
	struct pair pair = PAIR_CARRYING("port-down dev=mock0 after=20 for=5ms", "", .timeout = 16);

	expect_all_operations(pair.a, pair.b);
	expect_event(pair.a, IBV_EVENT_PORT_ERR);
	expect_event(pair.a, IBV_EVENT_PORT_ACTIVE);

	assert_int_equal(ibmock_port_down("mock1"), 0);
	post(pair.a, RDMA_WRITE, .length = 8);
	assert_int_equal(ibmock_port_up("mock1"), 0);
	expect_ok(pair.a, SQ);
	require(counter("timeouts") >= 1);
}

static void rc_fails_while_the_port_stays_down(void)
{
	struct pair pair = PAIR_CARRYING("", "", .timeout = 8);

	assert_int_equal(ibmock_port_down("mock1"), 0);
	expect_event(pair.b, IBV_EVENT_PORT_ERR);
	post(pair.a, RDMA_WRITE, .length = 8);
	expect_wc(pair.a, SQ, IBV_WC_RETRY_EXC_ERR);
	assert_int_equal(ibmock_port_up("mock1"), 0);
	expect_event(pair.b, IBV_EVENT_PORT_ACTIVE);
	assert_int_equal(port_state(pair.b), IBV_PORT_ACTIVE);
}

static void port_flaps_as_often_as_it_is_told(void)
{
	struct pair pair = PAIR_CARRYING("", "");

	add_rule("port-down dev=mock1 for=1ms every=3ms count=3");
	for (int i = 0; i < 3; i++) {
		expect_event(pair.b, IBV_EVENT_PORT_ERR);
		expect_event(pair.b, IBV_EVENT_PORT_ACTIVE);
	}
	expect_no_event(pair.b);
	/* The process that began a flap counts it, and the other may have finished the flap before that. */
	for (uint64_t deadline = now_ms() + DEADLINE_MS; fired(pair.a) < 3;)
		require(now_ms() < deadline);
	assert_int_equal(fired(pair.a), 3);
	expect_delivery(pair.a, pair.b);
}

static void port_flaps_by_packets(void)
{
	struct pair pair = PAIR_CARRYING("port-down dev=mock0 every=4 for=1ms", "", .type = IBV_QPT_UD);

	for (unsigned int i = 0, passed = 0; i < 3; i++) {
		assert_int_equal(arriving(pair, 4 - passed), 4 - passed);
		expect_no_event(pair.a);
		/* On a busy machine the port can be back before this one goes. */
		passed = arriving(pair, 1);
		expect_event(pair.a, IBV_EVENT_PORT_ERR);
		expect_event(pair.a, IBV_EVENT_PORT_ACTIVE);
	}
}

static void port_is_active_before_traffic_passes(void)
{
	struct pair pair = PAIR_CARRYING("", "", .type = IBV_QPT_UD);
	uint64_t id = add_rule("port-down dev=mock0 for=1ms lag=1h");

	expect_event(pair.a, IBV_EVENT_PORT_ERR);
	expect_event(pair.a, IBV_EVENT_PORT_ACTIVE);
	assert_int_equal(port_state(pair.a), IBV_PORT_ACTIVE);
	assert_int_equal(arriving(pair, 3), 0);
	assert_int_equal(ibmock_fault_del(id), 0);
	assert_int_equal(arriving(pair, 3), 3);
}

static void port_stays_down_while_any_rule_holds_it(void)
{
	struct pair pair = PAIR_CARRYING("", "");
	uint64_t first = add_rule("port-down dev=mock1"), second = add_rule("port-down");

	assert_int_equal(ibmock_fault_del(second), 0);
	assert_int_equal(port_state(pair.a), IBV_PORT_ACTIVE);
	assert_int_equal(port_state(pair.b), IBV_PORT_DOWN);
	assert_int_equal(ibmock_fault_del(first), 0);
	assert_int_equal(port_state(pair.b), IBV_PORT_ACTIVE);

	add_rule("port-down proc=server");
	assert_int_equal(port_state(pair.a), IBV_PORT_ACTIVE);
	assert_int_equal(port_state(pair.b), IBV_PORT_DOWN);
	assert_int_equal(ibmock_port_down("mock0"), 0);
	assert_int_equal(ibmock_reset(), 0);
	expect_delivery(pair.a, pair.b);
}

static const struct event {
	const char *name;
	enum ibv_event_type type;
	bool fails_qp;
} events[] = {
#define EVENT(name, effect, text) { #name, IBV_EVENT_##name, #effect[0] == 'F' },
#include "fault/events.def"
};

static void event_has_its_consequences(void)
{
	const struct event *row = this_case.row;
	struct pair pair = PAIR_CARRYING("", "", .srq = true);
	char rule[64];

	assert_int_equal(ibv_modify_srq(pair.a->srq, &(struct ibv_srq_attr){ .srq_limit = 1 }, IBV_SRQ_LIMIT),
			 0);
	snprintf(rule, sizeof(rule), "event type=%s dev=mock0", row->name);
	add_rule(rule);
	expect_event(pair.a, row->type);
	assert_int_equal(fired(pair.a), 1);
	if (row->type == IBV_EVENT_DEVICE_FATAL) {
		expect_refused(ibv_alloc_pd(pair.a->context), EIO);
		ep_close(pair.a);
	} else if (row->fails_qp) {
		if (row->type == IBV_EVENT_CQ_ERR || row->type == IBV_EVENT_SRQ_ERR)
			expect_event(pair.a, IBV_EVENT_QP_FATAL);
		expect_state(pair.a, IBV_QPS_ERR);
	} else if (row->type == IBV_EVENT_PORT_ERR) {
		assert_int_equal(port_state(pair.a), IBV_PORT_DOWN);
	} else {
		expect_delivery(pair.a, pair.b);
		expect_no_event(pair.a);
	}
	expect_no_event(pair.b);
}

static void event_waits_for_its_qp(void)
{
	struct pair first;
	struct ibv_async_event event;
	struct ep *late;

	carry("event type=QP_FATAL qpi=2");
	first = PAIR();
	expect_no_event(first.a);
	late = ep_open(OPTS());
	late->peer = first.a->self;
	ep_move(late, IBV_QPS_INIT);
	ep_move(late, IBV_QPS_RTR);
	/* A new rule makes every member look at its events again. */
	add_rule("event type=SM_CHANGE");
	expect_event(late, IBV_EVENT_SM_CHANGE);
	expect_no_event(late);
	ep_move(late, IBV_QPS_RTS);
	require(wait_event(late, &event, 0));
	assert_int_equal(event.event_type, IBV_EVENT_QP_FATAL);
	assert_ptr_equal(event.element.qp, late->qp);
	expect_state(late, IBV_QPS_ERR);
	expect_delivery(first.a, first.b);
}

static void repeated_event_reaches_a_qp_that_only_receives(void)
{
	struct ep *ep;

	carry("event type=COMM_EST at=0 every=1ms");
	ep = ep_open(OPTS());
	ep->peer = ep->self;
	ep_move(ep, IBV_QPS_INIT);
	ep_move(ep, IBV_QPS_RTR);
	expect_event(ep, IBV_EVENT_COMM_EST);
}

static void event_waits_for_its_device_and_limit(void)
{
	struct ibv_async_event event;
	struct ep *ep;

	carry("event type=SM_CHANGE dev=mock1; event type=SRQ_LIMIT_REACHED");
	ep = PAIR(.srq = true).a;
	expect_no_event(ep);
	assert_int_equal(ibv_modify_srq(ep->srq, &(struct ibv_srq_attr){ .srq_limit = 1 }, IBV_SRQ_LIMIT), 0);
	require(wait_event(ep, &event, 0));
	assert_int_equal(event.event_type, IBV_EVENT_SRQ_LIMIT_REACHED);
	require(wait_event(ep_open(OPTS(.device = 1)), &event, 0));
	assert_int_equal(event.event_type, IBV_EVENT_SM_CHANGE);
	assert_int_equal(fired(ep), 2);
}

static void event_follows_packets(void)
{
	struct pair pair =
		PAIR_CARRYING("event type=SM_CHANGE after=2 every=3 count=2", "", .type = IBV_QPT_UD);

	for (int i = 0; i < 2; i++) {
		assert_int_equal(arriving(pair, 2), 2);
		expect_no_event(pair.a);
		assert_int_equal(arriving(pair, 1), 1);
		expect_event(pair.a, IBV_EVENT_SM_CHANGE);
	}
	assert_int_equal(arriving(pair, 10), 10);
	expect_no_event(pair.a);
}

static size_t gid_count(struct ep *ep)
{
	struct ibv_gid_entry table[32];

	return ibv_query_gid_table(ep->context, table, COUNT(table), 0);
}

static void gid_change_changes_the_table(void)
{
	struct ep *ep;
	size_t before;

	setenv("IBMOCK_DEVICES", "roce", 1);
	ep = ep_open(OPTS());
	before = gid_count(ep);
	for (int i = 1; i <= 2; i++) {
		add_rule("event type=GID_CHANGE");
		expect_event(ep, IBV_EVENT_GID_CHANGE);
		assert_int_equal(gid_count(ep), before + i % 2);
	}
}

static void nth_call_fails_with_its_errno(void)
{
	struct ep *ep, *other;
	char byte;

	carry("fail call=ibv_reg_mr nth=3 errno=EFAULT dev=mock0");
	ep = ep_open(OPTS());
	other = ep_open(OPTS(.device = 1));
	must(ibv_reg_mr(ep->pd, &byte, 1, 0));
	must(ibv_reg_mr(other->pd, &byte, 1, 0));
	expect_refused(ibv_reg_mr(ep->pd, &byte, 1, 0), EFAULT);
	must(ibv_reg_mr(ep->pd, &byte, 1, 0));
	assert_int_equal(counter("faults"), 1);
}

/* Makes the call if it has this name; is its errno value, however it reports one. */
#define VALUE(call, ...) (strcmp(name, #call) != 0 ? 0 : call(__VA_ARGS__))
#define MINUS(call, ...) (strcmp(name, #call) != 0 || call(__VA_ARGS__) >= 0 ? 0 : errno)
#define MAKES(call, ...) (strcmp(name, #call) != 0 || call(__VA_ARGS__) ? 0 : errno)

static int make_call(struct ep *ep, const char *name)
{
	struct ibv_qp_init_attr init = { .send_cq = ep->send_cq,
					 .recv_cq = ep->send_cq,
					 .qp_type = IBV_QPT_UD };
	struct ibv_context *context = ep->context;
	struct ibv_send_wr *bad_send;
	struct ibv_recv_wr *bad_recv;
	union ibv_gid group = { .raw = { 0xff } };
	struct ibv_cq *cq;
	void *cq_context;

	return MAKES(ibv_get_device_list, NULL) + MAKES(ibv_open_device, context->device) +
	       VALUE(ibv_query_device, context, &(struct ibv_device_attr){ 0 }) +
	       VALUE(ibv_query_port, context, 1, &(struct ibv_port_attr){ 0 }) +
	       MINUS(ibv_query_gid, context, 1, 0, &group) +
	       MINUS(ibv_query_pkey, context, 1, 0, &(__be16){ 0 }) + MAKES(ibv_alloc_pd, context) +
	       VALUE(ibv_dealloc_pd, must(ibv_alloc_pd(context))) +
	       MAKES(ibv_alloc_td, context, &(struct ibv_td_init_attr){ 0 }) +
	       MAKES(ibv_alloc_parent_domain, context,
		     &(struct ibv_parent_domain_init_attr){ .pd = ep->pd }) +
	       MAKES(ibv_reg_mr, ep->pd, ep->buf, 1, 0) +
	       MINUS(ibv_rereg_mr, ep->mr, IBV_REREG_MR_CHANGE_ACCESS, NULL, NULL, 0, 0) +
	       VALUE(ibv_dereg_mr, ep->mr) + MAKES(ibv_alloc_mw, ep->pd, IBV_MW_TYPE_1) +
	       VALUE(ibv_dealloc_mw, must(ibv_alloc_mw(ep->pd, IBV_MW_TYPE_1))) +
	       MAKES(ibv_create_comp_channel, context) + MAKES(ibv_create_cq, context, 1, NULL, NULL, 0) +
	       VALUE(ibv_resize_cq, ep->send_cq, 512) +
	       VALUE(ibv_destroy_cq, must(ibv_create_cq(context, 1, NULL, NULL, 0))) +
	       VALUE(ibv_req_notify_cq, ep->send_cq, 0) -
	       VALUE(ibv_poll_cq, ep->send_cq, 1, &(struct ibv_wc){ 0 }) +
	       MINUS(ibv_get_cq_event, ep->channel, &cq, &cq_context) +
	       MINUS(ibv_get_async_event, context, &(struct ibv_async_event){ 0 }) +
	       MAKES(ibv_create_srq, ep->pd, &(struct ibv_srq_init_attr){ .attr = { 1, 1 } }) +
	       VALUE(ibv_modify_srq, ep->srq, &(struct ibv_srq_attr){ .srq_limit = 1 }, IBV_SRQ_LIMIT) +
	       VALUE(ibv_query_srq, ep->srq, &(struct ibv_srq_attr){ 0 }) +
	       VALUE(ibv_destroy_srq,
		     must(ibv_create_srq(ep->pd, &(struct ibv_srq_init_attr){ .attr = { 1, 1 } }))) +
	       MAKES(ibv_create_qp, ep->pd, &init) +
	       VALUE(ibv_modify_qp, ep->qp, &(struct ibv_qp_attr){ 0 }, IBV_QP_STATE) +
	       VALUE(ibv_query_qp, ep->qp, &(struct ibv_qp_attr){ 0 }, 0, &init) +
	       VALUE(ibv_destroy_qp, ep->qp) +
	       MAKES(ibv_create_ah, ep->pd, &(struct ibv_ah_attr){ .dlid = 1, .port_num = 1 }) +
	       VALUE(ibv_destroy_ah, ep->ah) + VALUE(ibv_attach_mcast, ep->qp, &group, 0xc000) +
	       VALUE(ibv_detach_mcast, ep->qp, &group, 0xc000) +
	       VALUE(ibv_post_send, ep->qp, &(struct ibv_send_wr){ 0 }, &bad_send) +
	       VALUE(ibv_post_recv, must(ibv_create_qp(ep->pd, &init)), &(struct ibv_recv_wr){ 0 },
		     &bad_recv) +
	       VALUE(ibv_post_srq_recv, ep->srq, &(struct ibv_recv_wr){ 0 }, &bad_recv);
}

static void every_verb_can_fail(void)
{
	static const struct {
		const char *name;
		int errnos[8];
	} calls[] = {
#define CALL(name, ...) { #name, { __VA_ARGS__ } },
#include "fault/calls.def"
	};
	struct ep *ep = PAIR(.type = IBV_QPT_UD, .srq = true, .channel = true).a;
	unsigned int wrong = 0;

	fcntl(ep->channel->fd, F_SETFL, O_NONBLOCK);
	fcntl(ep->context->async_fd, F_SETFL, O_NONBLOCK);
	for (size_t i = 0; i < COUNT(calls) && !strncmp(calls[i].name, "ibv_", 4); i++) {
		char rule[64];
		int err;

		snprintf(rule, sizeof(rule), "fail call=%s", calls[i].name);
		add_rule(rule);
		err = make_call(ep, calls[i].name);
		if (err != calls[i].errnos[0] || fired(ep) != 1)
			wrong += fprintf(stderr, "%s gave %d under its rule\n", calls[i].name, err);
		assert_int_equal(ibmock_fault_clear(), 0);
	}
	assert_int_equal(wrong, 0);
	expect_state(ep, IBV_QPS_RTS);
}

static void qpn_is_reused_only_by_rule(void)
{
	struct ep *first = ep_open(OPTS());
	uint32_t qpn = first->self.qpn;

	ep_close(first);
	assert_int_not_equal(ep_open(OPTS())->self.qpn, qpn);
	add_rule("qpn-reuse");
	assert_int_equal(ep_open(OPTS())->self.qpn, qpn);
}

static void describe(const struct ibmock_fault_info *fault, void *text)
{
	sprintf(strchr(text, 0), "%d:%s|", (int)fault->id, fault->rule);
}

static void rules_come_and_go(void)
{
	struct pair pair = PAIR_CARRYING("corrupt op=read", "", .type = IBV_QPT_UD);
	char text[256] = "";

	assert_int_equal(add_rule("DROP  nth=1 count=2"), 1);
	assert_int_equal(arriving(pair, 3), 1);
	assert_int_equal(add_rule("drop to=mock1"), 2);
	assert_int_equal(ibmock_fault_list(describe, text), 0);
	assert_string_equal(text, "0:corrupt op=read|1:drop nth=1 count=2|2:drop to=mock1|");
	assert_int_equal(arriving(pair, 3), 0);
	assert_int_equal(ibmock_fault_del(2), 0);
	assert_int_equal(arriving(pair, 3), 3);
}

static void mistakes_are_refused(void)
{
	assert_int_equal(ibmock_fault_add("drop rat=1%", NULL), EINVAL);
	require(strstr(ibmock_error(), "did you mean rate?"));
	assert_int_equal(ibmock_fault_add("drop dev=mock2", NULL), EINVAL);
	assert_int_equal(ibmock_fault_add("drop; drop", NULL), EINVAL);
	assert_int_equal(ibmock_fault_add(NULL, NULL), EINVAL);
	assert_int_equal(ibmock_fault_del(1), ENOENT);
	assert_int_equal(ibmock_fault_list(NULL, NULL), EINVAL);
	assert_int_equal(ibmock_port_down("mock2"), ENODEV);
	assert_int_equal(ibmock_port_up(NULL), ENODEV);
	for (int i = 0; i < 256; i++)
		add_rule("drop");
	assert_int_equal(ibmock_fault_add("drop", NULL), ENOSPC);
	assert_int_equal(ibmock_fault_del(100), 0);
	assert_int_equal(add_rule("drop"), 257);
}

static const struct test_case cases[] = {
	CASE(own_port_goes_down_for_its_carrier_alone),
	CASE(receiver_counts_what_it_is_sent),
	CASE(rc_survives_a_short_flap),
	CASE(rc_fails_while_the_port_stays_down),
	CASE(port_flaps_as_often_as_it_is_told),
	CASE(port_flaps_by_packets),
	CASE(port_is_active_before_traffic_passes),
	CASE(port_stays_down_while_any_rule_holds_it),
	CASE(event_has_its_consequences, ROWS(events)),
	CASE(event_waits_for_its_qp),
	CASE(repeated_event_reaches_a_qp_that_only_receives),
	CASE(event_waits_for_its_device_and_limit),
	CASE(event_follows_packets),
	CASE(gid_change_changes_the_table),
	CASE(nth_call_fails_with_its_errno),
	CASE(every_verb_can_fail),
	CASE(qpn_is_reused_only_by_rule),
	CASE(rules_come_and_go),
	CASE(mistakes_are_refused),
};

RUN_CASES(cases)
