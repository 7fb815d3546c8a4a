ibmock_libcore_a_SOURCES += ibmock/cm/cm.h ibmock/cm/address.c ibmock/cm/address.h ibmock/cm/binding.c \
	ibmock/cm/channel.c ibmock/cm/channel.h ibmock/cm/command.c ibmock/cm/connect.c ibmock/cm/id.c \
	ibmock/cm/id.h ibmock/cm/multicast.c ibmock/cm/path.c ibmock/cm/resolve.c ibmock/cm/wire.c ibmock/cm/wire.h
