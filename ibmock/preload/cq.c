// SPDX-License-Identifier: BSD-3-Clause
/* Completion queues and channels, in the plain and the extended interface. */
#include "preload/entry.h"

#define to_cq_ex(cq) container_of(cq, struct ibmock_cq, ex)

IBMOCK_EXPORT struct ibv_comp_channel *ibv_create_comp_channel(struct ibv_context *context)
{
	struct ibmock_channel *channel = NULL;
	int err = ibmock_enter(__func__, context);

	return ibmock_exit_with(err ? err : ibmock_channel_create(context, &channel), &channel->ibv);
}

IBMOCK_EXPORT int ibv_destroy_comp_channel(struct ibv_comp_channel *channel)
{
	ibmock_control_lock();
	return ibmock_exit(ibmock_channel_destroy(to_channel(channel)));
}

static int next_poll(struct ibv_cq_ex *ex)
{
	struct ibmock_cq *cq = to_cq_ex(ex);
	int err = ibmock_fails("ibv_poll_cq", ex->context), polled = err ? -err : ibmock_cq_poll(cq, 1, NULL);

	if (polled <= 0)
		return polled ? -polled : ENOENT;
	ex->wr_id = cq->current.wc.wr_id;
	ex->status = cq->current.wc.status;
	return 0;
}

static void end_poll(struct ibv_cq_ex *ex)
{
	ibmock_unlock(&to_cq_ex(ex)->batch_lock);
}

static int start_poll(struct ibv_cq_ex *ex, struct ibv_poll_cq_attr *attr)
{
	int err;

	if (unlikely(attr->comp_mask))
		return ibmock_refuse(EINVAL, "ibv_start_poll: unknown comp_mask %#x", attr->comp_mask);
	ibmock_lock(&to_cq_ex(ex)->batch_lock);
	err = next_poll(ex);
	if (err)
		end_poll(ex);
	return err;
}

#define WC_FIELDS(FIELD)                  \
	FIELD(enum ibv_wc_opcode, opcode) \
	FIELD(uint32_t, vendor_err)       \
	FIELD(uint32_t, byte_len)         \
	FIELD(__be32, imm_data)           \
	FIELD(uint32_t, qp_num)           \
	FIELD(uint32_t, src_qp)           \
	FIELD(unsigned int, wc_flags)     \
	FIELD(uint32_t, slid)             \
	FIELD(uint8_t, sl)                \
	FIELD(uint8_t, dlid_path_bits)

#define DEFINE_READER(type, field)                     \
	static type read_##field(struct ibv_cq_ex *ex) \
	{                                              \
		return to_cq_ex(ex)->current.wc.field; \
	}
WC_FIELDS(DEFINE_READER)

static uint64_t read_completion_ts(struct ibv_cq_ex *ex)
{
	return to_cq_ex(ex)->current.time_ns;
}

static uint64_t read_completion_wallclock_ns(struct ibv_cq_ex *ex)
{
	struct timespec wall;

	clock_gettime(CLOCK_REALTIME, &wall);
	return wall.tv_sec * NS_PER_S + wall.tv_nsec - (now_ns() - read_completion_ts(ex));
}

struct ibv_cq_ex *ibmock_entry_create_cq(struct ibv_context *context, struct ibv_cq_init_attr_ex *attr)
{
	struct ibmock_cq *cq = NULL;
	int err = ibmock_enter("ibv_create_cq", context);

	if (!ibmock_exit_with(err ? err : ibmock_cq_create(context, attr, &cq), cq))
		return NULL;
	cq->ex.start_poll = start_poll;
	cq->ex.next_poll = next_poll;
	cq->ex.end_poll = end_poll;
#define SET_READER(type, field) cq->ex.read_##field = read_##field;
	WC_FIELDS(SET_READER)
	cq->ex.read_completion_ts = read_completion_ts;
	cq->ex.read_completion_wallclock_ns = read_completion_wallclock_ns;
	return &cq->ex;
}

IBMOCK_EXPORT struct ibv_cq *ibv_create_cq(struct ibv_context *context, int cqe, void *cq_context,
					   struct ibv_comp_channel *channel, int comp_vector)
{
	struct ibv_cq_init_attr_ex attr = {
		.cqe = cqe, .cq_context = cq_context, .channel = channel, .comp_vector = comp_vector
	};

	return ibv_cq_ex_to_cq(ibmock_entry_create_cq(context, &attr));
}

IBMOCK_EXPORT int ibv_resize_cq(struct ibv_cq *cq, int cqe)
{
	int err = ibmock_enter_object(__func__, cq->context, &to_cq(cq)->owned);

	return ibmock_exit(err ? err : ibmock_cq_resize(to_cq(cq), cqe));
}

IBMOCK_EXPORT int ibv_destroy_cq(struct ibv_cq *ibv)
{
	struct ibmock_cq *cq = to_cq(ibv);

	return IBMOCK_DESTROY(__func__, cq, ibmock_cq_destroy);
}

IBMOCK_EXPORT int ibv_get_cq_event(struct ibv_comp_channel *ibv, struct ibv_cq **cq, void **cq_context)
{
	struct ibmock_channel *channel = to_channel(ibv);
	struct ibv_async_event event;
	int err = channel->generation == ibmock_generation ? ibmock_fails(__func__, ibv->context)
							   : ibmock_refuse_inherited(__func__);

	if (err || (err = ibmock_events_read(&channel->events, &event))) {
		errno = err;
		return -1;
	}
	*cq = event.element.cq;
	*cq_context = event.element.cq->cq_context;
	return 0;
}

IBMOCK_EXPORT void ibv_ack_cq_events(struct ibv_cq *cq, unsigned int count)
{
	ibmock_events_ack(&to_cq(cq)->unacked, count);
}

COLD static int poll_cq_under_rules(struct ibv_cq *cq, int most, struct ibv_wc *wc)
{
	int err = ibmock_fails("ibv_poll_cq", cq->context);

	return err ? -err : ibmock_cq_poll(to_cq(cq), most, wc);
}

static int poll_cq(struct ibv_cq *cq, int most, struct ibv_wc *wc)
{
	return ibmock_inject_calm("ibv_poll_cq") ? ibmock_cq_poll(to_cq(cq), most, wc)
						 : poll_cq_under_rules(cq, most, wc);
}

static int req_notify_cq(struct ibv_cq *cq, int solicited_only)
{
	int err = ibmock_inherited(&to_cq(cq)->owned) ? ibmock_refuse_inherited("ibv_req_notify_cq")
						      : ibmock_fails("ibv_req_notify_cq", cq->context);

	if (!err)
		ibmock_cq_arm(to_cq(cq), solicited_only);
	return err;
}

void ibmock_cq_ops(struct verbs_context *verbs)
{
	verbs->create_cq_ex = ibmock_entry_create_cq;
	verbs->context.ops.poll_cq = poll_cq;
	verbs->context.ops.req_notify_cq = req_notify_cq;
}
