// SPDX-License-Identifier: BSD-3-Clause
#include "preload/entry.h"

#include <stdlib.h>

int ibmock_enter(const char *call, struct ibv_context *context)
{
	int err;

	ibmock_control_lock();
	err = ibmock_context_ready(to_context(context));
	return err ? err : ibmock_fails(call, context);
}

int ibmock_enter_object(const char *call, struct ibv_context *context, const struct ibmock_owned *owned)
{
	if (!ibmock_inherited(owned))
		return ibmock_enter(call, context);
	ibmock_control_lock();
	return ibmock_refuse_inherited(call);
}

int ibmock_enter_pd(const char *call, struct ibv_pd *pd)
{
	int err = ibmock_enter(call, pd->context);

	return err ? err : ibmock_pd_ready(to_pd(pd));
}

int ibmock_exit(int err)
{
	ibmock_control_unlock();
	if (err)
		errno = err;
	return err;
}

int ibmock_unsupported(const char *call)
{
	return errno = ibmock_decline(EOPNOTSUPP, "%s is not supported", call);
}

static void leave(UNUSED int status, UNUSED void *arg)
{
	ibmock_leave();
}

/* An exit handler that is registered this early runs after the destructors of libraries that still use QPs.
 */
__attribute__((constructor)) static void at_load(void)
{
	on_exit(leave, NULL);
	ibmock_locks_prepare();
}
