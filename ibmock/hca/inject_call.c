/* SPDX-License-Identifier: BSD-3-Clause */
/* Faults outside a QP's traffic: failing calls, QP numbers and the connection manager's messages. */
#include "hca/injector.h"

#define MAX_CALLS 64
#define KNOWN_NAMES 256

_Atomic uint32_t ibmock_inject_calm_epoch[2];

static struct calls {
	struct ibmock_lock lock;
	_Atomic uint32_t epoch;	   /* of the next */
	_Atomic uint64_t targeted; /* a bit for each call that a rule names */
	_Atomic uint64_t made[MAX_CALLS], qps, messages;
} calls;

/* The address of a caller's string << 8 | its index in the table of calls + 1. */
static _Atomic uint64_t known_names[KNOWN_NAMES];

void ibmock_inject_calls_start(void)
{
	calls = (struct calls){ .epoch = 0 };
	store_relaxed(&ibmock_inject_calm_epoch[false], 0);
	store_relaxed(&ibmock_inject_calm_epoch[true], 0);
}

struct targets {
	uint64_t calls;
	bool any[2]; /* by ibmock_inject_on_data_path() */
};

static void add_target(struct ibmock_entry *entry, UNUSED struct ibmock_home *home, void *arg)
{
	struct targets *targets = arg;

	if (entry->rule.action != IBMOCK_DO_FAIL || !ibmock_rule_names(&entry->rule, ibmock_home->name))
		return;
	targets->calls |= 1ULL << rule_get(&entry->rule, CALL);
	targets->any[ibmock_inject_on_data_path(rule_word(&entry->rule, CALL)->name)] = true;
}

static COLD void refresh(void)
{
	struct targets targets = { 0 };
	uint32_t epoch;

	ibmock_lock(&calls.lock);
	epoch = load_acquire(&ibmock_fabric->epoch);
	ibmock_inject_each(NULL, IBMOCK_NO_QPI, add_target, &targets);
	store_relaxed(&calls.targeted, targets.calls);
	store_release(&calls.epoch, epoch);
	for (size_t i = 0; i < ARRAY_SIZE(targets.any); i++)
		store_relaxed(&ibmock_inject_calm_epoch[i], epoch - targets.any[i]);
	ibmock_unlock(&calls.lock);
}

/* Callers pass string constants, so the address stands for the name. */
static int call_index(const char *call)
{
	uint64_t address = (uint64_t)(uintptr_t)call << 8;
	_Atomic uint64_t *slot = &known_names[ibmock_mix(address) % KNOWN_NAMES];
	uint64_t known = load_relaxed(slot);

	if ((known & ~0xffULL) != address) {
		known = address | (ibmock_word_find(ibmock_rule_keys[IBMOCK_KEY_CALL].words, call) + 1);
		store_relaxed(slot, known);
	}
	return (int)(known & 0xff) - 1;
}

struct question {
	struct ibmock_spot spot;
	int call;
	const struct ibmock_peer *peer;
	int from, to;
	const struct ibmock_rule *answer;
	uint64_t value;
};

static void ask(struct ibmock_entry *entry, struct ibmock_home *home, void *arg)
{
	const struct ibmock_rule *rule = &entry->rule;
	struct question *question = arg;
	struct ibmock_scene scene = { .device = question->from };
	struct ibmock_judge judge;

	if (!(entry->sites & BIT(question->spot.site)) || rule_get(rule, CALL) != (uint64_t)question->call ||
	    (question->answer && question->answer->action <= rule->action) ||
	    (rule->given & (KEY_BIT(QP) | KEY_BIT(QPI) | KEY_BIT(OP) | KEY_BIT(SIZE))) ||
	    !ibmock_inject_fits(rule, question->peer, question->from, question->to))
		return;
	ibmock_inject_judge(&judge, entry, home, 0);
	if (ibmock_inject_strikes(&judge, question->spot, &scene, &question->value))
		question->answer = rule;
}

static const struct ibmock_rule *put_to_rules(struct question *question, _Atomic uint64_t *serial)
{
	question->spot.seq = atomic_fetch_add_explicit(serial, 1, memory_order_relaxed);
	ibmock_inject_each(question->peer, IBMOCK_NO_QPI, ask, question);
	return question->answer;
}

int ibmock_inject_call_slow(const char *call, int device)
{
	struct question question = { .spot.site = IBMOCK_AT_CALL, .from = device, .to = device };
	char text[IBMOCK_RULE_SIZE];

	if (!ibmock_home)
		return 0;
	if (load_acquire(&calls.epoch) != load_relaxed(&ibmock_fabric->epoch))
		refresh();
	question.call = call_index(call);
	if (question.call < 0 || !(load_relaxed(&calls.targeted) >> question.call & 1) ||
	    !put_to_rules(&question, &calls.made[question.call]))
		return 0;
	ibmock_rule_print(text, question.answer);
	return ibmock_refuse(ibmock_rule_errno(question.answer), "%s fails by the rule '%s'", call, text);
}

bool ibmock_inject_qpn_reuse(struct ibmock_hca *hca)
{
	struct question question = { .spot.site = IBMOCK_AT_CREATE,
				     .from = (int)hca->index,
				     .to = (int)hca->index };

	return put_to_rules(&question, &calls.qps);
}

bool ibmock_inject_cm(struct ibmock_peer *peer, unsigned int from, unsigned int to, struct ibmock_fate *fate)
{
	struct question question = {
		.spot.site = IBMOCK_AT_CM, .peer = peer, .from = (int)from, .to = (int)to
	};

	*fate = (struct ibmock_fate){ 0 };
	if (!ibmock_port_passes(ibmock_home, from) || !ibmock_port_passes(peer ? peer->home : NULL, to)) {
		fate->drop = fate->lasting = true;
	} else if (put_to_rules(&question, &calls.messages)) {
		fate->drop = question.answer->action == IBMOCK_DO_DROP;
		fate->lasting = fate->drop && ibmock_rule_lasts(question.answer);
		fate->delay_ns = fate->drop ? 0 : question.value;
	}
	return !fate->drop;
}
