// SPDX-License-Identifier: BSD-3-Clause
/*
 * libefa's entry points. Their structures grow from release to release and come with a length, so
 * they are laid out here and not taken from the header that happens to be installed.
 */
#include <string.h>

#include "hca/qp.h"
#include "preload/entry.h"

#define END_OF(type, field) (offsetof(type, field) + sizeof(((type *)NULL)->field))
#define QP_TYPE_SRD 0

enum {
	CAN_READ = BIT(0),
	CAN_RETRY_RNR = BIT(1),
	CAN_WRITE = BIT(3)
};

struct device_attr {
	uint64_t comp_mask;
	uint32_t max_sq_wr, max_rq_wr;
	uint16_t max_sq_sge, max_rq_sge;
	uint16_t inline_size, wide_inline_size;
	uint32_t caps;
	uint32_t max_rdma_size;
};

struct ah_attr {
	uint64_t comp_mask;
	uint16_t number;
};

struct qp_attr {
	uint64_t comp_mask;
	uint32_t type;
	uint16_t flags;
	uint8_t sl, reserved;
	uint64_t wr_flags;
};

struct cq_attr {
	uint64_t comp_mask;
	uint64_t wc_flags;
	uint64_t flags;
	uint64_t external_memory[4];
};

struct sq_depth_attr {
	uint64_t comp_mask;
	uint32_t flags, max_send_sge, max_rdma_sge, max_inline;
};

struct rq_depth_attr {
	uint64_t comp_mask;
	uint32_t max_recv_sge;
};

struct mr_attr {
	uint64_t comp_mask;
	uint16_t valid, interconnects[3];
};

static const struct ibmock_profile *profile_of(struct ibv_context *context)
{
	return to_context(context)->hca->profile;
}

static int check(const char *call, struct ibv_context *context, uint32_t length, size_t least)
{
	if (!(profile_of(context)->transports & BIT(IBMOCK_SRD)))
		return ibmock_decline(EOPNOTSUPP, "%s: %s is not an efa device", call, context->device->name);
	if (length < least)
		return ibmock_refuse(EINVAL, "%s: inlen is %u, and must be at least %zu", call, length,
				     least);
	return 0;
}

/* Reads a structure that starts with comp_mask. What this version does not know must be zero. */
static int take(const char *call, void *known, size_t size, const void *given, uint32_t length)
{
	memset(known, 0, size);
	memcpy(known, given, min_u64(size, length));
	if (*(const uint64_t *)known)
		return ibmock_refuse(EINVAL, "%s: comp_mask is not 0", call);
	for (size_t at = size; at < length; at++) {
		if (((const char *)given)[at])
			return ibmock_refuse(EINVAL, "%s: byte %zu of the attributes is unknown and not 0",
					     call, at);
	}
	return 0;
}

static void *fail(int err)
{
	errno = err;
	return NULL;
}

IBMOCK_ENTRY(int, efadv_query_device, (struct ibv_context * context, void *attr, uint32_t length))
{
	const struct ibmock_profile *profile = profile_of(context);
	int err = check(__func__, context, length, END_OF(struct device_attr, wide_inline_size));
	struct device_attr known = {
		.max_sq_wr = profile->device.max_qp_wr,
		.max_rq_wr = profile->device.max_qp_wr,
		.max_sq_sge = profile->device.max_sge,
		.max_rq_sge = profile->max_recv_sge,
		.inline_size = profile->max_inline,
		.wide_inline_size = profile->max_inline,
		.caps = CAN_READ | CAN_RETRY_RNR | CAN_WRITE,
		.max_rdma_size = profile->max_rdma_size,
	};

	if (!err)
		ibmock_give(attr, length, &known, sizeof(known));
	return err;
}

/* As on EFA, handles for one destination share a number, and a receive completion's slid is that number. */
IBMOCK_ENTRY(int, efadv_query_ah, (struct ibv_ah * ah, void *attr, uint32_t length))
{
	int err = check(__func__, ah->context, length, END_OF(struct ah_attr, number));
	struct ah_attr known = { .number = to_ah(ah)->address.device };

	if (!err)
		ibmock_give(attr, length, &known, END_OF(struct ah_attr, number));
	return err;
}

/* No field is valid: the memory is not behind any interconnect. */
IBMOCK_ENTRY(int, efadv_query_mr, (struct ibv_mr * mr, void *attr, uint32_t length))
{
	int err = check(__func__, mr->context, length, sizeof(struct mr_attr));

	if (!err)
		memset(attr, 0, length);
	return err;
}

