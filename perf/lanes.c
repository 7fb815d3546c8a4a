/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * A new UCX context lists only the ports that are up, but a lane can also be dead with its port up.
 * So a reconnect uses one device on each side, and the pairs take turns, the longest unused first.
 */
#include "perf/lanes.h"

#include "perf/link.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define RETRY_US 20000

/* UCP before 1.14 tells the names of lanes and devices only as text for people. */
struct listing {
	FILE *stream;
	char *text;
	size_t length;
};

static FILE *open_listing(struct listing *listing)
{
	listing->stream = perf_must(open_memstream(&listing->text, &listing->length));
	return listing->stream;
}

/* Closes the listing and returns, once each, what format captures from its lines. */
static json_t *scan_listing(struct listing *listing, const char *format, bool strip_path)
{
	json_t *names = perf_must(json_array());
	char name[PERF_DEVICE_NAME], *state;

	fclose(listing->stream);
	for (char *line = strtok_r(listing->text, "\n", &state); line; line = strtok_r(NULL, "\n", &state)) {
		json_t *found;

		if (sscanf(line, format, name) != 1)
			continue;
		if (strip_path && strrchr(name, '.'))
			*strrchr(name, '.') = '\0';
		found = json_pack("[o]", perf_json_text(name));
		perf_json_unite(names, found);
		json_decref(found);
	}
	free(listing->text);
	return names;
}

json_t *perf_lanes_in_use(const struct perf_flow *flow)
{
	struct listing listing;

	/* "#   lane[0]:  0:rc_verbs/mock0:1.0 md[0] ...", where ".0" is the path. */
	ucp_ep_print_info(flow->link.ep, open_listing(&listing));
	return scan_listing(&listing, "# lane[%*d]: %*d:%79s", true);
}

static json_t *devices_up(const struct perf_flow *flow)
{
	ucp_context_h context;
	struct listing listing;
	json_t *devices;

	if (perf_link_context(flow, NULL, &context) != UCS_OK)
		return perf_must(json_array());
	/* "#   resource 1  :  md 1  dev 1  flags -- rc_verbs/mock0:1" */
	ucp_context_print_info(context, open_listing(&listing));
	ucp_cleanup(context);
	devices = scan_listing(&listing, "# resource %*[^/]/%79s", false);
	for (size_t i = json_array_size(devices); i-- > 0;)
		if (!strncmp(json_string_value(json_array_get(devices, i)), "memory", strlen("memory")))
			json_array_remove(devices, i);
	return devices;
}

struct pairing {
	const char *client, *server;
	char name[2 * PERF_DEVICE_NAME];
};

static struct pairing pair_up(const char *client, const char *server)
{
	struct pairing pairing = { client ? client : "", server ? server : "", "" };

	snprintf(pairing.name, sizeof(pairing.name), "%s %s", pairing.client, pairing.server);
	return pairing;
}

static void mark(struct perf_flow *flow, const struct pairing *pairing)
{
	json_object_set_new(flow->lane_turns, pairing->name, json_integer((json_int_t)++flow->turn));
}

void perf_lanes_mark_tried(struct perf_flow *flow, const char *lane)
{
	const char *device = lane && strchr(lane, '/') ? strchr(lane, '/') + 1 : "";
	struct pairing pairing = pair_up(device, device);

	mark(flow, &pairing);
}

/* Devices of the same name are taken to share a lane. Others are paired only when there are none such. */
static bool best_pairing(const struct perf_flow *flow, const json_t *client, const json_t *server,
			 struct pairing *best)
{
	uint64_t best_rank = UINT64_MAX;

	for (size_t i = 0; i < json_array_size(client); i++) {
		for (size_t j = 0; j < json_array_size(server); j++) {
			struct pairing pairing = pair_up(json_string_value(json_array_get(client, i)),
							 json_string_value(json_array_get(server, j)));
			uint64_t rank = perf_json_number(flow->lane_turns, pairing.name);

			if (strcmp(pairing.client, pairing.server) != 0)
				rank += flow->turn + 1;
			if (rank < best_rank) {
				best_rank = rank;
				*best = pairing;
			}
		}
	}
	return best_rank != UINT64_MAX;
}

bool perf_lanes_choose(struct perf_flow *flow, char device[PERF_DEVICE_NAME])
{
	for (*device = '\0'; !*device && !perf_flow_failed(flow);) {
		json_t *mine = devices_up(flow), *theirs;
		struct pairing pairing;

		/* The client decides, since only its record of turns counts. */
		perf_flow_exchange(flow, json_pack("{so}", "devices", json_deep_copy(mine)), false);
		theirs = json_object_get(flow->reply, "devices");
		if (flow->client && best_pairing(flow, mine, theirs, &pairing)) {
			mark(flow, &pairing);
			snprintf(device, PERF_DEVICE_NAME, "%s", pairing.client);
			perf_flow_exchange(flow, json_pack("{ss}", "device", pairing.server), false);
		} else {
			perf_flow_exchange(flow, json_object(), false);
			snprintf(device, PERF_DEVICE_NAME, "%s", perf_json_string(flow->reply, "device"));
		}
		json_decref(mine);
		if (!*device)
			usleep(RETRY_US);
	}
	return !perf_flow_failed(flow);
}
