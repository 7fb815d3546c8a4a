// SPDX-License-Identifier: BSD-3-Clause
/* Protection domains and parent domains. */
#include <stdlib.h>

#include "hca/hca.h"

int ibmock_pd_alloc(struct ibv_context *context, struct ibmock_pd *inner, struct ibmock_td *td,
		    struct ibmock_pd **made)
{
	static uint32_t last_id;
	int err = inner ? ibmock_pd_ready(inner) : 0;
	struct ibmock_pd *pd = err ? NULL : ibmock_new(struct ibmock_pd, context, IBMOCK_PD, &err);

	if (!pd)
		return err;
	pd->ibv.context = context;
	pd->ibv.handle = pd->id = inner ? inner->id : ++last_id;
	pd->inner = inner;
	pd->td = td;
	if (inner)
		inner->owned.users++;
	if (td)
		td->users++;
	*made = pd;
	return 0;
}

int ibmock_pd_ready(struct ibmock_pd *pd)
{
	if (!ibmock_inherited(&pd->owned))
		return 0;
	pd->owned.users = 0;
	pd->inner = NULL;
	return ibmock_own(pd->ibv.context, IBMOCK_PD, &pd->owned);
}

int ibmock_pd_free(struct ibmock_pd *pd)
{
	int err = ibmock_unused(IBMOCK_PD, &pd->owned);

	if (err)
		return err;
	if (pd->inner)
		pd->inner->owned.users--;
	if (pd->td)
		pd->td->users--;
	ibmock_disown(pd->ibv.context, IBMOCK_PD, &pd->owned);
	free(pd);
	return 0;
}
