/* SPDX-License-Identifier: BSD-3-Clause */
/* This process's rules: reading, publishing and announcing them, and noting what they do. */
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "fabric/job.h"
#include "hca/injector.h"
#include "hca/tap.h"

#define ANNOUNCED_BYTES 600

uint64_t ibmock_inject_name;

static struct ibmock_book *loaded;
static uint64_t announced_id; /* of the newest fabric rule that a line has named */
static uint32_t announced_ports;

static void load_rate(struct ibmock_draft *draft, enum ibmock_action action, const char *variable,
		      const char *text)
{
	uint64_t rate;

	if (!ibmock_parse_rate(text, &rate))
		ibmock_config_reject(variable, text, NULL);
	if (ibmock_draft_add_rate(draft, action, rate))
		ibmock_config_die("%s", ibmock_reason());
}

void ibmock_inject_load(void)
{
	struct ibmock_draft draft = { 0 };

	load_rate(&draft, IBMOCK_DO_DROP, "IBMOCK_DROP_RATE", ibmock_config.drop_rate);
	load_rate(&draft, IBMOCK_DO_REORDER, "IBMOCK_REORDER_RATE", ibmock_config.reorder_rate);
	if (ibmock_rules_parse_source(ibmock_config.faults, ibmock_draft_add, &draft))
		ibmock_config_reject("IBMOCK_FAULTS", ibmock_config.faults, ibmock_reason());
	free(loaded);
	loaded = ibmock_draft_bind(&draft);
	if (!loaded)
		ibmock_config_die("%s", ibmock_reason());
}

struct announcement {
	char text[ANNOUNCED_BYTES + IBMOCK_RULE_SIZE + 32];
	char *end;
	uint64_t unnamed;
	bool news;
};

static bool next_item(struct announcement *line)
{
	if (line->end - line->text > ANNOUNCED_BYTES) {
		line->unnamed++;
		return false;
	}
	if (line->end != line->text)
		line->end = stpcpy(line->end, "; ");
	return true;
}

static int announce_own(const struct ibmock_rule *rule, UNUSED uint64_t fired, void *arg)
{
	struct announcement *line = arg;

	if (!next_item(line))
		return 1;
	line->end = ibmock_rule_explain(line->end, rule);
	line->unnamed--;
	return 0;
}

static void announce_shared(const struct ibmock_rule *rule, uint64_t id, UNUSED uint64_t fired, void *arg)
{
	struct announcement *line = arg;

	line->news |= id > announced_id;
	announced_id = max_u64(id, announced_id);
	if (next_item(line))
		line->end = stpcpy(ibmock_rule_explain(line->end, rule), " [fabric]");
}

/* One line when the process joins, and another whenever the fabric gets a new fault. */
static void announce(bool joining)
{
	const struct ibmock_book *book = ibmock_home_book(ibmock_home);
	struct announcement line = { .end = line.text, .news = joining && book };
	char more[48] = "";

	ibmock_rules_list(announce_shared, &line);
	for (unsigned int device = 0; device < ibmock_fabric->spec.count; device++) {
		if (ibmock_port_active(NULL, device))
			continue;
		line.news |= !announced_id && !(announced_ports & BIT(device));
		announced_ports |= BIT(device);
		if (next_item(&line))
			line.end += sprintf(line.end, "mock%u is down [fabric]", device);
	}
	if (!line.news)
		return;
	line.unnamed += book ? book->rules : 0;
	line.unnamed -= ibmock_book_each(book, announce_own, &line);
	if (line.unnamed)
		snprintf(more, sizeof(more), "; and %" PRIu64 " more", line.unnamed);
	ibmock_warn("faults in force, seed %" PRIu64 ": %s%s", ibmock_home->seed, line.text, more);
}

static int publish(void)
{
	struct ibmock_book *book = ibmock_heap_alloc(loaded->size);
	uint64_t now = now_ns();

	if (!book)
		return ENOMEM;
	memcpy(book, loaded, loaded->size);
	for (uint32_t i = 0; i < book->count; i++) {
		if (ibmock_rule_check_devices(&book->entry[i].rule, ibmock_fabric->spec.count))
			ibmock_config_reject("IBMOCK_FAULTS", ibmock_config.faults, ibmock_reason());
		book->entry[i].start_ns = now;
	}
	ibmock_home->book = ibmock_offset(book);
	return 0;
}

int ibmock_inject_start(void)
{
	int err = loaded->count ? publish() : 0;

	if (err)
		return err;
	ibmock_inject_name = ibmock_hash_text(ibmock_home->name);
	announced_id = announced_ports = 0;
	ibmock_job_start_record();
	ibmock_inject_calls_start();
	err = ibmock_inject_events_start();
	if (!err)
		announce(true);
	return err;
}

void ibmock_inject_sync(void)
{
	announce(false);
	ibmock_inject_events_run();
}

