// SPDX-License-Identifier: BSD-3-Clause
/* Address handles, and the network header that a datagram's receiver sees. */
#include <errno.h>
#include <netinet/ip.h>
#include <stdlib.h>
#include <string.h>

#include "hca/hca.h"

#define IPV4_AT (IBMOCK_GRH_SIZE - sizeof(struct iphdr))
#define NEXT_HEADER_IBA 0x1b
#define UDP_SIZE 8
#define TRANSPORT_HEADERS (12 + 8 + 4) /* BTH, DETH and ICRC */

static int check_global(const struct ibmock_hca *hca, const struct ibv_global_route *grh, const char *call)
{
	const union ibv_gid *source;

	if (grh->sgid_index >= hca->profile->port.gid_tbl_len)
		return ibmock_refuse(EINVAL, "%s: sgid_index %u is past the %d entries of %s", call,
				     grh->sgid_index, hca->profile->port.gid_tbl_len, hca->ibv.name);
	source = &hca->shared->gids[grh->sgid_index].gid;
	if (ibmock_gid_empty(source))
		return ibmock_refuse(ENODATA, "%s: GID %u of %s is empty", call, grh->sgid_index,
				     hca->ibv.name);
	if (hca->shared->kind == IBMOCK_ROCE && !ibmock_gid_multicast(&grh->dgid) &&
	    ibmock_gid_is_ipv4(source) != ibmock_gid_is_ipv4(&grh->dgid))
		return ibmock_refuse(EINVAL,
				     "%s: one of GID %u and the destination GID is IPv4, the other IPv6",
				     call, grh->sgid_index);
	return 0;
}

int ibmock_address_init(struct ibmock_address *address, struct ibmock_hca *hca,
			const struct ibv_ah_attr *attr, const char *call)
{
	static uint64_t last_serial;
	int err;

	if (attr->port_num != 1)
		return ibmock_refuse(EINVAL, "%s: port_num of the address is %u; %s has only port 1", call,
				     attr->port_num, hca->ibv.name);
	if (!attr->is_global && hca->shared->kind != IBMOCK_IB)
		return ibmock_refuse(EINVAL, "%s: an address on %s (%s) needs is_global and a GID", call,
				     hca->ibv.name, ibmock_kind_name(hca->shared->kind));
	err = attr->is_global ? check_global(hca, &attr->grh, call) : 0;
	if (!err)
		*address = (struct ibmock_address){ *attr, ++last_serial,
						    ibmock_device_resolve(hca->index, attr) };
	return err;
}

int ibmock_ah_create(struct ibmock_pd *pd, const struct ibv_ah_attr *attr, struct ibmock_ah **made)
{
	struct ibmock_hca *hca = to_context(pd->ibv.context)->hca;
	struct ibmock_address address;
	int err = ibmock_address_init(&address, hca, attr, "ibv_create_ah");
	struct ibmock_ah *ah;

	if (!err && hca->shared->kind == IBMOCK_EFA && address.device < 0)
		err = ibmock_refuse(EINVAL, "ibv_create_ah: no efa device has the destination GID");
	ah = err ? NULL : ibmock_new(struct ibmock_ah, pd->ibv.context, IBMOCK_AH, &err);
	if (!ah)
		return err;
	ah->ibv.context = pd->ibv.context;
	ah->ibv.pd = &pd->ibv;
	ah->address = address;
	pd->owned.users++;
	*made = ah;
	return 0;
}

int ibmock_ah_destroy(struct ibmock_ah *ah)
{
	to_pd(ah->ibv.pd)->owned.users--;
	ibmock_disown(ah->ibv.context, IBMOCK_AH, &ah->owned);
	free(ah);
	return 0;
}

static uint16_t checksum(const struct iphdr *ip)
{
	uint16_t words[sizeof(*ip) / 2];
	uint32_t sum = 0;

	memcpy(words, ip, sizeof(words));
	for (size_t i = 0; i < ARRAY_SIZE(words); i++)
		sum += words[i];
	sum = (sum & 0xffff) + (sum >> 16);
	return ~(sum + (sum >> 16));
}

