// SPDX-License-Identifier: BSD-3-Clause
#pragma GCC visibility push(default)
#include "ibmock.h"
#pragma GCC visibility pop

const char *ibmock_version(void)
{
	return PACKAGE_VERSION;
}
