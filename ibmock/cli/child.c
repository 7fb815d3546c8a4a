/* SPDX-License-Identifier: BSD-3-Clause */
#include "cli/child.h"

#include <dirent.h>
#include <errno.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static sigset_t held, original;

void hold_signals(void)
{
	static const int signals[] = { SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGALRM };
	struct sigaction action;

	/* If it were ignored there would be no status to wait for. */
	signal(SIGCHLD, SIG_DFL);
	sigemptyset(&held);
	for (size_t i = 0; i < ARRAY_SIZE(signals); i++)
		if (signals[i] == SIGTERM ||
		    (!sigaction(signals[i], NULL, &action) && action.sa_handler != SIG_IGN))
			sigaddset(&held, signals[i]);
	sigprocmask(SIG_BLOCK, &held, &original);
}

int await_signal(uint64_t deadline_ns, siginfo_t *info)
{
	for (;;) {
		uint64_t now = now_ns();
		struct timespec left = to_timespec(deadline_ns > now ? deadline_ns - now : 0);
		int number = sigtimedwait(&held, info, deadline_ns == NEVER ? NULL : &left);

		if (number > 0 || errno != EINTR)
			return number > 0 ? number : 0;
	}
}

int child_start(char **command, bool apart, pid_t *pid)
{
	posix_spawnattr_t attributes;
	int err;

	posix_spawnattr_init(&attributes);
	posix_spawnattr_setsigmask(&attributes, &original);
	posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK | (apart ? POSIX_SPAWN_SETSID : 0));
	err = posix_spawnp(pid, command[0], NULL, &attributes, command, environ);
	posix_spawnattr_destroy(&attributes);
	return err ? ibmock_because(err, "cannot run %s: %s", command[0], strerror(err)) : 0;
}

int child_escort(pid_t pid)
{
	siginfo_t info;
	int status = 0;

	while (!waitpid(pid, &status, WNOHANG)) {
		int number = await_signal(NEVER, &info);

		/* A terminal sends these to the child as well. */
		if (number != SIGCHLD &&
		    (info.si_code != SI_KERNEL || (number != SIGINT && number != SIGQUIT)))
			kill(pid, number);
	}
	return status;
}

static bool is_child(pid_t pid)
{
	siginfo_t info;

	return pid > 0 && !waitid(P_PID, pid, &info, WEXITED | WNOHANG | WNOWAIT);
}

/* Returns whether there were any. */
static bool kill_children(void)
{
	DIR *processes = opendir("/proc");
	bool any = false;

	for (struct dirent *entry; processes && (entry = readdir(processes));) {
		pid_t pid = (pid_t)strtol(entry->d_name, NULL, 10);

		any |= is_child(pid) && !kill(pid, SIGKILL);
	}
	if (processes)
		closedir(processes);
	return any;
}

void children_end(void)
{
	for (pid_t ended; (ended = waitpid(-1, NULL, WNOHANG)) >= 0;) {
		if (ended)
			continue;
		if (!kill_children())
			return;
		waitpid(-1, NULL, 0);
	}
}

int exit_status_of(int wait_status)
{
	return WIFSIGNALED(wait_status) ? STATUS_SIGNALED + WTERMSIG(wait_status) : WEXITSTATUS(wait_status);
}