void ibmock_grh_build(void *grh, const struct ibmock_hca *from, const struct ibv_ah_attr *to, uint32_t length)
{
	const union ibv_gid *source = &from->shared->gids[to->grh.sgid_index].gid;
	bool roce = from->shared->kind == IBMOCK_ROCE;

	length = align_up(length, 4) + TRANSPORT_HEADERS + (roce ? UDP_SIZE : 0);
	if (roce && ibmock_gid_is_ipv4(source)) {
		struct iphdr ip = { .version = 4,
				    .ihl = sizeof(ip) / 4,
				    .tos = to->grh.traffic_class,
				    .tot_len = htobe16(length + sizeof(ip)),
				    .frag_off = htobe16(IP_DF),
				    .ttl = to->grh.hop_limit,
				    .protocol = IPPROTO_UDP };

		memcpy(&ip.saddr, &source->raw[12], sizeof(ip.saddr));
		memcpy(&ip.daddr, &to->grh.dgid.raw[12], sizeof(ip.daddr));
		ip.check = checksum(&ip);
		memset(grh, 0, IPV4_AT);
		memcpy((char *)grh + IPV4_AT, &ip, sizeof(ip));
	} else {
		struct ibv_grh header = { .version_tclass_flow =
						  htobe32(6U << 28 | to->grh.traffic_class << 20 |
							  (to->grh.flow_label & 0xfffff)),
					  .paylen = htobe16(length),
					  .next_hdr = roce ? IPPROTO_UDP : NEXT_HEADER_IBA,
					  .hop_limit = to->grh.hop_limit,
					  .sgid = *source,
					  .dgid = to->grh.dgid };

		memcpy(grh, &header, sizeof(header));
	}
}

static union ibv_gid gid_of_ipv4(__be32 address)
{
	return (union ibv_gid){ .global.interface_id = htobe64(0xffffULL << 32 | be32toh(address)) };
}

/* The entry that a reply comes from: the one addressed, or for a group any of the right family. */
static int reply_index(const struct ibmock_hca *hca, const union ibv_gid *addressed,
		       const union ibv_gid *sender)
{
	for (int i = 0; ibmock_gid_multicast(addressed) && i < IBMOCK_MAX_GIDS; i++)
		if (ibmock_gid_is_ipv4(&hca->shared->gids[i].gid) == ibmock_gid_is_ipv4(sender))
			return i;
	return ibmock_gid_index(hca->index, addressed);
}

int ibmock_address_from_wc(struct ibmock_hca *hca, const struct ibv_wc *wc, const void *grh,
			   struct ibv_ah_attr *attr)
{
	struct ibv_grh header;
	struct iphdr ip;
	uint32_t flow;
	int index;

	*attr = (struct ibv_ah_attr){
		.dlid = wc->slid, .sl = wc->sl, .src_path_bits = wc->dlid_path_bits, .port_num = 1
	};
	if (!(wc->wc_flags & IBV_WC_GRH))
		return 0;
	memcpy(&header, grh, sizeof(header));
	memcpy(&ip, (const char *)grh + IPV4_AT, sizeof(ip));
	flow = be32toh(header.version_tclass_flow);
	if (flow >> 28 != 6) {
		flow = ip.tos << 20;
		header.sgid = gid_of_ipv4(ip.saddr);
		header.dgid = gid_of_ipv4(ip.daddr);
	}
	index = reply_index(hca, &header.dgid, &header.sgid);
	if (index < 0)
		return ibmock_refuse(ENOENT, "the GRH is not addressed to a GID of %s", hca->ibv.name);
	attr->is_global = 1;
	attr->grh = (struct ibv_global_route){ .dgid = header.sgid,
					       .flow_label = flow & 0xfffff,
					       .sgid_index = index,
					       .hop_limit = 0xff,
					       .traffic_class = flow >> 20 };
	return 0;
}
