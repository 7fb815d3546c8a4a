// SPDX-License-Identifier: BSD-3-Clause
/*
 * The way into a peer's memory. process_vm_writev() is the fastest, but Yama, seccomp and PID
 * namespaces refuse it. The peer then hands over its own /proc/self/mem, through a socket in the
 * fabric's directory, which only its user can enter.
 */
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include "base/system.h"
#include "fabric/memory.h"
#include "trace/log.h"

#define ANSWER_MS 20
#define BOX "box.%u" /* the socket at which the member in this slot awaits an answer */

struct letter {
	struct msghdr header;
	struct iovec text;
	uint32_t id; /* of the member whose memory the descriptor opens */
	_Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(int))];
};

static struct ibmock_lock asking;

static void letter_init(struct letter *letter, uint32_t id)
{
	*letter = (struct letter){ .text = { &letter->id, sizeof(id) }, .id = id };
	letter->header.msg_iov = &letter->text;
	letter->header.msg_iovlen = 1;
	letter->header.msg_control = letter->control;
	letter->header.msg_controllen = sizeof(letter->control);
}

/* The fabric's own path can be too long for a socket address. Returns the directory's descriptor. */
static int box_address(uint32_t slot, struct sockaddr_un *address)
{
	int dir = open(ibmock_fabric_path, O_PATH | O_DIRECTORY | O_CLOEXEC);

	address->sun_family = AF_UNIX;
	snprintf(address->sun_path, sizeof(address->sun_path), "/proc/self/fd/%d/" BOX, dir, slot);
	return dir;
}

static void close_all(const int *fds, size_t count)
{
	for (size_t i = 0; i < count; i++)
		if (fds[i] >= 0)
			close(fds[i]);
}

static void answer(uint32_t slot)
{
	struct sockaddr_un address;
	int fds[] = { open("/proc/self/mem", O_RDWR | O_CLOEXEC),
		      socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0), box_address(slot, &address) };
	struct letter letter;
	struct cmsghdr *rights;

	letter_init(&letter, ibmock_home->id);
	letter.header.msg_name = &address;
	letter.header.msg_namelen = sizeof(address);
	rights = CMSG_FIRSTHDR(&letter.header);
	rights->cmsg_len = CMSG_LEN(sizeof(int));
	rights->cmsg_level = SOL_SOCKET;
	rights->cmsg_type = SCM_RIGHTS;
	memcpy(CMSG_DATA(rights), &fds[0], sizeof(int));
	if (fds[0] < 0 || fds[1] < 0 || fds[2] < 0)
		ibmock_warn("cannot give a peer access to this process's memory: %s", strerror(errno));
	else
		sendmsg(fds[1], &letter.header, MSG_DONTWAIT | MSG_NOSIGNAL);
	close_all(fds, ARRAY_SIZE(fds));
}

void ibmock_memory_serve(void)
{
	for (uint32_t word = 0; word < ARRAY_SIZE(ibmock_home->memory_wanted); word++)
		if (atomic_load(&ibmock_home->memory_wanted[word]))
			for (uint64_t bits = atomic_exchange(&ibmock_home->memory_wanted[word], 0); bits;
			     bits &= bits - 1)
				answer(word * 64 + __builtin_ctzll(bits));
}

static void receive(struct ibmock_peer *peer, int box)
{
	struct letter letter;
	struct stat status;
	int fd;

	letter_init(&letter, 0);
	if (poll(&(struct pollfd){ .fd = box, .events = POLLIN }, 1, ANSWER_MS) != 1 ||
	    recvmsg(box, &letter.header, MSG_CMSG_CLOEXEC) < 0 || !CMSG_FIRSTHDR(&letter.header))
		return;
	memcpy(&fd, CMSG_DATA(CMSG_FIRSTHDR(&letter.header)), sizeof(fd));
	if (letter.id != peer->id || fstat(fd, &status)) {
		close(fd);
		return;
	}
	peer->memory_fd = fd;
	peer->memory_inode = status.st_ino;
	store_release(&peer->way, IBMOCK_WAY_FILE);
}

static void ask(struct ibmock_peer *peer)
{
	UNCANCELLABLE;
	uint32_t slot = IBMOCK_SLOT(ibmock_home->id);
	struct sockaddr_un address;
	int fds[] = { socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0), box_address(slot, &address) };

	unlink(address.sun_path);
	if (fds[0] < 0 || fds[1] < 0 || bind(fds[0], (struct sockaddr *)&address, sizeof(address))) {
		ibmock_warn("cannot ask process %s for access to its memory: %s", peer->home->name,
			    strerror(errno));
	} else {
		atomic_fetch_or(&peer->home->memory_wanted[slot / 64], 1ULL << slot % 64);
		ibmock_member_wake(peer->id);
		receive(peer, fds[0]);
		unlink(address.sun_path);
	}
	close_all(fds, ARRAY_SIZE(fds));
}

static bool kernel_allows(const struct ibmock_peer *peer)
{
	uint32_t id = 0;
	struct iovec local = { &id, sizeof(id) },
		     remote = { (void *)(uintptr_t)peer->home->address, sizeof(id) };

	return peer->home->pid_namespace == ibmock_home->pid_namespace &&
	       process_vm_readv(peer->home->pid, &local, 1, &remote, 1, 0) == sizeof(id) && id == peer->id;
}

void ibmock_memory_open(struct ibmock_peer *peer)
{
	if (peer->self || load_acquire(&peer->way) >= IBMOCK_WAY_KERNEL)
		return;
	ibmock_lock(&asking);
	if (load_relaxed(&peer->way) == IBMOCK_WAY_UNKNOWN && kernel_allows(peer))
		store_release(&peer->way, IBMOCK_WAY_KERNEL);
	else if (load_relaxed(&peer->way) < IBMOCK_WAY_KERNEL)
		ask(peer);
	ibmock_unlock(&asking);
}

bool ibmock_memory_file_intact(const struct ibmock_peer *peer)
{
	struct stat status;

	return !fstat(peer->memory_fd, &status) && status.st_ino == peer->memory_inode && !status.st_size;
}

void ibmock_memory_close(struct ibmock_peer *peer)
{
	UNCANCELLABLE;

	if (atomic_exchange(&peer->way, IBMOCK_WAY_UNKNOWN) == IBMOCK_WAY_FILE &&
	    ibmock_memory_file_intact(peer))
		close(peer->memory_fd);
}

void ibmock_memory_reclaim(uint32_t id)
{
	char path[300];

	snprintf(path, sizeof(path), "%s/" BOX, ibmock_fabric_path, IBMOCK_SLOT(id));
	unlink(path);
}

void ibmock_memory_forked(void)
{
	asking = (struct ibmock_lock){ .held = false };
}
