/* SPDX-License-Identifier: BSD-3-Clause */
/* Memory regions and windows. The endpoint that owns them is a, and b reaches for them. */
#include <sys/mman.h>

#include "support/support.h"

#define PAGE ((size_t)sysconf(_SC_PAGESIZE))
#define WINDOW_AT 4096
#define WINDOW_BYTES 512

static void aim(struct ep *b, uint64_t addr, uint32_t rkey)
{
	b->peer.addr = addr;
	b->peer.rkey = rkey;
}

/* Writes from b, and expects the bytes at the given offset of a's buffer. */
static void expect_write(struct pair p, size_t remote, size_t lands_at)
{
	static uint32_t seed;

	fill(p.b, 0, 16, ++seed);
	post(p.b, RDMA_WRITE, .length = 16, .remote = remote);
	expect_ok(p.b, SQ);
	expect_data(p.a, lands_at, 16, seed);
}

static void reconnect(struct pair p)
{
	ep_move(p.a, IBV_QPS_RESET);
	ep_move(p.b, IBV_QPS_RESET);
	ep_connect(p.a, p.a->peer);
	ep_connect(p.b, p.b->peer);
}

static void expect_denied(struct pair p, struct op op)
{
	assert_int_equal(try_post(p.b, op), 0);
	expect_wc(p.b, SQ, IBV_WC_REM_ACCESS_ERR);
	reconnect(p);
}

#define expect_no_write(p, at) expect_denied(p, OP(RDMA_WRITE, .length = 16, .remote = (at)))

static void registration_checks_its_flags(void)
{
	struct ep *ep = ep_open(OPTS());

	expect_refused(ibv_reg_mr(ep->pd, ep->buf, 64, IBV_ACCESS_REMOTE_WRITE), EINVAL);
	expect_refused(ibv_reg_mr(ep->pd, ep->buf, 64, IBV_ACCESS_REMOTE_ATOMIC), EINVAL);
	expect_refused(ibv_reg_mr(ep->pd, ep->buf, 64, 1 << 19), EINVAL);
	expect_refused(ibv_reg_mr(ep->pd, ep->buf, 64, IBV_ACCESS_ON_DEMAND), EOPNOTSUPP);
	must(ibv_reg_mr(ep->pd, ep->buf, 64, 0));
	must(ibv_reg_mr(ep->pd, ep->buf, 64, IBV_ACCESS_REMOTE_READ | IBV_ACCESS_RELAXED_ORDERING));
}

static void registration_checks_the_pages(void)
{
	struct ep *ep = ep_open(OPTS(.size = 8 * PAGE));

	require(!mprotect(ep->buf + PAGE, PAGE, PROT_READ));
	require(!mprotect(ep->buf + 3 * PAGE, PAGE, PROT_NONE));
	require(!munmap(ep->buf + 5 * PAGE, PAGE));
	expect_refused(ibv_reg_mr(ep->pd, ep->buf + 4 * PAGE, 3 * PAGE, 0), EFAULT);
	expect_refused(ibv_reg_mr(ep->pd, ep->buf + 2 * PAGE, PAGE + 1, 0), EFAULT);
	expect_refused(ibv_reg_mr(ep->pd, ep->buf, 3 * PAGE, IBV_ACCESS_LOCAL_WRITE), EFAULT);
	expect_refused(ibv_reg_mr(ep->pd, NULL, PAGE, 0), EFAULT);
	assert_null(ibv_reg_mr(ep->pd, ep->buf, SIZE_MAX, 0));
	must(ibv_reg_mr(ep->pd, ep->buf, 3 * PAGE, IBV_ACCESS_REMOTE_READ));
	must(ibv_reg_mr(ep->pd, ep->buf + 2 * PAGE, PAGE, ALL_ACCESS));
}

static void a_region_is_exact_to_the_byte(void)
{
	struct pair p = PAIR();
	struct ibv_mr *mr = must(ibv_reg_mr(p.a->pd, p.a->buf + 101, 50, ALL_ACCESS));

	assert_ptr_equal(mr->addr, p.a->buf + 101);
	assert_int_equal(mr->length, 50);
	assert_ptr_equal(mr->pd, p.a->pd);
	assert_ptr_equal(mr->context, p.a->context);
	aim(p.b, p.a->self.addr, mr->rkey);
	expect_write(p, 101, 101);
	expect_write(p, 135, 135);
	expect_no_write(p, 100);
	expect_no_write(p, 136);
}

