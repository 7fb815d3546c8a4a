ibmock_libcore_a_SOURCES += ibmock/hca/tap.c ibmock/hca/tap.h
