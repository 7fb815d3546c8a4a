/* SPDX-License-Identifier: BSD-3-Clause */
#include "cli/job.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/file.h>
#include <unistd.h>

#include "cli/record.h"
#include "fabric/fabric.h"
#include "fabric/job.h"

/* A fabric's name cannot start with a dot. A job's private fabric has the job's name without it. */
#define PREFIX ".job-"
/* Longer lists of rules go into a file, which the processes must then be able to reach. */
#define MOST_INLINE 20

const char *job_path(const struct job *job, const char *name, char path[PATH_MAX])
{
	snprintf(path, PATH_MAX, "%s/%s", job->dir, name);
	return path;
}

static const char *private_name(const struct job *job)
{
	return strrchr(job->dir, '/') + 2;
}

static int touch(const struct job *job, const char *name)
{
	char path[PATH_MAX];
	FILE *file = output_open(job_path(job, name, path));

	return file ? output_close(file, path) : EIO;
}

static bool take_lock(struct job *job, int how)
{
	job->lock = open(job->dir, O_RDONLY | O_DIRECTORY | O_CLOEXEC | O_NOFOLLOW);
	if (job->lock >= 0 && flock(job->lock, how)) {
		close(job->lock);
		job->lock = -1;
	}
	return job->lock >= 0;
}

int job_create(struct job *job)
{
	char user[200];
	int err = ibmock_dir_prepare(user);

	if (err)
		return err;
	snprintf(job->dir, sizeof(job->dir), "%s/" PREFIX "XXXXXX", user);
	if (!mkdtemp(job->dir))
		return ibmock_because_errno("cannot make a directory in %s", user);
	err = take_lock(job, LOCK_EX) ? touch(job, IBMOCK_JOB_MEMBERS)
				      : ibmock_because_errno("cannot lock %s", job->dir);
	if (err)
		job_remove(job);
	return err;
}

void job_remove(const struct job *job)
{
	const char *name = private_name(job);
	char fabric[PATH_MAX];

	snprintf(fabric, sizeof(fabric), "%.*s%s", (int)(name - 1 - job->dir), job->dir, name);
	if (ibmock_dir_remove(fabric) || ibmock_dir_remove(job->dir))
		say("%s", ibmock_reason());
	if (job->lock >= 0)
		close(job->lock);
}

void jobs_sweep(void)
{
	char user[200], path[PATH_MAX];
	DIR *dir = ibmock_dir_prepare(user) ? NULL : opendir(user);

	for (struct dirent *entry; dir && (entry = readdir(dir));) {
		struct job job;

		snprintf(job.dir, sizeof(job.dir), "%s/%.16s", user, entry->d_name);
		/* A job that has no list of members yet may not have its lock either. */
		if (!strncmp(entry->d_name, PREFIX, strlen(PREFIX)) &&
		    !access(job_path(&job, IBMOCK_JOB_MEMBERS, path), F_OK) &&
		    take_lock(&job, LOCK_EX | LOCK_NB))
			job_remove(&job);
	}
	if (dir)
		closedir(dir);
}

static int pass_rules(const struct job *job, const struct ibmock_book *rules)
{
	char source[PATH_MAX + 1] = "@", *text;
	size_t size;
	FILE *out;

	if (!rules || !rules->rules)
		return unsetenv("IBMOCK_FAULTS");
	if (rules->rules > MOST_INLINE) {
		setenv("IBMOCK_FAULTS", job_path(job, "rules", source + 1) - 1, 1);
		return record_write(source + 1, rules);
	}
	out = allocated(open_memstream(&text, &size));
	rules_print(out, rules, "", ";");
	fclose(out);
	text[size - 1] = 0;
	setenv("IBMOCK_FAULTS", text, 1);
	free(text);
	return 0;
}

int job_enter(const struct job *job, const struct ibmock_book *rules, bool private, bool record)
{
	int err = record ? touch(job, IBMOCK_JOB_RECORDING) : 0;
	char dir[PATH_MAX];

	/* A relative path would lead elsewhere in a process that changes its directory. */
	if (*ibmock_config.dir != '/' && realpath(ibmock_config.dir, dir))
		setenv("IBMOCK_DIR", dir, 1);
	setenv("IBMOCK_JOB", job->dir, 1);
	if (private) {
		setenv("IBMOCK_FABRIC", private_name(job), 1);
		ibmock_config.fabric = private_name(job);
	}
	return err ? err : pass_rules(job, rules);
}
