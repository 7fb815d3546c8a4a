/* SPDX-License-Identifier: BSD-3-Clause */
/* Sorts what arrives on the side channel into the channels' inboxes, and acts on events at once. */
#include "perf/control.h"

#include <errno.h>
#include <poll.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

/* Above the longest batch line in hexadecimal; untouched pages cost nothing. */
#define MAX_LINE (32 << 20)

void perf_control_init(struct perf_control *control, int fd, const char *peer)
{
	*control = (struct perf_control){ .fd = fd, .peer = peer, .input = perf_must(malloc(MAX_LINE)) };
	pthread_mutex_init(&control->lock, NULL);
	for (size_t i = 0; i < PERF_COUNT(control->channels); i++)
		control->channels[i].inbox = perf_must(json_array());
}

void perf_control_fini(struct perf_control *control)
{
	for (size_t i = 0; i < PERF_COUNT(control->channels); i++)
		json_decref(control->channels[i].inbox);
	pthread_mutex_destroy(&control->lock);
	free(control->input);
	if (control->fd >= 0)
		close(control->fd);
}

/* Needs the lock. Returns whether this became the verdict. */
static bool record_failure(struct perf_control *control, enum perf_status status, const char *side,
			   const char *text)
{
	if (control->status && (control->status == PERF_WRONG_DATA || status != PERF_WRONG_DATA))
		return false;
	control->status = status;
	perf_why_set(&control->why, "%s%s%s", side, *side ? ": " : "", text);
	for (size_t i = 0; i < PERF_COUNT(control->channels); i++)
		control->channels[i].stop |= PERF_STOP_FAILED;
	return true;
}

/* Needs the lock. */
static void hang_up(struct perf_control *control, const char *reason)
{
	control->closed = true;
	if (!control->parted)
		record_failure(control, PERF_TRANSPORT, control->peer, reason);
}

/* Needs the lock. */
static void dispatch(struct perf_control *control, json_t *message)
{
	const char *event = perf_json_string(message, "event");
	uint64_t index = perf_json_number(message, "channel"), status = perf_json_number(message, "status");

	if (!json_object_get(message, "channel") || index >= PERF_COUNT(control->channels))
		hang_up(control, "does not speak this program's protocol");
	else if (!strcmp(event, "cut"))
		control->channels[index].stop |= PERF_STOP_CUT;
	else if (!strcmp(event, "heartbeat"))
		control->channels[index].heartbeats++;
	else if (!strcmp(event, "failed"))
		record_failure(control, status && status < PERF_TRANSPORT ? status : PERF_TRANSPORT,
			       control->peer, perf_json_string(message, "why"));
	else
		json_array_append(control->channels[index].inbox, message);
	control->parted |= json_is_true(json_object_get(message, "last"));
	json_decref(message);
}

/* Needs the lock. A write error is left for the reader to find, after the peer's last words. */
static void write_line(struct perf_control *control, const json_t *message)
{
	size_t length = json_dumpb(message, NULL, 0, JSON_COMPACT);
	char *line = perf_must(malloc(length + 1));

	json_dumpb(message, line, length, JSON_COMPACT);
	line[length++] = '\n';
	for (size_t at = 0; at < length;) {
		ssize_t sent = send(control->fd, line + at, length - at, MSG_NOSIGNAL);

		if (sent < 0 && errno != EINTR)
			break;
		at += sent < 0 ? 0 : sent;
	}
	free(line);
}

void perf_control_send(struct perf_control *control, unsigned int channel, json_t *message)
{
	json_object_set_new(perf_must(message), "channel", json_integer(channel));
	pthread_mutex_lock(&control->lock);
	if (control->fd >= 0)
		write_line(control, message);
	else if (!json_object_get(message, "event"))
		json_array_append(control->channels[channel].inbox, message);
	json_decref(message);
	pthread_mutex_unlock(&control->lock);
}

