// SPDX-License-Identifier: BSD-3-Clause
/* The table of ids, their options and their events. */
#include <stdlib.h>
#include <string.h>

#include "cm/id.h"

#define LONGEST_ACK_TIMEOUT 31

static const char *const state_texts[] = {
#define STATE(constant, text) text,
	IBMOCK_CM_STATES(STATE)
#undef STATE
};

static struct {
	struct ibmock_cm_id **ids;
	uint32_t size, count, cursor, serial;
} table;

/* The parent's ids stay reachable, through its channels, for a leak checker. */
void ibmock_ids_forget(void)
{
	free(table.ids);
	memset(&table, 0, sizeof(table));
}

/* Keeps the table at most half full, so that the search for a free handle is short. */
static int make_room(void)
{
	uint32_t size = table.size ? 2 * table.size : 64;
	struct ibmock_cm_id **ids;

	if (table.count == IBMOCK_CM_MAX_IDS)
		return ibmock_because(ENOMEM, "the process has %u ids already", table.count);
	if (2 * table.count < table.size || table.size == IBMOCK_CM_MAX_IDS)
		return 0;
	ids = reallocarray(table.ids, size, sizeof(void *));
	if (!ids)
		return ibmock_because(ENOMEM, "out of memory");
	memset(ids + table.size, 0, (size - table.size) * sizeof(void *));
	table.ids = ids;
	table.size = size;
	return 0;
}

int ibmock_id_create(uint16_t space, uint8_t qp_type, struct ibmock_cm_id **result)
{
	struct ibmock_cm_id *id;
	int err = make_room();

	if (err)
		return err;
	id = calloc(1, sizeof(*id));
	if (!id)
		return ibmock_because(ENOMEM, "out of memory");
	while (table.ids[table.cursor])
		table.cursor = (table.cursor + 1) % table.size;
	table.ids[table.cursor] = id;
	table.count++;
	table.serial = table.serial % UINT16_MAX + 1;
	id->number = table.serial * IBMOCK_CM_MAX_IDS + table.cursor;
	id->terms = (struct ibmock_cm_terms){ .space = space, .qp_type = qp_type };
	id->local.device = id->remote.device = IBMOCK_NO_DEVICE;
	id->one_family = id->ack_timeout = -1;
	/* Spread over the 24 bits as the kernel's random ones are, and the same in every run. */
	id->psn = (table.serial + ibmock_config.seed) * 0x9e3779b97f4a7c15ULL >> 40;
	list_init(&id->link);
	list_init(&id->events);
	list_init(&id->groups);
	list_init(&id->watched);
	*result = id;
	return 0;
}

void ibmock_id_free(struct ibmock_cm_id *id)
{
	list_for_each(group, &id->groups, struct ibmock_cm_group, sibling)
		ibmock_cm_group_leave(group);
	list_for_each(event, &id->events, struct ibmock_cm_event, sibling)
		ibmock_cm_event_free(event);
	if (id->binding)
		ibmock_binding_release(id->binding);
	list_remove(&id->link);
	table.ids[ibmock_id_handle(id)] = NULL;
	table.count--;
	free(id);
}

void ibmock_id_move(struct ibmock_cm_id *id, struct ibmock_cm_channel *channel)
{
	id->channel = channel;
	list_remove(&id->link);
	list_append(&channel->ids, &id->link);
	list_for_each(event, &id->events, struct ibmock_cm_event, sibling) {
		list_remove(&event->link);
		ibmock_cm_channel_push(channel, event);
	}
}

struct ibmock_cm_id *ibmock_id_by_handle(uint32_t handle)
{
	return handle < table.size ? table.ids[handle] : NULL;
}

struct ibmock_cm_id *ibmock_id_by_number(uint32_t number)
{
	struct ibmock_cm_id *id = ibmock_id_by_handle(number % IBMOCK_CM_MAX_IDS);

	return id && id->number == number ? id : NULL;
}

int ibmock_id_expect(const struct ibmock_cm_id *id, unsigned int states)
{
	return states & BIT(id->state) ? 0 : ibmock_because(EINVAL, "the id %s", state_texts[id->state]);
}

int ibmock_id_set_option(struct ibmock_cm_id *id, const struct rdma_ucm_set_option *option)
{
	bool flag = option->optname == RDMA_OPTION_ID_REUSEADDR || option->optname == RDMA_OPTION_ID_AFONLY;
	const uint8_t *byte = (const void *)(uintptr_t)option->optval;
	size_t size = flag ? sizeof(int) : 1;
	int value, err = 0;

	if (option->level != RDMA_OPTION_ID || option->optname > RDMA_OPTION_ID_ACK_TIMEOUT)
		return ibmock_because(ENOSYS, "option %u of level %u is not supported", option->optname,
				      option->level);
	if (option->optlen != size)
		return ibmock_because(EINVAL, "option %u takes %zu bytes, not %u", option->optname, size,
				      option->optlen);
	if (!byte)
		return ibmock_because(EFAULT, "the option's value is NULL");
	value = *byte;
	if (flag)
		memcpy(&value, byte, sizeof(value));

	switch (option->optname) {
	case RDMA_OPTION_ID_TOS:
		id->terms.tos = value;
		break;
	case RDMA_OPTION_ID_REUSEADDR:
		if (!(err = ibmock_id_expect(id, value ? ~IN_STATE(LISTENING) : IN_STATE(IDLE))))
			id->reuse = value;
		break;
	case RDMA_OPTION_ID_AFONLY:
		if (!(err = ibmock_id_expect(id, IN_STATE(IDLE) | IN_STATE(BOUND))))
			id->one_family = !!value;
		break;
	default:
		if (id->terms.qp_type != IBV_QPT_RC || value > LONGEST_ACK_TIMEOUT)
			return ibmock_because(EINVAL, "an ACK timeout needs an RC id and a value up to 31");
		id->ack_timeout = value;
	}
	if (!err && id->binding && flag)
		err = ibmock_binding_change(id->binding, ibmock_id_binding_flags(id));
	return err;
}

unsigned int ibmock_id_binding_flags(const struct ibmock_cm_id *id)
{
	bool one_family = id->one_family < 0 ? id->local.family == AF_INET : id->one_family;

	return (id->reuse ? IBMOCK_BINDING_REUSE : 0) | (one_family ? IBMOCK_BINDING_ONE_FAMILY : 0);
}

/* As in the kernel, a new connection has no events before it is accepted: accepting fails instead. */
struct ibmock_cm_event *ibmock_id_raise(struct ibmock_cm_id *id, enum ibmock_cm_event_type type, int status)
{
	struct ibmock_cm_event *event;

	if (!id->uid)
		return NULL;
	event = calloc(1, sizeof(*event));
	if (!event) {
		ibmock_warn("out of memory: an event of the connection manager is lost");
		return NULL;
	}
	event->id = id;
	event->body.uid = id->uid;
	event->body.id = ibmock_id_handle(id);
	event->body.event = type;
	event->body.status = status;
	list_append(&id->events, &event->sibling);
	ibmock_cm_channel_push(id->channel, event);
	return event;
}

void ibmock_cm_event_free(struct ibmock_cm_event *event)
{
	list_remove(&event->link);
	list_remove(&event->sibling);
	free(event);
}
