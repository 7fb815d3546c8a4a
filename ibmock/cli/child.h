/* SPDX-License-Identifier: BSD-3-Clause */
/* Starting the user's command, waiting for it, and ending it. */
#ifndef IBMOCK_CLI_CHILD_H
#define IBMOCK_CLI_CHILD_H

#include <signal.h>

#include "cli/cli.h"

/* Blocks SIGCHLD and the signals that ask a program to stop, so that await_signal() gets them. */
void hold_signals(void);
/* The next of those, or 0 at the deadline, which may be NEVER. info may be NULL. */
int await_signal(uint64_t deadline_ns, siginfo_t *info);

/* Fails with a reason. The child gets the signal mask that we started with, and if apart a session of its
 * own. */
int child_start(char **command, bool apart, pid_t *pid);
/* Passes signals on until it ends, and returns its wait status. */
int child_escort(pid_t pid);
/* Kills and reaps all children, and as a subreaper all that descend from them. */
void children_end(void);

/* The exit status as a shell gives it. */
int exit_status_of(int wait_status);

#endif
