/* SPDX-License-Identifier: BSD-3-Clause */
/* Opens the side channel's socket: over TCP, or to a child process. */
#include "perf/meet.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <signal.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

static void enable(int fd, int level, int name)
{
	setsockopt(fd, level, name, &(int){ 1 }, sizeof(int));
}

/* The time limit covers connect(), and writes to a peer that has stopped reading. */
static void tune(int fd, const struct perf_options *options)
{
	struct timeval limit = { .tv_sec = (time_t)options->timeout_s + 1 };

	setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &limit, sizeof(limit));
	enable(fd, IPPROTO_TCP, TCP_NODELAY);
}

static bool attach(int fd, const struct addrinfo *address, const struct perf_options *options)
{
	tune(fd, options);
	if (options->host)
		return !connect(fd, address->ai_addr, address->ai_addrlen);
	enable(fd, SOL_SOCKET, SO_REUSEADDR);
	return !bind(fd, address->ai_addr, address->ai_addrlen) && !listen(fd, 1);
}

/* Connects to the host, or listens if there is none. */
static int open_socket(const struct perf_options *options, struct perf_why *why)
{
	struct addrinfo *found, hints = { .ai_flags = AI_PASSIVE | AI_NUMERICSERV,
					  .ai_family = options->ipv6 ? AF_INET6 : AF_INET,
					  .ai_socktype = SOCK_STREAM };
	char port[24];
	int fd = -1, err;

	snprintf(port, sizeof(port), "%" PRIu64, options->port);
	err = getaddrinfo(options->host, port, &hints, &found);
	if (err) {
		perf_why_set(why, "%s", gai_strerror(err));
		return -1;
	}
	for (const struct addrinfo *address = found; address && fd < 0; address = address->ai_next) {
		fd = socket(address->ai_family, address->ai_socktype | SOCK_CLOEXEC, address->ai_protocol);
		if (fd >= 0 && attach(fd, address, options))
			break;
		perf_why_set(why, "%s", strerror(errno == EINPROGRESS ? ETIMEDOUT : errno));
		if (fd >= 0)
			close(fd);
		fd = -1;
	}
	freeaddrinfo(found);
	return fd;
}

int perf_meet_client(const struct perf_options *options, FILE *news, struct perf_why *why)
{
	int listener = open_socket(options, why), fd;
	struct sockaddr_storage address;
	socklen_t length = sizeof(address);
	char port[NI_MAXSERV] = "?";

	if (listener < 0) {
		perf_why_prefix(why, "cannot listen on port %" PRIu64, options->port);
		return -1;
	}
	if (!getsockname(listener, (struct sockaddr *)&address, &length))
		getnameinfo((struct sockaddr *)&address, length, NULL, 0, port, sizeof(port), NI_NUMERICSERV);
	fprintf(news, "Waiting for connection on port %s...\n", port);
	fflush(news);
	do
		fd = accept4(listener, NULL, NULL, SOCK_CLOEXEC);
	while (fd < 0 && (errno == EINTR || errno == ECONNABORTED));
	if (fd < 0)
		perf_why_set(why, "cannot accept a client: %s", strerror(errno));
	else
		tune(fd, options);
	close(listener);
	return fd;
}

int perf_meet_server(const struct perf_options *options, struct perf_why *why)
{
	int fd = open_socket(options, why);

	if (fd < 0)
		perf_why_prefix(why, "cannot connect to %s, port %" PRIu64, options->host, options->port);
	return fd;
}

static int spawn_server(const struct perf_options *options, int fd, pid_t *child)
{
	char fd_option[32];
	char *argv[] = { program_invocation_name, fd_option, options->no_mock ? "--no-mock" : NULL, NULL };
	char *self = realpath("/proc/self/exe", NULL);
	int err;

	if (!self)
		return errno;
	snprintf(fd_option, sizeof(fd_option), "--pair-server=%d", fd);
	err = posix_spawn(child, self, NULL, NULL, argv, environ);
	free(self);
	return err;
}

int perf_meet_child(const struct perf_options *options, pid_t *child, struct perf_why *why)
{
	int ends[2], inherited, err;

	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends)) {
		perf_why_set(why, "cannot make a socket pair: %s", strerror(errno));
		return -1;
	}
	tune(ends[0], options);
	tune(ends[1], options);
	inherited = fcntl(ends[1], F_DUPFD, 3);
	err = inherited < 0 ? errno : spawn_server(options, inherited, child);
	if (inherited >= 0)
		close(inherited);
	close(ends[1]);
	if (!err)
		return ends[0];
	close(ends[0]);
	perf_why_set(why, "cannot start the server: %s", strerror(err));
	return -1;
}

int perf_meet_reap(pid_t child, double patience_s)
{
	double deadline = perf_seconds() + patience_s;
	int status = 0;

	while (!waitpid(child, &status, WNOHANG)) {
		if (perf_seconds() > deadline)
			kill(child, SIGKILL);
		usleep(500);
	}
	return status;
}
