// SPDX-License-Identifier: BSD-3-Clause
/* The ibv_wr_* interface: it builds a list of requests, which ibv_wr_complete() posts as a whole. */
#include <stdlib.h>

#include "fabric/memory.h"
#include "preload/entry.h"

#define to_qp_ex(qp) container_of(qp, struct ibmock_qp, ex)

struct request {
	struct ibmock_full_wr full;
	struct ibv_sge sge[]; /* max_send_sge of them, then the inline data */
};

static struct request *request_at(const struct ibmock_batch *batch, uint32_t index)
{
	return (struct request *)(batch->requests + (size_t)index * batch->stride);
}

/* After an error, and before the first operation, the first request takes what the program sets. */
static struct request *last(struct ibv_qp_ex *ex)
{
	const struct ibmock_batch *batch = to_qp_ex(ex)->batch;

	return request_at(batch, batch->count ? batch->count - 1 : 0);
}

static int grow(struct ibmock_batch *batch)
{
	char *requests = realloc(batch->requests, (batch->room * 2UL + 1) * batch->stride);

	if (!requests)
		return ENOMEM;
	batch->requests = requests;
	batch->room = batch->room * 2 + 1;
	return 0;
}

static struct ibv_send_wr *add(struct ibv_qp_ex *ex, enum ibv_wr_opcode opcode)
{
	struct ibmock_qp *qp = to_qp_ex(ex);
	struct ibmock_batch *batch = qp->batch;
	struct ibmock_full_wr *full;

	if (unlikely(!(qp->send_ops & ibmock_ops[opcode].send_ops_flag)) && !batch->err)
		batch->err = ibmock_refuse(EINVAL, "QP %u: send_ops_flags did not ask for %s", qp->ibv.qp_num,
					   ibmock_ops[opcode].name);
	if (unlikely(batch->count == batch->room) && !batch->err)
		batch->err = grow(batch);
	batch->count += !batch->err;
	full = &last(ex)->full;
	full->wr.wr_id = ex->wr_id;
	full->wr.num_sge = 0;
	full->wr.opcode = opcode;
	full->wr.send_flags = ex->wr_flags & ~IBV_SEND_INLINE;
	full->ud.ah = NULL;
	return &full->wr;
}

static void wr_send(struct ibv_qp_ex *ex)
{
	add(ex, IBV_WR_SEND);
}

static void wr_send_imm(struct ibv_qp_ex *ex, __be32 imm)
{
	add(ex, IBV_WR_SEND_WITH_IMM)->imm_data = imm;
}

static void wr_send_inv(struct ibv_qp_ex *ex, uint32_t rkey)
{
	add(ex, IBV_WR_SEND_WITH_INV)->invalidate_rkey = rkey;
}

static void wr_local_inv(struct ibv_qp_ex *ex, uint32_t rkey)
{
	add(ex, IBV_WR_LOCAL_INV)->invalidate_rkey = rkey;
}

static struct ibv_send_wr *add_rdma(struct ibv_qp_ex *ex, enum ibv_wr_opcode opcode, uint32_t rkey,
				    uint64_t address)
{
	struct ibv_send_wr *wr = add(ex, opcode);

	wr->wr.rdma.remote_addr = address;
	wr->wr.rdma.rkey = rkey;
	return wr;
}

static void wr_rdma_read(struct ibv_qp_ex *ex, uint32_t rkey, uint64_t address)
{
	add_rdma(ex, IBV_WR_RDMA_READ, rkey, address);
}

static void wr_rdma_write(struct ibv_qp_ex *ex, uint32_t rkey, uint64_t address)
{
	add_rdma(ex, IBV_WR_RDMA_WRITE, rkey, address);
}

static void wr_rdma_write_imm(struct ibv_qp_ex *ex, uint32_t rkey, uint64_t address, __be32 imm)
{
	add_rdma(ex, IBV_WR_RDMA_WRITE_WITH_IMM, rkey, address)->imm_data = imm;
}

static void wr_atomic_cmp_swp(struct ibv_qp_ex *ex, uint32_t rkey, uint64_t address, uint64_t compare,
			      uint64_t swap)
{
	struct ibv_send_wr *wr = add(ex, IBV_WR_ATOMIC_CMP_AND_SWP);

	wr->wr.atomic = (typeof(wr->wr.atomic)){ address, compare, swap, rkey };
}

static void wr_atomic_fetch_add(struct ibv_qp_ex *ex, uint32_t rkey, uint64_t address, uint64_t amount)
{
	struct ibv_send_wr *wr = add(ex, IBV_WR_ATOMIC_FETCH_AND_ADD);

	wr->wr.atomic = (typeof(wr->wr.atomic)){ address, amount, 0, rkey };
}

static void wr_bind_mw(struct ibv_qp_ex *ex, struct ibv_mw *mw, uint32_t rkey,
		       const struct ibv_mw_bind_info *info)
{
	struct ibv_send_wr *wr = add(ex, IBV_WR_BIND_MW);

	wr->bind_mw = (typeof(wr->bind_mw)){ mw, rkey, *info };
}

