/* SPDX-License-Identifier: BSD-3-Clause */
/* Delta debugging: Zeller and Hildebrandt's ddmin over a list of rules. */
#include "cli/shrink.h"

#include <inttypes.h>
#include <stdlib.h>

#include "cli/progress.h"

#define CONFIRMING_TRIES 3
#define DEFAULT_RERUNS 20
#define LEAST_RERUNS 3
#define RERUN_NS (30 * NS_PER_S)
/* What the stretched holds of one try may add up to, and the longest of them. */
#define STRETCH_NS (200 * NS_PER_MS)
#define LONGEST_STRETCH_NS (100 * NS_PER_MS)

/* One rule of a book. It also stands for the same rule at the following attempts, up to the last. */
struct pick {
	uint32_t entry, index, last_attempt;
};

struct search {
	const struct finding *finding;
	const struct ibmock_book *book;
	struct pick *picks;
	size_t count;
	size_t parts; /* candidates are each part alone, then all but each part */
	/* A short hold wins a race now and then; a long one wins it always. */
	bool stretch;
	uint64_t deadline_ns;
};

static bool continues(const struct ibmock_entry *entry, const struct pick *pick, uint32_t index)
{
	const struct ibmock_point *first = &ibmock_entry_points(entry)[pick->index];
	const struct ibmock_point *next = &ibmock_entry_points(entry)[index];

	return next->seq == first->seq && next->value == first->value &&
	       next->attempts >> 32 == pick->last_attempt + 1ULL;
}

static void pick_all(struct search *search, const struct ibmock_book *book)
{
	search->book = book;
	search->count = 0;
	search->picks = allocated(reallocarray(search->picks, book->rules + 1, sizeof(struct pick)));
	for (uint32_t i = 0; i < book->count; i++) {
		const struct ibmock_entry *entry = &book->entry[i];

		for (uint32_t j = 0; j < ibmock_entry_rules(entry); j++) {
			if (!j || !continues(entry, &search->picks[search->count - 1], j))
				search->picks[search->count++] = (struct pick){ i, j, 0 };
			if (entry->point_count)
				search->picks[search->count - 1].last_attempt =
					ibmock_entry_points(entry)[j].attempts;
		}
	}
}

static bool in_candidate(const struct search *search, uint64_t candidate, size_t pick)
{
	return (pick * search->parts / search->count == candidate % search->parts) ==
	       (candidate < search->parts);
}

static bool is_exact_hold(const struct ibmock_rule *rule)
{
	return rule_has(rule, SEQ) && rule_has(rule, TIME);
}

static uint64_t stretched_ns(const struct search *search, uint64_t candidate)
{
	uint64_t holds = 0, ns;

	for (size_t i = 0; search->stretch && i < search->count; i++)
		holds += in_candidate(search, candidate, i) &&
			 is_exact_hold(&search->book->entry[search->picks[i].entry].rule);
	ns = holds ? min_u64(STRETCH_NS / holds, LONGEST_STRETCH_NS) : 0;
	return ns - ns % NS_PER_MS;
}

static int add_candidate(uint64_t candidate, struct ibmock_draft *rules, uint64_t *seed, void *arg)
{
	const struct search *search = arg;
	uint64_t least_ns = stretched_ns(search, candidate);
	struct ibmock_rule rule;
	int err = 0;

	*seed = search->finding->seed;
	for (size_t i = 0; !err && i < search->count; i++) {
		const struct pick *pick = &search->picks[i];

		if (!in_candidate(search, candidate, i))
			continue;
		ibmock_entry_rule(&search->book->entry[pick->entry], pick->index, &rule);
		if (pick->last_attempt)
			rule_set(&rule, ATTEMPT,
				 ibmock_range(rule_get(&rule, ATTEMPT) >> 32, pick->last_attempt));
		if (is_exact_hold(&rule))
			rule_set(&rule, TIME, max_u64(rule_get(&rule, TIME), least_ns));
		err = ibmock_draft_add(&rule, rules);
	}
	return err;
}

static int add_all(UNUSED uint64_t index, struct ibmock_draft *rules, uint64_t *seed, void *search)
{
	((struct search *)search)->parts = 1;
	return add_candidate(0, rules, seed, search);
}

