/* SPDX-License-Identifier: BSD-3-Clause */
/* The arithmetic behind the table, with the definitions that ucx_perftest uses. */
#include "perf/meter.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

static struct perf_mark mark_now(const struct perf_meter *meter)
{
	return (struct perf_mark){ perf_ticks(), perf_meter_done(meter), perf_seconds() };
}

static double to_seconds(const struct perf_meter *meter, uint64_t ticks)
{
	struct perf_mark now = mark_now(meter);

	return (double)ticks * (now.seconds - meter->origin.seconds) /
	       (double)MAX(now.ticks - meter->origin.ticks, 1);
}

void perf_meter_open(struct perf_meter *meter)
{
	meter->origin = mark_now(meter);
	meter->last_tick = meter->origin.ticks;
}

void perf_meter_start(struct perf_meter *meter)
{
	meter->start = meter->previous = meter->end = mark_now(meter);
	meter->last_tick = meter->start.ticks;
	meter->sample_count = 0;
}

void perf_meter_stop(struct perf_meter *meter)
{
	meter->end = mark_now(meter);
}

static int compare_ticks(const void *a, const void *b)
{
	uint64_t left = *(const uint64_t *)a, right = *(const uint64_t *)b;

	return (left > right) - (left < right);
}

static uint64_t percentile(const struct perf_meter *meter, double rank)
{
	size_t count = MIN(meter->sample_count, PERF_SAMPLES);
	uint64_t sorted[PERF_SAMPLES];

	if (!count)
		return 0;
	memcpy(sorted, meter->samples, count * sizeof(*sorted));
	qsort(sorted, count, sizeof(*sorted), compare_ticks);
	return sorted[(size_t)((double)(count - 1) * rank / 100)];
}

static struct perf_rates rates(const struct perf_mark *from, const struct perf_mark *to, double hops,
			       uint64_t size)
{
	double messages = (double)(to->done - from->done) * hops, seconds = to->seconds - from->seconds;

	if (messages == 0 || seconds <= 0)
		return (struct perf_rates){ 0 };
	return (struct perf_rates){ seconds * 1e6 / messages, messages * (double)size / seconds / 0x1p20,
				    messages / seconds };
}

void perf_meter_figures(struct perf_meter *meter, const struct perf_options *options,
			struct perf_figures *figures)
{
	double hops = options->test->pattern == PERF_PINGPONG ? 2 : 1;

	figures->iterations = meter->end.done - meter->start.done;
	figures->percentile_us = to_seconds(meter, percentile(meter, options->percentile)) * 1e6 / hops;
	figures->overall = rates(&meter->start, &meter->end, hops, options->size);
	figures->recent = rates(&meter->previous, &meter->end, hops, options->size);
	if (meter->previous.done == meter->end.done)
		figures->recent = figures->overall;
	meter->previous = meter->end;
}

double perf_meter_longest_s(const struct perf_meter *meter)
{
	return to_seconds(meter, meter->longest_gap);
}