static void wr_set_ud_addr(struct ibv_qp_ex *ex, struct ibv_ah *ah, uint32_t qpn, uint32_t qkey)
{
	struct ibmock_full_wr *full = &last(ex)->full;

	full->ud = (typeof(full->ud)){ ah, qpn, qkey };
}

/* Too many entries, or too much inline data, are recorded and not copied; posting refuses them. */
static void wr_set_sge_list(struct ibv_qp_ex *ex, size_t count, const struct ibv_sge *list)
{
	struct request *request = last(ex);

	request->full.wr.num_sge = (int)min_u64(count, INT32_MAX);
	for (size_t i = 0; i < min_u64(count, to_qp_ex(ex)->attr.cap.max_send_sge); i++)
		request->sge[i] = list[i];
}

static void wr_set_sge(struct ibv_qp_ex *ex, uint32_t lkey, uint64_t address, uint32_t length)
{
	wr_set_sge_list(ex, 1, &(struct ibv_sge){ address, length, lkey });
}

static char *inline_data(const struct ibmock_qp *qp, struct request *request)
{
	return (char *)&request->sge[qp->attr.cap.max_send_sge];
}

static void wr_set_inline_data_list(struct ibv_qp_ex *ex, size_t count, const struct ibv_data_buf *list)
{
	const struct ibmock_qp *qp = to_qp_ex(ex);
	struct request *request = last(ex);
	uint64_t length = 0;

	for (size_t i = 0; i < count; length += list[i++].length)
		if (list[i].length && length + list[i].length <= qp->attr.cap.max_inline_data)
			ibmock_copy_bytes(inline_data(qp, request) + length, list[i].addr, list[i].length);
	wr_set_sge(ex, 0, 0, min_u64(length, UINT32_MAX));
	request->full.wr.send_flags |= IBV_SEND_INLINE;
}

static void wr_set_inline_data(struct ibv_qp_ex *ex, void *address, size_t length)
{
	wr_set_inline_data_list(ex, 1, &(struct ibv_data_buf){ address, length });
}

static void wr_start(struct ibv_qp_ex *ex)
{
	struct ibmock_batch *batch = to_qp_ex(ex)->batch;

	ibmock_lock(&batch->lock);
	batch->count = 0;
	batch->err = 0;
}

static void wr_abort(struct ibv_qp_ex *ex)
{
	ibmock_unlock(&to_qp_ex(ex)->batch->lock);
}

static int wr_complete(struct ibv_qp_ex *ex)
{
	struct ibmock_qp *qp = to_qp_ex(ex);
	struct ibmock_batch *batch = qp->batch;
	int err = batch->err ? batch->err : ibmock_fails("ibv_post_send", qp->ibv.context);
	struct ibv_send_wr *first = NULL, *bad;

	/* The requests have stopped moving, so they can point to each other now. */
	for (uint32_t index = batch->count; index--;) {
		struct request *request = request_at(batch, index);

		request->full.wr.next = first;
		request->full.wr.sg_list = request->sge;
		if (request->full.wr.send_flags & IBV_SEND_INLINE)
			request->sge[0].addr = (uintptr_t)inline_data(qp, request);
		first = &request->full.wr;
	}
	if (likely(!err))
		err = ibmock_post_send(qp, first, &bad, IBMOCK_BY_WR);
	wr_abort(ex);
	return err;
}

int ibmock_wr_ops(struct ibmock_qp *qp)
{
	struct ibv_qp_ex *ex = &qp->ex;

	qp->batch = calloc(1, sizeof(*qp->batch));
	if (!qp->batch)
		return ENOMEM;
	qp->batch->stride = sizeof(struct request) + qp->attr.cap.max_send_sge * sizeof(struct ibv_sge) +
			    align_up(qp->attr.cap.max_inline_data, 8);
	ex->wr_atomic_cmp_swp = wr_atomic_cmp_swp;
	ex->wr_atomic_fetch_add = wr_atomic_fetch_add;
	ex->wr_bind_mw = wr_bind_mw;
	ex->wr_local_inv = wr_local_inv;
	ex->wr_rdma_read = wr_rdma_read;
	ex->wr_rdma_write = wr_rdma_write;
	ex->wr_rdma_write_imm = wr_rdma_write_imm;
	ex->wr_send = wr_send;
	ex->wr_send_imm = wr_send_imm;
	ex->wr_send_inv = wr_send_inv;
	ex->wr_set_ud_addr = wr_set_ud_addr;
	ex->wr_set_inline_data = wr_set_inline_data;
	ex->wr_set_inline_data_list = wr_set_inline_data_list;
	ex->wr_set_sge = wr_set_sge;
	ex->wr_set_sge_list = wr_set_sge_list;
	ex->wr_start = wr_start;
	ex->wr_complete = wr_complete;
	ex->wr_abort = wr_abort;
	return grow(qp->batch);
}
