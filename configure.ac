AC_PREREQ([2.69])
AC_INIT([ibmock], [0.1.0])
AC_CONFIG_SRCDIR([ibmock/ibmock.h])
AC_CONFIG_AUX_DIR([build-aux])
AC_CONFIG_HEADERS([config.h])
AM_INIT_AUTOMAKE([foreign subdir-objects tar-ustar -Wall -Wno-portability])
AM_SILENT_RULES([yes])

AC_USE_SYSTEM_EXTENSIONS
AC_PROG_CC
AM_PROG_AS
: "${AR_FLAGS=cr}" "${ARFLAGS=cr}"
AC_SUBST([ARFLAGS])
AM_PROG_AR
AC_PROG_RANLIB
AC_PROG_SED
PKG_PROG_PKG_CONFIG
PKG_INSTALLDIR

dnl The library uses only the headers of these. Linking libibverbs would make the system's copy win
dnl over the one that a program brings with it.
PKG_CHECK_MODULES([VERBS], [libibverbs])
PKG_CHECK_MODULES([RDMACM], [librdmacm])
PKG_CHECK_MODULES([NL], [libnl-route-3.0])

AC_ARG_ENABLE([cli], [AS_HELP_STRING([--disable-cli], [do not build the ibmock command])], [], [enable_cli=yes])
AS_IF([test "$enable_cli" = yes], [
	PKG_CHECK_MODULES([JSON], [jansson])
	PKG_CHECK_MODULES([XML], [libxml-2.0])
])
AM_CONDITIONAL([HAVE_CLI], [test "$enable_cli" = yes])

PKG_CHECK_MODULES([CMOCKA], [cmocka], [have_cmocka=yes], [have_cmocka=no])
AM_CONDITIONAL([HAVE_CMOCKA], [test "$have_cmocka" = yes])

PKG_CHECK_MODULES([OFI], [libfabric], [have_ofi=yes], [have_ofi=no])
AM_CONDITIONAL([HAVE_OFI], [test "$have_ofi" = yes])

AC_ARG_WITH([ucx],
	[AS_HELP_STRING([--with-ucx=PREFIX], [build perftest against the UCX in PREFIX; --without-ucx leaves it out])],
	[], [with_ucx=check])
AS_CASE([$with_ucx],
	[no], [have_ucx=no],
	[check], [PKG_CHECK_MODULES([UCX], [ucx], [have_ucx=yes], [have_ucx=no])],
	[yes], [PKG_CHECK_MODULES([UCX], [ucx], [have_ucx=yes])],
	[AS_IF([test -f "$with_ucx/include/ucp/api/ucp.h"], [], [AC_MSG_ERROR([no UCX headers under $with_ucx])])
	 UCX_CFLAGS="-idirafter $with_ucx/include -isystem \$(top_builddir)/ucx-include"
	 UCX_LIBS="$with_ucx/lib/libucp.so $with_ucx/lib/libuct.so $with_ucx/lib/libucs.so -Wl,-rpath,$with_ucx/lib"
	 dnl The prefix may hold other packages too; only UCX's headers may shadow the system's.
	 mkdir -p ucx-include
	 for part in ucp uct ucs ucm; do ln -sfn "$with_ucx/include/$part" "ucx-include/$part"; done
	 have_ucx=yes])
AS_IF([test "$have_ucx" = yes && test "$enable_cli" != yes], [PKG_CHECK_MODULES([JSON], [jansson])])
AM_CONDITIONAL([HAVE_UCX], [test "$have_ucx" = yes])

AC_ARG_ENABLE([werror], [AS_HELP_STRING([--enable-werror], [treat warnings as errors])])
AS_IF([test "$enable_werror" = yes], [AC_SUBST([WERROR], [-Werror])])

AC_ARG_ENABLE([sanitizers],
	[AS_HELP_STRING([--enable-sanitizers=LIST], [build with -fsanitize=LIST: address,undefined or thread])],
	[], [enable_sanitizers=no])
AS_IF([test "$enable_sanitizers" != no], [
	AC_SUBST([SANITIZERS], [$enable_sanitizers])
	AC_SUBST([SANITIZE], ["-fsanitize=$enable_sanitizers -fno-sanitize-recover=all -fno-omit-frame-pointer"])
])

AC_CONFIG_FILES([Makefile ibmock.pc:ibmock/ibmock.pc.in])
AC_OUTPUT

AC_MSG_NOTICE([
  ibmock $PACKAGE_VERSION
    prefix:      $prefix
    command:     $enable_cli
    perftest:    $have_ucx
    C tests:     $have_cmocka
    sanitizers:  $enable_sanitizers])
