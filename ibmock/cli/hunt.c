/* SPDX-License-Identifier: BSD-3-Clause */
/* The command hunt: a run without faults, then seeds until one fails, then the report. */
#include <inttypes.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/child.h"
#include "cli/junit.h"
#include "cli/progress.h"
#include "cli/record.h"
#include "cli/shrink.h"
#include "fault/chaos.h"

#define DEFAULT_SEEDS 100
#define DEFAULT_SHRINK_NS (300 * NS_PER_S)
#define MOST_JOBS 1024
#define LEAST_QUIET_NS (3 * NS_PER_S)
#define TAIL_BYTES 8192
#define TAIL_LINES 12
#define MOST_SHOWN 10

struct hunt {
	struct options options;
	struct trials trials;
	struct ibmock_book *rules; /* of every seed, besides what --chaos adds */
	uint64_t first_seed, seed_count, faults;
	struct finding finding;
	struct junit_case *cases;
	size_t case_count, found_case;
};

static struct junit_case *add_case(struct hunt *hunt, uint64_t seed, const struct outcome *outcome)
{
	struct junit_case *test;

	if (!(hunt->case_count & (hunt->case_count - 1)))
		hunt->cases = allocated(reallocarray(hunt->cases, 2 * hunt->case_count + 1, sizeof(*test)));
	test = &hunt->cases[hunt->case_count++];
	*test = (struct junit_case){ .seed = seed,
				     .duration_ns = outcome->duration_ns,
				     .verdict = outcome_failed(outcome) ? outcome->verdict : VERDICT_PASSED };
	outcome_text(outcome, test->message);
	return test;
}

/* Prints the last lines that the try wrote, and returns a longer stretch of them, for free(). */
static char *show_output(const struct hunt *hunt)
{
	char path[PATH_MAX], *tail = allocated(calloc(1, TAIL_BYTES + 1)), *from;
	FILE *file = fopen(job_path(&hunt->trials.scratch, TAKEN_OUTPUT, path), "re");
	size_t size = 0;

	if (file) {
		fseek(file, -TAIL_BYTES, SEEK_END);
		size = fread(tail, 1, TAIL_BYTES, file);
		fclose(file);
	}
	while ((from = memchr(tail, 0, size)))
		*from = ' ';
	from = tail + size;
	for (int lines = 0; from > tail && (from[-1] != '\n' || lines++ < TAIL_LINES);)
		from--;
	for (int length; *from; from += length + !!from[length]) {
		length = (int)strcspn(from, "\n");
		fprintf(stderr, "    | %.*s\n", length, from);
	}
	return tail;
}

static int add_nothing(UNUSED uint64_t index, UNUSED struct ibmock_draft *rules, uint64_t *seed, void *hunt)
{
	*seed = ((struct hunt *)hunt)->first_seed;
	return 0;
}

static bool keep_outcome(UNUSED uint64_t index, const struct outcome *outcome, void *hunt)
{
	((struct hunt *)hunt)->finding.outcome = *outcome;
	return true;
}

static int try_without_faults(struct hunt *hunt)
{
	const struct outcome *outcome = &hunt->finding.outcome;
	struct junit_case *test;

	if (trials_run(&hunt->trials, &(struct series){ 1, NEVER, false, add_nothing, keep_outcome, hunt }))
		return hunt->trials.stop;
	hunt->trials.quiet_ns = LEAST_QUIET_NS + 2 * outcome->duration_ns;
	if (outcome->verdict == VERDICT_PASSED && outcome->processes) {
		say("the command passes without faults, in %.2f s", (double)outcome->duration_ns / NS_PER_S);
		return 0;
	}
	test = add_case(hunt, 0, outcome);
	test->verdict = VERDICT_BROKEN;
	if (outcome->verdict == VERDICT_PASSED)
		snprintf(test->message, sizeof(test->message), "never used the mock");
	say("without any fault, the command %s", test->message);
	test->output = show_output(hunt);
	return STATUS_TROUBLE;
}

static uint64_t seed_at(const struct hunt *hunt, uint64_t index)
{
	return hunt->first_seed + index * hunt->options.shard.count;
}

static int add_seed(uint64_t index, struct ibmock_draft *rules, uint64_t *seed, void *arg)
{
	const struct hunt *hunt = arg;

	*seed = seed_at(hunt, index);
	return ibmock_draft_add_book(rules, hunt->rules) ||
	       (hunt->options.chaos && ibmock_chaos(*seed, ibmock_draft_add, rules));
}

