// SPDX-License-Identifier: BSD-3-Clause
/* The traced program can overwrite its log as any other memory, so nothing in one is taken on trust. */
#include "cli/history.h"

#include <dirent.h>
#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "cli/wire.h"

#define LATEST_NS (1ULL << 62)

static bool is_sound(const struct ibmock_event *event, unsigned int devices)
{
	bool has_device = event->device < devices;

	if (event->time_ns > LATEST_NS || event->transport >= IBMOCK_TRANSPORTS)
		return false;
	switch (event->kind) {
	case IBMOCK_EVENT_PACKETS:
	case IBMOCK_EVENT_NAK:
		return has_device && wire_is_sound(event) &&
		       (event->peer_device < devices || event->peer_device >= IBMOCK_EVENT_GROUP);
	case IBMOCK_EVENT_PORT:
		return has_device && event->outcome < IBMOCK_PORT_STATES;
	case IBMOCK_EVENT_COMPLETION:
	case IBMOCK_EVENT_FAULT:
	case IBMOCK_EVENT_MISUSE:
		return has_device || event->device == IBMOCK_EVENT_NOWHERE;
	default:
		return false;
	}
}

static void add_entry(struct history *history, struct entry *entry, struct ibmock_event event,
		      uint64_t *number)
{
	entry->event = event;
	entry->number = ++*number;
	history->entries[history->count++] = *entry;
}

/* Adds the events that a request's flags stand for. */
static void unfold(struct history *history, struct entry entry, uint64_t receive_id, uint64_t *number)
{
	const struct ibmock_event request = entry.event;
	struct ibmock_event ack = request,
			    done = { .time_ns = request.time_ns, .kind = IBMOCK_EVENT_COMPLETION };

	if (request.flags & IBMOCK_EVENT_RECEIVED) {
		struct ibmock_event received = done;

		received.flags = IBMOCK_EVENT_RECEIVE;
		received.device =
			request.peer_device < IBMOCK_MAX_DEVICES ? request.peer_device : IBMOCK_EVENT_NOWHERE;
		received.qpn = request.peer_qpn;
		received.wr_id = receive_id;
		add_entry(history, &entry, received, number);
	}
	if (request.flags & IBMOCK_EVENT_ACKNOWLEDGED) {
		ack.flow = IBMOCK_FLOW_ACK;
		ack.psn = wire_psn(&request, wire_count(&request) - 1);
		ack.imm = request.msn;
		add_entry(history, &entry, ack, number);
	}
	if (request.flags & IBMOCK_EVENT_COMPLETED) {
		done.device = request.device;
		done.qpn = request.qpn;
		done.wr_id = request.wr_id;
		add_entry(history, &entry, done, number);
	}
}

/* number is that of the first event, and becomes that of the one after the last. */
static int add_events(struct history *history, struct ibmock_event *slots, size_t count, uint64_t *number)
{
	uint32_t source = history->source_count - 1;

	if (history->count + 4 * count > history->room) {
		size_t room = (history->count + 4 * count) * 2;
		struct entry *entries = reallocarray(history->entries, room, sizeof(*entries));

		if (!entries)
			return ENOMEM;
		history->entries = entries;
		history->room = room;
	}
	for (size_t at = 0; at < count; at++, ++*number) {
		struct entry entry = { .event = slots[at], .number = *number, .source = source };
		size_t text_slots = ibmock_has_text(entry.event.kind) ? entry.event.text_slots : 0;

		if (entry.event.kind == IBMOCK_EVENT_PACKETS && entry.event.flags & IBMOCK_EVENT_RECEIVED) {
			entry.event.first = 0;
			entry.event.count = wire_message_packets(&entry.event);
		}
		if (!is_sound(&entry.event, history->sources[source].writer.devices) ||
		    text_slots > min_u64(IBMOCK_TEXT_SLOTS, count - at - 1)) {
			history->damaged++;
			continue;
		}
		if (text_slots) {
			entry.text =
				strdup(make_printable((char *)&slots[at + 1], text_slots * sizeof(*slots)));
			if (!entry.text)
				return ENOMEM;
		}
		history->entries[history->count++] = entry;
		if (entry.event.kind == IBMOCK_EVENT_PACKETS)
			unfold(history, entry, slots[at].receive_id, number);
		at += text_slots;
	}
	return 0;
}

/* The events of one block. */
struct stretch {
	uint64_t first, end;
	size_t entry;
};

