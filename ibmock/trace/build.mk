ibmock_libcore_a_SOURCES += ibmock/trace/events.c ibmock/trace/events.h
ibmock_libcore_a_SOURCES += ibmock/trace/counters.c ibmock/trace/counters.def ibmock/trace/counters.h
ibmock_libcore_a_SOURCES += ibmock/trace/log.c ibmock/trace/log.h
