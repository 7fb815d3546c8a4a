// SPDX-License-Identifier: BSD-3-Clause
/*
 * Times plain verbs in one process, on any libibverbs.
 *
 * usage: loop ud|rc BYTES [THREADS [QPS MRS]]   ns for a receive, a send and two polls
 *        loop fan BYTES                         the same on UD, to four QPs in turn
 *        loop register BYTES                    ns to register and deregister
 *        loop connect                           ns to make, connect and destroy an RC QP
 *        loop open                              ms until the first device is open
 *        loop memory QPS                        KiB of resident memory that a device with so many QPs takes
 */
#include <infiniband/verbs.h>
#include <pthread.h>

#include "bench.h"

#define GRH 40
#define QKEY 0x1234
#define DEPTH 16
#define FAN 4

static struct ibv_context *context;
static struct ibv_pd *pd;
static struct ibv_ah_attr address = { .is_global = 1, .port_num = 1, .grh.hop_limit = 1 };
static enum ibv_qp_type type = IBV_QPT_RC;
static size_t size;

struct lane {
	OWN_LINE struct ibv_qp *qp;
	struct ibv_sge from, to;
	struct ibv_send_wr send;
	struct ibv_recv_wr recv;
	pthread_t thread;
	int cpu;
	double ns;
};

static void open_device(void)
{
	int count;
	struct ibv_device **list = ibv_get_device_list(&count);

	must(list && count && (context = ibv_open_device(*list)));
}

static void prepare(void)
{
	struct ibv_port_attr port;

	must((pd = ibv_alloc_pd(context)) && !ibv_query_port(context, 1, &port));
	must(!ibv_query_gid(context, 1, 0, &address.grh.dgid));
	address.dlid = port.lid;
	address.is_global = port.link_layer != IBV_LINK_LAYER_INFINIBAND;
}

static struct ibv_cq *make_cq(void)
{
	struct ibv_cq *cq = ibv_create_cq(context, DEPTH, NULL, NULL, 0);

	must(cq);
	return cq;
}

/* A QP that sends to itself. */
static struct ibv_qp *make_qp(struct ibv_cq *send_cq, struct ibv_cq *recv_cq)
{
	struct ibv_qp_init_attr init = {
		.send_cq = send_cq, .recv_cq = recv_cq, .qp_type = type, .cap = { DEPTH, DEPTH, 1, 1, 0 }
	};
	struct ibv_qp *qp = ibv_create_qp(pd, &init);
	const int masks[][2] = {
		{ IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY,
		  IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS },
		{ 0, IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
			     IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER },
		{ IBV_QP_SQ_PSN, IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
					 IBV_QP_MAX_QP_RD_ATOMIC },
	};

	must(qp);
	for (int step = 0; step < 3; step++) {
		struct ibv_qp_attr attr = { .qp_state = IBV_QPS_INIT + step,
					    .port_num = 1,
					    .qkey = QKEY,
					    .ah_attr = address,
					    .path_mtu = IBV_MTU_4096,
					    .dest_qp_num = qp->qp_num,
					    .timeout = 14,
					    .retry_cnt = 7,
					    .rnr_retry = 7 };

		must(!ibv_modify_qp(qp, &attr, IBV_QP_STATE | masks[step][type == IBV_QPT_RC]));
	}
	return qp;
}

static struct ibv_sge make_buffer(size_t length)
{
	char *bytes = aligned_alloc(4096, align_up(length + 1, 4096));
	struct ibv_mr *mr;

	must(bytes && (mr = ibv_reg_mr(pd, memset(bytes, 1, length), length, IBV_ACCESS_LOCAL_WRITE)));
	return (struct ibv_sge){ (uintptr_t)bytes, length, mr->lkey };
}

static void make_crowd(unsigned long qps, unsigned long mrs)
{
	static char bytes[64];
	struct ibv_cq *cq = make_cq();

	while (qps--)
		make_qp(cq, cq);
	while (mrs--)
		must(ibv_reg_mr(pd, bytes, sizeof(bytes), IBV_ACCESS_LOCAL_WRITE));
}

