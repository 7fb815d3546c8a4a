lib_libibmock_so_SOURCES += ibmock/preload/api.c ibmock/preload/api_fault.c
lib_libibmock_so_SOURCES += ibmock/preload/real.c ibmock/preload/real.h
lib_libibmock_so_SOURCES += ibmock/preload/ucma.c ibmock/preload/ucma.h
lib_libibmock_so_SOURCES += ibmock/preload/dlsym.c ibmock/preload/efadv.c ibmock/preload/paths.c
