ibmock_libcore_a_SOURCES += ibmock/hca/tap.c ibmock/hca/tap.h
ibmock_libcore_a_SOURCES += ibmock/hca/inject.c ibmock/hca/inject_call.c ibmock/hca/inject_event.c
ibmock_libcore_a_SOURCES += ibmock/hca/inject_route.c ibmock/hca/injector.h
