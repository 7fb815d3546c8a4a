// SPDX-License-Identifier: BSD-3-Clause
/* Carries the connection manager's messages: each member's mailbox, faults, and repeats. */
#include <errno.h>
#include <stdlib.h>

#include "cm/wire.h"
#include "hca/inject.h"

#define MAILBOX_SLOTS 64
#define QUICK_REPEAT_NS (100 * NS_PER_US)
#define LONGEST_PAUSE_NS (100 * NS_PER_MS)
#define REAL_TRIES 2 /* the last ones wait for the real timer, whatever was lost */

/* A sender that stops or dies keeps one slot, and holds nobody up. */
struct mailbox {
	struct ibmock_notice notice;
	_Atomic uint32_t serial;
	_Atomic uint64_t ready;			/* a bit for each slot */
	_Atomic uint32_t sender[MAILBOX_SLOTS]; /* 0 for a free slot */
	uint32_t order[MAILBOX_SLOTS];
	struct ibmock_cm_message message[MAILBOX_SLOTS];
};

struct parcel {
	struct ibmock_timer timer;
	struct ibmock_cm_message message;
	struct list link; /* in a line */
	uint32_t attempt;
	bool through; /* past the ports and the rules */
};

/* Parcels that have come through, and wait in order for room in one member's mailbox. */
struct line {
	struct ibmock_timer timer;
	struct list parcels; /* valid while waiting */
	uint64_t pause_ns;
	bool waiting;
};

static struct line *lines; /* by slot */
static const struct ibmock_cm_wire_ops *ops;
static struct ibmock_listener listener;
static struct mailbox *mailbox;

static unsigned int oldest(uint64_t slots)
{
	unsigned int best = __builtin_ctzll(slots);

	for (; slots; slots &= slots - 1)
		if ((int32_t)(mailbox->order[__builtin_ctzll(slots)] - mailbox->order[best]) < 0)
			best = __builtin_ctzll(slots);
	return best;
}

static bool sound(const struct ibmock_cm_message *message)
{
	return message->kind < IBMOCK_CM_KINDS &&
	       (uint32_t)message->source.device < ibmock_fabric->spec.count &&
	       (uint32_t)message->destination.device < ibmock_fabric->spec.count;
}

void ibmock_cm_receive(void)
{
	uint64_t slots;

	/* What is ready now goes first; a flood must not keep the lock. */
	for (unsigned int left = MAILBOX_SLOTS; left && (slots = load_acquire(&mailbox->ready)); left--) {
		unsigned int slot = oldest(slots);
		struct ibmock_cm_message message = mailbox->message[slot];

		atomic_fetch_and(&mailbox->ready, ~(1ULL << slot));
		store_release(&mailbox->sender[slot], 0);
		if (sound(&message))
			ops->receive(&message);
	}
}

static void handle(UNUSED struct ibmock_listener *unused, UNUSED uint32_t flags)
{
	for (unsigned int slot = 0; slot < MAILBOX_SLOTS; slot++) {
		uint32_t sender = load_acquire(&mailbox->sender[slot]);

		if (sender && !ibmock_member_alive(sender) && !(atomic_load(&mailbox->ready) & 1ULL << slot))
			store_release(&mailbox->sender[slot], 0);
	}
	ibmock_cm_receive();
}

int ibmock_cm_wire_start(const struct ibmock_cm_wire_ops *wire_ops)
{
	if (load_relaxed(&ibmock_home->mailbox))
		return 0;
	free(lines);
	lines = calloc(IBMOCK_MAX_MEMBERS, sizeof(*lines));
	if (!lines)
		return ibmock_because(ENOMEM, "out of memory");
	mailbox = ibmock_heap_alloc(sizeof(*mailbox));
	if (!mailbox)
		return ENOMEM;
	ops = wire_ops;
	listener = (struct ibmock_listener){ .notice = &mailbox->notice, .handle = handle };
	ibmock_listen(&listener);
	store_release(&ibmock_home->mailbox, ibmock_offset(mailbox));
	return 0;
}

/* False if the mailbox is full. A member that owns an id has a mailbox, and keeps it. */
static bool post(struct ibmock_peer *peer, const struct ibmock_cm_message *message)
{
	struct mailbox *box = ibmock_at(peer->home, load_acquire(&peer->home->mailbox));
	bool posted = false;

	for (unsigned int slot = 0; slot < MAILBOX_SLOTS && !posted; slot++) {
		uint32_t vacant = 0;

		posted = atomic_compare_exchange_strong(&box->sender[slot], &vacant, ibmock_home->id);
		if (!posted)
			continue;
		box->message[slot] = *message;
		box->order[slot] = box->serial++;
		atomic_fetch_or(&box->ready, 1ULL << slot);
	}
	ibmock_notify(peer->home, &box->notice, 1);
	return posted;
}

