/* SPDX-License-Identifier: BSD-3-Clause */
#include "cli/record.h"

#include <dirent.h>
#include <errno.h>
#include <fnmatch.h>
#include <stdlib.h>

#include "fabric/job.h"

/* What a replay needs besides the rules. A record can set no other variable. */
static const char *const settings[] = { "IBMOCK_SEED", "IBMOCK_DEVICES", "IBMOCK_TIME_SCALE" };

struct printer {
	FILE *out;
	const char *before, *after;
};

static int print_rule(const struct ibmock_rule *rule, UNUSED uint64_t fired, void *arg)
{
	const struct printer *printer = arg;
	char text[IBMOCK_RULE_SIZE];

	ibmock_rule_print(text, rule);
	fputs_unlocked(printer->before, printer->out);
	fputs_unlocked(text, printer->out);
	fputs_unlocked(printer->after, printer->out);
	return 0;
}

void rules_print(FILE *out, const struct ibmock_book *rules, const char *before, const char *after)
{
	ibmock_book_each(rules, print_rule, &(struct printer){ out, before, after });
}

int record_write(const char *path, const struct ibmock_book *rules)
{
	FILE *out = output_open(path);

	if (!out)
		return EIO;
	fprintf(out, IBMOCK_RECORD_HEADER "%d\n", IBMOCK_RECORD_FORMAT);
	for (size_t i = 0; i < ARRAY_SIZE(settings); i++) {
		const char *value = getenv(settings[i]);

		if (!value || !*value)
			continue;
		fprintf(out, "# %s=", settings[i]);
		for (; *value; value++)
			if (*value > ' ')
				fputc(*value, out);
		fputc('\n', out);
	}
	rules_print(out, rules, "", "\n");
	return output_close(out, path);
}

static void take_setting(const char *comment, size_t length, UNUSED void *arg)
{
	char *copy = allocated(strndup(comment, length)), *rest;
	const char *name = strtok_r(copy, "# \t=", &rest),
		   *value = name ? strtok_r(NULL, " \t\r", &rest) : NULL;

	for (size_t i = 0; value && memchr(comment, '=', length) && i < ARRAY_SIZE(settings); i++)
		if (!strcasecmp(name, settings[i]))
			setenv(settings[i], value, 1);
	free(copy);
}

int record_read(const char *path, struct ibmock_draft *draft)
{
	return ibmock_rules_parse_file(path, ibmock_draft_add, take_setting, draft);
}

/* A process's lines are whole if they start with a byte other than zero; the rest of the chunk is unused. */
static int read_chunks(const char *path, struct ibmock_draft *draft)
{
	char *chunk = allocated(malloc(IBMOCK_RECORD_CHUNK));
	FILE *file = fopen(path, "re");
	int err = file ? 0 : ibmock_because_errno("cannot read %s", path);

	for (size_t size; !err && (size = fread(chunk, 1, IBMOCK_RECORD_CHUNK, file));)
		err = ibmock_rules_parse(chunk, strnlen(chunk, size), ibmock_draft_add, draft);
	if (file)
		fclose(file);
	free(chunk);
	return err;
}

int record_collect(const struct job *job, const char *path)
{
	struct ibmock_draft draft = { 0 };
	struct ibmock_book *rules;
	char part[PATH_MAX];
	DIR *dir = opendir(job->dir);
	int err = dir ? 0 : ibmock_because_errno("the record is gone: %s", job->dir);
	bool cut = false;

	for (struct dirent *entry; dir && !err && (entry = readdir(dir));) {
		cut |= !fnmatch("*." IBMOCK_JOB_RECORD ".cut", entry->d_name, 0);
		if (!fnmatch("[0-9]*." IBMOCK_JOB_RECORD "*", entry->d_name, 0))
			err = read_chunks(job_path(job, entry->d_name, part), &draft);
	}
	if (dir)
		closedir(dir);
	rules = allocated(ibmock_draft_bind(&draft));
	err = err ? err : record_write(path, rules);
	free(rules);
	if (!err && cut)
		return ibmock_because(ENOSPC, "%s lacks some faults: there was no room for them in %s", path,
				      job->dir);
	return err;
}
