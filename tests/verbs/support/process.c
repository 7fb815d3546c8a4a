/* SPDX-License-Identifier: BSD-3-Clause */
/* Child processes, and the hosts that run calls on behalf of a test. */
#include <pthread.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "support.h"

#define MAX_ARGUMENT 4096

/* A host is a fork of its caller, so a function has the same address in both. */
struct call {
	void (*function)(struct ep *ep, void *arg);
	struct ep ep;
	size_t size;
};

struct preparation {
	void (*prepare)(void *arg);
	void *arg;
};

/* cmocka would otherwise carry on with the parent's remaining tests in the child. */
static void leave_cmocka(void)
{
	static const int caught[] = { SIGFPE, SIGILL, SIGSEGV, SIGBUS, SIGSYS };

	setenv("CMOCKA_TEST_ABORT", "1", 1);
	for (size_t i = 0; i < COUNT(caught); i++)
		signal(caught[i], SIG_DFL);
	setrlimit(RLIMIT_CORE, &(struct rlimit){ 0 });
}

struct child child_start(void (*run)(int fd, void *arg), void *arg)
{
	int fds[2];
	pid_t pid;

	require(!socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, fds));
	fflush(NULL);
	pid = fork();
	require(pid >= 0);
	close(fds[!pid ? 0 : 1]);
	if (pid)
		return (struct child){ .pid = pid, .fd = fds[0] };
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	leave_cmocka();
	run(fds[1], arg);
	fflush(NULL);
	_exit(0);
}

int child_wait(struct child child)
{
	int status;

	require(waitpid(child.pid, &status, 0) == child.pid);
	close(child.fd);
	return status;
}

void child_finish(struct child child)
{
	assert_int_equal(child_wait(child), 0);
}

void child_kill(struct child child)
{
	int status;

	require(!kill(child.pid, SIGKILL));
	status = child_wait(child);
	if (!WIFSIGNALED(status) || WTERMSIG(status) != SIGKILL)
		fail_at(AT, "the child had already ended, with wait status %#x", status);
}

void child_stop(struct child child)
{
	int status;

	require(!kill(child.pid, SIGSTOP));
	require(waitpid(child.pid, &status, WUNTRACED) == child.pid);
	require(WIFSTOPPED(status));
}

int child_capture(void (*run)(int fd, void *arg), void *arg, char *text, size_t size)
{
	int log = memfd_create("stderr", 0), saved = dup(STDERR_FILENO), status;
	struct child child;
	ssize_t length;

	require(log >= 0 && saved >= 0);
	dup2(log, STDERR_FILENO);
	child = child_start(run, arg);
	dup2(saved, STDERR_FILENO);
	close(saved);
	status = child_wait(child);
	length = pread(log, text, size - 1, 0);
	require(length >= 0);
	text[length] = '\0';
	fputs(text, stderr);
	close(log);
	return status;
}

void tell(int fd, const void *data, size_t size)
{
	require(send(fd, data, size, MSG_NOSIGNAL) == (ssize_t)size);
}

/* Stopping a process cuts its recv() short, even with MSG_WAITALL. */
static bool try_hear(int fd, void *data, size_t size)
{
	for (size_t done = 0; done < size;) {
		ssize_t got = recv(fd, (char *)data + done, size - done, 0);

		if (got > 0)
			done += got;
		else if (!got || errno != EINTR)
			return false;
	}
	return true;
}

void hear(int fd, void *data, size_t size)
{
	if (!try_hear(fd, data, size))
		fail_at(AT, "the other process has ended");
}

void meet(int fd)
{
	char token = 0;

	tell(fd, &token, 1);
	hear(fd, &token, 1);
}

static void serve(int fd, void *arg)
{
	const struct preparation *preparation = arg;
	max_align_t argument[MAX_ARGUMENT / sizeof(max_align_t)];
	struct call call;

	if (preparation)
		preparation->prepare(preparation->arg);
	while (try_hear(fd, &call, sizeof(call))) {
		hear(fd, argument, call.size);
		call.function(&call.ep, argument);
		tell(fd, &call.ep, sizeof(call.ep));
		if (call.size)
			tell(fd, argument, call.size);
	}
}

static void *serve_thread(void *fd)
{
	serve((int)(intptr_t)fd, NULL);
	return NULL;
}

static struct child *keep(struct child child)
{
	struct child *host = lasting(must(malloc(sizeof(*host))));

	*host = child;
	return host;
}

struct child *host_start(unsigned int place)
{
	pthread_t thread;
	int fds[2];

	if (place == HERE)
		return NULL;
	if (place == PROCESS)
		return keep(child_start(serve, NULL));
	require(!socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, fds));
	require(!pthread_create(&thread, NULL, serve_thread, (void *)(intptr_t)fds[1]));
	pthread_detach(thread);
	return keep((struct child){ .pid = getpid(), .fd = fds[0] });
}

struct child *host_start_with(void (*prepare)(void *arg), void *arg)
{
	return keep(child_start(serve, &(struct preparation){ prepare, arg }));
}

void ep_call(struct ep *ep, void (*function)(struct ep *ep, void *arg), void *arg, size_t size)
{
	struct child *host = ep->opts.host;
	struct call call = { .function = function, .ep = *ep, .size = size };

	if (!host) {
		function(ep, arg);
		return;
	}
	require(size <= MAX_ARGUMENT);
	call.ep.opts.host = NULL;
	tell(host->fd, &call, sizeof(call));
	if (size)
		tell(host->fd, arg, size);
	hear(host->fd, ep, sizeof(*ep));
	hear(host->fd, arg, size);
	ep->opts.host = host;
}
