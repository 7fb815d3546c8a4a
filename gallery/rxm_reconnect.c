/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * A correct libfabric program that meets the bug of libfabric pull request 8858. It sends numbered
 * messages over verbs;ofi_rxm and repeats one that fails. After a QP error RXM has to connect afresh;
 * without the fix it keeps the dead connection, and every later send fails too.
 */
#include <rdma/fabric.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_errno.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define MESSAGES 20
#define MOST_FAILURES 100
#define PAUSE_US 10000
#define PATIENCE_S 60

#define check(call) check_result(call, #call)

struct side {
	struct fid_cq *cq;
	struct fid_ep *ep;
	fi_addr_t address;
};

static struct side sender, receiver;
static struct fi_info *info;
static struct fid_domain *domain;
static struct fid_av *av;
static int inbox, last_received = -1;
static time_t deadline;

static void check_result(ssize_t result, const char *what)
{
	if (result >= 0)
		return;
	fprintf(stderr, "%s: %s\n", what, fi_strerror((int)-result));
	exit(2);
}

static void open_side(struct side *side)
{
	char name[128];

	check(fi_cq_open(domain, &(struct fi_cq_attr){ .format = FI_CQ_FORMAT_CONTEXT }, &side->cq, NULL));
	check(fi_endpoint(domain, info, &side->ep, NULL));
	check(fi_ep_bind(side->ep, &av->fid, 0));
	check(fi_ep_bind(side->ep, &side->cq->fid, FI_TRANSMIT | FI_RECV));
	check(fi_enable(side->ep));
	check(fi_getname(&side->ep->fid, name, &(size_t){ sizeof(name) }));
	check(fi_av_insert(av, name, 1, &side->address, 0, NULL));
}

/* 1 for a completion, -1 for a failed one, 0 for none. */
static int poll_side(struct side *side)
{
	struct fi_cq_entry entry;
	ssize_t result = fi_cq_read(side->cq, &entry, 1);

	check_result(time(NULL) < deadline ? 0 : -FI_ETIMEDOUT, "no progress");
	if (result != -FI_EAVAIL)
		return result > 0;
	check(fi_cq_readerr(side->cq, &(struct fi_cq_err_entry){ 0 }, 0));
	return -1;
}

static void post_receive(void)
{
	check(fi_recv(receiver.ep, &inbox, sizeof(inbox), NULL, FI_ADDR_UNSPEC, NULL));
}

static int progress(void)
{
	int result = poll_side(&receiver);

	if (result > 0)
		last_received = inbox;
	if (result)
		post_receive();
	return poll_side(&sender);
}

static bool try_send(int number)
{
	ssize_t result;

	while ((result = fi_send(sender.ep, &number, sizeof(number), NULL, receiver.address, NULL)) ==
	       -FI_EAGAIN)
		progress();
	while (!result)
		result = progress();
	return result > 0;
}

int main(void)
{
	struct fi_info *hints = fi_allocinfo();
	struct fid_fabric *fabric;
	int failures = 0;

	deadline = time(NULL) + PATIENCE_S;
	hints->caps = FI_MSG;
	hints->ep_attr->type = FI_EP_RDM;
	hints->domain_attr->mr_mode = FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY;
	hints->fabric_attr->prov_name = strdup("verbs;ofi_rxm");
	check(fi_getinfo(FI_VERSION(1, 9), "127.0.0.1", NULL, FI_SOURCE, hints, &info));
	printf("libfabric %u.%u\n", FI_MAJOR(fi_version()), FI_MINOR(fi_version()));
	check(fi_fabric(info->fabric_attr, &fabric, NULL));
	check(fi_domain(fabric, info, &domain, NULL));
	check(fi_av_open(domain, &(struct fi_av_attr){ .type = FI_AV_TABLE }, &av, NULL));
	open_side(&sender);
	open_side(&receiver);
	post_receive();

	for (int number = 0; number < MESSAGES; number++) {
		for (; !try_send(number); usleep(PAUSE_US)) {
			if (++failures < MOST_FAILURES)
				continue;
			printf("message %d failed %d times: the connection stays dead\n", number, failures);
			return 1;
		}
		while (last_received != number)
			progress();
	}
	printf("%d messages arrived, after %d failed sends\n", MESSAGES, failures);
	return 0;
}
