// SPDX-License-Identifier: BSD-3-Clause
/* The commands status and stats. Their tables are made from the JSON that --json prints. */
#include <string.h>
#include <unistd.h>

#include "cli/options.h"
#include "cli/printable.h"
#include "cli/survey.h"
#include "cli/table.h"
#include "fabric/fabric.h"
#include "fabric/peer.h"

#define DEFAULT_INTERVAL_NS NS_PER_S

static json_t *field(const json_t *object, const char *key)
{
	return json_object_get(object, key);
}

static json_t *rows_of(const json_t *items, json_t *(*make_row)(const json_t *item))
{
	json_t *rows = json_array(), *item;
	size_t index;

	json_array_foreach(items, index, item)
		json_array_append_new(rows, make_row(item));
	return rows;
}

static json_t *device_row(const json_t *device)
{
	return json_pack("{sO sO sO sO sO sO}", "device", field(device, "name"), "kind",
			 field(device, "kind"), "port", field(device, "port"), "lid", field(device, "lid"),
			 "address", field(device, "address"), "netdev", field(device, "netdev"));
}

static json_t *process_row(const json_t *process)
{
	struct phrase ports = { "" };
	const char *device;
	json_t *state;

	json_object_foreach(field(process, "ports"), device, state)
		if (strcmp(json_string_value(state), "up") != 0)
			ports = phrase("%s, %s %s", ports.text, device, json_string_value(state));
	return json_pack("{sO sO sO sO ss}", "process", field(process, "name"), "pid", field(process, "pid"),
			 "program", field(process, "program"), "state", field(process, "state"), "ports",
			 *ports.text ? ports.text + 2 : "all up");
}

static json_t *qp_row(const json_t *qp)
{
	const json_t *peer = field(qp, "peer");
	const char *process = text_of(peer, "process"), *device = text_of(peer, "device");
	struct phrase where = phrase("%s/%" JSON_INTEGER_FORMAT " (%s)", device ? device : "?",
				     number_of(peer, "qpn"), process ? process : "gone");

	return json_pack("{sO sO sO sO sO ss? sO sO sO}", "qp", field(qp, "qpn"), "process",
			 field(qp, "process"), "device", field(qp, "device"), "type", field(qp, "type"),
			 "state", field(qp, "state"), "peer", json_is_object(peer) ? where.text : NULL,
			 "sends", field(qp, "sends_outstanding"), "receives", field(qp, "receives_posted"),
			 "waiting for", field(qp, "waiting_for"));
}

static json_t *rule_row(const json_t *rule)
{
	struct phrase fabric = phrase("fabric, id %" JSON_INTEGER_FORMAT, number_of(rule, "id"));
	const char *process = text_of(rule, "process");

	return json_pack("{sO ss sO}", "fired", field(rule, "fired"), "of", process ? process : fabric.text,
			 "rule", field(rule, "rule"));
}

static void print_json(const json_t *json, size_t flags)
{
	json_dumpf(json, stdout, flags | JSON_REAL_PRECISION(10));
	putchar('\n');
}

int command_status(int argc, char **argv)
{
	struct options options = { 0 };
	int status = options_parse(&options, FOR_STATUS, argc, argv);
	json_t *survey;

	if (status || observe_fabric())
		return STATUS_TROUBLE;
	survey = allocated(survey_status());
	if (options.json) {
		print_json(survey, JSON_INDENT(2));
	} else {
		printf("Fabric %s%s\n", text_of(survey, "fabric"),
		       json_array_size(field(survey, "processes")) ? "" : " has no process.");
		table_print(rows_of(field(survey, "devices"), device_row));
		table_print(rows_of(field(survey, "processes"), process_row));
		table_print(rows_of(field(survey, "qps"), qp_row));
		table_print(rows_of(field(survey, "rules"), rule_row));
	}
	json_decref(survey);
	return 0;
}

/* With rates, they take the place of the traffic's totals. */
static json_t *with_counters(json_t *row, const json_t *item)
{
	const char *name;
	json_t *value;

	json_object_foreach(field(item, "counters"), name, value) {
		const json_t *rate = field(field(item, "rates"), name);

		if (rate && strstr(name, "_bytes"))
			json_object_set_new(row, phrase("%s/s", name).text,
					    json_string(phrase_si(json_real_value(rate), "B").text));
		else if (rate && strstr(name, "_packets"))
			json_object_set_new(row, phrase("%s/s", name).text,
					    json_integer((json_int_t)json_real_value(rate)));
		else
			json_object_set(row, name, value);
	}
	return row;
}

