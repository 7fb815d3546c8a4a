/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The side channel between client and server: lines of JSON over a stream socket, which faults on
 * the lanes do not touch. It also holds the verdict, since a failure on one side stops both.
 * Any thread may make any call.
 */
#ifndef PERF_CONTROL_H
#define PERF_CONTROL_H

#include "perf/json.h"
#include "perf/options.h"

#include <pthread.h>
#include <stdatomic.h>

/* Channel 0 belongs to the main thread, channel 1 + n to the n-th flow. */
#define PERF_MAIN_CHANNEL 0

enum perf_stop {
	PERF_STOP_CUT = 1,    /* the flow's connection is lost */
	PERF_STOP_FAILED = 2, /* the run has failed */
};

struct perf_channel {
	atomic_uint stop;	/* bits of enum perf_stop; flows read it in their inner loops */
	atomic_uint heartbeats; /* how often the peer said that it makes progress */
	json_t *inbox;
};

struct perf_control {
	int fd;		  /* -1 in loopback, where a message comes back to its sender */
	const char *peer; /* "client" or "server" */
	pthread_mutex_t lock;
	char *input;
	size_t input_length;
	bool closed;
	bool parted; /* the peer has sent a message marked "last", so it may close */
	enum perf_status status;
	struct perf_why why;
	struct perf_channel channels[1 + PERF_MAX_THREADS];
};

void perf_control_init(struct perf_control *control, int fd, const char *peer);
void perf_control_fini(struct perf_control *control);

/* Takes over the reference to message, an object. */
void perf_control_send(struct perf_control *control, unsigned int channel, json_t *message);

/* Reads what has arrived, without waiting. */
void perf_control_pump(struct perf_control *control);

/* The channel's next message, or NULL if none comes within about wait_ms. */
json_t *perf_control_take(struct perf_control *control, unsigned int channel, int wait_ms);

/* The main channel's next message; NULL, and the run has failed, if the peer is gone or stays silent. */
json_t *perf_control_await(struct perf_control *control, double timeout_s);

/* Sets PERF_STOP_CUT on both sides. */
void perf_control_cut(struct perf_control *control, unsigned int channel);
void perf_control_heartbeat(struct perf_control *control, unsigned int channel);

/* Fails the run on both sides. The first reason stands, unless a later one is wrong data. */
void perf_control_fail(struct perf_control *control, enum perf_status status, const char *format, ...)
	PERF_PRINTF(3);
enum perf_status perf_control_verdict(struct perf_control *control, struct perf_why *why);

#endif
