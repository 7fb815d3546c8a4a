// SPDX-License-Identifier: BSD-3-Clause
/* What the machine can do without the mock: usage: baseline line | writev | cma BYTES | memcpy BYTES */
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "bench.h"

static struct side {
	_Atomic uint64_t *mine, *theirs;
	uint64_t turn;
	pid_t peer; /* 0 if the words are shared */
	char *from, *to;
	size_t size;
} side;

static void write_peer(void *to, void *from, size_t size)
{
	must(process_vm_writev(side.peer, &(struct iovec){ from, size }, 1, &(struct iovec){ to, size }, 1,
			       0) == (ssize_t)size);
}

static void serve(void)
{
	side.turn++;
	if (side.peer)
		write_peer(side.theirs, &side.turn, sizeof(side.turn));
	else
		store_release(side.theirs, side.turn);
}

static void await(uint64_t turn)
{
	while (load_acquire(side.mine) != turn)
		;
}

static void round_trip(UNUSED void *arg)
{
	serve();
	await(side.turn);
}

static void copy(UNUSED void *arg)
{
	if (side.peer)
		write_peer(side.to, side.from, side.size);
	else
		memcpy(side.to, side.from, side.size);
}

/* The child answers each turn, and the parent gets its id. */
static pid_t start_peer(bool shared)
{
	_Atomic uint64_t *words = mmap(NULL, 4096, PROT_READ | PROT_WRITE,
				       MAP_ANONYMOUS | (shared ? MAP_SHARED : MAP_PRIVATE), -1, 0);
	pid_t child;

	must(words != MAP_FAILED && (child = fork()) >= 0);
	side.mine = words + (child ? 0 : 32);
	side.theirs = words + (child ? 32 : 0);
	side.peer = shared ? 0 : child ? child : getppid();
	store_relaxed(side.mine + 1, 1);
	pin(!child);
	if (child)
		return child;
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	for (;; serve())
		await(side.turn + 1);
}

int main(int argc, char **argv)
{
	pid_t child = 0;

	must(argc >= 2);
	side.size = argc > 2 ? strtoul(argv[2], NULL, 0) : 0;
	must((side.from = malloc(side.size + 1)) && (side.to = malloc(side.size + 1)));
	memset(side.from, 1, side.size);
	memset(side.to, 2, side.size);
	if (strcmp(argv[1], "memcpy") != 0)
		child = start_peer(!strcmp(argv[1], "line"));
	printf("%.4f\n", side.size ? time_steps(copy, NULL) / 1000 : time_steps(round_trip, NULL) / 2000);
	if (child) {
		kill(child, SIGKILL);
		waitpid(child, NULL, 0);
	}
	return 0;
}
