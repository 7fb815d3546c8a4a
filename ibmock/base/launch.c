// SPDX-License-Identifier: BSD-3-Clause
#include "base/launch.h"

#include <errno.h>
#include <libgen.h>
#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define LIBRARY "libibmock.so"

static bool find_library(char found[PATH_MAX])
{
	char program[PATH_MAX], beside[PATH_MAX + sizeof("/../lib/" LIBRARY)];

	if (realpath("/proc/self/exe", program)) {
		snprintf(beside, sizeof(beside), "%s/../lib/" LIBRARY, dirname(program));
		if (realpath(beside, found))
			return true;
	}
	return realpath(IBMOCK_LIBDIR "/" LIBRARY, found);
}

/* Sets a search list to "first:second", leaving out a part that is NULL or empty. */
static int set_list(const char *name, const char *first, const char *second)
{
	char *list;
	int err;

	first = first ? first : "";
	second = second ? second : "";
	if (asprintf(&list, "%s%s%s", first, *first && *second ? ":" : "", second) < 0)
		return ENOMEM;
	err = setenv(name, list, 1) ? errno : 0;
	free(list);
	return err;
}

int ibmock_launch_preload(void)
{
	const char *preload = getenv("LD_PRELOAD");
	char path[PATH_MAX];
	int err;

	if (preload && strstr(preload, LIBRARY))
		return 0;
	if (!find_library(path)) {
		fprintf(stderr, "%s: " LIBRARY " is neither in ../lib beside the program nor in %s\n",
			program_invocation_short_name, IBMOCK_LIBDIR);
		return ENOENT;
	}
	/* gcc's AddressSanitizer would refuse to start behind any preloaded library. */
	err = set_list("ASAN_OPTIONS", "verify_asan_link_order=0", getenv("ASAN_OPTIONS"));
	if (err)
		return err;
	if (!strchr(path, ' '))
		return set_list("LD_PRELOAD", preload, path);

	/* The loader splits LD_PRELOAD at spaces, but not its search path. */
	err = set_list("LD_LIBRARY_PATH", dirname(path), getenv("LD_LIBRARY_PATH"));
	return err ? err : set_list("LD_PRELOAD", preload, LIBRARY);
}