/* The first entry for this QP or a later one. */
static uint32_t first_for(const struct ibmock_book *book, uint64_t qpi)
{
	uint32_t low = book->general, high = book->count;

	while (low < high) {
		uint32_t middle = low + (high - low) / 2;

		if (rule_get(&book->entry[middle].rule, QPI) < qpi)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

static void each_in_book(struct ibmock_home *home, uint64_t qpi, ibmock_entry_fn *visit, void *arg)
{
	struct ibmock_book *book = ibmock_home_book(home);

	if (!book)
		return;
	for (uint32_t i = 0; i < book->general; i++)
		visit(&book->entry[i], home, arg);
	for (uint32_t i = first_for(book, qpi); i < book->count && rule_get(&book->entry[i].rule, QPI) == qpi;
	     i++)
		visit(&book->entry[i], home, arg);
}

struct filter {
	ibmock_entry_fn *visit;
	void *arg;
	uint64_t qpi, hash;
	bool same_book, carried;
};

static void compare_hash(struct ibmock_entry *entry, UNUSED struct ibmock_home *home, void *arg)
{
	struct filter *filter = arg;

	filter->carried |= entry->hash == filter->hash;
}

/* A port-down or event rule is each carrier's own. Of two equal points, the first asked wins. */
static void visit_unless_carried(struct ibmock_entry *entry, struct ibmock_home *home, void *arg)
{
	struct filter *filter = arg;

	filter->hash = entry->hash;
	filter->carried = filter->same_book;
	if (!filter->carried && !entry->point_count)
		each_in_book(ibmock_home, filter->qpi, compare_hash, filter);
	if (!filter->carried || ibmock_rule_scheduled(&entry->rule))
		filter->visit(entry, home, filter->arg);
}

void ibmock_inject_each(const struct ibmock_peer *peer, uint64_t qpi, ibmock_entry_fn *visit, void *arg)
{
	const struct ibmock_book *ours = ibmock_home_book(ibmock_home);
	const struct ibmock_book *theirs = peer && !peer->self ? ibmock_home_book(peer->home) : NULL;
	struct ibmock_fabric_rule *slot;

	each_in_book(ibmock_home, qpi, visit, arg);
	for (unsigned int place = 0; (slot = ibmock_rules_next(&place));)
		visit(&slot->entry, NULL, arg);
	if (theirs) {
		struct filter filter = { visit, arg, qpi,
					 .same_book = ours && ours->digest == theirs->digest };

		if (!filter.same_book || theirs->scheduled)
			each_in_book(peer->home, qpi, visit_unless_carried, &filter);
	}
}

void ibmock_inject_judge(struct ibmock_judge *judge, struct ibmock_entry *entry,
			 const struct ibmock_home *home, uint32_t qpi)
{
	ibmock_judge_init(judge, entry, (home ? home : ibmock_home)->seed, ibmock_inject_name, qpi);
}

bool ibmock_inject_fits(const struct ibmock_rule *rule, const struct ibmock_peer *peer, int from, int to)
{
	return rule_allows(rule, FROM, from) && rule_allows(rule, TO, to) &&
	       (rule_allows(rule, DEV, from) || rule_allows(rule, DEV, to)) &&
	       ibmock_rule_names(rule, ibmock_home->name) &&
	       (!rule_has(rule, PEER) || (peer && !strncmp(rule->peer, peer->home->name, IBMOCK_NAME_SIZE)));
}

static void count(const struct ibmock_scene *scene)
{
	if (scene->qp)
		ibmock_qp_count(scene->qp, IBMOCK_FAULTS, 1);
	else
		ibmock_count_fault(ibmock_home, scene->device);
}

void ibmock_inject_note(const struct ibmock_entry *cause, const struct ibmock_rule *exact,
			const struct ibmock_scene *scene)
{
	char text[2 * IBMOCK_RULE_SIZE + 16], *end;

	count(scene);
	ibmock_job_record(exact);
	if (!ibmock_tap_on && ibmock_config.log < IBMOCK_LOG_DEBUG)
		return;
	end = ibmock_rule_print(text, exact);
	if (!cause->point_count)
		stpcpy(ibmock_rule_print(stpcpy(end, " (by rule: "), &cause->rule), ")");
	ibmock_debug("fault: %s", text);
	if (ibmock_tap_on)
		ibmock_tap_fault(text, scene->device, scene->qp, scene->work, scene->run, scene->packet);
}

bool ibmock_inject_strikes(struct ibmock_judge *judge, struct ibmock_spot spot,
			   const struct ibmock_scene *scene, uint64_t *value)
{
	struct ibmock_rule exact;

	if (!ibmock_judge_strikes(judge, spot, value))
		return false;
	if (!ibmock_job_records() && !ibmock_tap_on && ibmock_config.log < IBMOCK_LOG_DEBUG) {
		count(scene);
		return true;
	}
	ibmock_rule_exact(&exact, &judge->entry->rule, ibmock_home->name,
			  scene->qp ? scene->qp->shared->index : 0, spot, *value);
	ibmock_inject_note(judge->entry, &exact, scene);
	return true;
}
