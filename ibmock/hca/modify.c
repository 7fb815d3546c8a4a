// SPDX-License-Identifier: BSD-3-Clause
/* The QP state machine, and the attributes that each transition takes. */
#include <errno.h>
#include <stdio.h>

#include "hca/misuse.h"
#include "hca/send.h"

#define RC BIT(IBMOCK_RC)
#define UC BIT(IBMOCK_UC)
#define UD (BIT(IBMOCK_UD) | BIT(IBMOCK_SRD))
#define ANY (RC | UC | UD)
#define Q(name) IBV_QP_##name
#define S(name) BIT(IBV_QPS_##name)
#define EVERY_STATE (S(RESET) | S(INIT) | S(RTR) | S(RTS) | S(SQD) | S(SQE) | S(ERR))
#define PATH_OPTIONS (Q(ALT_PATH) | Q(ACCESS_FLAGS) | Q(PATH_MIG_STATE))
#define RELIABILITY (Q(TIMEOUT) | Q(RETRY_CNT) | Q(RNR_RETRY) | Q(MAX_QP_RD_ATOMIC))

/* InfiniBand specification, 11.2.4.2. The rows that match a transition add up. */
static const struct edge {
	uint8_t from;
	enum ibv_qp_state to;
	uint8_t transports;
	int required, optional;
} edges[] = {
	{ EVERY_STATE, IBV_QPS_RESET, ANY, 0, 0 },
	{ EVERY_STATE & ~S(RESET), IBV_QPS_ERR, ANY, 0, 0 },
	{ S(RESET), IBV_QPS_INIT, UD, Q(PKEY_INDEX) | Q(PORT) | Q(QKEY), 0 },
	{ S(RESET), IBV_QPS_INIT, RC | UC, Q(PKEY_INDEX) | Q(PORT) | Q(ACCESS_FLAGS), 0 },
	{ S(INIT), IBV_QPS_INIT, UD, 0, Q(PKEY_INDEX) | Q(PORT) | Q(QKEY) },
	{ S(INIT), IBV_QPS_INIT, RC | UC, 0, Q(PKEY_INDEX) | Q(PORT) | Q(ACCESS_FLAGS) },
	{ S(INIT), IBV_QPS_RTR, UD, 0, Q(PKEY_INDEX) | Q(QKEY) },
	{ S(INIT), IBV_QPS_RTR, RC | UC, Q(AV) | Q(PATH_MTU) | Q(DEST_QPN) | Q(RQ_PSN),
	  Q(ALT_PATH) | Q(ACCESS_FLAGS) | Q(PKEY_INDEX) },
	{ S(INIT), IBV_QPS_RTR, RC, Q(MAX_DEST_RD_ATOMIC) | Q(MIN_RNR_TIMER), 0 },
	{ S(RTR), IBV_QPS_RTS, ANY, Q(SQ_PSN), 0 },
	{ S(RTR), IBV_QPS_RTS, RC, RELIABILITY, 0 },
	{ S(RTR), IBV_QPS_RTS, BIT(IBMOCK_SRD), 0, Q(RNR_RETRY) },
	{ S(RTR) | S(RTS) | S(SQD) | S(SQE), IBV_QPS_RTS, UD, 0, Q(CUR_STATE) | Q(QKEY) },
	{ S(RTR) | S(RTS) | S(SQD), IBV_QPS_RTS, RC | UC, 0, Q(CUR_STATE) | PATH_OPTIONS },
	{ S(RTR) | S(RTS) | S(SQD), IBV_QPS_RTS, RC, 0, Q(MIN_RNR_TIMER) },
	{ S(SQE), IBV_QPS_RTS, UC, 0, Q(CUR_STATE) | Q(ACCESS_FLAGS) },
	{ S(RTS), IBV_QPS_SQD, ANY, 0, Q(EN_SQD_ASYNC_NOTIFY) },
	{ S(SQD), IBV_QPS_SQD, UD, 0, Q(PKEY_INDEX) | Q(QKEY) },
	{ S(SQD), IBV_QPS_SQD, RC | UC, 0, Q(AV) | Q(PKEY_INDEX) | PATH_OPTIONS },
	{ S(SQD), IBV_QPS_SQD, RC, 0, Q(PORT) | RELIABILITY | Q(MAX_DEST_RD_ATOMIC) | Q(MIN_RNR_TIMER) },
};

