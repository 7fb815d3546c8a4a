lib_libibmock_so_SOURCES += ibmock/preload/api.c
