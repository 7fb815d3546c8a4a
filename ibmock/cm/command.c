// SPDX-License-Identifier: BSD-3-Clause
/* Decodes the commands of the kernel's ABI, and runs them under the control lock. */
#include <fcntl.h>
#include <pthread.h>
#include <string.h>
#include <unistd.h>

#include "cm/id.h"
#include "hca/inject.h"

/* Newer than the kernel headers that the library may be built with. */
#define CMD_WRITE_CM_EVENT 24

struct write_event {
	uint32_t id, reserved, event, status;
	uint64_t argument;
};

struct call {
	int fd;
	struct ibmock_cm_channel *channel;
	struct ibmock_cm_id *id;
	union {
		struct rdma_ucm_create_id create;
		struct rdma_ucm_destroy_id destroy;
		struct rdma_ucm_bind_ip bind;
		struct rdma_ucm_resolve_ip resolve;
		struct rdma_ucm_resolve_route route;
		struct rdma_ucm_query query;
		struct rdma_ucm_connect connect;
		struct rdma_ucm_listen listen;
		struct rdma_ucm_accept accept;
		struct rdma_ucm_reject reject;
		struct rdma_ucm_disconnect disconnect;
		struct rdma_ucm_init_qp_attr attr;
		struct rdma_ucm_get_event get;
		struct rdma_ucm_set_option option;
		struct rdma_ucm_notify notify;
		struct rdma_ucm_join_ip_mcast join;
		struct rdma_ucm_migrate_id migrate;
		struct write_event write;
		char bytes[IBMOCK_CM_LONGEST];
	} in;
	union {
		uint32_t handle, events_reported;
		struct rdma_ucm_query_route_resp route;
		struct ib_uverbs_qp_attr attr;
		struct rdma_ucm_event_resp event;
	} out;
};

/* librdmacm starts with a probe of its own, which ends at the AF_IB bind and is not for rules to count. */
static bool probed;

static int create_id(struct call *call)
{
	uint16_t space = call->in.create.ps;
	uint8_t qp_type = space == RDMA_PS_IB	 ? call->in.create.qp_type
			  : space == RDMA_PS_TCP ? IBV_QPT_RC
						 : IBV_QPT_UD;
	int err;

	if (space != RDMA_PS_IB && space != RDMA_PS_TCP && space != RDMA_PS_UDP && space != RDMA_PS_IPOIB)
		return ibmock_because(EINVAL, "%#x is not a port space", space);
	err = ibmock_id_create(space, qp_type, &call->id);
	if (err)
		return err;
	call->id->uid = call->in.create.uid;
	ibmock_id_move(call->id, call->channel);
	call->out.handle = ibmock_id_handle(call->id);
	return 0;
}

static int destroy_id(struct call *call)
{
	call->out.events_reported = call->id->events_reported;
	ibmock_id_destroy(call->id);
	return 0;
}

static int bind_ip(struct call *call)
{
	return ibmock_id_bind(call->id, &call->in.bind.addr);
}

/* Refusing this keeps librdmacm to the commands for IP addresses. */
static int bind_af_ib(UNUSED struct call *call)
{
	probed = true;
	return EAFNOSUPPORT;
}

static int resolve_ip(struct call *call)
{
	return ibmock_id_resolve_address(call->id, &call->in.resolve);
}

static int resolve_route(struct call *call)
{
	return ibmock_id_resolve_route(call->id);
}

static int query_route(struct call *call)
{
	ibmock_id_query(call->id, &call->out.route);
	return 0;
}

static int connect_id(struct call *call)
{
	return ibmock_id_connect(call->id, &call->in.connect);
}

/* The backlog does not matter: a kernel ignores requests beyond it, and they are repeated. */
static int listen_id(struct call *call)
{
	return ibmock_id_listen(call->id);
}

static int accept_id(struct call *call)
{
	return ibmock_id_accept(call->id, &call->in.accept);
}