/* Each attribute, with the values that it can have if it is a number. */
static const struct field {
	int bit;
	const char *name;
	size_t offset, size;
	uint32_t least, most;
} fields[] = {
#define FIELD(flag, member, least, most)                                          \
	{                                                                         \
		Q(flag), "IBV_QP_" #flag, offsetof(struct ibv_qp_attr, member),   \
			sizeof(((struct ibv_qp_attr *)NULL)->member), least, most \
	}
	FIELD(STATE, qp_state, 0, IBV_QPS_ERR),
	FIELD(CUR_STATE, cur_qp_state, 0, IBV_QPS_ERR),
	FIELD(EN_SQD_ASYNC_NOTIFY, en_sqd_async_notify, 0, UINT8_MAX),
	FIELD(ACCESS_FLAGS, qp_access_flags, 0, UINT32_MAX),
	FIELD(PKEY_INDEX, pkey_index, 0, UINT16_MAX),
	FIELD(PORT, port_num, 1, 1),
	FIELD(QKEY, qkey, 0, UINT32_MAX),
	FIELD(AV, ah_attr, 0, 0),
	FIELD(PATH_MTU, path_mtu, IBV_MTU_256, IBV_MTU_4096),
	FIELD(TIMEOUT, timeout, 0, 31),
	FIELD(RETRY_CNT, retry_cnt, 0, 7),
	FIELD(RNR_RETRY, rnr_retry, 0, 7),
	FIELD(RQ_PSN, rq_psn, 0, UINT32_MAX),
	FIELD(MAX_QP_RD_ATOMIC, max_rd_atomic, 0, IBMOCK_MAX_RD_ATOMIC),
	FIELD(ALT_PATH, alt_ah_attr, 0, 0),
	FIELD(MIN_RNR_TIMER, min_rnr_timer, 0, 31),
	FIELD(SQ_PSN, sq_psn, 0, UINT32_MAX),
	FIELD(MAX_DEST_RD_ATOMIC, max_dest_rd_atomic, 0, IBMOCK_MAX_RD_ATOMIC),
	FIELD(PATH_MIG_STATE, path_mig_state, IBV_MIG_MIGRATED, IBV_MIG_MIGRATED),
	FIELD(CAP, cap, 0, 0),
	FIELD(DEST_QPN, dest_qp_num, 0, 0xffffff),
	FIELD(RATE_LIMIT, rate_limit, 0, 0),
#undef FIELD
};