static void any_kind_of_memory_can_be_registered(void)
{
	static uint8_t data[64];
	uint8_t stack[64], *heap = must(malloc(64));
	uint8_t *shared = mmap(NULL, 64, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	uint8_t *places[] = { data, stack, heap, shared };
	struct pair p = PAIR();

	fill(p.b, 0, 64, 1);
	for (size_t i = 0; i < COUNT(places); i++) {
		memset(places[i], 0, 64);
		aim(p.b, (uintptr_t)places[i], must(ibv_reg_mr(p.a->pd, places[i], 64, ALL_ACCESS))->rkey);
		post(p.b, RDMA_WRITE, .length = 64);
		expect_ok(p.b, SQ);
		assert_int_equal(pattern_match(places[i], 64, 1, 0), 64);
	}
	free(heap);
}

static void a_key_is_not_soon_given_again(void)
{
	struct ep *ep = ep_open(OPTS());
	uint32_t first = ep->mr->rkey;

	for (int i = 0; i < 200; i++) {
		assert_int_equal(ibv_dereg_mr(ep->mr), 0);
		ep->mr = must(ibv_reg_mr(ep->pd, ep->buf, 64, 0));
		assert_int_not_equal(ep->mr->rkey, first);
	}
}

static void expect_region_at(struct pair p, struct ibv_mr *mr, uint64_t base)
{
	aim(p.b, base, mr->rkey);
	expect_write(p, 0, KIB);
	expect_write(p, KIB - 16, 2 * KIB - 16);
	expect_no_write(p, KIB - 15);
	aim(p.b, p.a->self.addr + KIB, mr->rkey);
	expect_no_write(p, 0);

	/* Local addresses are in the region's own terms too. */
	fill(p.b, 0, 100, 77);
	post_recv(p.a, .offset = base + 200 - p.a->self.addr, .length = 100, .lkey = mr->lkey);
	post(p.b, SEND, .length = 100);
	expect_ok(p.a, RQ);
	expect_data(p.a, KIB + 200, 100, 77);
	post(p.a, RDMA_WRITE, .offset = base + 200 - p.a->self.addr, .length = 100, .lkey = mr->lkey,
	     .remote = KIB);
	expect_ok(p.a, SQ);
	expect_data(p.b, KIB, 100, 77);
}

static void a_region_can_have_an_address_of_its_own(void)
{
	struct pair p = PAIR();
	uint64_t iova = 0xab00000000000000 + KIB;

	expect_region_at(p, must(ibv_reg_mr_iova(p.a->pd, p.a->buf + KIB, KIB, iova, ALL_ACCESS)), iova);
}

static void a_region_can_start_at_zero(void)
{
	struct pair p = PAIR();

	expect_region_at(
		p, must(ibv_reg_mr(p.a->pd, p.a->buf + KIB, KIB, ALL_ACCESS | IBV_ACCESS_ZERO_BASED)), 0);
}

static void reregistration_moves_a_region(void)
{
	struct pair p = PAIR();
	struct ibv_mr *mr = must(ibv_reg_mr(p.a->pd, p.a->buf, 64, ALL_ACCESS));

	assert_int_equal(ibv_rereg_mr(mr, IBV_REREG_MR_CHANGE_TRANSLATION, NULL, p.a->buf + KIB, KIB, 0), 0);
	assert_ptr_equal(mr->addr, p.a->buf + KIB);
	assert_int_equal(mr->length, KIB);
	aim(p.b, p.a->self.addr, mr->rkey);
	expect_write(p, 2 * KIB - 16, 2 * KIB - 16);
	expect_no_write(p, 0);
}

static void reregistration_changes_rights_and_pd(void)
{
	struct pair p = PAIR();
	struct ibv_pd *other = must(ibv_alloc_pd(p.a->context));
	struct ibv_mr *mr = p.a->mr;

	assert_int_equal(ibv_rereg_mr(mr, IBV_REREG_MR_CHANGE_ACCESS, NULL, NULL, 0, IBV_ACCESS_REMOTE_READ),
			 0);
	aim(p.b, p.a->self.addr, mr->rkey);
	expect_no_write(p, 0);
	assert_int_equal(ibv_rereg_mr(mr, IBV_REREG_MR_CHANGE_ACCESS | IBV_REREG_MR_CHANGE_PD, other, NULL, 0,
				      ALL_ACCESS),
			 0);
	assert_ptr_equal(mr->pd, other);
	assert_int_equal(ibv_dealloc_pd(other), EBUSY);
	aim(p.b, p.a->self.addr, mr->rkey);
	expect_no_write(p, 0);
	assert_int_equal(ibv_rereg_mr(mr, IBV_REREG_MR_CHANGE_PD, p.a->pd, NULL, 0, 0), 0);
	assert_int_equal(ibv_dealloc_pd(other), 0);
	aim(p.b, p.a->self.addr, mr->rkey);
	expect_write(p, 0, 0);
}

static void bad_reregistration_leaves_the_region(void)
{
	struct pair p = PAIR();

	assert_int_equal(ibv_rereg_mr(p.a->mr, 1 << 10, NULL, NULL, 0, 0), IBV_REREG_MR_ERR_INPUT);
	assert_int_equal(ibv_rereg_mr(p.a->mr, IBV_REREG_MR_CHANGE_TRANSLATION, NULL, p.a->buf, 0, 0),
			 IBV_REREG_MR_ERR_INPUT);
	assert_int_equal(ibv_rereg_mr(p.a->mr, IBV_REREG_MR_CHANGE_PD, p.a->pd, NULL, 0, ALL_ACCESS),
			 IBV_REREG_MR_ERR_INPUT);
	expect_write(p, 0, 0);
	assert_int_not_equal(
		ibv_rereg_mr(p.a->mr, IBV_REREG_MR_CHANGE_ACCESS, NULL, NULL, 0, IBV_ACCESS_REMOTE_WRITE), 0);
	ep_deregister(p.a);
}

static struct ibv_mw_bind_info span(struct ep *ep, unsigned int access)
{
	return (struct ibv_mw_bind_info){ ep->mr, ep->self.addr + WINDOW_AT, WINDOW_BYTES, access };
}

/* Gives the completion's status, or -1 if the request was refused at once. */
static int try_bind(struct ep *ep, struct ibv_mw *mw, struct ibv_mw_bind_info info)
{
	struct ibv_mw_bind bind = { .wr_id = 5, .send_flags = IBV_SEND_SIGNALED, .bind_info = info };
	struct ibv_send_wr *bad, wr = { .wr_id = 5,
					.opcode = IBV_WR_BIND_MW,
					.send_flags = IBV_SEND_SIGNALED,
					.bind_mw = { mw, ibv_inc_rkey(mw->rkey), info } };
	struct ibv_wc wc;

	if (mw->type == IBV_MW_TYPE_1 ? ibv_bind_mw(ep->qp, mw, &bind) : ibv_post_send(ep->qp, &wr, &bad))
		return -1;
	require(wait_wc(ep, SQ, &wc, DEADLINE_MS));
	assert_int_equal(wc.wr_id, 5);
	if (wc.status == IBV_WC_SUCCESS) {
		assert_int_equal(wc.opcode, IBV_WC_BIND_MW);
		if (mw->type == IBV_MW_TYPE_2)
			mw->rkey = wr.bind_mw.rkey;
	}
	return wc.status;
}

static struct ibv_mw *open_window(struct pair p, enum ibv_mw_type type, unsigned int access)
{
	struct ibv_mw *mw = must(ibv_alloc_mw(p.a->pd, type));

	assert_int_equal(try_bind(p.a, mw, span(p.a, access)), IBV_WC_SUCCESS);
	aim(p.b, access & IBV_ACCESS_ZERO_BASED ? 0 : p.a->self.addr + WINDOW_AT, mw->rkey);
	return mw;
}

static const struct window_type {
	const char *name;
	enum ibv_mw_type type;
} window_types[] = { { "type 1", IBV_MW_TYPE_1 }, { "type 2", IBV_MW_TYPE_2 } };

static enum ibv_mw_type window_type(void)
{
	return ((const struct window_type *)this_case.row)->type;
}

static void a_window_grants_what_its_region_does_not(void)
{
	struct pair p = PAIR(.mr_access = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_MW_BIND);

	open_window(p, window_type(), IBV_ACCESS_REMOTE_WRITE);
	expect_write(p, 0, WINDOW_AT);
	expect_write(p, WINDOW_BYTES - 16, WINDOW_AT + WINDOW_BYTES - 16);
}

static void a_window_grants_no_more_than_it_says(void)
{
	struct pair p = PAIR();
	struct ibv_mw *mw = must(ibv_alloc_mw(p.a->pd, window_type()));

	aim(p.b, p.a->self.addr, mw->rkey);
	expect_no_write(p, 0);
	open_window(p, window_type(), IBV_ACCESS_REMOTE_WRITE);
	expect_no_write(p, WINDOW_BYTES - 15);
	open_window(p, window_type(), IBV_ACCESS_REMOTE_WRITE);
	expect_no_write(p, -1);
	open_window(p, window_type(), IBV_ACCESS_REMOTE_WRITE);
	expect_denied(p, OP(RDMA_READ, .length = 8));
	mw = open_window(p, window_type(), REMOTE_ACCESS);
	post(p.a, RDMA_WRITE, .offset = WINDOW_AT, .length = 8, .lkey = mw->rkey);
	expect_wc(p.a, SQ, IBV_WC_LOC_PROT_ERR);
}

static void a_bound_window_holds_its_region(void)
{
	struct pair p = PAIR();
	struct ibv_mw *mw = open_window(p, window_type(), REMOTE_ACCESS);

	assert_int_equal(ibv_dereg_mr(p.a->mr), EBUSY);
	expect_write(p, 0, WINDOW_AT);
	assert_int_equal(ibv_dealloc_mw(mw), 0);
	expect_no_write(p, 0);
	ep_close(p.a);
}

static void a_bad_bind_fails(void)
{
	struct pair p = PAIR();
	struct ibv_pd *other = must(ibv_alloc_pd(p.a->context));
	struct ibv_mw_bind_info bad[5];

	for (size_t i = 0; i < COUNT(bad); i++)
		bad[i] = span(p.a, IBV_ACCESS_REMOTE_WRITE);
	bad[0].length = p.a->opts.size;
	bad[1].addr = p.a->self.addr - 1;
	bad[2].mr = must(ibv_reg_mr(p.a->pd, p.a->buf, 8 * KIB, IBV_ACCESS_LOCAL_WRITE));
	bad[3].mr = must(ibv_reg_mr(p.a->pd, p.a->buf, 8 * KIB, IBV_ACCESS_MW_BIND));
	bad[4].mr = must(ibv_reg_mr(other, p.a->buf, 8 * KIB, ALL_ACCESS));
	for (size_t i = 0; i < COUNT(bad); i++) {
		int status = try_bind(p.a, must(ibv_alloc_mw(p.a->pd, window_type())), bad[i]);

		if (status != -1) {
			assert_int_equal(status, IBV_WC_MW_BIND_ERR);
			expect_state(p.a, IBV_QPS_ERR);
		}
		reconnect(p);
	}
	ep_deregister(p.a);
}

static void type_1_is_bound_again_and_unbound(void)
{
	struct pair p = PAIR();
	struct ibv_mw *mw = open_window(p, IBV_MW_TYPE_1, REMOTE_ACCESS);

	assert_int_equal(try_bind(p.a, mw, span(p.a, REMOTE_ACCESS)), IBV_WC_SUCCESS);
	expect_no_write(p, 0);
	p.b->peer.rkey = mw->rkey;
	expect_write(p, 0, WINDOW_AT);
	assert_int_equal(try_bind(p.a, mw, (struct ibv_mw_bind_info){ .mr = p.a->mr }), IBV_WC_SUCCESS);
	p.b->peer.rkey = mw->rkey;
	expect_no_write(p, 0);
	ep_deregister(p.a);
}

static void only_type_2_belongs_to_one_queue_pair(void)
{
	struct pair p = PAIR(), other = pair_open(OPTS(.share = p.a), OPTS(.share = p.b));

	open_window(p, window_type(), REMOTE_ACCESS);
	aim(other.b, p.b->peer.addr, p.b->peer.rkey);
	if (window_type() == IBV_MW_TYPE_1)
		expect_write(other, 0, WINDOW_AT);
	else
		expect_no_write(other, 0);
}

static void type_2_can_start_at_zero(void)
{
	struct pair p = PAIR();

	open_window(p, IBV_MW_TYPE_2, REMOTE_ACCESS | IBV_ACCESS_ZERO_BASED);
	expect_write(p, 32, WINDOW_AT + 32);
}

static void type_2_is_invalidated_before_it_is_bound_again(void)
{
	struct pair p = PAIR();
	struct ibv_mw *mw = open_window(p, IBV_MW_TYPE_2, REMOTE_ACCESS);

	post(p.a, LOCAL_INV, .pieces = 0, .imm = mw->rkey);
	assert_int_equal(expect_ok(p.a, SQ).opcode, IBV_WC_LOCAL_INV);
	expect_no_write(p, 0);
	assert_int_equal(try_bind(p.a, mw, span(p.a, REMOTE_ACCESS)), IBV_WC_SUCCESS);
	p.b->peer.rkey = mw->rkey;
	expect_write(p, 0, WINDOW_AT);
	assert_int_equal(try_bind(p.a, mw, span(p.a, REMOTE_ACCESS)), IBV_WC_MW_BIND_ERR);
}

static void a_send_invalidates_type_2(void)
{
	struct pair p = PAIR();
	struct ibv_mw *mw = open_window(p, IBV_MW_TYPE_2, REMOTE_ACCESS);
	struct ibv_wc wc;

	post_recv(p.a, .length = 8);
	post(p.b, SEND_WITH_INV, .length = 8, .imm = mw->rkey);
	assert_int_equal(expect_ok(p.b, SQ).opcode, IBV_WC_SEND);
	wc = expect_ok(p.a, RQ);
	assert_int_equal(wc.wc_flags, IBV_WC_WITH_INV);
	assert_int_equal(wc.invalidated_rkey, mw->rkey);
	expect_no_write(p, 0);
	ep_deregister(p.a);
}

static void nothing_else_can_be_invalidated(void)
{
	struct pair p = PAIR();
	uint32_t keys[] = { p.a->self.rkey, open_window(p, IBV_MW_TYPE_1, REMOTE_ACCESS)->rkey };
	struct ibv_wc wc;

	for (size_t i = 0; i < COUNT(keys); i++) {
		post(p.a, LOCAL_INV, .pieces = 0, .imm = keys[i]);
		require(wait_wc(p.a, SQ, &wc, DEADLINE_MS) && wc.status != IBV_WC_SUCCESS);
		reconnect(p);
		post_recv(p.a, .length = 8);
		post(p.b, SEND_WITH_INV, .length = 8, .imm = keys[i]);
		require(wait_wc(p.b, SQ, &wc, DEADLINE_MS) && wc.status != IBV_WC_SUCCESS);
		require(wait_wc(p.a, RQ, &wc, DEADLINE_MS) && wc.status != IBV_WC_SUCCESS);
		reconnect(p);
		p.b->peer.rkey = keys[i];
		expect_write(p, 0, WINDOW_AT);
	}
}

static const struct test_case cases[] = {
	CASE(registration_checks_its_flags),
	CASE(registration_checks_the_pages),
	CASE(a_region_is_exact_to_the_byte, BOTH),
	CASE(any_kind_of_memory_can_be_registered, BOTH),
	CASE(a_key_is_not_soon_given_again),
	CASE(a_region_can_have_an_address_of_its_own, BOTH),
	CASE(a_region_can_start_at_zero, BOTH),
	CASE(reregistration_moves_a_region, BOTH),
	CASE(reregistration_changes_rights_and_pd, BOTH),
	CASE(bad_reregistration_leaves_the_region),
	CASE(a_window_grants_what_its_region_does_not, .on = RC | UC, BOTH, ROWS(window_types)),
	CASE(a_window_grants_no_more_than_it_says, BOTH, ROWS(window_types)),
	CASE(a_bound_window_holds_its_region, BOTH, ROWS(window_types)),
	CASE(a_bad_bind_fails, ROWS(window_types)),
	CASE(type_1_is_bound_again_and_unbound, BOTH),
	CASE(only_type_2_belongs_to_one_queue_pair, BOTH, ROWS(window_types)),
	CASE(type_2_can_start_at_zero, BOTH),
	CASE(type_2_is_invalidated_before_it_is_bound_again, BOTH),
	CASE(a_send_invalidates_type_2, BOTH),
	CASE(nothing_else_can_be_invalidated, BOTH),
};

RUN_CASES(cases)
