/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * What the tests under the preload share: cases, processes, endpoints and expectations.
 * tests/verbs/transfer.c shows them in use.
 */
#ifndef TESTS_VERBS_SUPPORT_H
#define TESTS_VERBS_SUPPORT_H

#include <errno.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <cmocka.h>
#include <infiniband/verbs.h>

/* OPTS() and OP() give defaults first, and the caller's fields after them. */
#pragma GCC diagnostic ignored "-Woverride-init"
#pragma GCC diagnostic ignored "-Wmissing-field-initializers"

#define COUNT(array) (sizeof(array) / sizeof((array)[0]))
#define KIB ((size_t)1 << 10)
#define MIB ((size_t)1 << 20)
#define DEADLINE_MS 30000 /* for what must happen */
#define QUIET_MS 10	  /* how long to watch for what must not */
#define GRH_BYTES 40

/*
 * Cases. Each runs in a process and a fabric of its own, so it may setenv("IBMOCK_...") before its
 * first RDMA call and need not clean up. A test program's argument selects cases: 'fence*'.
 */

enum {
	RC = 1 << IBV_QPT_RC,
	UC = 1 << IBV_QPT_UC,
	UD = 1 << IBV_QPT_UD
};
enum {
	HERE = 1,
	THREAD = 2,
	PROCESS = 4
};

#define BOTH .peer = (HERE | PROCESS)
#define ANYWHERE .peer = (HERE | THREAD | PROCESS)

struct test_case {
	const char *name;
	void (*run)(void);
	unsigned int on;   /* once for each of these transports; RC if 0 */
	unsigned int peer; /* once for each of these places of pair_open()'s b; HERE if 0 */
	const void *rows;  /* once for each row of this table, whose first member is a name */
	size_t row_count, row_size;
};

#define CASE(function, ...)                                     \
	{                                                       \
		.name = #function, .run = function, __VA_ARGS__ \
	}
#define ROWS(table) .rows = (table), .row_count = COUNT(table), .row_size = sizeof((table)[0])
#define RUN_CASES(cases)                                                          \
	int main(int argc, char **argv)                                           \
	{                                                                         \
		return run_cases(cases, COUNT(cases), argc > 1 ? argv[1] : NULL); \
	}

/* The variant that is running. */
extern struct variant {
	enum ibv_qp_type type;
	unsigned int peer;
	const void *row;
} this_case;

int run_cases(const struct test_case *cases, size_t count, const char *pattern);
_Noreturn void skip_case(const char *reason);
_Noreturn void fail_at(const char *file, int line, const char *format, ...)
	__attribute__((format(printf, 3, 4)));

