/* SPDX-License-Identifier: BSD-3-Clause */
#include "fabric/job.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "fabric/fabric.h"
#include "fabric/rules.h"
#include "trace/log.h"

static const char *job_file(char path[PATH_MAX], const struct ibmock_home *home, const char *kind,
			    const char *suffix)
{
	snprintf(path, PATH_MAX, "%.*s/%u.%s%s", (int)sizeof(home->job), home->job, home->job_number, kind,
		 suffix);
	return path;
}

bool ibmock_job_join(uint32_t *number)
{
	struct ibmock_job_member member = { "", "" };
	char path[PATH_MAX];
	off_t end = -1;
	int fd;

	if (!ibmock_config.job || !*ibmock_config.job)
		return false;
	if (strlen(ibmock_config.job) >= sizeof(ibmock_home->job))
		ibmock_config_reject("IBMOCK_JOB", ibmock_config.job, NULL);
	snprintf(member.dir, sizeof(member.dir), "%s", ibmock_config.dir);
	snprintf(member.fabric, sizeof(member.fabric), "%s", ibmock_config.fabric);
	snprintf(path, sizeof(path), "%s/" IBMOCK_JOB_MEMBERS, ibmock_config.job);

	fd = open(path, O_WRONLY | O_APPEND | O_CLOEXEC | O_NOFOLLOW);
	if (fd >= 0 && write(fd, &member, sizeof(member)) == sizeof(member))
		end = lseek(fd, 0, SEEK_CUR);
	if (end < 0)
		ibmock_warn("ibmock run will not count this process: %s: %s", path, strerror(errno));
	if (fd >= 0)
		close(fd);
	if (end < 0)
		return false;

	*number = ibmock_home->job_number = end / sizeof(member) - 1;
	snprintf(ibmock_home->job, sizeof(ibmock_home->job), "%s", ibmock_config.job);
	return true;
}

void ibmock_job_settle(struct ibmock_home *home)
{
	struct ibmock_counters devices[IBMOCK_MAX_DEVICES] = { 0 };
	struct ibmock_job_counts counts;
	struct ibmock_book *book = ibmock_home_book(home);
	struct iovec parts[] = { { &counts, sizeof(counts) }, { book, book ? book->size : 0 } };
	char draft[PATH_MAX], path[PATH_MAX];
	bool whole;
	int fd;

	if (!*home->job)
		return;
	memset(&counts, 0, sizeof(counts));
	counts.layout = IBMOCK_LAYOUT;
	ibmock_home_count(home, devices);
	for (size_t i = 0; i < ARRAY_SIZE(devices); i++)
		ibmock_counters_add(&counts.counters, &devices[i]);

	fd = open(job_file(draft, home, IBMOCK_JOB_COUNTS, ".new"),
		  O_WRONLY | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600);
	if (fd < 0)
		return; /* The job is over. */
	whole = writev(fd, parts, ARRAY_SIZE(parts)) == (ssize_t)(parts[0].iov_len + parts[1].iov_len);
	close(fd);
	if (whole)
		rename(draft, job_file(path, home, IBMOCK_JOB_COUNTS, ""));
}

bool ibmock_journal_open(struct ibmock_journal *journal, const char *kind)
{
	char path[PATH_MAX];

	if (journal->chunk)
		munmap(journal->chunk, IBMOCK_JOURNAL_CHUNK);
	snprintf(path, sizeof(path), "%s/" IBMOCK_JOB_WANT "%s", ibmock_home->job, kind);
	*journal = (struct ibmock_journal){ .kind = *ibmock_home->job && !access(path, F_OK) ? kind : NULL };
	return journal->kind;
}

static COLD void grow(struct ibmock_journal *journal)
{
	off_t offset = (off_t)journal->chunks++ * IBMOCK_JOURNAL_CHUNK;
	char path[PATH_MAX], cut[PATH_MAX];
	int saved = errno, fd, err;
	void *chunk = MAP_FAILED;

	fd = open(job_file(path, ibmock_home, journal->kind, ""), O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW,
		  0600);
	err = fd < 0 ? errno : posix_fallocate(fd, offset, IBMOCK_JOURNAL_CHUNK);
	if (!err)
		chunk = mmap(NULL, IBMOCK_JOURNAL_CHUNK, PROT_READ | PROT_WRITE, MAP_SHARED, fd, offset);
	if (chunk == MAP_FAILED) {
		ibmock_warn("the %s ends here: %s: %s", journal->kind, path, strerror(err ? err : errno));
		rename(path, job_file(cut, ibmock_home, journal->kind, ".cut"));
		journal->kind = NULL;
	}
	if (fd >= 0)
		close(fd);
	if (journal->chunk)
		munmap(journal->chunk, IBMOCK_JOURNAL_CHUNK);
	journal->chunk = chunk == MAP_FAILED ? NULL : chunk;
	journal->used = 0;
	errno = saved;
}

void ibmock_journal_append(struct ibmock_journal *journal, const void *item, size_t size)
{
	ibmock_lock(&journal->lock);
	if (journal->kind && (!journal->chunk || journal->used + size > IBMOCK_JOURNAL_CHUNK))
		grow(journal);
	if (journal->chunk) {
		char *to = journal->chunk + journal->used;

		memcpy(to + 1, (const char *)item + 1, size - 1);
		__atomic_store_n(to, *(const char *)item, __ATOMIC_RELEASE);
		journal->used += size;
	}
	ibmock_unlock(&journal->lock);
}

static struct ibmock_journal record;
static bool recording;

void ibmock_job_start_record(void)
{
	recording = ibmock_journal_open(&record, IBMOCK_JOB_RECORD);
}

bool ibmock_job_records(void)
{
	return recording;
}

void ibmock_job_record(const struct ibmock_rule *exact)
{
	char line[IBMOCK_RULE_SIZE], *end;

	if (!recording)
		return;
	end = ibmock_rule_print(line, exact);
	*end++ = '\n';
	ibmock_journal_append(&record, line, end - line);
}
