/* SPDX-License-Identifier: BSD-3-Clause */
/* The UCP settings that a test needs, most of them to get round a bug in some releases of UCX. */
#ifndef PERF_QUIRKS_H
#define PERF_QUIRKS_H

#include "perf/options.h"

#include <ucp/api/ucp.h>

/* Changes none that the user has set. */
void perf_quirks_apply(ucp_config_t *config, const struct perf_options *options);

/*
 * UCX's first generation of protocols leaves parts of an atomic's request unset, and reads them if the
 * endpoint fails. Where this returns true, the caller has to supply zeroed requests.
 */
bool perf_quirks_atomics_can_fail(const struct perf_options *options);

#endif