static int reject_id(struct call *call)
{
	return ibmock_id_reject(call->id, &call->in.reject);
}

static int disconnect_id(struct call *call)
{
	return ibmock_id_disconnect(call->id);
}

static int init_qp_attr(struct call *call)
{
	return ibmock_id_qp_attributes(call->id, call->in.attr.qp_state, &call->out.attr);
}

static int get_event(struct call *call)
{
	struct ibmock_cm_event *event =
		container_of(call->channel->events.next, struct ibmock_cm_event, link);

	if (list_empty(&call->channel->events))
		return EAGAIN;
	call->out.event = event->body;
	event->id->events_reported++;
	if (event->group)
		event->group->events_reported++;
	if (event->child)
		ibmock_id_move(event->child, call->channel);
	ibmock_cm_event_free(event);
	return 0;
}

static int set_option(struct call *call)
{
	return ibmock_id_set_option(call->id, &call->in.option);
}

static int notify(struct call *call)
{
	return ibmock_id_notify(call->id, call->in.notify.event);
}

static int join(struct call *call)
{
	return ibmock_id_join(call->id, &call->in.join, &call->out.handle);
}

static int leave(struct call *call)
{
	struct ibmock_cm_group *group = ibmock_cm_group_find(call->in.destroy.id);

	if (!group || group->id->channel != call->channel)
		return ibmock_because(ENOENT, "the channel has no such membership");
	call->out.events_reported = group->events_reported;
	ibmock_cm_group_leave(group);
	return 0;
}

/* This command is written to the channel that the id goes to. */
static int migrate(struct call *call)
{
	struct ibmock_cm_channel *from = ibmock_cm_channel_of(call->in.migrate.fd);
	struct ibmock_cm_id *id = ibmock_id_by_handle(call->in.migrate.id);

	if (!from || !id || id->channel != from)
		return ibmock_because(ENOENT, "the id's channel is closed");
	call->out.events_reported = id->events_reported;
	ibmock_id_move(id, call->channel);
	ibmock_cm_channel_settle(from, call->in.migrate.fd);
	return 0;
}

static int write_event(struct call *call)
{
	const struct write_event *in = &call->in.write;
	struct ibmock_cm_event *event;

	if (in->event != IBMOCK_CM_USER && in->event != IBMOCK_CM_INTERNAL)
		return ibmock_because(EINVAL, "a program cannot raise event %u", in->event);
	event = ibmock_id_raise(call->id, in->event, in->status);
	if (!event)
		return ibmock_because(EINVAL, "the id takes no events yet");
	memcpy(&event->body.param, &in->argument, sizeof(in->argument));
	return 0;
}

/* Places in struct call; 0 for none. */
#define ON(command) .id_at = offsetof(struct call, in.command.id)
#define ANSWER(command, field)                                   \
	.answer_at = offsetof(struct call, in.command.response), \
	.answer_size = sizeof(((struct call *)0)->out.field)

