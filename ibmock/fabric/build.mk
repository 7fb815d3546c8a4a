ibmock_libcore_a_SOURCES += ibmock/fabric/sysfs.c ibmock/fabric/sysfs.h