#define refuse(format, ...) \
	ibmock_refuse(EINVAL, "ibv_modify_qp: QP %u: " format, qp->ibv.qp_num, ##__VA_ARGS__)

static const char *names_of(int mask, char text[512])
{
	char *at = text;

	for (size_t i = 0; i < ARRAY_SIZE(fields); i++) {
		if (mask & fields[i].bit)
			at += sprintf(at, "%s%s", at == text ? "" : ", ", fields[i].name);
		mask &= ~fields[i].bit;
	}
	if (mask)
		sprintf(at, "%s%#x", at == text ? "" : ", ", mask);
	return text;
}

static int check_transition(const struct ibmock_qp *qp, enum ibv_qp_state from, enum ibv_qp_state to,
			    int mask)
{
	const char *type = ibmock_transport_names[qp->transport];
	int required = 0, allowed = 0;
	char text[512];

	for (const struct edge *edge = edges; edge < edges + ARRAY_SIZE(edges); edge++) {
		if (edge->from & BIT(from) && edge->to == to && edge->transports & BIT(qp->transport)) {
			required |= edge->required;
			allowed |= Q(STATE) | edge->required | edge->optional;
		}
	}
	if (!allowed)
		return refuse("%s cannot go from %s to %s", type, ibmock_state_name(from),
			      ibmock_state_name(to));
	if (required & ~mask)
		return refuse("%s from %s to %s needs %s", type, ibmock_state_name(from),
			      ibmock_state_name(to), names_of(required & ~mask, text));
	if (mask & ~allowed)
		return refuse("%s from %s to %s does not take %s", type, ibmock_state_name(from),
			      ibmock_state_name(to), names_of(mask & ~allowed, text));
	if (from == IBV_QPS_SQD && to == IBV_QPS_SQD && qp->draining)
		return ibmock_refuse(EBUSY, "ibv_modify_qp: QP %u has not drained yet", qp->ibv.qp_num);
	return 0;
}

static int check_values(const struct ibmock_qp *qp, const struct ibv_qp_attr *attr, int mask)
{
	for (const struct field *field = fields; field < fields + ARRAY_SIZE(fields); field++) {
		uint32_t value = 0;

		if (!(mask & field->bit) || field->size > sizeof(value))
			continue;
		memcpy(&value, (const char *)attr + field->offset, field->size);
		value = le32toh(value);
		if (value < field->least || value > field->most)
			return refuse("%s is %u, and must be from %u to %u", field->name, value, field->least,
				      field->most);
	}
	if (mask & Q(ALT_PATH))
		return refuse("the device has no alternate paths");
	if (mask & Q(PKEY_INDEX) && attr->pkey_index >= qp->hca->profile->port.pkey_tbl_len)
		return refuse("pkey_index is %u, and pkey_tbl_len %u", attr->pkey_index,
			      qp->hca->profile->port.pkey_tbl_len);
	return 0;
}

/* Shows senders what they check. */
static void publish(struct ibmock_qp *qp)
{
	static uint32_t last_version;
	struct ibmock_shared_qp *shared = qp->shared;
	const struct ibv_qp_attr *attr = &qp->attr;

	store_relaxed(&shared->qkey, attr->qkey);
	store_relaxed(&shared->access, attr->qp_access_flags);
	store_relaxed(&shared->mtu, qp->mtu_shift);
	store_relaxed(&shared->dest_qpn, attr->dest_qp_num);
	store_relaxed(&shared->dest_device, qp->address.device);
	store_relaxed(&shared->max_dest_rd_atomic, attr->max_dest_rd_atomic);
	store_relaxed(&shared->min_rnr_timer, attr->min_rnr_timer);
	store_relaxed(&shared->pkey, ibmock_pkeys[attr->pkey_index]);
	store_release(&shared->version, ++last_version);
	qp->express.epoch = 0;
}

void ibmock_qp_defaults(struct ibmock_qp *qp)
{
	/* EFA's firmware decides these. */
	static const struct ibv_qp_attr srd = { .qp_access_flags =
							IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE,
						.max_rd_atomic = 1,
						.max_dest_rd_atomic = 1,
						.min_rnr_timer = 12,
						.timeout = 16,
						.retry_cnt = 7,
						.rnr_retry = 7 };
	struct ibv_qp_cap cap = qp->attr.cap;

	qp->attr = qp->transport == IBMOCK_SRD ? srd : (struct ibv_qp_attr){ 0 };
	qp->attr.cap = cap;
	qp->attr.path_mtu = load_relaxed(&qp->hca->shared->mtu);
	qp->address = (struct ibmock_address){ .device = IBMOCK_NO_DEVICE };
	qp->psn = 0;
	publish(qp);
}

static void apply(struct ibmock_qp *qp, const struct ibv_qp_attr *attr, int mask)
{
	for (const struct field *field = fields; field < fields + ARRAY_SIZE(fields); field++)
		if (mask & field->bit)
			memcpy((char *)&qp->attr + field->offset, (const char *)attr + field->offset,
			       field->size);
	if (mask & Q(PATH_MTU))
		qp->mtu_shift = 7 + attr->path_mtu;
	if (mask & Q(SQ_PSN))
		qp->psn = attr->sq_psn & IBMOCK_PSN_MASK;
	if (mask & Q(RQ_PSN))
		store_relaxed(&qp->shared->expected_psn, attr->rq_psn & IBMOCK_PSN_MASK);
	publish(qp);
}

static void move(struct ibmock_qp *qp, uint32_t from, enum ibv_qp_state to)
{
	/* If a sender has just ended the QP, it stays ended. */
	if (to == IBV_QPS_RESET)
		ibmock_qp_reset(qp);
	else if (to == IBV_QPS_ERR)
		ibmock_qp_enter_error(qp);
	else if (atomic_compare_exchange_strong(&qp->shared->state, &from, to) && to >= IBV_QPS_RTS)
		ibmock_queue_run(qp);
}

static int modify(struct ibmock_qp *qp, const struct ibv_qp_attr *attr, int mask)
{
	enum ibv_qp_state from = atomic_load(&qp->shared->state),
			  to = mask & Q(STATE) ? attr->qp_state : from;
	struct ibmock_address address = qp->address;
	int err;

	if (mask & Q(CUR_STATE) && attr->cur_qp_state != from)
		return refuse("cur_qp_state is %s, but the QP is in %s",
			      ibmock_state_name(attr->cur_qp_state), ibmock_state_name(from));
	if ((err = check_transition(qp, from, to, mask)) || (err = check_values(qp, attr, mask)) ||
	    (mask & Q(AV) && (err = ibmock_address_init(&address, qp->hca, &attr->ah_attr, "ibv_modify_qp"))))
		return err;
	qp->address = address;
	apply(qp, attr, mask);
	if (from != to) {
		qp->draining = to == IBV_QPS_SQD;
		qp->announces_drain = mask & Q(EN_SQD_ASYNC_NOTIFY) && attr->en_sqd_async_notify;
	}
	move(qp, from, to);
	qp->ibv.state = to;
	if (ibmock_misuse_on && to == IBV_QPS_RTR)
		ibmock_misuse_ready(qp);
	/* The peer may be stopped by the time of the first copy. */
	if (mask & Q(AV) && !ibmock_route_find(qp, &qp->address, qp->attr.dest_qp_num))
		ibmock_memory_open(qp->route.peer);
	return 0;
}

int ibmock_qp_modify(struct ibmock_qp *qp, const struct ibv_qp_attr *attr, int mask)
{
	int err;

	ibmock_lock(&qp->lock);
	err = modify(qp, attr, mask);
	ibmock_unlock(&qp->lock);
	return err;
}
