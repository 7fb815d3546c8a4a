/* SPDX-License-Identifier: BSD-3-Clause */
/* Times the iterations of one flow, and turns the times into the figures of a table row. */
#ifndef PERF_METER_H
#define PERF_METER_H

#include "perf/options.h"

#include <stdatomic.h>

/* The percentile is taken over this many last iterations, as in ucx_perftest. */
#define PERF_SAMPLES 2048

struct perf_figures {
	uint64_t iterations;
	double percentile_us;
	/* Since the previous row, and since the start. */
	struct perf_rates {
		double latency_us, mib_per_s, messages_per_s;
	} recent, overall;
};

struct perf_mark {
	uint64_t ticks, done;
	double seconds;
};

struct perf_meter {
	atomic_uint_least64_t done; /* iterations so far, each counted once; the watchdog reads it */
	atomic_bool row_due;	    /* the watchdog sets it once a second */
	uint64_t last_tick, longest_gap, sample_count;
	struct perf_mark origin, start, previous, end;
	uint64_t samples[PERF_SAMPLES];
};

/* A counter that is cheaper to read than the clock. Its rate is found by comparing the two. */
static inline uint64_t perf_ticks(void)
{
#if defined(__x86_64__)
	return __builtin_ia32_rdtsc();
#else
	return (uint64_t)(perf_seconds() * 1e9);
#endif
}

static inline uint64_t perf_meter_done(const struct perf_meter *meter)
{
	return atomic_load_explicit(&meter->done, memory_order_relaxed);
}

/* Ends a stretch of waiting. Returns whether it was the longest so far. */
static inline bool perf_meter_gap(struct perf_meter *meter, uint64_t *gap)
{
	uint64_t now = perf_ticks();

	*gap = now > meter->last_tick ? now - meter->last_tick : 0;
	meter->last_tick = now;
	if (*gap <= meter->longest_gap)
		return false;
	meter->longest_gap = *gap;
	return true;
}

/* Counts iteration seq, unless it is a repeat. Returns whether it is timed, and took longer than any before.
 */
static inline bool perf_meter_count(struct perf_meter *meter, uint64_t seq, bool timed)
{
	if (seq < perf_meter_done(meter))
		return false;
	atomic_store_explicit(&meter->done, seq + 1, memory_order_relaxed);
	return timed && perf_meter_gap(meter, &meter->samples[meter->sample_count++ % PERF_SAMPLES]);
}

/* Before the first iteration, and before the first one that is measured. */
void perf_meter_open(struct perf_meter *meter);
void perf_meter_start(struct perf_meter *meter);

/* Ends the measured time here; a later call moves the end on. */
void perf_meter_stop(struct perf_meter *meter);

/* The figures up to the last perf_meter_stop(). The next row's recent figures start there. */
void perf_meter_figures(struct perf_meter *meter, const struct perf_options *options,
			struct perf_figures *figures);

double perf_meter_longest_s(const struct perf_meter *meter);

#endif
