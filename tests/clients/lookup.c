// SPDX-License-Identifier: BSD-3-Clause
/*
 * A program that is not linked to libibverbs. It looks the verbs up as NCCL does, sends itself a
 * datagram, and checks that every other look-up still gives what the loader would.
 *
 * usage: lookup dlsym|dlvsym PLUGIN
 */
#include <dlfcn.h>
#include <infiniband/verbs.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define require(condition) ((condition) ? (void)0 : give_up(__LINE__, #condition))
#define VERB(name) ((__typeof__(ibv_##name) *)verb("ibv_" #name))
#define GRH_BYTES 40

static void *verbs;
static bool versioned;

static _Noreturn void give_up(int line, const char *condition)
{
	fprintf(stderr, "line %d: %s is false\n", line, condition);
	exit(1);
}

static bool lies_in(void *address, const char *file)
{
	Dl_info info;

	return address && dladdr(address, &info) && strstr(info.dli_fname, file);
}

static void *verb(const char *name)
{
	void *found = versioned ? dlvsym(verbs, name, "IBVERBS_1.1") : dlsym(verbs, name);

	require(!dlerror());
	require(lies_in(found, "/libibmock.so"));
	return found;
}

static void move(struct ibv_qp *qp, enum ibv_qp_state state, int mask)
{
	struct ibv_qp_attr attr = { .qp_state = state, .port_num = 1, .qkey = 1 };

	require(!VERB(modify_qp)(qp, &attr, IBV_QP_STATE | mask));
}

static void send_to_self(struct ibv_qp *qp, struct ibv_ah *ah, struct ibv_mr *mr)
{
	static const char text[] = "looked up";
	char *buffer = mr->addr;
	struct ibv_sge from = { (uintptr_t)buffer, sizeof(text), mr->lkey };
	struct ibv_sge to = { (uintptr_t)buffer + sizeof(text), GRH_BYTES + sizeof(text), mr->lkey };
	struct ibv_recv_wr recv = { .sg_list = &to, .num_sge = 1 }, *bad_recv;
	struct ibv_send_wr *bad_send, send = {
		.sg_list = &from, .num_sge = 1, .opcode = IBV_WR_SEND, .wr.ud = { ah, qp->qp_num, 1 }
	};
	struct ibv_wc wc;
	int count;

	memcpy(buffer, text, sizeof(text));
	require(!ibv_post_recv(qp, &recv, &bad_recv));
	require(!ibv_post_send(qp, &send, &bad_send));
	do
		count = ibv_poll_cq(qp->recv_cq, 1, &wc);
	while (!count);
	require(count == 1 && wc.status == IBV_WC_SUCCESS);
	puts(buffer + sizeof(text) + GRH_BYTES);
}

static void use_device(struct ibv_context *context)
{
	char *buffer = malloc(128);
	struct ibv_pd *pd = VERB(alloc_pd)(context);
	struct ibv_mr *mr = VERB(reg_mr)(pd, buffer, 128, IBV_ACCESS_LOCAL_WRITE);
	struct ibv_cq *cq = VERB(create_cq)(context, 2, NULL, NULL, 0);
	struct ibv_qp_init_attr init = {
		.send_cq = cq, .recv_cq = cq, .cap = { 1, 1, 1, 1, 0 }, .qp_type = IBV_QPT_UD
	};
	struct ibv_qp *qp = VERB(create_qp)(pd, &init);
	struct ibv_port_attr port;
	struct ibv_ah *ah;

	require(mr && qp && !VERB(query_port)(context, 1, (void *)&port));
	ah = VERB(create_ah)(pd, &(struct ibv_ah_attr){ .dlid = port.lid, .port_num = 1 });
	move(qp, IBV_QPS_INIT, IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY);
	move(qp, IBV_QPS_RTR, 0);
	move(qp, IBV_QPS_RTS, IBV_QP_SQ_PSN);
	send_to_self(qp, ah, mr);
	require(!VERB(destroy_ah)(ah) && !VERB(destroy_qp)(qp) && !VERB(destroy_cq)(cq));
	require(!VERB(dereg_mr)(mr) && !VERB(dealloc_pd)(pd));
	free(buffer);
}

static void check_other_lookups(const char *plugin_path)
{
	void *plugin = dlopen(plugin_path, RTLD_NOW | RTLD_LOCAL);
	void *(*from_plugin)(void *handle, const char *name) = dlsym(plugin, "plugin_looks_up");

	require(lies_in(dlsym(verbs, "ibv_wc_status_str"), "/libibverbs.so"));
	require(lies_in(dlvsym(verbs, "ibv_open_device", "IBVERBS_1.0"), "/libibverbs.so"));
	require(!dlvsym(verbs, "ibv_open_device", "IBVERBS_0.1") && dlerror());
	require(!dlsym(verbs, "ibv_no_such_verb") && dlerror());
	require(!dlsym(plugin, "ibv_open_device") && dlerror());
	require(lies_in(dlsym(verbs, "open"), "/libc.so"));
	require(lies_in(dlsym(plugin, "ibv_fork_init"), plugin_path));
	require(lies_in(dlvsym(RTLD_DEFAULT, "ibv_open_device", "IBVERBS_1.1"), "/libibmock.so"));
	require(lies_in(dlvsym(RTLD_NEXT, "ibv_open_device", "IBVERBS_1.1"), "/libibmock.so"));

	/* These depend on who asks. */
	require(lies_in(dlsym(RTLD_NEXT, "ibmock_version"), "/libibmock.so"));
	require(!dlsym(RTLD_DEFAULT, "plugin_looks_up") && dlerror());
	require(lies_in(from_plugin(RTLD_DEFAULT, "plugin_looks_up"), plugin_path));
	require(!from_plugin(RTLD_NEXT, "plugin_looks_up") && dlerror());
}

int main(int argc, char **argv)
{
	struct ibv_context *context;
	struct ibv_device **list;

	require(argc == 3);
	versioned = !strcmp(argv[1], "dlvsym");
	verbs = dlopen("libibverbs.so.1", RTLD_NOW | RTLD_LOCAL);
	require(verbs);
	list = VERB(get_device_list)(NULL);
	require(list && list[0]);
	context = VERB(open_device)(list[0]);
	require(context);
	VERB(free_device_list)(list);
	use_device(context);
	require(!VERB(close_device)(context));
	check_other_lookups(argv[2]);
	return 0;
}
