// SPDX-License-Identifier: BSD-3-Clause
/* libpcap cannot write pcapng, and the older format has no comments. */
#include "cli/pcapng.h"

#include <arpa/inet.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "cli/excerpt.h"
#include "cli/wire.h"

enum {
	SECTION_BLOCK = 0x0a0d0d0a,
	INTERFACE_BLOCK = 1,
	PACKET_BLOCK = 6
};
enum {
	OPT_END = 0,
	OPT_COMMENT = 1,
	IF_NAME = 2,
	IF_DESCRIPTION = 3,
	SHB_USERAPPL = 4,
	IF_TSRESOL = 9
};
enum {
	ETHERNET_SIZE = 14,
	IP_SIZE = 20,
	UDP_SIZE = 8,
	ICRC_SIZE = 4,
	ROCE_PORT = 4791
};

#define GROUP_ADDRESS 0xefff0001 /* stands for every multicast group */
#define WAITING_FAULTS 64
#define MOST_FRAME_SIZE \
	(ETHERNET_SIZE + IP_SIZE + UDP_SIZE + WIRE_MAX_HEADERS + (1 << WIRE_MAX_MTU_SHIFT) + ICRC_SIZE)
/* Wireshark calls a frame that is cut short malformed, and takes zeros for other protocols. */
#define FILLER '.'

struct block {
	uint32_t type;
	size_t size;
	unsigned int comments_lost;
	uint8_t body[MOST_FRAME_SIZE + 4096];
};

struct capture {
	FILE *out;
	const struct history *history;
	struct excerpt excerpt;
	uint64_t epoch_ns;    /* the monotonic clock's zero, on the calendar */
	uint32_t *interfaces; /* for each source and device: the interface's number + 1 */
	uint32_t interface_count;
	struct block packet;			    /* the latest, still open for comments */
	const struct entry *faults[WAITING_FAULTS]; /* whose packet is yet to come */
	unsigned int fault_count;
	size_t noted; /* entries before this have had their comments */
};

/* Numbers in blocks are in the writer's byte order. */
static void add(struct block *block, const void *data, size_t size)
{
	memcpy(block->body + block->size, data, size);
	memset(block->body + block->size + size, 0, -size & 3);
	block->size += align_up(size, 4);
}

static void add_option(struct block *block, uint16_t code, const char *text)
{
	size_t length = strlen(text);

	add(block, (uint16_t[]){ code, length }, 4);
	add(block, text, length);
}

static void comment(struct block *block, const char *text)
{
	if (block->size + strlen(text) + 128 < sizeof(block->body))
		add_option(block, OPT_COMMENT, text);
	else
		block->comments_lost++;
}

static void finish(struct block *block, FILE *out)
{
	uint32_t total;

	if (!block->type)
		return;
	if (block->comments_lost)
		add_option(block, OPT_COMMENT, phrase("and %u more", block->comments_lost).text);
	add_option(block, OPT_END, "");
	total = block->size + 12;
	add(block, &total, 4);
	fwrite((uint32_t[]){ block->type, total }, 4, 2, out);
	fwrite(block->body, 1, block->size, out);
	block->type = block->size = block->comments_lost = 0;
}

static void write_section(FILE *out, const struct history *history, uint64_t skipped)
{
	struct block block = { .type = SECTION_BLOCK };
	struct phrase omissions = history_omissions(history);

	add(&block, (uint32_t[]){ 0x1a2b3c4d }, 4);
	add(&block, (uint16_t[]){ 1, 0 }, 4);
	add(&block, (int64_t[]){ -1 }, 8);
	add_option(&block, SHB_USERAPPL, "ibmock " PACKAGE_VERSION);
	comment(&block, "Payloads are not captured: dots stand in for them, and the ICRC is zero.");
	if (*omissions.text)
		comment(&block, omissions.text);
	if (skipped)
		comment(&block, phrase("left out: %s, to keep the capture small",
				       phrase_count(skipped, "packet").text)
					.text);
	finish(&block, out);
}