IBMOCK_ENTRY(int, efadv_get_max_sq_depth, (struct ibv_context * context, void *attr, uint32_t length))
{
	const struct ibmock_profile *profile = profile_of(context);
	int err = check(__func__, context, length, sizeof(struct sq_depth_attr));
	struct sq_depth_attr known;

	if (err || (err = take(__func__, &known, sizeof(known), attr, length)))
		return -err;
	if (known.flags)
		return ibmock_decline(-EOPNOTSUPP, "%s: flags %#x are not supported", __func__, known.flags);
	if (known.max_send_sge > (uint32_t)profile->device.max_sge ||
	    known.max_rdma_sge > (uint32_t)profile->device.max_sge_rd ||
	    known.max_inline > profile->max_inline)
		return ibmock_decline(-EINVAL, "%s: a request of this size is past the device's limits",
				      __func__);
	return profile->device.max_qp_wr;
}

IBMOCK_ENTRY(int, efadv_get_max_rq_depth, (struct ibv_context * context, void *attr, uint32_t length))
{
	const struct ibmock_profile *profile = profile_of(context);
	const size_t size = END_OF(struct rq_depth_attr, max_recv_sge);
	int err = check(__func__, context, length, size);
	struct rq_depth_attr known;

	if (err || (err = take(__func__, &known, sizeof(known), attr, min_u64(length, size))))
		return -err;
	if (known.max_recv_sge > profile->max_recv_sge)
		return ibmock_decline(-EINVAL, "%s: max_recv_sge is past the device's %u", __func__,
				      profile->max_recv_sge);
	return profile->device.max_qp_wr;
}

static struct ibv_qp *create_srd(const char *call, struct ibv_context *context,
				 struct ibv_qp_init_attr_ex *attr, const void *efa_attr, uint32_t length)
{
	int err = check(call, context, length, END_OF(struct qp_attr, type));
	struct qp_attr known;

	if (err || (err = take(call, &known, sizeof(known), efa_attr, length)))
		return fail(err);
	if (attr->qp_type != IBV_QPT_DRIVER || known.reserved)
		return fail(
			ibmock_refuse(EINVAL, "%s: qp_type must be IBV_QPT_DRIVER, and reserved 0", call));
	if (known.type != QP_TYPE_SRD)
		return fail(ibmock_refuse(EOPNOTSUPP, "%s: driver_qp_type %u is not SRD", call, known.type));
	if (known.flags || known.wr_flags)
		return fail(ibmock_decline(EOPNOTSUPP, "%s: no flags or wr_flags are supported", call));
	return ibmock_entry_create_qp(context, attr);
}

IBMOCK_ENTRY(struct ibv_qp *, efadv_create_qp_ex,
	     (struct ibv_context * context, struct ibv_qp_init_attr_ex *attr, void *efa_attr,
	      uint32_t length))
{
	return create_srd(__func__, context, attr, efa_attr, length);
}

IBMOCK_ENTRY(struct ibv_qp *, efadv_create_driver_qp,
	     (struct ibv_pd * pd, struct ibv_qp_init_attr *attr, uint32_t type))
{
	struct ibv_qp_init_attr_ex extended = { .comp_mask = IBV_QP_INIT_ATTR_PD, .pd = pd };
	struct qp_attr efa_attr = { .type = type };
	struct ibv_qp *qp;

	memcpy(&extended, attr, END_OF(struct ibv_qp_init_attr, sq_sig_all));
	qp = create_srd(__func__, pd->context, &extended, &efa_attr, sizeof(efa_attr));
	if (qp)
		attr->cap = extended.cap;
	return qp;
}

IBMOCK_ENTRY(struct ibv_cq_ex *, efadv_create_cq,
	     (struct ibv_context * context, struct ibv_cq_init_attr_ex *attr, void *efa_attr,
	      uint32_t length))
{
	int err = check(__func__, context, length, END_OF(struct cq_attr, wc_flags));
	struct cq_attr known;

	if (err || (err = take(__func__, &known, sizeof(known), efa_attr, length)))
		return fail(err);
	if (known.wc_flags || known.flags)
		return fail(ibmock_decline(EOPNOTSUPP, "%s: no flags or wc_flags are supported", __func__));
	return ibmock_entry_create_cq(context, attr);
}

/* Tables of the operations that flags at creation ask for. No such flag is accepted, so they are empty. */
static uint64_t no_operations[8];

IBMOCK_ENTRY(void *, efadv_cq_from_ibv_cq_ex, (UNUSED struct ibv_cq_ex * cq))
{
	return no_operations;
}

IBMOCK_ENTRY(void *, efadv_qp_from_ibv_qp_ex, (UNUSED struct ibv_qp_ex * qp))
{
	return no_operations;
}

/* The mock has no hardware rings or counters to hand out. These leave their arguments alone. */
IBMOCK_ENTRY(int, efadv_query_cq, (void))
{
	return ibmock_unsupported(__func__);
}

IBMOCK_ENTRY(int, efadv_query_qp_wqs, (void))
{
	return ibmock_unsupported(__func__);
}

IBMOCK_ENTRY(void *, efadv_create_comp_cntr, (void))
{
	return fail(ibmock_unsupported(__func__));
}
