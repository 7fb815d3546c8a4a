/* SPDX-License-Identifier: BSD-3-Clause */
/* Hostile surroundings: no space, no descriptors, damaged files, other users, containers. */
#include <fcntl.h>
#include <grp.h>
#include <limits.h>
#include <sched.h>
#include <signal.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "support/support.h"

#define REFUSED 3 /* a call failed, and the process went on */
#define ALICE 64001
#define BOB 64002

static void *or_leave(void *object)
{
	if (!object)
		_exit(REFUSED);
	return object;
}

/* Makes one of each object, and touches the whole of its queues. */
static void use_the_mock(int fd, void *descriptor_limit)
{
	static char buffer[64];
	rlim_t limit = (uintptr_t)descriptor_limit;
	struct ep ep = { .opts = OPTS(.type = IBV_QPT_UD),
			 .buf = (void *)buffer,
			 .self.addr = (uintptr_t)buffer };

	close(fd);
	require(!limit || !setrlimit(RLIMIT_NOFILE, &(struct rlimit){ limit, limit }));
	ep.context = or_leave(ibv_open_device(*(struct ibv_device **)or_leave(ibv_get_device_list(NULL))));
	ep.pd = or_leave(ibv_alloc_pd(ep.context));
	ep.lkey = ((struct ibv_mr *)or_leave(ibv_reg_mr(ep.pd, buffer, sizeof(buffer), ALL_ACCESS)))->lkey;
	ep.recv_cq = or_leave(
		ibv_create_cq(ep.context, 4000, NULL, or_leave(ibv_create_comp_channel(ep.context)), 0));
	ep.qp = or_leave(ibv_create_qp(ep.pd, &(struct ibv_qp_init_attr){ .send_cq = ep.recv_cq,
									  .recv_cq = ep.recv_cq,
									  .qp_type = IBV_QPT_UD,
									  .cap = { 4000, 4000, 1, 1 } }));
	ep_connect(&ep, (struct address){ .lid = port_attributes(ep.context).lid,
					  .qpn = ep.qp->qp_num,
					  .qkey = TEST_QKEY });
	for (int i = 0; i < 5000; i++) {
		post_recv(&ep, .length = 64);
		post(&ep, SEND, .length = 8);
		expect_ok(&ep, RQ);
		expect_ok(&ep, RQ);
	}
}

/* Gives true if it worked. If not, the process must have said why, and not died of a signal. */
static bool attempt(uintptr_t descriptor_limit, const char *reason)
{
	char text[4096];
	int status = child_capture(use_the_mock, (void *)descriptor_limit, text, sizeof(text));

	if (!status)
		return true;
	if (status != W_EXITCODE(2, 0) && status != W_EXITCODE(REFUSED, 0))
		fail_at(AT, "wait status %#x", status);
	if (!reason || !strstr(text, reason))
		fail_at(AT, "expected %s", reason ?: "success");
	return false;
}

#define expect_working() assert_true(attempt(0, NULL))
#define expect_refusal(reason) assert_false(attempt(0, reason))

static const char *scratch(const char *name)
{
	char *path;

	require(asprintf(&path, "%s/%s.%s", must(getenv("TEST_TMP")), getenv("IBMOCK_FABRIC"), name) > 0);
	require(!mkdir(path, 0755));
	return lasting(path);
}

static const char *own_disk(void)
{
	const char *path = scratch("disk");

	if (!enter_namespaces(0) || mount("tmpfs", path, "tmpfs", 0, "size=32m"))
		skip_case("this user may not mount a tmpfs in a namespace");
	setenv("IBMOCK_DIR", path, 1);
	return path;
}

static void a_read_only_disk(void)
{
	const char *disk = own_disk();

	require(!mount(NULL, disk, NULL, MS_REMOUNT | MS_RDONLY, NULL));
	expect_refusal(strerror(EROFS));
	require(!mount(NULL, disk, NULL, MS_REMOUNT, NULL));
	expect_working();
	require(!mount(NULL, disk, NULL, MS_REMOUNT | MS_RDONLY, NULL));
	expect_refusal(strerror(EROFS));
}

/* Each attempt also meets what the one before it left. */
static void a_disk_of_every_size(void)
{
	const char *disk = own_disk();
	size_t size = 4 * KIB;
	char option[32];

	do {
		size += long_run() || size < 64 * KIB ? 4 * KIB : size / 16;
		require(size < 32 * MIB);
		snprintf(option, sizeof(option), "size=%zu", size);
		require(!mount(NULL, disk, NULL, MS_REMOUNT, option));
	} while (!attempt(0, strerror(ENOSPC)));
	assert_true(size > 64 * KIB);
}

