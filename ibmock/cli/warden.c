/* SPDX-License-Identifier: BSD-3-Clause */
/* The process that makes one try. It adopts the command's orphans, so that it can end them all. */
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cli/child.h"
#include "cli/record.h"
#include "cli/trial.h"
#include "fabric/fabric.h"

/* A command that still moves packets after this many quiet periods is taken to go round in circles. */
#define MOST_PERIODS 40

static int redirect(const char *output)
{
	int in = open("/dev/null", O_RDONLY | O_CLOEXEC);
	int out = open(output, O_WRONLY | O_CREAT | O_TRUNC | O_APPEND | O_CLOEXEC, 0600);

	if (in < 0 || out < 0 || dup2(in, STDIN_FILENO) < 0 || dup2(out, STDOUT_FILENO) < 0 ||
	    dup2(out, STDERR_FILENO) < 0)
		return ibmock_because_errno("cannot write %s", output);
	return 0;
}

static int set_up(const struct job *job, const struct series *series, uint64_t index)
{
	struct ibmock_draft draft = { 0 };
	struct ibmock_book *rules;
	char seed[24];
	int err = series->prepare(index, &draft, &ibmock_config.seed, series->arg);

	snprintf(seed, sizeof(seed), "%" PRIu64, ibmock_config.seed);
	setenv("IBMOCK_SEED", seed, 1);
	rules = allocated(ibmock_draft_bind(&draft));
	err = err ? err : job_enter(job, rules, true, series->record);
	free(rules);
	return err;
}

static uint64_t packets_arrived(void)
{
	struct ibmock_counters sum[IBMOCK_MAX_DEVICES] = { 0 };
	uint64_t packets = 0;

	if (ibmock_fabric || job_observe(ibmock_config.dir, ibmock_config.fabric))
		ibmock_fabric_count(sum);
	for (size_t i = 0; i < ARRAY_SIZE(sum); i++)
		packets += sum[i].value[IBMOCK_RX_PACKETS];
	return packets;
}

/* Leaves the command unreaped, so that its process group cannot be another's yet. */
static void watch(const struct trials *trials, pid_t pid, struct outcome *outcome)
{
	uint64_t timeout_ns = trials->options->timeout_ns,
		 period_ns = timeout_ns ? timeout_ns : trials->quiet_ns;
	uint64_t deadline_ns = period_ns ? now_ns() + period_ns : NEVER, packets = 0;
	siginfo_t info = { 0 };

	for (unsigned int periods = 0;
	     !waitid(P_PID, pid, &info, WEXITED | WNOHANG | WNOWAIT) && !info.si_pid;) {
		int number = await_signal(deadline_ns, NULL);
		uint64_t before = packets;

		if (number == SIGCHLD)
			continue;
		if (number)
			return;
		packets = timeout_ns ? 0 : packets_arrived();
		if (timeout_ns || (periods && packets == before) || ++periods == MOST_PERIODS) {
			outcome->verdict = VERDICT_HUNG;
			return;
		}
		deadline_ns = now_ns() + period_ns;
	}
	outcome->code = info.si_status;
	outcome->verdict = info.si_code != CLD_EXITED ? VERDICT_SIGNALED
			   : info.si_status	      ? VERDICT_EXITED
						      : VERDICT_PASSED;
}

static bool output_matches(const regex_t *pattern, const char *output)
{
	FILE *file = fopen(output, "re");
	bool found = false;
	char *line = NULL;
	size_t room;

	while (file && !found && getline(&line, &room, file) >= 0)
		found = !regexec(pattern, line, 0, NULL, 0);
	free(line);
	if (file)
		fclose(file);
	return found;
}

static int count(const struct job *job, struct outcome *outcome)
{
	struct ibmock_draft none = { 0 };
	struct tally tally;
	int err = job_tally(job, &none, &tally);

	outcome->processes = tally.processes;
	outcome->faults = tally.counters.value[IBMOCK_FAULTS];
	free(tally.rules);
	return err;
}

/* Misuse that --check finds makes a try fail, as it does a run. */
static int review(const struct trials *trials, const struct job *job, struct outcome *outcome)
{
	char text[64];
	bool found;
	int err = tracing_end(&trials->tracing, job, trials->options->command, outcome_text(outcome, text),
			      &found);

	if (found && outcome->verdict == VERDICT_PASSED) {
		outcome->verdict = VERDICT_EXITED;
		outcome->code = STATUS_FOUND;
	}
	return err;
}

static int try_once(const struct trials *trials, const struct job *job, struct outcome *outcome)
{
	uint64_t start_ns = now_ns();
	pid_t pid;
	int err = child_start(trials->options->command, true, &pid);

	if (err)
		return err;
	watch(trials, pid, outcome);
	outcome->duration_ns = now_ns() - start_ns;
	kill(-pid, SIGKILL);
	children_end();
	return outcome->verdict == VERDICT_BROKEN ? ibmock_because(EINTR, "a try was stopped by a signal")
						  : count(job, outcome);
}

void warden_run(const struct trials *trials, const struct series *series, uint64_t index, const char *output,
		const char *record, struct outcome *outcome)
{
	struct outcome result = { .verdict = VERDICT_BROKEN };
	struct job job;
	int err = job_create(&job);

	prctl(PR_SET_CHILD_SUBREAPER, 1);
	if (!err) {
		err = set_up(&job, series, index) || tracing_begin(&trials->tracing, &job) ||
		      redirect(output) || try_once(trials, &job, &result) || review(trials, &job, &result);
		result.matched = !trials->options->match || output_matches(&trials->match, output);
		if (!err && series->record && outcome_failed(&result))
			err = record_collect(&job, record);
		snprintf(result.trouble, sizeof(result.trouble), "%s", ibmock_reason());
		job_remove(&job);
	} else {
		snprintf(result.trouble, sizeof(result.trouble), "%s", ibmock_reason());
	}
	if (err)
		result.verdict = VERDICT_BROKEN;
	*outcome = result;
}
