// SPDX-License-Identifier: BSD-3-Clause
/*
 * Entry points of features that the mock lacks. The real library would take the mock's objects for
 * its own. These read no argument, so they are declared without any, and without verbs.h.
 */
#include "base/util.h"
#include "preload/unsupported.h"

#define REFUSAL(type, name, result)                  \
	IBMOCK_EXPORT type name(void);               \
	type name(void)                              \
	{                                            \
		int err = ibmock_unsupported(#name); \
                                                     \
		return err ? (result) : 0;           \
	}
#define GIVES_NULL(name) REFUSAL(void *, name, NULL)
#define GIVES_ERRNO(name) REFUSAL(int, name, err)
#define GIVES_MINUS_1(name) REFUSAL(int, name, -1)

/* clang-format off */
GIVES_NULL(ibv_import_device)
GIVES_NULL(ibv_import_pd)
GIVES_NULL(ibv_import_mr)
GIVES_NULL(ibv_import_dm)
GIVES_ERRNO(ibv_unimport_pd)
GIVES_ERRNO(ibv_unimport_mr)
GIVES_ERRNO(ibv_unimport_dm)
GIVES_ERRNO(ibv_query_ece)
GIVES_ERRNO(ibv_set_ece)
GIVES_NULL(ibv_reg_dmabuf_mr)
GIVES_MINUS_1(ibv_dm_export_dmabuf_fd)
GIVES_NULL(ibv_alloc_dmah)
GIVES_ERRNO(ibv_dealloc_dmah)
GIVES_ERRNO(_ibv_query_comp_cntr_caps)
GIVES_NULL(ibv_create_comp_cntr)
GIVES_ERRNO(ibv_destroy_comp_cntr)
GIVES_ERRNO(ibv_set_comp_cntr)
GIVES_ERRNO(ibv_set_err_comp_cntr)
GIVES_ERRNO(ibv_inc_comp_cntr)
GIVES_ERRNO(ibv_inc_err_comp_cntr)
GIVES_ERRNO(ibv_read_comp_cntr)
GIVES_ERRNO(ibv_read_err_comp_cntr)
GIVES_ERRNO(ibv_qp_attach_comp_cntr)
/* clang-format on */
