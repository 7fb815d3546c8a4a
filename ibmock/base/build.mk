noinst_LIBRARIES += ibmock/liblaunch.a
ibmock_liblaunch_a_SOURCES = ibmock/base/launch.c ibmock/base/launch.h