static void make_lane(struct lane *lane)
{
	lane->qp = make_qp(make_cq(), make_cq());
	lane->from = make_buffer(size);
	lane->to = make_buffer(size + GRH);
	lane->recv = (struct ibv_recv_wr){ .sg_list = &lane->to, .num_sge = 1 };
	lane->send = (struct ibv_send_wr){ .sg_list = &lane->from,
					   .num_sge = 1,
					   .opcode = IBV_WR_SEND,
					   .send_flags = IBV_SEND_SIGNALED,
					   .wr.ud = { ibv_create_ah(pd, &address), lane->qp->qp_num, QKEY } };
}

static void poll_one(struct ibv_cq *cq)
{
	struct ibv_wc wc;
	int polled;

	while (!(polled = ibv_poll_cq(cq, 1, &wc)))
		;
	must(polled == 1 && wc.status == IBV_WC_SUCCESS);
}

static inline void pass(struct lane *from, struct lane *to)
{
	struct ibv_recv_wr *bad_recv;
	struct ibv_send_wr *bad_send;

	must(!ibv_post_recv(to->qp, &to->recv, &bad_recv) &&
	     !ibv_post_send(from->qp, &from->send, &bad_send));
	poll_one(from->qp->send_cq);
	poll_one(to->qp->recv_cq);
}

static void message(void *lane)
{
	pass(lane, lane);
}

static void fan_out(void *arg)
{
	struct lane *lanes = arg;

	for (int i = 1; i <= FAN; i++) {
		lanes->send.wr.ud.remote_qpn = lanes[i].qp->qp_num;
		pass(lanes, &lanes[i]);
	}
}

static double time_fan(void)
{
	struct lane lanes[1 + FAN] = { 0 };

	type = IBV_QPT_UD;
	for (size_t i = 0; i < ARRAY_SIZE(lanes); i++)
		make_lane(&lanes[i]);
	return time_steps(fan_out, lanes) / FAN;
}

static void *run_lane(void *arg)
{
	struct lane *lane = arg;

	pin(lane->cpu);
	lane->ns = time_steps(message, lane);
	return NULL;
}

static double time_messages(unsigned long threads)
{
	struct lane lanes[16] = { 0 };
	double rate = 0;

	must(threads && threads <= ARRAY_SIZE(lanes));
	for (unsigned long i = 0; i < threads; i++)
		make_lane(&lanes[i]);
	for (unsigned long i = 0; i < threads; i++) {
		lanes[i].cpu = (int)i;
		must(!pthread_create(&lanes[i].thread, NULL, run_lane, &lanes[i]));
	}
	for (unsigned long i = 0; i < threads; i++) {
		pthread_join(lanes[i].thread, NULL);
		rate += 1 / lanes[i].ns;
	}
	return 1 / rate;
}

static void register_once(void *bytes)
{
	struct ibv_mr *mr = ibv_reg_mr(pd, bytes, size, IBV_ACCESS_LOCAL_WRITE);

	must(mr && !ibv_dereg_mr(mr));
}

static void connect_once(void *cq)
{
	must(!ibv_destroy_qp(make_qp(cq, cq)));
}

static double resident_kib(void)
{
	FILE *file = fopen("/proc/self/smaps_rollup", "r");
	char text[4096] = "", *line;

	must(file && fread(text, 1, sizeof(text) - 1, file) && (line = strstr(text, "Rss:")));
	fclose(file);
	return strtod(line + 4, NULL);
}

int main(int argc, char **argv)
{
	unsigned long numbers[4] = { 0, 1, 0, 0 };
	double before = resident_kib(), result;
	uint64_t start = now_ns();

	must(argc >= 2 && argc <= 6);
	for (int i = 2; i < argc; i++)
		numbers[i - 2] = strtoul(argv[i], NULL, 0);
	size = numbers[0];
	open_device();
	result = (double)(now_ns() - start) / NS_PER_MS;
	prepare();
	if (!strcmp(argv[1], "register")) {
		result = time_steps(register_once, (void *)(uintptr_t)make_buffer(size).addr);
	} else if (!strcmp(argv[1], "connect")) {
		result = time_steps(connect_once, make_cq());
	} else if (!strcmp(argv[1], "fan")) {
		result = time_fan();
	} else if (!strcmp(argv[1], "memory")) {
		make_crowd(numbers[0], 0);
		result = resident_kib() - before;
	} else if (strcmp(argv[1], "open") != 0) {
		type = strcmp(argv[1], "ud") ? IBV_QPT_RC : IBV_QPT_UD;
		make_crowd(numbers[2], numbers[3]);
		result = time_messages(numbers[1]);
	}
	printf("%.2f\n", result);
	return 0;
}