static json_t *port_counts_row(const json_t *port)
{
	return with_counters(json_pack("{sO}", "port", field(port, "device")), port);
}

static json_t *qp_counts_row(const json_t *qp)
{
	return with_counters(json_pack("{sO sO sO sO}", "qp", field(qp, "qpn"), "process",
				       field(qp, "process"), "device", field(qp, "device"), "type",
				       field(qp, "type")),
			     qp);
}

/* The rarer counters get a column only if some row has a count. */
static void print_counts(json_t *rows)
{
	for (unsigned int counter = IBMOCK_FAULTS + 1; counter < IBMOCK_COUNTERS; counter++) {
		bool counted = false;
		size_t index;
		json_t *row;

		json_array_foreach(rows, index, row)
			counted |= number_of(row, ibmock_counter_names[counter]) != 0;
		if (!counted)
			json_object_del(json_array_get(rows, 0), ibmock_counter_names[counter]);
	}
	table_print(rows);
}

static void print_stats(const json_t *survey)
{
	printf("Fabric %s\n", text_of(survey, "fabric"));
	print_counts(rows_of(field(survey, "ports"), port_counts_row));
	print_counts(rows_of(field(survey, "qps"), qp_counts_row));
	table_print(rows_of(field(survey, "rules"), rule_row));
}

/* A QP's number may have gone to another since the last look. */
static struct phrase identity(const json_t *item)
{
	return phrase("%s %lld %lld %lld", text_of(item, "device"), number_of(item, "qpn"),
		      number_of(item, "pid"), number_of(item, "index"));
}

/* earlier holds the counters of the last look, by identity, and later gets this one's. */
static void add_rates(json_t *items, const json_t *earlier, json_t *later, double seconds)
{
	json_t *item, *value;
	const char *name;
	size_t index;

	json_array_foreach(items, index, item) {
		const json_t *before = field(earlier, identity(item).text);
		json_t *rates = json_object();

		json_object_foreach(field(item, "counters"), name, value) {
			json_int_t gain = json_integer_value(value) - number_of(before, name);

			json_object_set_new(rates, name, json_real(earlier && gain > 0 ? gain / seconds : 0));
		}
		json_object_set_new(item, "rates", rates);
		json_object_set(later, identity(item).text, field(item, "counters"));
	}
}

/* Attaches afresh for each look, since the fabric may be made anew meanwhile. */
static int watch(const struct options *options)
{
	uint64_t interval_ns = options->interval_ns ? options->interval_ns : DEFAULT_INTERVAL_NS, last_ns = 0;
	json_t *earlier = NULL;
	int status = 0;

	for (uint64_t look = 1; !status; look++) {
		json_t *survey = allocated(survey_stats()), *later = json_object();
		struct timespec pause = to_timespec(interval_ns);
		uint64_t time_ns = now_ns();

		add_rates(field(survey, "ports"), earlier, later, (double)(time_ns - last_ns) / NS_PER_S);
		add_rates(field(survey, "qps"), earlier, later, (double)(time_ns - last_ns) / NS_PER_S);
		json_decref(earlier);
		earlier = later;
		last_ns = time_ns;
		if (options->json) {
			print_json(survey, JSON_COMPACT);
		} else {
			fputs(isatty(STDOUT_FILENO) ? "\033[H\033[J" : look > 1 ? "\n" : "", stdout);
			print_stats(survey);
		}
		json_decref(survey);
		if (fflush(stdout) || look == options->count)
			break;
		ibmock_peers_forget();
		ibmock_fabric_detach();
		nanosleep(&pause, NULL);
		if (ibmock_fabric_attach(IBMOCK_AS_OBSERVER))
			status = trouble("%s", ibmock_reason());
	}
	json_decref(earlier);
	return status;
}

int command_stats(int argc, char **argv)
{
	struct options options = { 0 };
	int status = options_parse(&options, FOR_STATS, argc, argv);
	json_t *survey;

	if (status || observe_fabric())
		return STATUS_TROUBLE;
	if (options.watch || options.interval_ns || options.count)
		return watch(&options);
	survey = allocated(survey_stats());
	if (options.json)
		print_json(survey, JSON_INDENT(2));
	else
		print_stats(survey);
	json_decref(survey);
	return 0;
}
