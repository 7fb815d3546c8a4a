/* SPDX-License-Identifier: BSD-3-Clause */
#include "cli/trial.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cli/child.h"

/* Shared with the warden, which fills in the outcome. */
struct slot {
	pid_t warden; /* 0 when free */
	uint64_t index;
	struct outcome outcome;
};

struct pool {
	struct trials *trials;
	const struct series *series;
	struct slot *slots;
	uint64_t size, busy;
	uint64_t best; /* tries from this index on are not needed */
};

const char *outcome_text(const struct outcome *outcome, char text[64])
{
	if (outcome->verdict == VERDICT_SIGNALED)
		snprintf(text, 64, "was ended by signal %d (%s)", outcome->code, strsignal(outcome->code));
	else if (outcome->verdict == VERDICT_HUNG)
		snprintf(text, 64, "hung");
	else
		snprintf(text, 64, "exited with status %d", outcome->code);
	return text;
}

static const char *slot_path(const struct pool *pool, const struct slot *slot, const char *kind,
			     char path[PATH_MAX])
{
	char name[48];

	snprintf(name, sizeof(name), "try%td.%s", slot - pool->slots, kind);
	return job_path(&pool->trials->scratch, name, path);
}

static void start(struct pool *pool, uint64_t index)
{
	char output[PATH_MAX], record[PATH_MAX];
	struct slot *slot = pool->slots;
	pid_t parent = getpid(), pid;

	while (slot->warden)
		slot++;
	*slot = (struct slot){ .index = index, .outcome.trouble = "a try was killed from outside" };
	fflush(NULL);
	pid = fork();
	if (!pid) {
		prctl(PR_SET_PDEATHSIG, SIGTERM);
		if (getppid() == parent)
			warden_run(pool->trials, pool->series, index, slot_path(pool, slot, "output", output),
				   slot_path(pool, slot, "record", record), &slot->outcome);
		_exit(0);
	}
	if (pid < 0) {
		pool->trials->stop = trouble("cannot start a try: %s", strerror(errno));
		return;
	}
	slot->warden = pid;
	pool->busy++;
}

static void call_off_from(struct pool *pool, uint64_t index)
{
	pool->best = min_u64(pool->best, index);
	for (struct slot *slot = pool->slots; slot < pool->slots + pool->size; slot++)
		if (slot->warden && slot->index >= index)
			kill(slot->warden, SIGTERM);
}

static void conclude(struct pool *pool, struct slot *slot)
{
	char from[PATH_MAX], to[PATH_MAX];

	slot->warden = 0;
	pool->busy--;
	if (slot->index >= pool->best || pool->trials->stop)
		return;
	if (slot->outcome.verdict == VERDICT_BROKEN) {
		pool->trials->stop = trouble("%s", slot->outcome.trouble);
		return;
	}
	pool->trials->made++;
	if (!pool->series->take(slot->index, &slot->outcome, pool->series->arg))
		return;
	rename(slot_path(pool, slot, "output", from), job_path(&pool->trials->scratch, TAKEN_OUTPUT, to));
	rename(slot_path(pool, slot, "record", from), job_path(&pool->trials->scratch, TAKEN_RECORD, to));
	call_off_from(pool, slot->index);
}

static void await_some(struct pool *pool)
{
	int number = await_signal(NEVER, NULL);

	if (number != SIGCHLD)
		pool->trials->stop = STATUS_SIGNALED + number;
	for (struct slot *slot = pool->slots; slot < pool->slots + pool->size; slot++)
		if (slot->warden && waitpid(slot->warden, NULL, WNOHANG))
			conclude(pool, slot);
}

uint64_t trials_run(struct trials *trials, const struct series *series)
{
	uint64_t size = max_u64(min_u64(trials->options->jobs, series->count), 1), next = 0,
		 taken = series->count;
	struct pool pool = { trials, series, NULL, size, 0, series->count };

	pool.slots = mmap(NULL, size * sizeof(struct slot), PROT_READ | PROT_WRITE,
			  MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	allocated(pool.slots == MAP_FAILED ? NULL : pool.slots);
	for (;;) {
		while (!trials->stop && pool.busy < size && next < pool.best &&
		       now_ns() < series->deadline_ns)
			start(&pool, next++);
		if (trials->stop)
			call_off_from(&pool, 0);
		else
			taken = pool.best;
		if (!pool.busy)
			break;
		await_some(&pool);
	}
	munmap(pool.slots, size * sizeof(struct slot));
	return taken;
}