static uint32_t interface_of(struct capture *capture, const struct source *source, unsigned int device)
{
	uint32_t *known =
		&capture->interfaces[(source - capture->history->sources) * IBMOCK_MAX_DEVICES + device];

	if (!*known) {
		struct block block = { .type = INTERFACE_BLOCK };

		add(&block, (uint16_t[]){ 1 /* Ethernet */, 0 }, 4);
		add(&block, (uint32_t[]){ 0 }, 4);
		add_option(&block, IF_NAME, phrase("mock%u", device).text);
		add_option(&block, IF_DESCRIPTION, source_describe(source).text);
		add_option(&block, IF_TSRESOL, "\x09");
		finish(&block, capture->out);
		*known = ++capture->interface_count;
	}
	return *known - 1;
}

static uint32_t ip_address(const struct source *source, unsigned int device)
{
	if (device == IBMOCK_EVENT_GROUP)
		return GROUP_ADDRESS;
	return device == IBMOCK_EVENT_NOWHERE ? 0 : ntohl(source->writer.ipv4[device]);
}

static uint8_t *put_mac(uint8_t *at, uint32_t ip)
{
	return wire_put(at, ip == GROUP_ADDRESS ? 0x01005e000000 | (ip & 0x7fffff) : 0x020000000000 | ip, 6);
}

/* The Ethernet, IPv4 and UDP headers before size bytes. */
static uint8_t *put_network(uint8_t *at, uint32_t from, uint32_t to, uint32_t qpn, uint32_t size)
{
	uint8_t *ip = wire_put(put_mac(put_mac(at, to), from), 0x0800, 2);
	uint32_t sum = 0;

	at = wire_put(ip, 0x45000000 | (IP_SIZE + UDP_SIZE + size), 4);
	at = wire_put(at, 0x4000 /* do not fragment */, 4);
	at = wire_put(at, 64 << 24 | IPPROTO_UDP << 16, 4);
	at = wire_put(wire_put(at, from, 4), to, 4);
	for (unsigned int i = 0; i < IP_SIZE; i += 2)
		sum += ip[i] << 8 | ip[i + 1];
	sum = (sum & 0xffff) + (sum >> 16);
	wire_put(ip + 10, ~(sum + (sum >> 16)), 2);
	at = wire_put(wire_put(at, 0xc000 | qpn, 2), ROCE_PORT, 2);
	return wire_put(wire_put(at, UDP_SIZE + size, 2), 0, 2);
}

static void begin_packet(struct capture *capture, const struct entry *entry, uint32_t interface,
			 uint32_t index)
{
	const struct ibmock_event *event = &entry->event;
	const struct source *source = &capture->history->sources[entry->source];
	uint32_t here = ip_address(source, event->device), there = ip_address(source, event->peer_device),
		 size;
	uint8_t frame[MOST_FRAME_SIZE], *at;
	uint64_t time_ns = capture->epoch_ns + event->time_ns;
	struct wire_packet packet;

	wire_build(event, index, &packet);
	size = packet.header_size + packet.payload + ICRC_SIZE;
	if (event->flow == IBMOCK_FLOW_DATA)
		at = put_network(frame, here, there, event->qpn, size);
	else
		at = put_network(frame, there, here, event->peer_qpn, size);
	size += at - frame;
	at = mempcpy(at, packet.headers, packet.header_size);
	wire_put((uint8_t *)memset(at, FILLER, packet.payload) + packet.payload, 0, ICRC_SIZE);
	finish(&capture->packet, capture->out);
	capture->packet.type = PACKET_BLOCK;
	add(&capture->packet, (uint32_t[]){ interface, time_ns >> 32, time_ns, size, size }, 20);
	add(&capture->packet, frame, size);
}

/* The index, among the entry's packets, of the one that the fault hit; past the last if none. */
static uint32_t index_hit(const struct entry *fault, const struct entry *entry)
{
	if (fault->source != entry->source || fault->event.qpn != entry->event.qpn ||
	    fault->event.flow != entry->event.flow)
		return UINT32_MAX;
	return (fault->event.psn - entry->event.psn) & IBMOCK_PSN_MASK;
}

static void note(struct capture *capture, const struct entry *entry)
{
	const struct history *history = capture->history;
	struct phrase qp = { "" };

	if (entry->event.qpn)
		qp = phrase(", QP %u", entry->event.qpn);
	comment(&capture->packet, phrase("%s [%s%s]", entry_describe(entry).text,
					 history->sources[entry->source].writer.name, qp.text)
					  .text);
}

