// SPDX-License-Identifier: BSD-3-Clause
/*
 * A cmocka test that fails a lane in mid-test.
 *
 *	cc -o lane_failure lane_failure.c $(pkg-config --cflags --libs ibmock libibverbs cmocka)
 *	./lane_failure
 *
 * The code under test is replicate(), which writes blocks over one of two lanes and moves to the other
 * when a write fails. Linking ibmock before libibverbs puts the program on the mock with no preload.
 */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <cmocka.h>
#include <ibmock.h>
#include <infiniband/verbs.h>

#define LANES 2
#define BLOCKS 100
#define BLOCK_SIZE 8192

/* A device, and a QP on it that is connected to itself. */
struct lane {
	struct ibv_context *context;
	struct ibv_pd *pd;
	struct ibv_cq *cq;
	struct ibv_qp *qp;
	struct ibv_mr *mr;
};

static struct lane lanes[LANES];
static int current;
static struct {
	uint8_t original[BLOCKS][BLOCK_SIZE], replica[BLOCKS][BLOCK_SIZE];
} store;

static enum ibv_wc_status write_block(struct lane *lane, int block)
{
	struct ibv_sge sge = { (uintptr_t)store.original[block], BLOCK_SIZE, lane->mr->lkey };
	struct ibv_send_wr *bad, wr = { .sg_list = &sge,
					.num_sge = 1,
					.opcode = IBV_WR_RDMA_WRITE,
					.send_flags = IBV_SEND_SIGNALED,
					.wr.rdma = { (uintptr_t)store.replica[block], lane->mr->rkey } };
	struct ibv_wc wc;
	int count;

	if (ibv_post_send(lane->qp, &wr, &bad))
		return IBV_WC_GENERAL_ERR;
	while (!(count = ibv_poll_cq(lane->cq, 1, &wc)))
		continue;
	return count < 0 ? IBV_WC_GENERAL_ERR : wc.status;
}

/* Returns 0, or -1 when no lane is left. */
static int replicate(int block)
{
	for (; current < LANES; current++)
		if (write_block(&lanes[current], block) == IBV_WC_SUCCESS)
			return 0;
	return -1;
}

static void connect_to_itself(struct lane *lane)
{
	struct ibv_qp_attr attr = { .qp_state = IBV_QPS_INIT,
				    .port_num = 1,
				    .qp_access_flags = IBV_ACCESS_REMOTE_WRITE,
				    .path_mtu = IBV_MTU_1024,
				    .dest_qp_num = lane->qp->qp_num,
				    .ah_attr.port_num = 1,
				    .timeout = 12,
				    .retry_cnt = 7 };
	struct ibv_port_attr port;

	assert_int_equal(ibv_query_port(lane->context, 1, &port), 0);
	attr.ah_attr.dlid = port.lid;
	assert_int_equal(ibv_modify_qp(lane->qp, &attr,
				       IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS),
			 0);
	attr.qp_state = IBV_QPS_RTR;
	assert_int_equal(ibv_modify_qp(lane->qp, &attr,
				       IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN |
					       IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC |
					       IBV_QP_MIN_RNR_TIMER),
			 0);
	attr.qp_state = IBV_QPS_RTS;
	assert_int_equal(ibv_modify_qp(lane->qp, &attr,
				       IBV_QP_STATE | IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT |
					       IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC),
			 0);
}

static void open_lane(struct lane *lane, struct ibv_device *device)
{
	struct ibv_qp_init_attr attr = { .qp_type = IBV_QPT_RC,
					 .cap = { .max_send_wr = 1, .max_send_sge = 1 } };

	assert_non_null(lane->context = ibv_open_device(device));
	assert_non_null(lane->pd = ibv_alloc_pd(lane->context));
	assert_non_null(lane->cq = attr.send_cq = attr.recv_cq =
				ibv_create_cq(lane->context, 1, NULL, NULL, 0));
	assert_non_null(lane->qp = ibv_create_qp(lane->pd, &attr));
	lane->mr =
		ibv_reg_mr(lane->pd, &store, sizeof(store), IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE);
	assert_non_null(lane->mr);
	connect_to_itself(lane);
}

static int set_up(void **state)
{
	struct ibv_device **devices = ibv_get_device_list(NULL);

	(void)state;
	if (!devices)
		return -1;
	for (int i = 0; i < LANES; i++)
		open_lane(&lanes[i], devices[i]);
	ibv_free_device_list(devices);
	for (int block = 0; block < BLOCKS; block++)
		for (int i = 0; i < BLOCK_SIZE; i++) {
			store.original[block][i] = block + i % 251;
			store.replica[block][i] = ~store.original[block][i];
		}
	current = 0;
	return 0;
}

/* Ports and rules belong to the fabric, and outlive a test unless it resets them. */
static int tear_down(void **state)
{
	(void)state;
	for (struct lane *lane = lanes; lane < lanes + LANES; lane++)
		if (ibv_dereg_mr(lane->mr) || ibv_destroy_qp(lane->qp) || ibv_destroy_cq(lane->cq) ||
		    ibv_dealloc_pd(lane->pd) || ibv_close_device(lane->context))
			return -1;
	return ibmock_reset();
}

static uint64_t counter(const char *device, const char *name)
{
	uint64_t value;

	assert_int_equal(ibmock_counter(IBMOCK_SCOPE_PROCESS, device, name, &value), 0);
	return value;
}

static void survives_the_loss_of_a_lane(void **state)
{
	uint64_t before = counter("mock1", "rx_bytes");

	(void)state;
	for (int block = 0; block < BLOCKS; block++) {
		if (block == BLOCKS / 2)
			assert_int_equal(ibmock_port_down("mock0"), 0);
		assert_int_equal(replicate(block), 0);
	}
	assert_memory_equal(store.replica, store.original, sizeof(store.original));
	/* A pass means something only if the fault struck: the second half took the other lane. */
	assert_int_equal(counter("mock1", "rx_bytes") - before, BLOCKS / 2 * BLOCK_SIZE);
}

static void stays_on_a_lossy_lane(void **state)
{
	uint64_t before = counter("mock0", "retransmits");

	(void)state;
	assert_int_equal(ibmock_fault_add("drop rate=2% dev=mock0", NULL), 0);
	for (int block = 0; block < BLOCKS; block++)
		assert_int_equal(replicate(block), 0);
	assert_memory_equal(store.replica, store.original, sizeof(store.original));
	assert_int_equal(current, 0);
	assert_true(counter("mock0", "retransmits") > before);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_setup_teardown(survives_the_loss_of_a_lane, set_up, tear_down),
		cmocka_unit_test_setup_teardown(stays_on_a_lossy_lane, set_up, tear_down),
	};

	/* Before the first call: a fabric apart from the user's other programs. */
	setenv("IBMOCK_FABRIC", "lane-failure-example", 0);
	setenv("IBMOCK_DEVICES", "ib,ib", 1);
	return cmocka_run_group_tests(tests, NULL, NULL);
}
