/* SPDX-License-Identifier: BSD-3-Clause */
/* The commands that change a running fabric: port, fault and reset. */
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>

#include "cli/job.h"
#include "fabric/rules.h"

static int status_of(int err)
{
	return err ? trouble("%s", ibmock_reason()) : 0;
}

int command_port(int argc, char **argv)
{
	bool down = argc == 3 && !strcasecmp(argv[2], "down");

	if (argc != 3 || (!down && strcasecmp(argv[2], "up") != 0))
		return misused(argv[0], "expected a device, then down or up");
	return observe_fabric() ? STATUS_TROUBLE : status_of(ibmock_rules_switch_port(argv[1], down));
}

/* The rule may come as one word or as several. Prints the id of each. */
static int add_rules(char **words)
{
	unsigned int count = 0;
	uint64_t first;
	size_t size;
	char *text;
	FILE *joined = allocated(open_memstream(&text, &size));
	int err;

	for (; *words; words++)
		fprintf(joined, "%s%s", *words, words[1] ? " " : "");
	fclose(joined);
	err = ibmock_rules_add(text, &first, &count);
	free(text);
	for (unsigned int i = 0; !err && i < count; i++)
		printf("%" PRIu64 "\n", first + i);
	return err;
}

static void print_rule(const struct ibmock_rule *rule, uint64_t id, uint64_t fired, void *headed)
{
	char text[IBMOCK_RULE_SIZE];

	if (!*(bool *)headed)
		printf("%-5s %10s  %s\n", "ID", "FIRED", "RULE");
	*(bool *)headed = true;
	ibmock_rule_print(text, rule);
	printf("%-5" PRIu64 " %10" PRIu64 "  %s\n", id, fired, text);
}

static int list_rules(UNUSED char **words)
{
	ibmock_rules_list(print_rule, &(bool){ false });
	return 0;
}

static int delete_rule(char **words)
{
	uint64_t id;

	if (!ibmock_parse_number(*words, &id))
		return ibmock_because(EINVAL, "'%s' is no rule's id; ibmock fault list shows them", *words);
	return ibmock_rules_delete(id);
}

static int clear_rules(UNUSED char **words)
{
	return ibmock_rules_clear();
}

int command_fault(int argc, char **argv)
{
	static const struct {
		const char *name;
		int least, most;
		int (*run)(char **words);
	} verbs[] = {
		{ "add", 1, INT_MAX, add_rules },
		{ "list", 0, 0, list_rules },
		{ "del", 1, 1, delete_rule },
		{ "clear", 0, 0, clear_rules },
	};

	for (size_t i = 0; argc > 1 && i < ARRAY_SIZE(verbs); i++) {
		if (strcmp(argv[1], verbs[i].name) != 0)
			continue;
		if (argc - 2 < verbs[i].least || argc - 2 > verbs[i].most)
			return misused(argv[0], "wrong number of arguments for %s", argv[1]);
		return observe_fabric() ? STATUS_TROUBLE : status_of(verbs[i].run(argv + 2));
	}
	return misused(argv[0], "expected add, list, del or clear");
}

int command_reset(int argc, char **argv)
{
	if (argc > 1)
		return misused(argv[0], "reset takes no arguments");
	if (observe_fabric())
		return STATUS_TROUBLE;
	jobs_sweep();
	return status_of(ibmock_rules_reset());
}
