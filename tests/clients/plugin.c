// SPDX-License-Identifier: BSD-3-Clause
/* A library with a scope of its own, for lookup.c. */
#include <dlfcn.h>

void *plugin_looks_up(void *handle, const char *name);
int ibv_fork_init(void);

void *plugin_looks_up(void *handle, const char *name)
{
	/* Keeps the call from becoming a jump, which would make the program the caller. */
	void *volatile found = dlsym(handle, name);

	return found;
}

/* A wrapper that happens to have a verb's name. */
int ibv_fork_init(void)
{
	return 0;
}
