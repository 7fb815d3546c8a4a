/* SPDX-License-Identifier: BSD-3-Clause */
/* A mix of faults that hardware may cause and that a correct program survives. */
#ifndef IBMOCK_FAULT_CHAOS_H
#define IBMOCK_FAULT_CHAOS_H

#include "fault/rule.h"

/* Calls take for each rule that the seed picks; there is at least one. */
int ibmock_chaos(uint64_t seed, ibmock_rule_fn *take, void *arg);

#endif
