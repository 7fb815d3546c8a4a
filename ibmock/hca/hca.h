/* SPDX-License-Identifier: BSD-3-Clause */
/* The adapter as a process sees it: joining, devices, contexts and their events, PDs and addresses. */
#ifndef IBMOCK_HCA_HCA_H
#define IBMOCK_HCA_HCA_H

#include "fabric/device.h"
#include "fabric/service.h"
#include "hca/shared.h"
#include "trace/log.h"

/* Unless a comment says otherwise, functions in hca/ that make, change or destroy need the control lock. */

enum ibmock_object {
	IBMOCK_PD,
	IBMOCK_MR,
	IBMOCK_MW,
	IBMOCK_AH,
	IBMOCK_CQ,
	IBMOCK_SRQ,
	IBMOCK_QP,
	IBMOCK_OBJECTS
};

#define IBMOCK_COMP_VECTORS 4

struct ibmock_hca {
	struct ibv_device ibv;
	char no_provider[128]; /* libmlx5 and libefa look here for their own ops */
	unsigned int index;
	const struct ibmock_profile *profile;
	struct ibmock_device *shared;
	struct list contexts;
	unsigned int objects[IBMOCK_OBJECTS];
	bool muted;  /* as last traced */
	bool active; /* the port's state in the last event */
	uint32_t port_changes, own_port_changes, gid_changes;
};

/* Events in order, behind a descriptor that is readable while there are any. */
struct ibmock_events {
	struct ibmock_lock lock;
	struct list queue;
	int fd;
};

struct ibmock_context {
	struct ibmock_hca *hca;
	uint32_t generation;
	bool fatal; /* after DEVICE_FATAL: everything but destroying fails */
	bool closing;
	struct list link;
	struct list owned[IBMOCK_OBJECTS];
	struct ibmock_events events;
	struct verbs_context verbs;
};

/* What every object that a context owns has. */
struct ibmock_owned {
	struct list link;
	uint32_t generation;
	unsigned int users;	 /* objects that depend on it */
	_Atomic uint32_t events; /* asynchronous events that the program has read and not acknowledged */
};

/* The region that a queue last used. Zeroed, it allows nothing. */
struct ibmock_key_memo {
	uint64_t key; /* home->key_changes << 32 | the key */
	uint64_t iova, length;
	char *start;
};

struct ibmock_pd {
	struct ibv_pd ibv;
	struct ibmock_owned owned;
	uint32_t id;		 /* a parent domain has its PD's */
	struct ibmock_pd *inner; /* of a parent domain */
	struct ibmock_td *td;
};

struct ibmock_td {
	struct ibv_td ibv;
	unsigned int users;
};

/* Where packets go. A work request keeps a copy, so the handle may be destroyed under it. */
struct ibmock_address {
	struct ibv_ah_attr attr;
	uint64_t serial; /* of a handle; no other has had it */
	int device;	 /* what ibmock_device_resolve() said */
};

struct ibmock_ah {
	struct ibv_ah ibv;
	struct ibmock_owned owned;
	struct ibmock_address address;
};

#define to_hca(device) container_of(device, struct ibmock_hca, ibv)
#define to_context(ctx) container_of(ctx, struct ibmock_context, verbs.context)
#define to_pd(pd) container_of(pd, struct ibmock_pd, ibv)
#define to_ah(ah) container_of(ah, struct ibmock_ah, ibv)

extern struct ibmock_hca ibmock_hcas[IBMOCK_MAX_DEVICES];

/*
 * join.c: joins the fabric unless this process has; takes the control lock itself. A bad
 * configuration ends the process. Other failures are logged, and leave a reason.
 */
int ibmock_join(void);
/* Its first half: fixes the devices, but starts no thread and does not count as using the fabric. */
int ibmock_attach(void);
/* Raises the events that follow from changes to the fabric; takes the control lock itself. */
void ibmock_hcas_sync(void);
/* Removes the process from the fabric, at exit. */
void ibmock_leave(void);

