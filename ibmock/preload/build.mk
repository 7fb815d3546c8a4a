lib_libibmock_so_SOURCES += ibmock/preload/api.c ibmock/preload/api_fault.c
lib_libibmock_so_SOURCES += ibmock/preload/real.c ibmock/preload/real.h
lib_libibmock_so_SOURCES += ibmock/preload/ucma.c ibmock/preload/ucma.h
lib_libibmock_so_SOURCES += ibmock/preload/buffer.c ibmock/preload/dlsym.c ibmock/preload/efadv.c ibmock/preload/paths.c
lib_libibmock_so_SOURCES += ibmock/preload/address.c ibmock/preload/cq.c ibmock/preload/device.c
lib_libibmock_so_SOURCES += ibmock/preload/entry.c ibmock/preload/entry.h ibmock/preload/memory.c
lib_libibmock_so_SOURCES += ibmock/preload/qp.c ibmock/preload/query.c ibmock/preload/srq.c
lib_libibmock_so_SOURCES += ibmock/preload/unsupported.c ibmock/preload/unsupported.h ibmock/preload/wr.c