#define AT __FILE__, __LINE__
#define require(condition) ((condition) ? (void)0 : fail_at(AT, "%s is false (errno %d)", #condition, errno))
/* Yields a pointer that must not be NULL. */
#define must(pointer)                                                               \
	({                                                                          \
		__auto_type must_ = (pointer);                                      \
		must_ ? (void)0 : fail_at(AT, "%s: %s", #pointer, strerror(errno)); \
		must_;                                                              \
	})
/* For the calls that return NULL and set errno. */
#define expect_refused(call, error)             \
	do {                                    \
		errno = 0;                      \
		assert_null(call);              \
		assert_int_equal(errno, error); \
	} while (0)

uint64_t now_ms(void);
bool long_run(void); /* TEST_LONG=1 */
bool sanitized(void);
void *lasting(void *object); /* it is no leak if the case never frees it */
uint32_t random_below(uint64_t *state, uint32_t limit);

/*
 * Children. One runs beside its parent and talks to it over a socket. It may be started before or
 * after the parent's first RDMA call. A failed assertion ends it, and it ends with its parent.
 */

struct child {
	pid_t pid;
	int fd;
};

struct child child_start(void (*run)(int fd, void *arg), void *arg);
int child_wait(struct child child);    /* its wait status */
void child_finish(struct child child); /* expects status 0 */
void child_kill(struct child child);
void child_stop(struct child child); /* returns once it has stopped; SIGCONT resumes it */
/* Runs a child to its end, and gives its wait status and what it wrote to stderr. */
int child_capture(void (*run)(int fd, void *arg), void *arg, char *text, size_t size);
void tell(int fd, const void *data, size_t size);
void hear(int fd, void *data, size_t size);
void meet(int fd); /* returns once both ends have called it */

/*
 * Hosts. A host is a thread or a process that owns endpoints and does as it is told, so that a test
 * of two processes reads as one sequence. Every function here that takes an endpoint runs on its host.
 */

struct child *host_start(unsigned int place);
/* prepare runs in the new process, before its first RDMA call. */
struct child *host_start_with(void (*prepare)(void *arg), void *arg);

/* The system around a process. */

const char *fabric_path(const char *file); /* in this case's fabric; good until the next call */
struct usage {
	size_t files, bytes;
} tree_usage(const char *path);
void remove_tree(const char *path);
/* Gives false if this user may not. Mounts made afterwards stay in the new mount namespace. */
bool enter_namespaces(int flags);
void refuse_process_vm(void); /* a seccomp filter, as container runtimes have had */
/* Rows for a case that calls take_way(): it runs once as it is, and once under that filter. */
extern const char *const ways[2];
void take_way(void);

/* Endpoints. */

#define ALL_ACCESS (IBV_ACCESS_LOCAL_WRITE | REMOTE_ACCESS | IBV_ACCESS_MW_BIND)
#define REMOTE_ACCESS (IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_ATOMIC)
#define TEST_QKEY 0x1234

struct ep_opts {
	enum ibv_qp_type type;
	unsigned int device;	/* index in the device list */
	struct child *host;	/* NULL: the calling thread */
	const struct ep *share; /* of the same host: use its context, PD, CQs, SRQ and buffer */
	size_t size;		/* of the registered buffer */
	uint32_t depth, cq_depth, sge, max_inline;
	bool srq, channel, one_cq, sig_all, global;
	uint64_t send_ops; /* if not 0, the QP is made for ibv_wr_*() */
	unsigned int mr_access, qp_access;
	enum ibv_mtu mtu;
	uint32_t psn, qkey;
	uint16_t pkey_index;
	uint8_t timeout, retry_cnt, rnr_retry, min_rnr_timer, rd_atomic, dest_rd_atomic;
};

/* Timeout 14 is 67 ms; RNR retries are endless, 0.01 ms apart. */
#define OPTS(...)                                      \
	((struct ep_opts){ .type = this_case.type,     \
			   .size = 256 * KIB,          \
			   .depth = 64,                \
			   .cq_depth = 256,            \
			   .sge = 4,                   \
			   .max_inline = 64,           \
			   .mr_access = ALL_ACCESS,    \
			   .qp_access = REMOTE_ACCESS, \
			   .mtu = IBV_MTU_1024,        \
			   .psn = 0x123,               \
			   .qkey = TEST_QKEY,          \
			   .timeout = 14,              \
			   .retry_cnt = 7,             \
			   .rnr_retry = 7,             \
			   .min_rnr_timer = 1,         \
			   .rd_atomic = 4,             \
			   .dest_rd_atomic = 4,        \
			   __VA_ARGS__ })

struct address {
	union ibv_gid gid;
	uint64_t addr; /* of the buffer */
	uint32_t qpn, psn, qkey, rkey;
	uint16_t lid;
};

/* The pointers are good on its host only. */
struct ep {
	struct ep_opts opts;
	struct address self, peer;
	struct ibv_qp_cap cap;
	uint32_t lkey;
	struct ibv_context *context;
	struct ibv_pd *pd;
	struct ibv_comp_channel *channel;
	struct ibv_cq *send_cq, *recv_cq;
	struct ibv_srq *srq;
	struct ibv_qp *qp;
	struct ibv_ah *ah;
	struct ibv_mr *mr;
	uint8_t *buf;
};

struct pair {
	struct ep *a, *b;
};

struct ibv_context *device_open(unsigned int index);
struct ep *ep_open(struct ep_opts opts); /* its QP is in RESET */
void ep_close(struct ep *ep);
/* Runs function on the endpoint's host. Changes to *ep and *arg come back. */
void ep_call(struct ep *ep, void (*function)(struct ep *ep, void *arg), void *arg, size_t size);
/* The attributes and the mask that take the QP to INIT, RTR or RTS from the state before. */
int ep_attributes(const struct ep *ep, enum ibv_qp_state state, struct ibv_qp_attr *attr);
int ep_modify(struct ep *ep, struct ibv_qp_attr attr, int mask);
void ep_move(struct ep *ep, enum ibv_qp_state state); /* one transition */
struct ibv_qp_attr ep_query(struct ep *ep);
void ep_connect(struct ep *ep, struct address peer); /* from RESET to RTS */
void ep_connect_over(struct ep *ep, int fd);	     /* with a child that does the same */
void ep_deregister(struct ep *ep);
void ep_destroy_qp(struct ep *ep);
struct ibv_device_attr device_limits(struct ibv_context *context);
struct ibv_port_attr port_attributes(struct ibv_context *context);
/* Two connected endpoints; b lives where the case's .peer says, unless it names a host. */
struct pair pair_open(struct ep_opts a, struct ep_opts b);
#define PAIR(...) pair_open(OPTS(__VA_ARGS__), OPTS(__VA_ARGS__))

/* Work. Offsets are into the endpoint's buffer, and into its peer's. */

struct op {
	enum ibv_wr_opcode opcode;
	uint64_t id;
	unsigned int flags;
	size_t offset, length, remote;
	unsigned int pieces; /* SGEs; between two of them, gap bytes are left out */
	size_t gap;
	uint32_t imm; /* as it goes on the wire, or the key to invalidate */
	uint64_t compare_add, swap;
	uint32_t lkey, rkey, qkey; /* 0: the right one */
};

#define OP(code, ...) \
	((struct op){ .opcode = IBV_WR_##code, .flags = IBV_SEND_SIGNALED, .pieces = 1, __VA_ARGS__ })
#define RECV(...) ((struct op){ .pieces = 1, __VA_ARGS__ })

int try_post(struct ep *ep, struct op op);
int try_recv(struct ep *ep, struct op op);
#define post(ep, ...) assert_int_equal(try_post(ep, OP(__VA_ARGS__)), 0)
#define post_recv(ep, ...) assert_int_equal(try_recv(ep, RECV(__VA_ARGS__)), 0)

enum queue {
	SQ,
	RQ
};

/* These give false if nothing came in time. wait_event() acknowledges the event. */
bool wait_cq(struct ibv_cq *cq, struct ibv_wc *wc, unsigned int ms);
bool wait_wc(struct ep *ep, enum queue queue, struct ibv_wc *wc, unsigned int ms);
bool wait_event(struct ep *ep, struct ibv_async_event *event, unsigned int ms);
bool readable(int fd, unsigned int ms);

/* Byte i of a pattern depends on the seed and on i. Seed 0 is zeros, as a new buffer holds. */
void pattern_fill(void *memory, size_t length, uint32_t seed);
size_t pattern_match(const void *memory, size_t length, uint32_t seed, size_t from); /* bytes that do */
void fill(struct ep *ep, size_t offset, size_t length, uint32_t seed);
uint64_t peek(struct ep *ep, size_t offset);
void poke(struct ep *ep, size_t offset, uint64_t value);

struct ibv_wc expect_wc_at(const char *file, int line, struct ep *ep, enum queue queue,
			   enum ibv_wc_status status);
void expect_no_wc_at(const char *file, int line, struct ep *ep, enum queue queue);
struct ibv_async_event expect_event_at(const char *file, int line, struct ep *ep, enum ibv_event_type type);
void expect_no_event_at(const char *file, int line, struct ep *ep);
void expect_data_at(const char *file, int line, struct ep *ep, size_t offset, size_t length, uint32_t seed,
		    size_t from);

#define expect_wc(ep, queue, status) expect_wc_at(AT, ep, queue, status)
#define expect_ok(ep, queue) expect_wc_at(AT, ep, queue, IBV_WC_SUCCESS)
#define expect_no_wc(ep, queue) expect_no_wc_at(AT, ep, queue)
#define expect_event(ep, type) expect_event_at(AT, ep, type)
#define expect_no_event(ep) expect_no_event_at(AT, ep)
#define expect_state(ep, state) assert_int_equal(ep_query(ep).qp_state, state)
#define expect_data(ep, offset, length, seed) expect_data_at(AT, ep, offset, length, seed, 0)
#define expect_data_from(ep, offset, length, seed, from) expect_data_at(AT, ep, offset, length, seed, from)
#define expect_zeros(ep, offset, length) expect_data(ep, offset, length, 0)

/* Bytes that come before the payload in a receive buffer. */
size_t headroom(const struct ep *ep);
/* Sends a message and checks it, which shows that the pair works. */
void expect_delivery(struct ep *from, struct ep *to);
/* The same for each way that data takes on RC: small, large, write, read and atomic. */
void expect_all_operations(struct ep *from, struct ep *to);

#endif