/* context.c */
int ibmock_context_open(struct ibmock_hca *hca, struct ibmock_context **context);
/* Destroys what the program has left in it, as the kernel does. */
void ibmock_context_close(struct ibmock_context *context);
/* Makes a context usable in this process, which may be a forked child. EIO after DEVICE_FATAL. */
int ibmock_context_ready(struct ibmock_context *context);
/* Allocates a zeroed object of this type, which has a member `owned`, and owns it; NULL with *err set. */
#define ibmock_new(type, context, kind, err) \
	((type *)ibmock_object_new(context, kind, sizeof(type), offsetof(type, owned), err))
void *ibmock_object_new(struct ibv_context *context, enum ibmock_object kind, size_t size, size_t owned_at,
			int *err);
/* Counts an object against the device's limit, or fails with ENOMEM. */
int ibmock_own(struct ibv_context *context, enum ibmock_object kind, struct ibmock_owned *owned);
void ibmock_disown(struct ibv_context *context, enum ibmock_object kind, struct ibmock_owned *owned);
/* EBUSY if other objects depend on it. */
int ibmock_unused(enum ibmock_object kind, const struct ibmock_owned *owned);
extern const char *const ibmock_object_names[IBMOCK_OBJECTS];

/* Whether the object is the parent's, in a forked child. */
static inline bool ibmock_inherited(const struct ibmock_owned *owned)
{
	return unlikely(owned->generation != ibmock_generation);
}

/* Explains that the child cannot use it, and returns EINVAL. */
int ibmock_refuse_inherited(const char *call);

/* events.c. Raising works under any lock. */
int ibmock_events_init(struct ibmock_events *events);
void ibmock_events_fini(struct ibmock_events *events);
/* unacked, if not NULL, counts the event when it is read, and identifies it to ibmock_events_retire(). */
void ibmock_events_raise(struct ibmock_events *events, struct ibv_async_event event,
			 _Atomic uint32_t *unacked);
/* Blocks as the descriptor does, so not under a lock. */
int ibmock_events_read(struct ibmock_events *events, struct ibv_async_event *event);
void ibmock_events_ack(_Atomic uint32_t *unacked, unsigned int count);
/*
 * Removes an object's unread events and, unless its context is being closed, waits until the program
 * has acknowledged the others. The control lock is released meanwhile.
 */
void ibmock_events_retire(struct ibv_context *context, struct ibmock_events *events,
			  _Atomic uint32_t *unacked);
/* Raises a port or device event in each of this process's contexts on the device. */
void ibmock_hca_event(struct ibmock_hca *hca, enum ibv_event_type type);

/* pd.c */
int ibmock_pd_alloc(struct ibv_context *context, struct ibmock_pd *inner, struct ibmock_td *td,
		    struct ibmock_pd **pd);
/* A forked child may use its parent's PD, which then becomes one of its own. */
int ibmock_pd_ready(struct ibmock_pd *pd);
int ibmock_pd_free(struct ibmock_pd *pd);

/* address.c */
int ibmock_address_init(struct ibmock_address *address, struct ibmock_hca *hca,
			const struct ibv_ah_attr *attr, const char *call);
int ibmock_ah_create(struct ibmock_pd *pd, const struct ibv_ah_attr *attr, struct ibmock_ah **ah);
int ibmock_ah_destroy(struct ibmock_ah *ah);
/* The 40 bytes that a UD receiver finds before a payload of this length. No lock. */
void ibmock_grh_build(void *grh, const struct ibmock_hca *from, const struct ibv_ah_attr *to,
		      uint32_t length);
/* The way back to the sender of a datagram. No lock. */
int ibmock_address_from_wc(struct ibmock_hca *hca, const struct ibv_wc *wc, const void *grh,
			   struct ibv_ah_attr *attr);

#endif
