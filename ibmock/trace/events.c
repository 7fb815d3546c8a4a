// SPDX-License-Identifier: BSD-3-Clause
/* The writer of the event log. */
#include "trace/events.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/lock.h"
#include "base/system.h"
#include "trace/log.h"

#ifndef MADV_POPULATE_WRITE
#define MADV_POPULATE_WRITE 23
#endif

#define STEP_BLOCKS 64 /* the file grows by this many */
#define STEP_BYTES (STEP_BLOCKS * sizeof(struct ibmock_block))

_Static_assert(sizeof(struct ibmock_event) == 64, "an event is one cache line");

static struct {
	struct ibmock_lock lock;
	struct ibmock_events_head *head;
	struct ibmock_block *current, *previous, *blocks;
	struct ibmock_event *packets; /* the latest in the current block, or NULL */
	struct ibmock_bin *bins;
	struct ibmock_trace_job *job;
	size_t mapped;
	uint32_t block_count, cursor;
	bool full;
	uint8_t next_rank;
	uint32_t seen[IBMOCK_RANKS], kept[IBMOCK_RANKS];
	uint64_t logged;
	struct ibmock_event spare[1 + IBMOCK_TEXT_SLOTS]; /* for a landmark that does not fit */
	char path[PATH_MAX];
} self;

/* The file is opened anew each time, since a program may close descriptors that it does not know. */
static bool grow(void)
{
	UNCANCELLABLE;
	struct ibmock_block *end = self.blocks + self.block_count;
	size_t offset = (char *)end - (char *)self.head;
	int saved = errno, fd;
	bool grown;

	if (offset + STEP_BYTES > self.mapped ||
	    atomic_fetch_add(&self.job->used, STEP_BYTES) >= self.job->limit)
		return false;
	fd = open(self.path, O_RDWR | O_CLOEXEC);
	grown = fd >= 0 && !ibmock_file_reserve(fd, offset, STEP_BYTES);
	if (fd >= 0)
		close(fd);
	if (grown) {
		/* One call costs less than a fault on each page. */
		madvise(end, STEP_BYTES, MADV_POPULATE_WRITE);
		self.block_count += STEP_BLOCKS;
	}
	errno = saved;
	return grown;
}

static void promote(struct ibmock_block *block, uint8_t rank)
{
	if (block && block->rank < rank)
		block->rank = rank;
}

/* Ranks a finished block and its neighbours by what any process of the job has met meanwhile. */
static void rank_blocks(void)
{
	uint8_t rank = IBMOCK_RANK_PLAIN;

	for (unsigned int i = IBMOCK_RANK_FAULT; i < IBMOCK_RANKS; i++) {
		uint32_t notable = load_relaxed(&self.job->notable[i]);

		if (notable != self.seen[i])
			rank = i;
		self.seen[i] = notable;
	}
	promote(self.previous, rank);
	promote(self.current, rank);
	self.next_rank = rank;
}

/* Each rank may keep a quarter of the blocks, which leaves half for the latest events. */
static bool stays(struct ibmock_block *block)
{
	if (!block->kept && block->rank && self.kept[block->rank] < self.block_count / 4) {
		self.kept[block->rank]++;
		block->kept = true;
	}
	return block->kept;
}

static COLD void next_block(void)
{
	struct ibmock_block *block;

	rank_blocks();
	do {
		if (++self.cursor == self.block_count && (self.full || !grow())) {
			self.full = true;
			self.cursor = 0;
		}
		block = &self.blocks[self.cursor];
	} while (self.full && stays(block));
	atomic_store(&block->used, 0);
	block->first = self.logged;
	block->rank = self.next_rank;
	self.packets = NULL;
	self.previous = self.current;
	self.current = block;
}

HOT struct ibmock_event *find_room(enum ibmock_event_kind kind, uint32_t slots)
{
	if (unlikely(ibmock_is_landmark(kind))) {
		uint32_t used = load_relaxed(&self.head->landmarks_used);

		return used + slots <= IBMOCK_LANDMARK_SLOTS ? &self.head->landmarks[used] : self.spare;
	}
	if (unlikely(load_relaxed(&self.current->used) + slots > IBMOCK_BLOCK_SLOTS))
		next_block();
	return &self.current->slot[load_relaxed(&self.current->used)];
}

HOT struct ibmock_event *begin(enum ibmock_event_kind kind, uint32_t slots, uint64_t time_ns)
{
	struct ibmock_events_head *head = self.head;
	struct ibmock_event *event;

	ibmock_lock(&self.lock);
	event = find_room(kind, slots);
	__builtin_prefetch(event + 8, 1);
	head->latest_ns = max_u64(head->latest_ns, time_ns);
	if (unlikely(!head->origin_ns))
		head->origin_ns = time_ns;
	if (kind == IBMOCK_EVENT_PACKETS)
		self.packets = event;
	*event = (struct ibmock_event){ .time_ns = time_ns, .kind = kind };
	return event;
}

struct ibmock_event *ibmock_event_begin_at(uint64_t time_ns, unsigned int folded)
{
	struct ibmock_event *event = begin(IBMOCK_EVENT_PACKETS, 1, time_ns);

	self.logged += folded;
	return event;
}

