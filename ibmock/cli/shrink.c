/* SPDX-License-Identifier: BSD-3-Clause */
/* Delta debugging: Zeller and Hildebrandt's ddmin over a list of rules. */
#include "cli/shrink.h"

#include <inttypes.h>
#include <stdlib.h>

#include "cli/progress.h"

#define ALL UINT64_MAX /* as a candidate */
#define CONFIRMING_TRIES 3
#define DEFAULT_RERUNS 20
#define LEAST_RERUNS 3
#define RERUN_NS (30 * NS_PER_S)
/* What the stretched holds of one try may add up to, and the longest of them. */
#define STRETCH_NS (200 * NS_PER_MS)
#define LONGEST_STRETCH_NS (100 * NS_PER_MS)
#define LAST_STRETCH_NS NS_PER_S
#define MOST_LAST_STRETCHED 3 /* rules */

/* One rule of a book. It also stands for the same rule at the following attempts, up to the last. */
struct pick {
	uint32_t entry, index, last_attempt;
	uint32_t part;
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
				search->picks[search->count++] = (struct pick){ i, j, 0, 0 };
			if (entry->point_count)
				search->picks[search->count - 1].last_attempt =
					ibmock_entry_points(entry)[j].attempts;
		}
	}
}

static bool in_candidate(const struct search *search, uint64_t candidate, size_t pick)
{
	return candidate == ALL ||
	       (search->picks[pick].part == candidate % search->parts) == (candidate < search->parts);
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
	return add_candidate(ALL, rules, seed, search);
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

enum step {
	KEPT_ONE_PART,
	DROPPED_ONE_PART,
	STUCK
};

static enum step try_parts(struct trials *trials, struct search *search, size_t parts)
{
	struct series series = {
		parts > 2 ? 2 * parts : 2, search->deadline_ns, false, add_candidate, fails_alike, search
	};
	uint64_t candidate;

	search->parts = parts;
	if (parts < 2 || (candidate = trials_run(trials, &series)) == series.count)
		return STUCK;
	keep_candidate(search, candidate);
	return candidate < parts ? KEPT_ONE_PART : DROPPED_ONE_PART;
}

/* One part for each action at each site. Returns how many there are. */
static size_t divide_by_kind(struct search *search)
{
	uint32_t part_of[IBMOCK_ACTIONS][IBMOCK_AT_CREATE + 1] = { 0 }, parts = 0;

	for (struct pick *pick = search->picks; pick < search->picks + search->count; pick++) {
		const struct ibmock_entry *entry = &search->book->entry[pick->entry];
		uint32_t *part = &part_of[entry->rule.action][entry->sites ? __builtin_ctz(entry->sites) : 0];

		*part = *part ? *part : ++parts;
		pick->part = *part - 1;
	}
	return parts;
}

static uint64_t seq_of(const struct ibmock_entry *entry, const struct pick *pick)
{
	return entry->point_count ? ibmock_entry_points(entry)[pick->index].seq : 0;
}

/* Faults that work together tend to be close in one QP's traffic, so those are to stay in one part. */
static int compare_places(const void *left, const void *right, void *book)
{
	const struct pick *a = left, *b = right;
	const struct ibmock_entry *x = &((struct ibmock_book *)book)->entry[a->entry];
	const struct ibmock_entry *y = &((struct ibmock_book *)book)->entry[b->entry];

	RETURN_IF_DIFFERENT(strcmp(x->rule.proc, y->rule.proc), 0);
	RETURN_IF_DIFFERENT(rule_get(&x->rule, QPI), rule_get(&y->rule, QPI));
	RETURN_IF_DIFFERENT(seq_of(x, a), seq_of(y, b));
	RETURN_IF_DIFFERENT(a->entry, b->entry);
	RETURN_IF_DIFFERENT(a->index, b->index);
	return 0;
}

static void minimize(struct trials *trials, struct search *search)
{
	while (try_parts(trials, search, divide_by_kind(search)) != STUCK)
		;
	qsort_r(search->picks, search->count, sizeof(struct pick), compare_places, (void *)search->book);
	for (size_t parts = 2; search->count > 1 && !trials->stop && now_ns() < search->deadline_ns;) {
		enum step step;

		parts = min_u64(parts, search->count);
		for (size_t i = 0; i < search->count; i++)
			search->picks[i].part = i * parts / search->count;
		step = try_parts(trials, search, parts);
		if (step == STUCK && parts == search->count)
			return;
		parts = step == KEPT_ONE_PART ? 2 : step == DROPPED_ONE_PART ? parts - 1 : 2 * parts;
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

static void count_reruns(struct trials *trials, struct finding *finding)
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

static int add_lengthened(const struct ibmock_rule *rule, UNUSED uint64_t fired, void *draft)
{
	struct ibmock_rule longer = *rule;

	if (is_exact_hold(rule))
		rule_set(&longer, TIME, max_u64(rule_get(rule, TIME), LAST_STRETCH_NS));
	return ibmock_draft_add(&longer, draft);
}

void rerun(struct trials *trials, struct finding *finding)
{
	struct finding other = { .seed = finding->seed, .outcome = finding->outcome };
	struct ibmock_draft draft = { 0 };
	bool lengthened;

	count_reruns(trials, finding);
	if (finding->reproduced == finding->reruns || finding->rules->rules > MOST_LAST_STRETCHED)
		return;
	/* On a busy machine a process can be off its core for longer than the holds last. */
	lengthened = !ibmock_book_each(finding->rules, add_lengthened, &draft);
	other.rules = allocated(ibmock_draft_bind(&draft));
	if (lengthened && other.rules->digest != finding->rules->digest)
		count_reruns(trials, &other);
	if (other.reproduced * finding->reruns > finding->reproduced * other.reruns) {
		free(finding->rules);
		*finding = other;
	} else {
		free(other.rules);
	}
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
