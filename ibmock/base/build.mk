noinst_LIBRARIES += ibmock/liblaunch.a
ibmock_liblaunch_a_SOURCES = ibmock/base/launch.c ibmock/base/launch.h
ibmock_libcore_a_SOURCES += ibmock/base/config.c ibmock/base/config.h ibmock/base/list.h
ibmock_libcore_a_SOURCES += ibmock/base/lock.c ibmock/base/lock.h ibmock/base/options.def
ibmock_libcore_a_SOURCES += ibmock/base/system.h ibmock/base/util.h