/* Needs the lock. Handles the lines that the newest bytes of input complete. */
static void split_input(struct perf_control *control, size_t fresh)
{
	char *line = control->input, *from = line + control->input_length, *end = from + fresh, *newline;

	while (!control->closed && (newline = memchr(from, '\n', end - from))) {
		dispatch(control, json_loadb(line, newline - line, 0, NULL));
		line = from = newline + 1;
	}
	control->input_length = end - line;
	if (line != control->input)
		memmove(control->input, line, control->input_length);
	if (control->input_length == MAX_LINE || (control->input_length && *control->input != '{'))
		dispatch(control, NULL);
}

void perf_control_pump(struct perf_control *control)
{
	pthread_mutex_lock(&control->lock);
	while (control->fd >= 0 && !control->closed) {
		ssize_t got = recv(control->fd, control->input + control->input_length,
				   MAX_LINE - control->input_length, MSG_DONTWAIT);

		if (got > 0)
			split_input(control, got);
		else if (got < 0 && (errno == EAGAIN || errno == EINTR))
			break;
		else
			hang_up(control, "ended before the run was over");
	}
	pthread_mutex_unlock(&control->lock);
}

static json_t *pop(struct perf_control *control, unsigned int channel, bool *closed)
{
	json_t *inbox = control->channels[channel].inbox, *message;

	perf_control_pump(control);
	pthread_mutex_lock(&control->lock);
	message = json_incref(json_array_get(inbox, 0));
	json_array_remove(inbox, 0);
	*closed = control->closed;
	pthread_mutex_unlock(&control->lock);
	return message;
}

static json_t *take(struct perf_control *control, unsigned int channel, int wait_ms, bool *closed)
{
	json_t *message = pop(control, channel, closed);

	if (message || *closed || !wait_ms)
		return message;
	poll(&(struct pollfd){ .fd = control->fd, .events = POLLIN }, 1, wait_ms);
	return pop(control, channel, closed);
}

json_t *perf_control_take(struct perf_control *control, unsigned int channel, int wait_ms)
{
	bool closed;

	return take(control, channel, wait_ms, &closed);
}

json_t *perf_control_await(struct perf_control *control, double timeout_s)
{
	double deadline = perf_seconds() + timeout_s;
	bool closed = false;

	while (!closed) {
		json_t *message = take(control, PERF_MAIN_CHANNEL, 50, &closed);

		if (message)
			return message;
		if (perf_seconds() > deadline) {
			perf_control_fail(control, PERF_TRANSPORT, "the %s said nothing for %g s",
					  control->peer, timeout_s);
			break;
		}
	}
	return NULL;
}

void perf_control_cut(struct perf_control *control, unsigned int channel)
{
	if (!atomic_fetch_or(&control->channels[channel].stop, PERF_STOP_CUT))
		perf_control_send(control, channel, json_pack("{ss}", "event", "cut"));
}

void perf_control_heartbeat(struct perf_control *control, unsigned int channel)
{
	perf_control_send(control, channel, json_pack("{ss}", "event", "heartbeat"));
}

void perf_control_fail(struct perf_control *control, enum perf_status status, const char *format, ...)
{
	struct perf_why why;
	va_list args;
	bool first;

	va_start(args, format);
	vsnprintf(why.text, sizeof(why.text), format, args);
	va_end(args);
	pthread_mutex_lock(&control->lock);
	first = record_failure(control, status, "", why.text);
	pthread_mutex_unlock(&control->lock);
	if (first)
		perf_control_send(control, PERF_MAIN_CHANNEL,
				  json_pack("{ss si so}", "event", "failed", "status", status, "why",
					    perf_json_text(why.text)));
}

enum perf_status perf_control_verdict(struct perf_control *control, struct perf_why *why)
{
	enum perf_status status;

	pthread_mutex_lock(&control->lock);
	status = control->status;
	if (why)
		*why = control->why;
	pthread_mutex_unlock(&control->lock);
	return status;
}