static bool is_request(const struct ibmock_cm_message *message)
{
	return message->kind == IBMOCK_CM_REQ || message->kind == IBMOCK_CM_SIDR_REQ;
}

/* Sends the message once more. Returns how long to wait before going on. */
static uint64_t travel(struct parcel *parcel)
{
	const struct ibmock_cm_message *message = &parcel->message;
	struct ibmock_peer *peer = message->to.member ? ibmock_peer_get(message->to.member) : NULL;
	struct ibmock_fate fate;

	parcel->through = ibmock_inject_cm(peer, message->source.device, message->destination.device, &fate);
	ibmock_peer_put(peer);
	if (parcel->through)
		return fate.delay_ns;
	if (++parcel->attempt < IBMOCK_CM_TRIES - REAL_TRIES + 1 && !fate.lasting)
		return QUICK_REPEAT_NS;
	return 1 + IBMOCK_CM_TIMEOUT_NS * ibmock_config.time_scale;
}

/* Puts the message in its mailbox, if there is one, and reports the outcome. False if the mailbox is full. */
static bool hand_over(const struct ibmock_cm_message *message)
{
	struct ibmock_peer *peer = message->to.member ? ibmock_peer_get(message->to.member) : NULL;
	enum ibmock_cm_outcome outcome = peer ? IBMOCK_CM_DELIVERED : IBMOCK_CM_NOBODY_THERE;
	bool full = peer && !post(peer, message);

	ibmock_peer_put(peer);
	if (!full)
		ops->sent(message, message->lost ? IBMOCK_CM_GIVEN_UP : outcome);
	return !full;
}

static void serve_line(struct ibmock_timer *timer)
{
	struct line *line = container_of(timer, struct line, timer);

	list_for_each(parcel, &line->parcels, struct parcel, link) {
		if (ops->wanted(&parcel->message) && !hand_over(&parcel->message)) {
			line->pause_ns = min_u64(2 * line->pause_ns + QUICK_REPEAT_NS, LONGEST_PAUSE_NS);
			ibmock_timer_set(timer, now_ns() + line->pause_ns);
			return;
		}
		line->pause_ns = 0;
		list_remove(&parcel->link);
		free(parcel);
	}
	line->waiting = !list_empty(&line->parcels);
	if (line->waiting)
		ibmock_timer_set(timer, now_ns());
}

static void arrive(struct parcel *parcel)
{
	struct line *line = &lines[IBMOCK_SLOT(parcel->message.to.member)];

	if ((!line->waiting || !parcel->message.to.member) && hand_over(&parcel->message)) {
		free(parcel);
		return;
	}
	if (!line->waiting) {
		*line = (struct line){ .timer.fire = serve_line, .waiting = true };
		list_init(&line->parcels);
		ibmock_timer_set(&line->timer, now_ns() + QUICK_REPEAT_NS);
	}
	list_append(&line->parcels, &parcel->link);
}

static void advance(struct parcel *parcel)
{
	struct ibmock_cm_message *message = &parcel->message;
	uint64_t wait_ns;

	message->lost = parcel->attempt == IBMOCK_CM_TRIES;
	/* Nobody awaits a request, so nobody is told that it was lost. */
	if (is_request(message))
		message->to = message->lost
				      ? (struct ibmock_cm_name){ 0 }
				      : ibmock_binding_find(message->terms.space, &message->destination);
	if (!message->lost && !parcel->through && (wait_ns = travel(parcel)))
		ibmock_timer_set(&parcel->timer, now_ns() + wait_ns);
	else
		arrive(parcel);
}

static void resume(struct ibmock_timer *timer)
{
	struct parcel *parcel = container_of(timer, struct parcel, timer);

	if (ops->wanted(&parcel->message))
		advance(parcel);
	else
		free(parcel);
}

void ibmock_cm_send(const struct ibmock_cm_message *message)
{
	struct parcel *parcel = malloc(sizeof(*parcel));

	if (!parcel) {
		ops->sent(message, IBMOCK_CM_GIVEN_UP);
		return;
	}
	*parcel = (struct parcel){ .timer.fire = resume, .message = *message };
	advance(parcel);
}
