/* SPDX-License-Identifier: BSD-3-Clause */
#include "fabric/job.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/lock.h"
#include "base/system.h"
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

static struct record {
	bool wanted;
	struct ibmock_lock lock;
	bool cut;
	char *chunk;
	uint32_t used, chunks;
} record;

static void unmap_chunk(void)
{
	if (record.chunk)
		munmap(record.chunk, IBMOCK_RECORD_CHUNK);
	record.chunk = NULL;
	record.used = 0;
}

void ibmock_job_start_record(void)
{
	char path[PATH_MAX];

	unmap_chunk();
	snprintf(path, sizeof(path), "%s/" IBMOCK_JOB_RECORDING, ibmock_home->job);
	record = (struct record){ .wanted = *ibmock_home->job && !access(path, F_OK) };
}

bool ibmock_job_records(void)
{
	return record.wanted;
}

static COLD void map_next_chunk(void)
{
	UNCANCELLABLE;
	off_t offset = (off_t)record.chunks++ * IBMOCK_RECORD_CHUNK;
	char path[PATH_MAX], cut[PATH_MAX];
	void *chunk = MAP_FAILED;
	int saved = errno, fd, err;

	unmap_chunk();
	fd = open(job_file(path, ibmock_home, IBMOCK_JOB_RECORD, ""),
		  O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600);
	err = fd < 0 ? errno : ibmock_file_reserve(fd, offset, IBMOCK_RECORD_CHUNK);
	if (!err)
		chunk = mmap(NULL, IBMOCK_RECORD_CHUNK, PROT_READ | PROT_WRITE, MAP_SHARED, fd, offset);
	record.cut = chunk == MAP_FAILED;
	if (record.cut) {
		ibmock_warn("the record ends here: %s: %s", path, strerror(err ? err : errno));
		rename(path, job_file(cut, ibmock_home, IBMOCK_JOB_RECORD, ".cut"));
	} else {
		record.chunk = chunk;
	}
	if (fd >= 0)
		close(fd);
	errno = saved;
}

void ibmock_job_record(const struct ibmock_rule *exact)
{
	char line[IBMOCK_RULE_SIZE];
	size_t size;

	if (!record.wanted)
		return;
	size = stpcpy(ibmock_rule_print(line, exact), "\n") - line;
	ibmock_lock(&record.lock);
	if (!record.cut && (!record.chunk || record.used + size > IBMOCK_RECORD_CHUNK))
		map_next_chunk();
	if (record.chunk) {
		memcpy(record.chunk + record.used + 1, line + 1, size - 1);
		__atomic_store_n(record.chunk + record.used, *line, __ATOMIC_RELEASE);
		record.used += size;
	}
	ibmock_unlock(&record.lock);
}
