/* SPDX-License-Identifier: BSD-3-Clause */
/* "ibmock help rules": the grammar, from the parser's own tables. */
#include "cli/cli.h"
#include "fault/rule.h"

#define WIDTH 100
#define INDENT "     "

/* Prints a word of an indented list, and returns the new column. */
static int flow(int column, const char *word)
{
	if (!column || column + strlen(word) >= WIDTH)
		column = printf(column ? "\n" INDENT : INDENT);
	return column + printf(" %s", word);
}

static void print_actions(void)
{
	for (const struct ibmock_action_info *action = ibmock_actions;
	     action < ibmock_actions + IBMOCK_ACTIONS; action++) {
		int column;

		printf("  %s\n" INDENT " %s\n", action->name, action->meaning);
		column = flow(0, "Keys:");
		for (size_t key = 0; key < IBMOCK_RULE_KEYS; key++)
			if (action->keys >> key & 1)
				column = flow(column, ibmock_rule_keys[key].name);
		putchar('\n');
	}
}

static void print_keys(void)
{
	for (const struct ibmock_key_info *key = ibmock_rule_keys; key < ibmock_rule_keys + IBMOCK_RULE_KEYS;
	     key++) {
		int column = 0;

		printf("  %s=%s\n" INDENT " %s\n", key->name, key->form, key->meaning);
		if (key->type != IBMOCK_VALUE_WORD || strstr(key->form, key->words->name))
			continue;
		for (const struct ibmock_word *word = key->words; word->name; word++)
			column = flow(column, word->name);
		putchar('\n');
	}
}

void help_rules(void)
{
	puts("A rule is ACTION key=value ...; ';' or a new line separates rules, and '#' starts a comment.\n"
	     "A RATE is 10 (per million), 250ppm or 0.5%. A TIME has a unit: ns, us, ms, s, m or h.\n\nActions:");
	print_actions();
	puts("\nKeys:");
	print_keys();
}
