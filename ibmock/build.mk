include_HEADERS = ibmock/ibmock.h
pkgconfig_DATA = ibmock.pc

# Everything below the exported entry points; the command and the unit tests link it too.
noinst_LIBRARIES += ibmock/libcore.a
ibmock_libcore_a_SOURCES =

# Built as a program: a preloaded library needs none of libtool's versioning.
preloadexecdir = $(libdir)
preloadexec_PROGRAMS = lib/libibmock.so
lib_libibmock_so_SOURCES =
lib_libibmock_so_LDADD = ibmock/libcore.a -ldl
lib_libibmock_so_LDFLAGS = $(AM_LDFLAGS) -shared -Wl,-soname,libibmock.so -Wl,-z,nodelete

include ibmock/base/build.mk
include ibmock/trace/build.mk
include ibmock/fault/build.mk
include ibmock/fabric/build.mk
include ibmock/hca/build.mk
include ibmock/cm/build.mk
include ibmock/preload/build.mk
include ibmock/cli/build.mk