static int compare_stretches(const void *left, const void *right)
{
	const struct stretch *a = left, *b = right;

	return (a->first > b->first) - (a->first < b->first);
}

static void find_gaps(struct history *history, struct stretch *stretches, size_t count)
{
	uint64_t expected = 0;

	if (count)
		qsort(stretches, count, sizeof(*stretches), compare_stretches);
	for (size_t i = 0; i < count; expected = stretches[i++].end) {
		if (stretches[i].first <= expected)
			continue;
		history->overwritten += stretches[i].first - expected;
		if (stretches[i].entry < history->count)
			history->entries[stretches[i].entry].after_gap = true;
	}
}

static int add_blocks(struct history *history, FILE *log)
{
	struct stretch *stretches = NULL;
	struct ibmock_block block;
	size_t count = 0;
	int err = 0;

	while (!err && fread(&block, sizeof(block), 1, log) == 1) {
		struct stretch *more;

		if (block.used > IBMOCK_BLOCK_SLOTS || block.first > LATEST_NS) {
			history->damaged += IBMOCK_BLOCK_SLOTS;
		} else if (block.used &&
			   (more = reallocarray(stretches, round_up_pow2(count + 1), sizeof(*more)))) {
			stretches = more;
			more[count] = (struct stretch){ block.first, block.first, history->count };
			err = add_events(history, block.slot, block.used, &more[count++].end);
		} else if (block.used) {
			err = ENOMEM;
		}
	}
	find_gaps(history, stretches, count);
	free(stretches);
	return err;
}

static int add_source(struct history *history, const struct ibmock_events_head *head, FILE *log)
{
	struct source *source = reallocarray(history->sources, history->source_count + 1, sizeof(*source));
	size_t bins = (size_t)head->writer.devices * IBMOCK_BINS;

	if (!source)
		return ENOMEM;
	history->sources = source;
	source += history->source_count++;
	*source =
		(struct source){ head->writer, head->origin_ns, .bins = calloc(bins, sizeof(*source->bins)) };
	if (!source->bins)
		return ENOMEM;
	make_printable(source->writer.name, IBMOCK_NAME_SIZE);
	make_printable(source->writer.program, IBMOCK_NAME_SIZE);
	make_printable(source->writer.fabric, IBMOCK_NAME_SIZE);
	for (unsigned int kind = 0; kind < IBMOCK_OBJECT_KINDS; kind++)
		source->leaked[kind] = head->abandoned[kind] + (head->exited ? head->objects[kind] : 0);
	if (fread(source->bins, sizeof(*source->bins), bins, log) != bins)
		history->damaged++;
	history->devices = max_u64(history->devices, head->writer.devices);
	if (head->origin_ns) {
		if (!history->start_ns || head->origin_ns < history->start_ns)
			history->start_ns = head->origin_ns;
		history->end_ns = max_u64(history->end_ns, head->latest_ns);
	}
	return 0;
}

static bool head_is_sound(const struct ibmock_events_head *head)
{
	return !memcmp(head->magic, IBMOCK_EVENTS_MAGIC, sizeof(head->magic)) &&
	       head->version == IBMOCK_EVENTS_VERSION && head->writer.devices &&
	       head->writer.devices <= IBMOCK_MAX_DEVICES && head->origin_ns <= LATEST_NS &&
	       head->latest_ns <= LATEST_NS && head->landmarks_used <= IBMOCK_LANDMARK_SLOTS;
}

int history_add(struct history *history, FILE *log)
{
	static struct ibmock_events_head head;
	uint64_t landmarks = 0;
	int err;

	if (fread(&head, sizeof(head), 1, log) != 1 || !head_is_sound(&head)) {
		history->unlogged++;
		return 0;
	}
	history->landmarks_lost += head.landmarks_lost;
	err = add_source(history, &head, log);
	if (!err)
		err = add_events(history, head.landmarks, head.landmarks_used, &landmarks);
	if (!err && !fseek(log, ibmock_blocks_offset(head.writer.devices), SEEK_SET))
		err = add_blocks(history, log);
	return err;
}

static int compare_entries(const void *left, const void *right)
{
	const struct entry *a = left, *b = right;

	if (a->event.time_ns != b->event.time_ns)
		return a->event.time_ns < b->event.time_ns ? -1 : 1;
	if (a->source != b->source)
		return a->source < b->source ? -1 : 1;
	return (a->number > b->number) - (a->number < b->number);
}