static struct ibv_srq *large_queue(struct ep *ep)
{
	return ibv_create_srq(ep->pd, &(struct ibv_srq_init_attr){ .attr = { 30000, 1 } });
}

static void the_disk_fills_under_a_job(void)
{
	static const char block[4096];
	int ballast = open(own_disk(), O_TMPFILE | O_WRONLY, 0600);
	struct pair p = PAIR(.cq_depth = 2000, .depth = 2000, .channel = true);

	while (write(ballast, block, sizeof(block)) > 0)
		continue;
	assert_int_equal(errno, ENOSPC);
	expect_all_operations(p.a, p.b);
	for (int i = 0; i < 4200; i++)
		expect_delivery(p.b, p.a);
	expect_refused(large_queue(p.a), ENOMEM);
	require(!ftruncate(ballast, 0));
	must(large_queue(p.a));
}

static void every_descriptor_limit(void)
{
	uintptr_t limit = 3;

	while (!attempt(limit, strerror(EMFILE)))
		require(++limit < 32);
	assert_true(limit > 3);
}

static void limit_file_size(rlim_t bytes)
{
	struct rlimit limits;

	require(!getrlimit(RLIMIT_FSIZE, &limits));
	limits.rlim_cur = bytes;
	require(!setrlimit(RLIMIT_FSIZE, &limits));
}

static void join_under_a_file_size_limit(int fd, void *unused)
{
	(void)fd, (void)unused;
	limit_file_size(MIB);
	expect_refused(ibv_get_device_list(NULL), EFBIG);
}

/* Growing a file past it would raise SIGXFSZ. */
static void a_file_size_limit(void)
{
	char text[1024];
	struct ep *ep;

	assert_int_equal(child_capture(join_under_a_file_size_limit, NULL, text, sizeof(text)), 0);
	must(strstr(text, strerror(EFBIG)));
	ep = ep_open(OPTS());
	limit_file_size(MIB);
	expect_refused(large_queue(ep), ENOMEM);
}

static void the_directory_goes_under_a_job(void)
{
	struct pair p = PAIR(.channel = true);

	expect_all_operations(p.a, p.b);
	expect_all_operations(p.b, p.a);
	remove_tree(fabric_path(""));
	assert_int_equal(ibv_req_notify_cq(p.a->recv_cq, 0), 0);
	expect_all_operations(p.b, p.a);
	assert_true(readable(p.a->channel->fd, DEADLINE_MS));
	/* What needs new files may fail, but only with an error. */
	errno = 0;
	require(large_queue(p.a) || errno);
	require(lasting(ibv_create_comp_channel(p.a->context)) || errno);
	expect_working();
	expect_all_operations(p.a, p.b);
	ep_close(p.a);
	ep_close(p.b);
}

static void stay_behind(int fd, void *unused)
{
	struct ep *ep = ep_open(OPTS());
	struct ibv_srq *srq;

	(void)unused;
	meet(fd);
	meet(fd);
	srq = large_queue(ep);

	for (int i = 0; srq && i < 30000; i++)
		require(!ibv_post_srq_recv(srq, &(struct ibv_recv_wr){ 0 }, &(struct ibv_recv_wr *){ 0 }));
	exit(0);
}

/* The first members of both have the same number. */
static void a_removed_fabric_leaves_its_successor_alone(void)
{
	struct child old = child_start(stay_behind, NULL);
	struct pair p;

	meet(old.fd);
	remove_tree(fabric_path(""));
	p.b = ep_open(OPTS(.host = host_start(PROCESS)));
	meet(old.fd);
	child_finish(old);
	p = pair_open(OPTS(), OPTS(.share = p.b));
	expect_all_operations(p.a, p.b);
}

/* Every version's file starts with 8 bytes of magic, the layout's number, and the size. */
static const struct damage {
	const char *name;
	const char *reason; /* while the fabric has members; NULL: not tried then */
	off_t offset;
	size_t length; /* of garbage; 0 cuts the file at the offset */
} damages[] = {
	{ "emptied", NULL, 0, 0 },
	{ "cut short", NULL, 5000, 0 },
	{ "wrong magic", "damaged", 0, 8 },
	{ "another layout", "version", 8, 4 },
	{ "garbage after the header", NULL, 16, 256 * KIB },
	{ "garbage after the first page", NULL, 4096, MIB },
	{ "garbage in the first page", NULL, 512, 3584 },
	{ "garbage in the second half", NULL, MIB / 4, MIB },
};

