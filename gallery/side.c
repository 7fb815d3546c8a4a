/* SPDX-License-Identifier: BSD-3-Clause */
#include "side.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#define QKEY 0x1234
#define ACCESS (IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_ATOMIC)
#define need(condition) ((condition) ? (void)0 : die("%s: %s", #condition, strerror(errno)))

void die(const char *format, ...)
{
	char text[256];
	va_list args;

	va_start(args, format);
	vsnprintf(text, sizeof(text), format, args);
	va_end(args);
	fprintf(stderr, "%s: %s\n", program_invocation_short_name, text);
	exit(1);
}

static void swap(struct side *side, const void *ours, void *theirs, ssize_t size)
{
	if (send(side->socket, ours, size, MSG_NOSIGNAL) != size ||
	    recv(side->socket, theirs, size, MSG_WAITALL) != size)
		exit(1); /* The other side has said why. */
}

void meet(struct side *side)
{
	char token = 0;

	swap(side, &token, &token, 1);
}

bool peer_waits(struct side *side)
{
	return poll(&(struct pollfd){ .fd = side->socket, .events = POLLIN }, 1, 0) > 0;
}

static void move(struct side *side, enum ibv_qp_state state, int rc_mask, int ud_mask)
{
	struct ibv_qp_attr attr = {
		.qp_state = state,
		.port_num = 1,
		.qkey = QKEY,
		.qp_access_flags = ACCESS,
		.path_mtu = IBV_MTU_1024,
		.dest_qp_num = side->peer.qpn,
		.ah_attr = { .dlid = side->peer.lid, .port_num = 1 },
		.max_rd_atomic = 1,
		.max_dest_rd_atomic = 1,
		.min_rnr_timer = 1,
		.rnr_retry = 7,
		.timeout = 8, /* 1 ms */
		.retry_cnt = side->retries,
	};

	need(!ibv_modify_qp(side->qp, &attr,
			    IBV_QP_STATE | (side->qp->qp_type == IBV_QPT_RC ? rc_mask : ud_mask)));
	if (state == IBV_QPS_RTS && side->qp->qp_type == IBV_QPT_UD)
		need((side->ah = ibv_create_ah(side->qp->pd, &attr.ah_attr)));
}

static void post_receives(struct side *side)
{
	size_t skipped = side->qp->qp_type == IBV_QPT_UD ? 0 : offsetof(struct slot, value);

	for (unsigned int i = 0; i < 2 * MESSAGES; i++) {
		struct ibv_sge sge = { (uintptr_t)&side->in[i] + skipped, sizeof(struct slot) - skipped,
				       side->mr->lkey };
		struct ibv_recv_wr wr = { .wr_id = i, .sg_list = &sge, .num_sge = 1 }, *bad;

		need(!ibv_post_recv(side->qp, &wr, &bad));
	}
}

void reconnect(struct side *side)
{
	int port = IBV_QP_PKEY_INDEX | IBV_QP_PORT;

	move(side, IBV_QPS_RESET, 0, 0);
	swap(side, &side->self, &side->peer, sizeof(side->self));
	move(side, IBV_QPS_INIT, port | IBV_QP_ACCESS_FLAGS, port | IBV_QP_QKEY);
	post_receives(side);
	move(side, IBV_QPS_RTR,
	     IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC |
		     IBV_QP_MIN_RNR_TIMER,
	     0);
	move(side, IBV_QPS_RTS,
	     IBV_QP_SQ_PSN | IBV_QP_MAX_QP_RD_ATOMIC | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_TIMEOUT,
	     IBV_QP_SQ_PSN);
	meet(side);
}

static void open_side(struct side *side, enum ibv_qp_type type)
{
	struct ibv_qp_init_attr init = { .cap = { MESSAGES, 2 * MESSAGES, 1, 1, 0 }, .qp_type = type };
	struct ibv_device **devices = ibv_get_device_list(NULL);
	struct ibv_context *context;
	struct ibv_port_attr port;
	struct ibv_pd *pd;

	need(devices && *devices);
	need((context = ibv_open_device(*devices)));
	ibv_free_device_list(devices);
	need(!ibv_query_port(context, 1, &port));
	need((pd = ibv_alloc_pd(context)));
	need((side->mr = ibv_reg_mr(pd, side, sizeof(*side), ACCESS)));
	need((side->cq = ibv_create_cq(context, 3 * MESSAGES, NULL, NULL, 0)));
	init.send_cq = init.recv_cq = side->cq;
	need((side->qp = ibv_create_qp(pd, &init)));
	side->self = (struct address){ (uintptr_t)&side->out[0].value, side->qp->qp_num, side->mr->rkey,
				       port.lid };
}

static void start_side(const struct program *program, bool fixed, bool server, const int sockets[2])
{
	static struct side side;
	pid_t pid = fork();

	need(pid >= 0);
	if (pid)
		return;
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	/* The name that this process has in rules and records. */
	setenv("IBMOCK_NAME", server ? "server" : "client", 1);
	close(sockets[!server]);
	side.socket = sockets[server];
	side.fixed = fixed;
	side.retries = program->retries;
	open_side(&side, program->type);
	reconnect(&side);
	(server ? program->server : program->client)(&side);
	meet(&side);
	exit(0);
}

int run_sides(const struct program *program, int argc, char **argv)
{
	int sockets[2], status = 0;

	if (argc > 2 || (argc == 2 && strcmp(argv[1], "--fixed") != 0)) {
		fprintf(stderr, "usage: %s [--fixed]\n", argv[0]);
		return 2;
	}
	need(!socketpair(AF_UNIX, SOCK_STREAM, 0, sockets));
	start_side(program, argc == 2, false, sockets);
	start_side(program, argc == 2, true, sockets);
	close(sockets[0]);
	close(sockets[1]);
	while (!status && wait(&status) > 0)
		;
	return !!status;
}

void post(struct side *side, unsigned int slot, struct ibv_send_wr *wr)
{
	struct ibv_sge sge = { (uintptr_t)&side->out[slot].value, sizeof(uint64_t), side->mr->lkey };
	struct ibv_send_wr send = { .opcode = IBV_WR_SEND, .wr.ud = { side->ah, side->peer.qpn, QKEY } },
			   *bad;

	send = wr ? *wr : send;
	send.sg_list = &sge;
	send.num_sge = 1;
	send.send_flags = IBV_SEND_SIGNALED;
	need(!ibv_post_send(side->qp, &send, &bad));
}

bool poll_once(struct side *side, struct ibv_wc *wc)
{
	int count = ibv_poll_cq(side->cq, 1, wc);

	need(count >= 0);
	return count;
}

struct ibv_wc next_completion(struct side *side)
{
	struct ibv_wc wc;

	while (!poll_once(side, &wc))
		;
	return wc;
}

struct ibv_wc next_success(struct side *side)
{
	struct ibv_wc wc = next_completion(side);

	if (wc.status)
		die("a request failed: %s", ibv_wc_status_str(wc.status));
	return wc;
}
