/* SPDX-License-Identifier: BSD-3-Clause */
/* Adds up the counts that a job's processes leave. */
#include <errno.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/job.h"
#include "fabric/job.h"
#include "fabric/peer.h"

bool job_observe(const char *dir, const char *fabric)
{
	struct ibmock_config saved = ibmock_config;
	char path[PATH_MAX];
	bool attached;

	ibmock_peers_forget();
	ibmock_fabric_detach();
	snprintf(path, sizeof(path), "%s/%u/%s/fabric", dir, geteuid(), fabric);
	ibmock_config.dir = dir;
	ibmock_config.fabric = fabric;
	ibmock_config.devices.count = 0;
	attached = !access(path, F_OK) && !ibmock_fabric_attach(IBMOCK_AS_OBSERVER);
	ibmock_config = saved;
	return attached;
}

static void settle_if_ours(struct ibmock_peer *peer, void *job)
{
	if (!strncmp(peer->home->job, ((struct job *)job)->dir, sizeof(peer->home->job)))
		ibmock_job_settle(peer->home);
}

/* Has the counts written for the job's processes in this member's fabric that have not ended in order. */
static void settle(const struct job *job, struct ibmock_job_member *member)
{
	member->dir[sizeof(member->dir) - 1] = member->fabric[sizeof(member->fabric) - 1] = 0;
	if (!job_observe(member->dir, member->fabric))
		return;
	ibmock_peers_each(settle_if_ours, (void *)job);
	ibmock_members_reclaim();
}

/* What the last book was, so that the same rules from another process need no look-ups. */
struct sum {
	struct ibmock_draft *draft;
	struct ibmock_book *book;
};

static int flush(struct sum *sum)
{
	int err = ibmock_draft_add_book(sum->draft, sum->book);

	free(sum->book);
	sum->book = NULL;
	return err;
}

static int add_book(struct sum *sum, struct ibmock_book *book)
{
	int err;

	if (sum->book && sum->book->digest == book->digest && sum->book->size == book->size) {
		ibmock_book_add_counts(sum->book, book);
		free(book);
		return 0;
	}
	err = flush(sum);
	sum->book = book;
	return err;
}

static int add_process(FILE *file, struct tally *tally, struct sum *sum)
{
	struct ibmock_job_counts counts;
	struct ibmock_book *book;
	struct stat status;
	size_t size;

	if (fstat(fileno(file), &status) || fread(&counts, sizeof(counts), 1, file) != 1 ||
	    counts.layout != IBMOCK_LAYOUT) {
		tally->uncounted++;
		return 0;
	}
	ibmock_counters_add(&tally->counters, &counts.counters);
	size = status.st_size - sizeof(counts);
	if (!size)
		return 0;
	book = allocated(malloc(size));
	if (fread(book, size, 1, file) == 1 && ibmock_book_sound(book, size))
		return add_book(sum, book);
	free(book);
	tally->uncounted++;
	return 0;
}

static FILE *open_counts(const struct job *job, uint32_t number)
{
	char name[32], path[PATH_MAX];

	snprintf(name, sizeof(name), "%u." IBMOCK_JOB_COUNTS, number);
	return fopen(job_path(job, name, path), "re");
}

int job_tally(const struct job *job, struct ibmock_draft *known, struct tally *tally)
{
	struct sum sum = { known, NULL };
	struct ibmock_job_member member;
	char path[PATH_MAX];
	FILE *members = fopen(job_path(job, IBMOCK_JOB_MEMBERS, path), "re");
	int err = members ? 0 : ibmock_because_errno("the job's counts are gone: %s", path);

	memset(tally, 0, sizeof(*tally));
	for (; !err && fread(&member, sizeof(member), 1, members) == 1; tally->processes++) {
		FILE *file = open_counts(job, tally->processes);

		if (!file) {
			settle(job, &member);
			file = open_counts(job, tally->processes);
		}
		tally->uncounted += !file;
		if (file) {
			err = add_process(file, tally, &sum);
			fclose(file);
		}
	}
	if (members)
		fclose(members);
	err = flush(&sum) ? ENOMEM : err;
	tally->rules = allocated(ibmock_draft_bind(known));
	return err;
}