static void damage_the_file(const struct damage *damage)
{
	static char garbage[MIB];
	int fd = open(fabric_path("fabric"), O_WRONLY);

	pattern_fill(garbage, damage->length, 1);
	require(damage->length ? pwrite(fd, garbage, damage->length, damage->offset) > 0
			       : !ftruncate(fd, damage->offset));
	close(fd);
}

static void a_damaged_fabric_is_refused_or_rebuilt(void)
{
	const struct damage *damage = this_case.row;
	struct ep *member = ep_open(OPTS(.host = host_start(PROCESS)));

	if (damage->reason) {
		damage_the_file(damage);
		expect_refusal(damage->reason);
	}
	child_kill(*member->opts.host);
	damage_the_file(damage);
	expect_working();
}

static const char *user_directory(uid_t user)
{
	static char path[PATH_MAX];

	snprintf(path, sizeof(path), "%s/%u", getenv("IBMOCK_DIR"), user);
	return path;
}

static void links_are_not_followed(void)
{
	const char *target = scratch("target");
	char file[PATH_MAX];

	setenv("IBMOCK_DIR", scratch("dir"), 1);
	require(!chmod(target, 0700) && !symlink(target, user_directory(geteuid())));
	expect_refusal(user_directory(geteuid()));
	require(!unlink(user_directory(geteuid())) && !mkdir(user_directory(geteuid()), 0700));
	require(!symlink(target, fabric_path("")));
	expect_refusal(fabric_path(""));
	require(!unlink(fabric_path("")) && !mkdir(fabric_path(""), 0700));
	snprintf(file, sizeof(file), "%s/file", target);
	require(!symlink(file, fabric_path("fabric")));
	attempt(0, fabric_path(""));
	assert_int_equal(tree_usage(target).files, 1);
}

static void a_directory_that_others_can_enter_is_refused(void)
{
	setenv("IBMOCK_DIR", scratch("dir"), 1);
	require(!mkdir(user_directory(geteuid()), 0700) && !chmod(user_directory(geteuid()), 0777));
	expect_refusal(user_directory(geteuid()));
}

static void become(void *user)
{
	uid_t id = (uintptr_t)user;

	if (setgroups(0, NULL) || setgid(id) || setuid(id))
		skip_case("needs root, to act as other users");
	/* As after a login; changing user clears both. */
	prctl(PR_SET_DUMPABLE, 1);
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	umask(077);
}

/* A directory like /tmp, in which IBMOCK_DIR is yet to be made. */
static void share_a_directory(void)
{
	const char *shared = scratch("shared");

	if (chown(shared, ALICE, ALICE))
		skip_case("needs root, to act as other users");
	require(!chown(shared, 0, 0) && !chmod(shared, 01777));
	/* Others may be unable to reach TEST_TMP, so it is shown to them elsewhere. */
	if (!enter_namespaces(0) || mount(shared, "/tmp", NULL, MS_BIND, NULL))
		skip_case("this user may not mount in a namespace");
	setenv("IBMOCK_DIR", "/tmp/ibmock", 1);
}

static void look_into_alices(struct ep *ep, void *unused)
{
	(void)ep, (void)unused;
	assert_int_equal(open(user_directory(ALICE), O_RDONLY), -1);
	assert_int_equal(errno, EACCES);
}

static void two_users_have_a_fabric_each(void)
{
	struct ep *alice, *bob;
	struct pair p;

	share_a_directory();
	bob = ep_open(OPTS(.host = host_start_with(become, (void *)BOB)));
	alice = ep_open(OPTS(.host = host_start_with(become, (void *)ALICE)));
	ep_call(bob, look_into_alices, NULL, 0);
	ep_connect(alice, bob->self);
	ep_connect(bob, alice->self);
	post_recv(alice, .length = 8);
	post(bob, SEND, .length = 8);
	expect_no_wc(alice, RQ);
	child_stop(*bob->opts.host);
	p = pair_open(OPTS(.share = alice), OPTS(.host = host_start_with(become, (void *)ALICE)));
	expect_all_operations(p.a, p.b);
	child_kill(*bob->opts.host);
}