static const struct command {
	int (*run)(struct call *call);
	const char *name; /* of the librdmacm function, for the log and the rules */
	size_t id_at, answer_at, answer_size;
} commands[] = {
	[RDMA_USER_CM_CMD_CREATE_ID] = { create_id, "rdma_create_id", ANSWER(create, handle) },
	[RDMA_USER_CM_CMD_DESTROY_ID] = { destroy_id, "rdma_destroy_id", ON(destroy),
					  ANSWER(destroy, events_reported) },
	[RDMA_USER_CM_CMD_BIND_IP] = { bind_ip, "rdma_bind_addr", ON(bind) },
	[RDMA_USER_CM_CMD_RESOLVE_IP] = { resolve_ip, "rdma_resolve_addr", ON(resolve) },
	[RDMA_USER_CM_CMD_RESOLVE_ROUTE] = { resolve_route, "rdma_resolve_route", ON(route) },
	[RDMA_USER_CM_CMD_QUERY_ROUTE] = { query_route, ON(query), ANSWER(query, route) },
	[RDMA_USER_CM_CMD_CONNECT] = { connect_id, "rdma_connect", ON(connect) },
	[RDMA_USER_CM_CMD_LISTEN] = { listen_id, "rdma_listen", ON(listen) },
	[RDMA_USER_CM_CMD_ACCEPT] = { accept_id, "rdma_accept", ON(accept) },
	[RDMA_USER_CM_CMD_REJECT] = { reject_id, "rdma_reject", ON(reject) },
	[RDMA_USER_CM_CMD_DISCONNECT] = { disconnect_id, "rdma_disconnect", ON(disconnect) },
	[RDMA_USER_CM_CMD_INIT_QP_ATTR] = { init_qp_attr, "rdma_init_qp_attr", ON(attr), ANSWER(attr, attr) },
	[RDMA_USER_CM_CMD_GET_EVENT] = { get_event, "rdma_get_cm_event", ANSWER(get, event) },
	[RDMA_USER_CM_CMD_SET_OPTION] = { set_option, "rdma_set_option", ON(option) },
	[RDMA_USER_CM_CMD_NOTIFY] = { notify, ON(notify) },
	[RDMA_USER_CM_CMD_JOIN_IP_MCAST] = { join, "rdma_join_multicast", ON(join), ANSWER(join, handle) },
	[RDMA_USER_CM_CMD_LEAVE_MCAST] = { leave, "rdma_leave_multicast", ANSWER(destroy, events_reported) },
	[RDMA_USER_CM_CMD_MIGRATE_ID] = { migrate, "rdma_migrate_id", ANSWER(migrate, events_reported) },
	[RDMA_USER_CM_CMD_BIND] = { .run = bind_af_ib },
	[CMD_WRITE_CM_EVENT] = { write_event, "rdma_write_cm_event", ON(write) },
};

static void reap(struct ibmock_cm_channel *channel)
{
	if (!ibmock_cm_channel_abandoned(channel))
		return;
	list_for_each(id, &channel->ids, struct ibmock_cm_id, link)
		ibmock_id_destroy(id);
	ibmock_cm_channel_destroy(channel);
}

/*
 * Finds channels whose last descriptor went without close(): by dup2(), close_range() or the end of
 * a forked child. It looks at a few each time, in turn.
 */
static void sweep(struct ibmock_timer *timer)
{
	for (int left = 16; left && !list_empty(&ibmock_cm_channels); left--) {
		struct list *first = ibmock_cm_channels.next;

		list_remove(first);
		list_append(&ibmock_cm_channels, first);
		reap(container_of(first, struct ibmock_cm_channel, link));
		if (ibmock_cm_channels.next == ibmock_cm_channels.prev)
			break;
	}
	if (!list_empty(&ibmock_cm_channels))
		ibmock_timer_set(timer, now_ns() + NS_PER_S / 4);
}

static struct ibmock_timer sweep_timer;

/* A member without a mailbox is new, so what is in memory belongs to its parent, if to anyone. */
static int start(void)
{
	if (load_relaxed(&ibmock_home->mailbox))
		return 0;
	list_init(&ibmock_cm_channels);
	sweep_timer = (struct ibmock_timer){ .fire = sweep };
	ibmock_ids_forget();
	ibmock_addresses_announce();
	return ibmock_connections_start();
}

static int injected(const char *name, const struct ibmock_cm_id *id)
{
	return probed ? ibmock_inject_call(name, id ? id->local.device : IBMOCK_NO_DEVICE) : 0;
}

int ibmock_cm_open(int flags, int *fd)
{
	int err = ibmock_join();

	if (err)
		return err;
	ibmock_control_lock();
	err = start();
	if (err)
		ibmock_warn("rdma_create_event_channel: %s", ibmock_reason());
	if (!err)
		err = injected("rdma_create_event_channel", NULL) ?: ibmock_cm_channel_create(flags, fd);
	if (!err)
		ibmock_timer_set(&sweep_timer, now_ns() + NS_PER_S / 4);
	ibmock_control_unlock();
	return err;
}

