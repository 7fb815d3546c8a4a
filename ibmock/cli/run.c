/* SPDX-License-Identifier: BSD-3-Clause */
/* The commands run and replay. */
#include <errno.h>
#include <stdlib.h>

#include "cli/child.h"
#include "cli/options.h"
#include "cli/printable.h"
#include "cli/record.h"
#include "cli/summary.h"
#include "fabric/fabric.h"
#include "fault/chaos.h"

struct run {
	struct options options;
	struct job job;
	struct ibmock_book *chaos; /* the rules that --chaos picked */
	struct ibmock_book *rules; /* for IBMOCK_FAULTS, those included */
	struct ibmock_draft asked; /* to be reported, even if no process carries them */
};

static int choose_rules(struct run *run)
{
	struct ibmock_draft chaos = { 0 };
	int err = options_add_rates(&run->asked);

	if (!err && run->options.chaos)
		err = ibmock_chaos(ibmock_config.seed, ibmock_draft_add, &chaos) ||
		      ibmock_chaos(ibmock_config.seed, ibmock_draft_add, &run->options.rules);
	run->chaos = allocated(ibmock_draft_bind(&chaos));
	run->rules = allocated(ibmock_draft_bind(&run->options.rules));
	return err ? err : ibmock_draft_add_book(&run->asked, run->rules);
}

/* A run can take hours, so a file that cannot be written is better found now. */
static int prepare_outputs(const struct run *run)
{
	return (run->options.record && output_check(run->options.record)) ||
	       tracing_check_outputs(&run->options.tracing) ||
	       tracing_begin(&run->options.tracing, &run->job);
}

static int write_outputs(const struct run *run)
{
	return run->options.record ? record_collect(&run->job, run->options.record) : 0;
}

/* Returns the status with which a command that passed fails after all, or 0. */
static int judge(const struct run *run, const struct tally *tally)
{
	bool required = run->options.require_faults;
	uint64_t idle;

	if (!tally->processes) {
		if (!tally->rules->rules && !required)
			return 0;
		say("faults were asked for, so that is a failure");
		return STATUS_NO_FAULTS;
	}
	idle = summary_name_idle(tally->rules, run->chaos);
	if (!required || (!idle && tally->counters.value[IBMOCK_FAULTS]))
		return 0;
	say("--require-faults: %s", idle ? "not every rule took effect" : "no fault took effect");
	return STATUS_NO_FAULTS;
}

static int conclude(struct run *run)
{
	struct tally tally;
	int status = job_tally(&run->job, &run->asked, &tally) ? trouble("%s", ibmock_reason()) : 0;

	if (!status) {
		if (tally.processes && !run->options.private)
			job_observe(ibmock_config.dir, ibmock_config.fabric);
		summary_print(&tally);
		status = judge(run, &tally);
	}
	free(tally.rules);
	return write_outputs(run) ? trouble("%s", ibmock_reason()) : status;
}

static int run_job(struct run *run)
{
	int status, verdict;
	bool found;
	pid_t pid;

	if (job_enter(&run->job, run->rules, run->options.private, run->options.record) ||
	    prepare_outputs(run))
		return trouble("%s", ibmock_reason());
	status = child_start(run->options.command, false, &pid);
	if (status) {
		say("%s", ibmock_reason());
		return status == ENOENT ? STATUS_NOT_FOUND : STATUS_CANNOT_EXECUTE;
	}
	status = exit_status_of(child_escort(pid));
	verdict = conclude(run);
	if (tracing_end(&run->options.tracing, &run->job, run->options.command,
			phrase("ended with status %d", status).text, &found))
		verdict = trouble("%s", ibmock_reason());
	else if (found)
		verdict = STATUS_FOUND;
	return status ? status : verdict;
}

static int run_command(struct run *run)
{
	int status = options_apply(&run->options);

	if (status)
		return status;
	hold_signals();
	if (choose_rules(run) || job_create(&run->job))
		return trouble("%s", ibmock_reason());
	status = run_job(run);
	job_remove(&run->job);
	jobs_sweep();
	return status;
}

static int finish(struct run *run, int status)
{
	ibmock_draft_free(&run->options.rules);
	ibmock_draft_free(&run->asked);
	free(run->chaos);
	free(run->rules);
	return status;
}

int command_run(int argc, char **argv)
{
	struct run run = { 0 };
	int status = options_parse(&run.options, FOR_RUN, argc, argv);

	return finish(&run, status ? status : run_command(&run));
}

int command_replay(int argc, char **argv)
{
	struct run run = { 0 };
	int status = options_parse(&run.options, FOR_REPLAY, argc, argv);

	options_drop_faults();
	if (!status && record_read(run.options.file, &run.options.rules))
		status = trouble("%s", ibmock_reason());
	return finish(&run, status ? status : run_command(&run));
}
