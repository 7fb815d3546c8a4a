// SPDX-License-Identifier: BSD-3-Clause
/* Event channels: their descriptors, and the look-up that the write() hook relies on. */
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cm/channel.h"
#include "fabric/service.h"

#define CHAINS 256

_Atomic unsigned int ibmock_cm_channel_count;
struct list ibmock_cm_channels = LIST_INIT(ibmock_cm_channels);

/* Chains only grow, so a reader needs no lock. */
static struct ibmock_cm_channel *_Atomic chains[CHAINS];
static _Atomic uint64_t socket_filesystem;

static struct ibmock_cm_channel *search(ino_t chain, ino_t inode)
{
	struct ibmock_cm_channel *channel = load_acquire(&chains[chain % CHAINS]);

	while (channel && load_acquire(&channel->inode) != inode)
		channel = channel->next;
	return channel;
}

struct ibmock_cm_channel *ibmock_cm_channel_find(dev_t filesystem, ino_t inode)
{
	return inode && filesystem == load_relaxed(&socket_filesystem) ? search(inode, inode) : NULL;
}

bool ibmock_cm_channel_is(dev_t filesystem, ino_t inode)
{
	return ibmock_cm_channel_find(filesystem, inode);
}

struct ibmock_cm_channel *ibmock_cm_channel_of(int fd)
{
	struct stat status;

	return fstat(fd, &status) ? NULL : ibmock_cm_channel_find(status.st_dev, status.st_ino);
}

static struct ibmock_cm_channel *allocate(ino_t inode)
{
	struct ibmock_cm_channel *channel = search(inode, 0);

	if (!channel && (channel = calloc(1, sizeof(*channel)))) {
		channel->next = load_relaxed(&chains[inode % CHAINS]);
		store_release(&chains[inode % CHAINS], channel);
	}
	return channel;
}

int ibmock_cm_channel_create(int flags, int *fd)
{
	struct ibmock_cm_channel *channel;
	struct stat user, bell;
	int ends[2];

	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | (flags & O_NONBLOCK ? SOCK_NONBLOCK : 0), 0,
		       ends))
		return errno;
	if (fstat(ends[0], &user) || fstat(ends[1], &bell) || !(channel = allocate(user.st_ino))) {
		close(ends[0]);
		close(ends[1]);
		return ENOMEM;
	}
	if (!(flags & O_CLOEXEC))
		fcntl(ends[0], F_SETFD, 0);
	channel->bell = ends[1];
	channel->bell_inode = bell.st_ino;
	channel->pid = getpid();
	channel->generation = ibmock_generation;
	list_init(&channel->events);
	list_init(&channel->ids);
	list_append(&ibmock_cm_channels, &channel->link);
	store_relaxed(&socket_filesystem, user.st_dev);
	store_release(&channel->inode, user.st_ino);
	ibmock_cm_channel_count++;
	*fd = ends[0];
	return 0;
}

/* A program may close descriptors that it does not know of, and get the number for one of its own. */
static bool bell_intact(const struct ibmock_cm_channel *channel)
{
	struct stat status;

	return !fstat(channel->bell, &status) && S_ISSOCK(status.st_mode) &&
	       status.st_ino == channel->bell_inode;
}

void ibmock_cm_channel_destroy(struct ibmock_cm_channel *channel)
{
	if (bell_intact(channel))
		close(channel->bell);
	list_remove(&channel->link);
	store_release(&channel->inode, 0);
	ibmock_cm_channel_count--;
}

bool ibmock_cm_channel_abandoned(const struct ibmock_cm_channel *channel)
{
	struct pollfd bell = { .fd = channel->bell };

	return !bell_intact(channel) || poll(&bell, 1, 0) > 0;
}

/* One byte for each event, so that edge-triggered epoll hears of each. A full socket is readable too. */
void ibmock_cm_channel_push(struct ibmock_cm_channel *channel, struct ibmock_cm_event *event)
{
	list_append(&channel->events, &event->link);
	if (bell_intact(channel))
		send(channel->bell, "", 1, MSG_DONTWAIT | MSG_NOSIGNAL);
}

void ibmock_cm_channel_settle(const struct ibmock_cm_channel *channel, int fd)
{
	char bytes[256];

	while (list_empty(&channel->events) && recv(fd, bytes, sizeof(bytes), MSG_DONTWAIT) == sizeof(bytes))
		continue;
}

/* Unlike poll(), this restarts under SA_RESTART, as the kernel's device does. */
int ibmock_cm_channel_wait(int fd)
{
	char byte;
	ssize_t got = recv(fd, &byte, 1, MSG_PEEK);

	return got > 0 ? 0 : got ? errno : EIO;
}