/* The process id tells a child of vfork(), which shares the memory, and the generation any other. */
static bool ours(const struct ibmock_cm_channel *channel)
{
	return channel->pid == getpid() && channel->generation == ibmock_generation;
}

void ibmock_cm_closed(dev_t filesystem, ino_t inode)
{
	struct ibmock_cm_channel *channel = ibmock_cm_channel_find(filesystem, inode);

	if (!channel || !ours(channel))
		return;
	ibmock_control_lock();
	if (load_relaxed(&channel->inode) == inode)
		reap(channel);
	ibmock_control_unlock();
}

static int run(const struct command *command, struct call *call)
{
	const char *name = command->name;
	uint32_t handle;
	int err;

	call->channel = ibmock_cm_channel_of(call->fd);
	if (!call->channel)
		return EBADF;
	if (!ours(call->channel))
		return ibmock_refuse(EACCES, "%s: the event channel was made before fork()",
				     name ?: "librdmacm");
	ibmock_cm_receive();
	if (command->id_at) {
		memcpy(&handle, (char *)call + command->id_at, sizeof(handle));
		call->id = ibmock_id_by_handle(handle);
		if (!call->id || call->id->channel != call->channel)
			return ibmock_refuse(ENOENT, "%s: the channel has no such id", name ?: "librdmacm");
	}
	if (command->run == accept_id && !call->in.accept.conn_param.valid)
		name = "rdma_establish";
	else if (name && (err = injected(name, call->id)))
		return err;
	err = command->run(call);
	/* Programs try addresses and ports until one binds, and disconnect whatever they have. */
	if (err && err != EAGAIN && name)
		ibmock_log(command->run == bind_ip || command->run == disconnect_id ? IBMOCK_LOG_INFO
										    : IBMOCK_LOG_WARN,
			   "%s: %s", name, ibmock_reason());
	ibmock_cm_channel_settle(call->channel, call->fd);
	return err;
}

static int run_locked(const struct command *command, struct call *call)
{
	int err;

	ibmock_control_lock();
	err = run(command, call);
	ibmock_control_unlock();
	return err;
}

/* The kernel keeps a file open for a call in progress, so closing the channel does not end the wait. */
static int await_event(const struct command *command, struct call *call)
{
	int flags = fcntl(call->fd, F_GETFL), err;

	if (flags < 0)
		return errno;
	do
		err = run_locked(command, call);
	while (err == EAGAIN && !(err = ibmock_cm_channel_wait(call->fd)));
	if (err != EBADF)
		return err;
	if (flags & O_NONBLOCK)
		return EAGAIN;
	pause();
	return EINTR;
}

int ibmock_cm_write(int fd, const void *data, size_t size)
{
	const struct command *command;
	struct rdma_ucm_cmd_hdr header;
	uint64_t answer = 0;
	struct call call;
	int err;

	if (size < IBMOCK_CM_SHORTEST || size > IBMOCK_CM_LONGEST)
		return EINVAL;
	memcpy(&header, data, sizeof(header));
	if (header.in + sizeof(header) > size)
		return EINVAL;
	if (header.cmd >= ARRAY_SIZE(commands) || !commands[header.cmd].run)
		return ibmock_decline(ENOSYS, "command %u of the connection manager is not supported",
				      header.cmd);
	command = &commands[header.cmd];

	/* Older and newer libraries have shorter and longer structures. */
	memset(&call, 0, sizeof(call));
	call.fd = fd;
	memcpy(&call.in, (const char *)data + sizeof(header), header.in);
	if (command->answer_at) {
		memcpy(&answer, (char *)&call + command->answer_at, sizeof(answer));
		if (!answer)
			return EFAULT;
	}
	err = command->run == get_event ? await_event(command, &call) : run_locked(command, &call);
	if (!err && answer)
		memcpy((void *)(uintptr_t)answer, &call.out, min_u64(header.out, command->answer_size));
	return err;
}
