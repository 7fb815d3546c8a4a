ibmock_libcore_a_SOURCES += ibmock/trace/events.c ibmock/trace/events.h