static bool note_seed(uint64_t index, const struct outcome *outcome, void *arg)
{
	struct hunt *hunt = arg;

	add_case(hunt, seed_at(hunt, index), outcome);
	hunt->faults += outcome->faults;
	progress("tried %zu seed%s, with %" PRIu64 " faults", hunt->case_count, plural(hunt->case_count),
		 hunt->faults);
	if (!outcome_failed(outcome))
		return false;
	hunt->finding.outcome = *outcome;
	hunt->found_case = hunt->case_count - 1;
	return true;
}

/* The rules, and the line that runs the command with them. */
static char *describe_finding(const struct hunt *hunt, const char *path)
{
	const struct finding *finding = &hunt->finding;
	size_t size;
	char *text;
	FILE *out = allocated(open_memstream(&text, &size));

	if (finding->rules->rules <= MOST_SHOWN)
		rules_print(out, finding->rules, "    ", "\n");
	fprintf(out, "reproduced %" PRIu64 " of %" PRIu64 "; to run it again:\n", finding->reproduced,
		finding->reruns);
	fputs("ibmock replay", out);
	output_words(out, (char *[]){ (char *)path, "--private", "--", NULL });
	output_words(out, hunt->options.command);
	fputc('\n', out);
	fclose(out);
	return text;
}

static struct ibmock_book *read_taken_record(const struct hunt *hunt)
{
	struct ibmock_draft draft = { 0 };
	char path[PATH_MAX];

	/* This also puts the seed into the environment, from where it goes into the files that follow. */
	if (record_read(job_path(&hunt->trials.scratch, TAKEN_RECORD, path), &draft))
		say("%s", ibmock_reason());
	return allocated(ibmock_draft_bind(&draft));
}

/* Without --html the page goes beside the rules, if they are in a file. */
static void show_failure(struct hunt *hunt, const char *rules_path)
{
	const char *dot = strrchr(rules_path, '.');
	int stem = dot && !strcmp(dot, ".rules") ? dot - rules_path : (int)strlen(rules_path);
	struct tracing tracing = hunt->options.tracing;
	char path[PATH_MAX];
	struct stat status;

	snprintf(path, sizeof(path), "%.*s.html", stem, rules_path);
	if (!tracing.html && !lstat(rules_path, &status) && S_ISREG(status.st_mode))
		tracing.html = path;
	if (!tracing.html && !tracing.pcap)
		return;
	if (portray(&hunt->trials, &hunt->finding, &tracing))
		say("%s shows the failure", tracing.html ? tracing.html : tracing.pcap);
	else if (!hunt->trials.stop)
		say("%s does not show the failure, which did not recur",
		    tracing.html ? tracing.html : tracing.pcap);
}

static int investigate(struct hunt *hunt, uint64_t index)
{
	struct junit_case *test = &hunt->cases[hunt->found_case];
	struct ibmock_book *record = read_taken_record(hunt);
	struct finding *finding = &hunt->finding;
	struct ibmock_draft draft = { 0 };
	char default_path[48];
	const char *path = hunt->options.out ? hunt->options.out : default_path;
	int err = add_seed(index, &draft, &finding->seed, hunt);

	finding->rules = allocated(ibmock_draft_bind(&draft));
	snprintf(default_path, sizeof(default_path), "ibmock-seed-%" PRIu64 ".rules", finding->seed);
	say("seed %" PRIu64 ": the command %s, after %" PRIu64 " fault%s", finding->seed, test->message,
	    record->rules, plural(record->rules));
	test->output = show_output(hunt);
	if (!record->rules)
		say("no fault is to blame, so the command does not always pass");
	if ((err || (hunt->options.record && record_write(hunt->options.record, record))))
		say("%s", ibmock_reason());
	shrink(&hunt->trials, finding, record);
	free(record);
	rerun(&hunt->trials, finding);
	if (record_write(path, finding->rules))
		return trouble("%s", ibmock_reason());
	show_failure(hunt, path);
	test->detail = describe_finding(hunt, path);
	printf("seed %" PRIu64 " shrinks to %" PRIu64 " rule%s, in %s:\n%s", finding->seed,
	       finding->rules->rules, plural(finding->rules->rules), path, test->detail);
	return STATUS_FOUND;
}

