// SPDX-License-Identifier: BSD-3-Clause
/* Address handles. */
#include <string.h>

#include "preload/entry.h"

#define NO_VLAN 0xffff

IBMOCK_EXPORT struct ibv_ah *ibv_create_ah(struct ibv_pd *pd, struct ibv_ah_attr *attr)
{
	struct ibmock_ah *ah = NULL;
	int err = ibmock_enter_pd(__func__, pd);

	return ibmock_exit_with(err ? err : ibmock_ah_create(to_pd(pd), attr, &ah), &ah->ibv);
}

IBMOCK_EXPORT int ibv_destroy_ah(struct ibv_ah *ah)
{
	return IBMOCK_DESTROY(__func__, to_ah(ah), ibmock_ah_destroy);
}

IBMOCK_EXPORT int ibv_init_ah_from_wc(struct ibv_context *context, uint8_t port, struct ibv_wc *wc,
				      struct ibv_grh *grh, struct ibv_ah_attr *attr)
{
	int err = port == 1 ? ibmock_address_from_wc(to_context(context)->hca, wc, grh, attr)
			    : ibmock_refuse(EINVAL, "%s: there is no port %u", __func__, port);

	if (err)
		errno = err;
	return err ? -1 : 0;
}

IBMOCK_EXPORT struct ibv_ah *ibv_create_ah_from_wc(struct ibv_pd *pd, struct ibv_wc *wc, struct ibv_grh *grh,
						   uint8_t port)
{
	struct ibv_ah_attr attr;

	return ibv_init_ah_from_wc(pd->context, port, wc, grh, &attr) ? NULL : ibv_create_ah(pd, &attr);
}

/* A device's MAC address is the two ends of its GUID. */
IBMOCK_EXPORT int ibv_resolve_eth_l2_from_gid(struct ibv_context *context, struct ibv_ah_attr *attr,
					      uint8_t mac[ETHERNET_LL_SIZE], uint16_t *vlan)
{
	const struct ibmock_hca *hca = to_context(context)->hca;
	int device =
		hca->shared->kind == IBMOCK_ROCE ? ibmock_device_resolve(hca->index, attr) : IBMOCK_NO_DEVICE;
	const char *guid;

	if (device < 0)
		return ibmock_refuse(-EHOSTUNREACH, "%s: no RoCE device has the GID", __func__);
	guid = (const char *)&ibmock_fabric->devices[device].guid;
	memcpy(mac, guid, 3);
	memcpy(mac + 3, guid + 5, 3);
	if (vlan)
		*vlan = NO_VLAN;
	return 0;
}