static bool fails_alike(UNUSED uint64_t index, const struct outcome *outcome, void *arg)
{
	const struct search *search = arg;

	progress("shrinking: %zu rule%s left", search->count, plural(search->count));
	return outcomes_agree(outcome, &search->finding->outcome);
}

static bool confirm(struct trials *trials, struct search *search, bool stretch)
{
	struct series series = { CONFIRMING_TRIES, search->deadline_ns, false, add_all, fails_alike, search };

	search->stretch = stretch;
	return trials_run(trials, &series) < series.count;
}

static void keep_candidate(struct search *search, uint64_t candidate)
{
	size_t kept = 0;

	for (size_t i = 0; i < search->count; i++)
		if (in_candidate(search, candidate, i))
			search->picks[kept++] = search->picks[i];
	search->count = kept;
}

static void minimize(struct trials *trials, struct search *search)
{
	for (search->parts = 2; search->count > 1 && !trials->stop && now_ns() < search->deadline_ns;) {
		size_t parts = search->parts = min_u64(search->parts, search->count);
		struct series series = { parts > 2 ? 2 * parts : 2,
					 search->deadline_ns,
					 false,
					 add_candidate,
					 fails_alike,
					 search };
		uint64_t candidate = trials_run(trials, &series);

		if (candidate < series.count) {
			keep_candidate(search, candidate);
			search->parts = candidate < parts ? 2 : parts - 1;
		} else if (parts < search->count) {
			search->parts *= 2;
		} else {
			return;
		}
	}
}

void shrink(struct trials *trials, struct finding *finding, const struct ibmock_book *record)
{
	struct search search = { finding, .deadline_ns = now_ns() + trials->options->shrink_ns };
	struct ibmock_draft draft = { 0 };
	uint64_t seed;

	pick_all(&search, record);
	if (search.count && !confirm(trials, &search, true) && !confirm(trials, &search, false)) {
		progress_end();
		say("the recorded faults did not repeat the failure; shrinking the seed's rules instead");
		pick_all(&search, finding->rules);
	}
	minimize(trials, &search);
	progress_end();
	if (now_ns() >= search.deadline_ns)
		say("the time for shrinking ran out; --shrink gives more");
	if (!add_all(0, &draft, &seed, &search)) {
		free(finding->rules);
		finding->rules = allocated(ibmock_draft_bind(&draft));
	}
	ibmock_draft_free(&draft);
	free(search.picks);
}

static int add_found(UNUSED uint64_t index, struct ibmock_draft *rules, uint64_t *seed, void *arg)
{
	const struct finding *finding = arg;

	*seed = finding->seed;
	return ibmock_draft_add_book(rules, finding->rules);
}

static bool count_rerun(UNUSED uint64_t index, const struct outcome *outcome, void *arg)
{
	struct finding *finding = arg;

	finding->reruns++;
	finding->reproduced += outcomes_agree(outcome, &finding->outcome);
	progress("rerunning: reproduced %" PRIu64 " of %" PRIu64, finding->reproduced, finding->reruns);
	return false;
}

void rerun(struct trials *trials, struct finding *finding)
{
	uint64_t asked = trials->options->reruns, deadline_ns = now_ns() + RERUN_NS;
	struct series series = {
		asked ? asked : LEAST_RERUNS, NEVER, false, add_found, count_rerun, finding
	};

	trials_run(trials, &series);
	series.count = asked ? 0 : DEFAULT_RERUNS - LEAST_RERUNS;
	series.deadline_ns = deadline_ns;
	trials_run(trials, &series);
	progress_end();
}

static bool is_found(UNUSED uint64_t index, const struct outcome *outcome, void *finding)
{
	return outcomes_agree(outcome, &((struct finding *)finding)->outcome);
}

bool portray(struct trials *trials, struct finding *finding, const struct tracing *tracing)
{
	struct series one = { 1, NEVER, false, add_found, is_found, finding };

	trials->tracing = *tracing;
	for (unsigned int i = 0; i < LEAST_RERUNS && !trials->stop; i++)
		if (!trials_run(trials, &one))
			return true;
	return false;
}