static int try_seeds(struct hunt *hunt)
{
	uint64_t duration_ns = hunt->options.duration_ns, start_ns = now_ns();
	struct series series = { hunt->seed_count,
				 duration_ns ? start_ns + duration_ns : NEVER,
				 true,
				 add_seed,
				 note_seed,
				 hunt };
	uint64_t index = trials_run(&hunt->trials, &series);

	progress_end();
	if (index < series.count)
		return investigate(hunt, index);
	printf("nothing found in %zu seed%s, with %" PRIu64 " fault%s, in %.1f s\n", hunt->case_count,
	       plural(hunt->case_count), hunt->faults, plural(hunt->faults),
	       (double)(now_ns() - start_ns) / NS_PER_S);
	if (hunt->trials.stop || hunt->faults || !hunt->case_count)
		return hunt->trials.stop;
	say("no fault took effect, so that proves nothing");
	return hunt->options.require_faults ? STATUS_NO_FAULTS : 0;
}

/* Shard I takes the seeds whose place in the campaign, from 1, is I modulo N. */
static void choose_seeds(struct hunt *hunt)
{
	struct options *options = &hunt->options;
	uint64_t total = options->seeds		? options->seeds
			 : options->duration_ns ? INT64_MAX
						: DEFAULT_SEEDS,
		 skipped;

	options->shard.count = max_u64(options->shard.count, 1);
	skipped = (options->shard.index + options->shard.count - 1) % options->shard.count;
	hunt->first_seed = ibmock_config.seed + skipped;
	hunt->seed_count = total > skipped ? (total - skipped - 1) / options->shard.count + 1 : 0;
}

static int prepare(struct hunt *hunt)
{
	struct options *options = &hunt->options;
	const char *outputs[] = { options->out, options->junit, options->record };
	int status = options_apply(options);

	if (status)
		return status;
	if (options->jobs > MOST_JOBS)
		return trouble("bad --jobs: at most %d tries can run at a time", MOST_JOBS);
	for (size_t i = 0; i < ARRAY_SIZE(outputs); i++)
		if (outputs[i] && output_check(outputs[i]))
			return trouble("%s", ibmock_reason());
	hunt->trials.tracing.check = options->tracing.check;
	if (tracing_check_outputs(&options->tracing) || options_add_rates(&options->rules))
		return trouble("%s", ibmock_reason());
	options_drop_faults();
	hunt->rules = allocated(ibmock_draft_bind(&options->rules));
	options->chaos |= !hunt->rules->rules;
	options->shrink_ns = options->shrink_ns ? options->shrink_ns : DEFAULT_SHRINK_NS;
	choose_seeds(hunt);
	return 0;
}

static int hunt_in_scratch(struct hunt *hunt)
{
	int status;

	hold_signals();
	if (job_create(&hunt->trials.scratch))
		return trouble("%s", ibmock_reason());
	status = try_without_faults(hunt);
	if (!status)
		status = try_seeds(hunt);
	job_remove(&hunt->trials.scratch);
	jobs_sweep();
	if (hunt->options.junit &&
	    junit_write(hunt->options.junit, &hunt->options, hunt->cases, hunt->case_count))
		return trouble("%s", ibmock_reason());
	return status;
}

static int hunt_matching(struct hunt *hunt)
{
	const char *pattern = hunt->options.match;
	int status =
		regcomp(&hunt->trials.match, pattern ? pattern : "", REG_EXTENDED | REG_NOSUB | REG_NEWLINE);
	char why[128];

	if (status) {
		regerror(status, &hunt->trials.match, why, sizeof(why));
		return trouble("bad --match '%s': %s", pattern, why);
	}
	status = hunt_in_scratch(hunt);
	regfree(&hunt->trials.match);
	return status;
}

int command_hunt(int argc, char **argv)
{
	struct hunt hunt = { .trials.options = &hunt.options };
	int status = options_parse(&hunt.options, FOR_HUNT, argc, argv);

	if (!status)
		status = prepare(&hunt);
	if (!status)
		status = hunt_matching(&hunt);
	for (size_t i = 0; i < hunt.case_count; i++) {
		free(hunt.cases[i].detail);
		free(hunt.cases[i].output);
	}
	free(hunt.cases);
	free(hunt.rules);
	free(hunt.finding.rules);
	ibmock_draft_free(&hunt.options.rules);
	return status;
}
