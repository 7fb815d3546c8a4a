ibmock_libcore_a_SOURCES += ibmock/fault/actions.def ibmock/fault/calls.def ibmock/fault/events.def
ibmock_libcore_a_SOURCES += ibmock/fault/keys.def ibmock/fault/statuses.def
ibmock_libcore_a_SOURCES += ibmock/fault/book.c ibmock/fault/book.h ibmock/fault/decide.c ibmock/fault/decide.h
ibmock_libcore_a_SOURCES += ibmock/fault/chaos.c ibmock/fault/chaos.h
ibmock_libcore_a_SOURCES += ibmock/fault/parse.c ibmock/fault/print.c ibmock/fault/rule.h
ibmock_libcore_a_SOURCES += ibmock/fault/schedule.c ibmock/fault/schedule.h ibmock/fault/source.c
ibmock_libcore_a_SOURCES += ibmock/fault/tables.c ibmock/fault/values.c