static void a_directory_of_another_user_is_refused(void)
{
	share_a_directory();
	require(!mkdir("/tmp/ibmock", 0) && !chmod("/tmp/ibmock", 01777));
	require(!mkdir(user_directory(0), 0700) && !chown(user_directory(0), BOB, BOB));
	expect_refusal(user_directory(0));
	assert_int_equal(tree_usage(user_directory(0)).files, 1);
}

/* Returns as process 1 of new namespaces, with the fabrics mounted at a path of its own. */
static void enter_container(void *mount_point)
{
	int status;
	pid_t pid;

	if (!enter_namespaces(CLONE_NEWPID | CLONE_NEWNET | CLONE_NEWIPC) ||
	    mount(getenv("IBMOCK_DIR"), mount_point, NULL, MS_BIND, NULL) ||
	    mount("tmpfs", getenv("IBMOCK_DIR"), "tmpfs", 0, NULL))
		_exit(REFUSED);
	pid = fork();
	if (pid)
		_exit(waitpid(pid, &status, 0) == pid && !status ? 0 : REFUSED);
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	if (mount("proc", "/proc", "proc", 0, NULL))
		_exit(REFUSED);
	setenv("IBMOCK_DIR", mount_point, 1);
}

static void try_container(int fd, void *mount_point)
{
	(void)fd;
	enter_container(mount_point);
}

static void containers_talk(void)
{
	void *first = (void *)scratch("first"), *second = (void *)scratch("second");
	struct ibv_wc wc;
	struct pair p, outside;

	setenv("IBMOCK_DIR", scratch("dir"), 1);
	if (child_wait(child_start(try_container, first)))
		skip_case("this user may not make PID, mount and network namespaces");
	p = pair_open(OPTS(.host = host_start_with(enter_container, first), .timeout = 8),
		      OPTS(.host = host_start_with(enter_container, second)));
	expect_all_operations(p.a, p.b);
	expect_all_operations(p.b, p.a);
	outside = pair_open(OPTS(), OPTS(.share = p.a));
	expect_all_operations(outside.a, outside.b);
	expect_all_operations(outside.b, outside.a);

	/* Process 1 follows the one that was killed a moment later. */
	child_kill(*p.b->opts.host);
	do {
		post(p.a, RDMA_WRITE, .length = 8);
		require(wait_wc(p.a, SQ, &wc, DEADLINE_MS));
	} while (wc.status == IBV_WC_SUCCESS);
	assert_int_equal(wc.status, IBV_WC_RETRY_EXC_ERR);
}

static void seccomp_refuses_process_vm(void)
{
	struct pair p;

	refuse_process_vm();
	p = PAIR();
	/* The way into a peer is opened when the QPs connect, so the peer need not run afterwards. */
	if (this_case.peer == PROCESS) {
		child_stop(*p.b->opts.host);
		post(p.a, RDMA_WRITE, .length = 64 * KIB);
		expect_ok(p.a, SQ);
		kill(p.b->opts.host->pid, SIGCONT);
	}
	expect_all_operations(p.a, p.b);
	expect_all_operations(p.b, p.a);
}

static void seccomp_does_not_lose_the_first_datagram(void)
{
	struct pair p;

	refuse_process_vm();
	p = PAIR();
	fill(p.a, 0, 4 * KIB, 1);
	post_recv(p.b, .length = 8 * KIB);
	post(p.a, SEND, .length = 4 * KIB);
	expect_ok(p.b, RQ);
	expect_data(p.b, headroom(p.b), 4 * KIB, 1);
}

static const struct test_case cases[] = {
	CASE(a_read_only_disk),
	CASE(a_disk_of_every_size),
	CASE(the_disk_fills_under_a_job, BOTH),
	CASE(every_descriptor_limit),
	CASE(a_file_size_limit),
	CASE(the_directory_goes_under_a_job, BOTH),
	CASE(a_removed_fabric_leaves_its_successor_alone),
	CASE(a_damaged_fabric_is_refused_or_rebuilt, ROWS(damages)),
	CASE(links_are_not_followed),
	CASE(a_directory_that_others_can_enter_is_refused),
	CASE(two_users_have_a_fabric_each),
	CASE(a_directory_of_another_user_is_refused),
	CASE(containers_talk),
	CASE(seccomp_refuses_process_vm, BOTH),
	CASE(seccomp_does_not_lose_the_first_datagram, .on = UC | UD, .peer = PROCESS),
};

RUN_CASES(cases)