void history_sort(struct history *history)
{
	if (history->count) {
		uint64_t first;

		qsort(history->entries, history->count, sizeof(*history->entries), compare_entries);
		first = history->entries[0].event.time_ns;
		history->start_ns = history->start_ns ? min_u64(history->start_ns, first) : first;
		history->end_ns =
			max_u64(history->end_ns, history->entries[history->count - 1].event.time_ns);
	}
	history->end_ns = max_u64(history->end_ns, history->start_ns) + 1;
}

static FILE *open_in(const char *dir, const char *name)
{
	char path[PATH_MAX];

	snprintf(path, sizeof(path), "%s/%s", dir, name);
	return fopen(path, "re");
}

int history_read(struct history *history, const char *job_dir)
{
	DIR *dir = opendir(job_dir);
	struct dirent *item;
	int err = 0;

	if (!dir)
		return errno;
	while (!err && (item = readdir(dir))) {
		bool is_job = !strcmp(item->d_name, IBMOCK_TRACE_FILE);
		struct ibmock_trace_job job;
		FILE *file;

		if (!is_job && strncmp(item->d_name, IBMOCK_EVENTS_PREFIX, strlen(IBMOCK_EVENTS_PREFIX)) != 0)
			continue;
		file = open_in(job_dir, item->d_name);
		if (!file) {
			history->unlogged++;
			continue;
		}
		if (!is_job)
			err = history_add(history, file);
		else if (fread(&job, sizeof(job), 1, file) == 1)
			history->unlogged += job.unlogged;
		fclose(file);
	}
	closedir(dir);
	history_sort(history);
	return err;
}

void history_free(struct history *history)
{
	for (size_t i = 0; i < history->source_count; i++)
		free(history->sources[i].bins);
	for (size_t i = 0; i < history->count; i++)
		free(history->entries[i].text);
	free(history->sources);
	free(history->entries);
}

const struct source *history_peer(const struct history *history, const struct entry *entry)
{
	const char *fabric = history->sources[entry->source].writer.fabric;

	for (size_t i = 0; entry->event.peer && i < history->source_count; i++) {
		const struct source *source = &history->sources[i];

		if (source->writer.member == entry->event.peer && !strcmp(source->writer.fabric, fabric))
			return source;
	}
	return NULL;
}

struct phrase history_omissions(const struct history *history)
{
	const struct {
		uint64_t count;
		const char *noun, *why;
	} omissions[] = {
		{ history->overwritten, "event", "overwritten in a full log, which --trace-limit enlarges" },
		{ history->landmarks_lost, "late port change or finding", "no room" },
		{ history->damaged, "event", "damaged" },
		{ history->unlogged, "log", "missing, damaged or of another version" },
	};
	struct phrase result = { "" };

	for (size_t i = 0; i < ARRAY_SIZE(omissions); i++)
		if (omissions[i].count)
			result = phrase("%s%s %s (%s)", result.text, *result.text ? ";" : "left out:",
					phrase_count(omissions[i].count, omissions[i].noun).text,
					omissions[i].why);
	return result;
}

bool entry_is_error(const struct entry *entry)
{
	return entry->event.kind == IBMOCK_EVENT_COMPLETION && entry->event.outcome != IBV_WC_SUCCESS &&
	       entry->event.outcome != IBV_WC_WR_FLUSH_ERR;
}

struct phrase entry_describe(const struct entry *entry)
{
	static const char *const port_states[] = { "is up", "is down", "passes no traffic" };
	const struct ibmock_event *event = &entry->event;
	const char *text = entry->text ? entry->text : "";

	if (event->kind == IBMOCK_EVENT_PORT)
		return phrase("mock%u %s", event->device, port_states[event->outcome]);
	if (event->kind != IBMOCK_EVENT_COMPLETION)
		return phrase("%s: %s", event->kind == IBMOCK_EVENT_FAULT ? "fault" : "misuse", text);
	return phrase("%s completion %s, wr_id 0x%" PRIx64 "%s%s",
		      event->flags & IBMOCK_EVENT_RECEIVE ? "receive" : "send",
		      ibmock_status_name(event->outcome), event->wr_id, *text ? ": " : "", text);
}

struct phrase source_describe(const struct source *source)
{
	return phrase("%s (%s, pid %d)", source->writer.name, source->writer.program, source->writer.pid);
}