struct ibmock_event *ibmock_event_begin(enum ibmock_event_kind kind, const char *text)
{
	uint32_t text_slots =
		text ? min_u64(strlen(text) / sizeof(struct ibmock_event) + 1, IBMOCK_TEXT_SLOTS) : 0;
	struct ibmock_event *event = begin(kind, 1 + text_slots, now_ns());

	if (unlikely(text)) {
		event->text_slots = text_slots;
		snprintf((char *)(event + 1), text_slots * sizeof(*event), "%s", text);
	}
	return event;
}

void ibmock_event_commit(const struct ibmock_event *event, enum ibmock_rank rank)
{
	uint32_t slots = 1 + (ibmock_has_text(event->kind) ? event->text_slots : 0);

	if (likely(!ibmock_is_landmark(event->kind))) {
		store_release(&self.current->used, load_relaxed(&self.current->used) + slots);
		self.logged++;
	} else if (event != self.spare) {
		store_release(&self.head->landmarks_used, load_relaxed(&self.head->landmarks_used) + slots);
	} else {
		self.head->landmarks_lost++;
	}
	if (unlikely(rank))
		atomic_fetch_add_explicit(&self.job->notable[rank], 1, memory_order_relaxed);
	ibmock_unlock(&self.lock);
}

bool ibmock_event_amend(uint32_t qpn, enum ibmock_event_flag flag, const uint64_t *wr_id)
{
	struct ibmock_event *event;
	bool fits;

	ibmock_lock(&self.lock);
	event = self.packets;
	fits = event && event->qpn == qpn &&
	       (event->flags & (IBMOCK_EVENT_QUICK | flag)) == IBMOCK_EVENT_QUICK &&
	       (!wr_id || event->wr_id == *wr_id);
	if (fits) {
		event->flags |= flag;
		self.logged++;
	}
	ibmock_unlock(&self.lock);
	return fits;
}

struct ibmock_bin *ibmock_event_bin(unsigned int device)
{
	return &self.bins[device * IBMOCK_BINS +
			  ibmock_bin_index(self.head->latest_ns - self.head->origin_ns)];
}

struct ibmock_events_head *ibmock_events_head(void)
{
	return self.head;
}

static struct ibmock_trace_job *map_job(const char *job_dir)
{
	struct ibmock_trace_job *job = MAP_FAILED;
	struct stat status;
	int fd;

	snprintf(self.path, sizeof(self.path), "%s/" IBMOCK_TRACE_FILE, job_dir);
	fd = open(self.path, O_RDWR | O_CLOEXEC);
	if (fd < 0) {
		if (errno != ENOENT)
			ibmock_warn("this process is not traced: %s: %s", self.path, strerror(errno));
		return NULL;
	}
	if (!fstat(fd, &status) && status.st_size == sizeof(*job))
		job = mmap(NULL, sizeof(*job), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	close(fd);
	if (job != MAP_FAILED) {
		if (!memcmp(job->magic, IBMOCK_EVENTS_MAGIC, sizeof(job->magic)) &&
		    job->version == IBMOCK_EVENTS_VERSION)
			return job;
		munmap(job, sizeof(*job));
	}
	ibmock_warn("this process is not traced: %s is not of version %d", self.path, IBMOCK_EVENTS_VERSION);
	return NULL;
}

static int map_log(const char *job_dir, unsigned int devices)
{
	size_t start = ibmock_blocks_offset(devices);
	void *memory = MAP_FAILED;
	int fd, err;

	snprintf(self.path, sizeof(self.path), "%s/" IBMOCK_EVENTS_PREFIX "XXXXXX", job_dir);
	fd = mkostemp(self.path, O_CLOEXEC);
	if (fd < 0)
		return errno;
	self.mapped = start + max_u64(self.job->limit, STEP_BYTES);
	err = ibmock_file_reserve(fd, 0, start + STEP_BYTES);
	if (!err) {
		memory = mmap(NULL, self.mapped, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
		err = memory == MAP_FAILED ? errno : 0;
	}
	close(fd);
	if (err) {
		unlink(self.path);
		return err;
	}
	self.head = memory;
	self.bins = (struct ibmock_bin *)(self.head + 1);
	self.current = self.blocks = (struct ibmock_block *)((char *)memory + start);
	self.block_count = STEP_BLOCKS;
	atomic_fetch_add(&self.job->used, STEP_BYTES);
	return 0;
}

uint32_t ibmock_events_open(const char *job_dir, const struct ibmock_writer *writer)
{
	int err;

	if (self.head)
		munmap(self.head, self.mapped);
	if (self.job) {
		munmap(self.job, sizeof(*self.job));
		memset(&self, 0, sizeof(self));
	}
	self.job = map_job(job_dir);
	if (!self.job)
		return 0;
	err = map_log(job_dir, writer->devices);
	if (err || !self.head) {
		ibmock_warn("this process is not traced: %s: %s", self.path, strerror(err));
		atomic_fetch_add(&self.job->unlogged, 1);
		return 0;
	}
	self.head->version = IBMOCK_EVENTS_VERSION;
	self.head->writer = *writer;
	atomic_signal_fence(memory_order_release);
	memcpy(self.head->magic, IBMOCK_EVENTS_MAGIC, sizeof(self.head->magic));
	return self.job->flags;
}