static void forget_fault(struct capture *capture, unsigned int i)
{
	note(capture, capture->faults[i]);
	for (capture->fault_count--; i < capture->fault_count; i++)
		capture->faults[i] = capture->faults[i + 1];
}

/* What is no packet becomes a comment on the packet before it, or on the capture's first. */
static void note_until(struct capture *capture, size_t end)
{
	for (; capture->packet.type && capture->noted < end; capture->noted++) {
		const struct entry *entry = &capture->history->entries[capture->noted];

		if (!excerpt_has(&capture->excerpt, capture->noted))
			continue;
		if (entry->after_gap)
			comment(&capture->packet, phrase("events of %s are left out here",
							 capture->history->sources[entry->source].writer.name)
							  .text);
		if (entry->event.kind == IBMOCK_EVENT_FAULT && entry->event.flags & IBMOCK_EVENT_ON_PACKET) {
			if (capture->fault_count == WAITING_FAULTS)
				forget_fault(capture, 0);
			capture->faults[capture->fault_count++] = entry;
		} else if (entry->event.kind >= IBMOCK_EVENT_FAULT || entry_is_error(entry)) {
			note(capture, entry);
		}
	}
}

static void note_skipped(struct capture *capture, uint64_t count)
{
	if (count && capture->packet.type)
		comment(&capture->packet,
			phrase("%s left out after this", phrase_count(count, "packet").text).text);
}

static void write_packets(struct capture *capture, size_t at)
{
	const struct entry *entry = &capture->history->entries[at];
	const struct ibmock_event *event = &entry->event;
	const struct source *peer =
		event->flow == IBMOCK_FLOW_DATA ? NULL : history_peer(capture->history, entry);
	uint32_t count = wire_count(event), longest = capture->excerpt.longest, interface;

	if (peer && event->peer_device < IBMOCK_MAX_DEVICES)
		interface = interface_of(capture, peer, event->peer_device);
	else
		interface = interface_of(capture, &capture->history->sources[entry->source], event->device);
	note_until(capture, at);
	for (uint32_t index = 0; index < count; index++) {
		if (count > longest && index == longest / 2) {
			note_skipped(capture, count - longest);
			index += count - longest;
		}
		begin_packet(capture, entry, interface, index);
		note_until(capture, at + 1);
		for (unsigned int i = 0; i < capture->fault_count;) {
			if (index_hit(capture->faults[i], entry) <= index)
				forget_fault(capture, i);
			else
				i++;
		}
		if (!index && event->flags & IBMOCK_EVENT_RESENT)
			comment(&capture->packet, "retransmission");
		if (wire_loss(event))
			comment(&capture->packet, wire_loss(event));
	}
}

static void write_entries(struct capture *capture)
{
	const struct history *history = capture->history;
	uint64_t skipped = 0;

	for (size_t i = 0; i < history->count; i++) {
		if (!wire_carries(&history->entries[i].event))
			continue;
		if (!excerpt_has(&capture->excerpt, i)) {
			skipped += wire_count(&history->entries[i].event);
			continue;
		}
		note_skipped(capture, skipped);
		skipped = 0;
		write_packets(capture, i);
	}
	note_skipped(capture, skipped);
	note_until(capture, history->count);
	while (capture->fault_count)
		forget_fault(capture, 0);
	finish(&capture->packet, capture->out);
}

int pcapng_write(FILE *out, const struct history *history, uint64_t bytes, uint64_t *skipped)
{
	struct capture capture = { .out = out, .history = history };
	int err = excerpt_choose(&capture.excerpt, history, bytes);
	struct timespec today;

	capture.interfaces = calloc(history->source_count + 1, sizeof(uint32_t) * IBMOCK_MAX_DEVICES);
	if (!capture.interfaces)
		err = ENOMEM;
	clock_gettime(CLOCK_REALTIME, &today);
	capture.epoch_ns = today.tv_sec * NS_PER_S + today.tv_nsec - now_ns();
	*skipped = capture.excerpt.skipped;
	if (!err) {
		write_section(out, history, *skipped);
		if (history->source_count)
			interface_of(&capture, history->sources, 0);
		write_entries(&capture);
	}
	free(capture.interfaces);
	free(capture.excerpt.remoteness);
	return err;
}
