/* SPDX-License-Identifier: BSD-3-Clause */
/* perftest's validator catches, locates and names each kind of damage, and lets a cut-off operation pass. */
#include "perf/buffer.h"
#include "perf/ledger.h"
#include "perf/model.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include <cmocka.h>

#define SIZE 20000
#define FRAGMENT 4096

static const struct perf_key key = { .seed = 7, .sender = 0, .seq = 1000 };
static struct perf_why why;
static uint8_t memory[2 * SIZE];
static ucp_dt_iov_t segments[4];
static struct perf_buffer buffer;

/* Lays out the buffer, with the message in it, and returns its first segment. */
static uint8_t *deliver(const uint64_t *sizes, unsigned int count, size_t stride)
{
	perf_buffer_place(&buffer, &(struct perf_layout){ sizes, count, stride, 64 }, memory, segments);
	perf_buffer_set_guards(&buffer);
	perf_buffer_fill(&buffer, &key);
	assert_true(perf_buffer_check(&buffer, &key, true, &why));
	return segments[0].buffer;
}

static uint8_t *deliver_whole(uint64_t size)
{
	return deliver(&size, 1, 0);
}

static void expect_words(const char *words)
{
	if (!strstr(why.text, words))
		fail_msg("'%s' is missing from: %s", words, why.text);
}

static void expect_damage(const char *where, const char *kind)
{
	assert_false(perf_buffer_check(&buffer, &key, true, &why));
	expect_words(where);
	expect_words(kind);
}

static void every_flipped_bit_is_found(void **state)
{
	(void)state;
	for (size_t size = 1; size <= 150; size++) {
		uint8_t *data = deliver_whole(size);

		for (size_t bit = 0; bit < 8 * size; bit++) {
			data[bit / 8] ^= 1 << bit % 8;
			assert_int_equal(perf_payload_match(&key, 0, data, size), bit / 8);
			data[bit / 8] ^= 1 << bit % 8;
		}
	}
}

static void flipped_bit_is_shown_with_both_values(void **state)
{
	uint8_t *data = deliver_whole(SIZE);
	char text[32];

	(void)state;
	snprintf(text, sizeof(text), "expected %02x %02x", data[777], data[778]);
	data[777] ^= 0x10;
	expect_damage("offset 777 of 20000", "a flipped bit");
	expect_words(text);
	snprintf(text, sizeof(text), "actual %02x %02x", data[777], data[778]);
	expect_words(text);
}

static void swapped_fragments(void **state)
{
	uint8_t *data = deliver_whole(SIZE);

	(void)state;
	perf_payload_fill(&key, 3 * FRAGMENT, data + FRAGMENT, FRAGMENT);
	perf_payload_fill(&key, FRAGMENT, data + 3 * FRAGMENT, FRAGMENT);
	expect_damage("offset 409", "swapped with the fragment at offset 1228");
}

static void shifted_fragment(void **state)
{
	static const int shifts[] = { 1, 3, 8, 64, 256 };
	char kind[32];

	(void)state;
	for (size_t i = 0; i < PERF_COUNT(shifts); i++) {
		uint8_t *data = deliver_whole(SIZE);

		memmove(data + FRAGMENT, data + FRAGMENT + shifts[i], FRAGMENT);
		snprintf(kind, sizeof(kind), "shifted by -%d bytes", shifts[i]);
		expect_damage("offset 409", kind);
	}
}

static void duplicated_fragment(void **state)
{
	uint8_t *data = deliver_whole(SIZE);

	(void)state;
	memcpy(data + 2 * FRAGMENT, data + FRAGMENT, FRAGMENT);
	expect_damage("offset 819", "duplicated from offset 409");
}

static void zeroed_fragment(void **state)
{
	(void)state;
	memset(deliver_whole(SIZE) + FRAGMENT, 0, FRAGMENT);
	expect_damage("offset 4096 ", "zeroed");
}

static void fragment_of_another_message(void **state)
{
	static const struct {
		struct perf_key key;
		const char *kind;
	} others[] = {
		{ { 7, 0, 999 }, "stale: data of the message 1 before" },
		{ { 7, 0, 1000 - 255 }, "stale: data of the message 255 before" },
		{ { 7, 0, 1000 - 256 }, "stale: data of the message 256 before" },
		{ { 7, 0, 1002 }, "data of the message 2 after" },
		{ { 7, 1, 1000 }, "the receiver's own data" },
		{ { 7, 2, 1000 }, "foreign data" },
		{ { 8, 0, 1000 }, "foreign data" },
	};

	(void)state;
	for (size_t i = 0; i < PERF_COUNT(others); i++) {
		perf_payload_fill(&others[i].key, FRAGMENT, deliver_whole(SIZE) + FRAGMENT, FRAGMENT);
		expect_damage("offset 409", others[i].kind);
	}
}

static void undelivered_byte_never_passes(void **state)
{
	(void)state;
	for (size_t at = 0; at < 300; at++) {
		perf_payload_poison(&key, at, deliver_whole(300) + at, 1);
		expect_damage("offset", "never written");
	}
}

static void one_byte_messages_are_not_zero_and_differ_from_neighbours(void **state)
{
	uint8_t byte, next, echo;

	(void)state;
	for (uint64_t seq = 0; seq < 1000; seq++) {
		perf_payload_fill(&(struct perf_key){ 1, 0, seq }, 0, &byte, 1);
		perf_payload_fill(&(struct perf_key){ 1, 0, seq + 1 }, 0, &next, 1);
		perf_payload_fill(&(struct perf_key){ 1, 1, seq }, 0, &echo, 1);
		assert_true(byte != 0 && byte != next && byte != echo);
	}
}

static void writes_outside_the_message(void **state)
{
	(void)state;
	deliver_whole(100)[100] ^= 1;
	expect_damage("guard byte 1 after segment 0", "overrun");
	deliver_whole(100)[-2] = 0;
	expect_damage("guard byte 2 before segment 0", "underrun");
	deliver((uint64_t[]){ 10, 20, 30 }, 3, 1000)[1500] = 0;
	expect_damage("guard byte 481 after segment 1", "overrun");
}

static void segments_hold_the_same_bytes_as_one_buffer(void **state)
{
	static const uint64_t sizes[] = { 13, 0, 4099, 70 };
	ucp_dt_iov_t before[4], rest[4];
	uint8_t flat[13 + 4099 + 70];

	(void)state;
	deliver(sizes, 4, 8192);
	memcpy(before, segments, sizeof(before));
	perf_payload_fill(&key, 0, flat, sizeof(flat));
	for (size_t split = 0; split <= sizeof(flat); split += 41) {
		perf_buffer_poison(&buffer, &key);
		perf_buffer_scatter(&buffer, 0, flat, split);
		perf_buffer_scatter(&buffer, split, flat + split, sizeof(flat) - split);
		assert_true(perf_buffer_check(&buffer, &key, true, &why));
	}
	assert_memory_equal(before, segments, sizeof(before));
	assert_int_equal(perf_buffer_rest(&buffer, 20, rest), 2);
	assert_ptr_equal(rest[0].buffer, (uint8_t *)segments[2].buffer + 7);
	assert_int_equal(rest[0].length + rest[1].length, sizeof(flat) - 20);
	((uint8_t *)segments[3].buffer)[5] ^= 4;
	expect_damage("offset 4117 of 4182", "a flipped bit");
}

static void cut_off_message_may_be_partial_but_not_wrong(void **state)
{
	uint8_t *data = deliver_whole(SIZE);

	(void)state;
	perf_payload_poison(&key, 1001, data + 1001, FRAGMENT);
	perf_payload_poison(&key, SIZE - 3, data + SIZE - 3, 3);
	assert_true(perf_buffer_check(&buffer, &key, false, &why));
	assert_false(perf_buffer_check(&buffer, &key, true, &why));
	for (size_t at = 999; at <= 1002; at++) {
		data[at] ^= 1;
		assert_false(perf_buffer_check(&buffer, &key, false, &why));
		data[at] ^= 1;
	}
}

static void ledger_takes_any_order_but_each_once(void **state)
{
	static struct perf_ledger ledger;

	(void)state;
	perf_ledger_reset(&ledger, 10);
	assert_true(perf_ledger_add(&ledger, 12, 20, &why));
	assert_false(perf_ledger_add(&ledger, 12, 20, &why));
	expect_words("twice");
	assert_true(perf_ledger_add(&ledger, 10, 20, &why));
	assert_int_equal(ledger.next, 11);
	assert_true(perf_ledger_add(&ledger, 11, 20, &why));
	assert_int_equal(ledger.next, 13);
	assert_false(perf_ledger_add(&ledger, 9, 20, &why));
	assert_false(perf_ledger_add(&ledger, 20, 20, &why));
	expect_words("no such message");
	for (uint64_t seq = 13; seq < 3 * PERF_LEDGER_REACH; seq += 2)
		assert_true(perf_ledger_add(&ledger, seq + 1, UINT64_MAX, &why) &&
			    perf_ledger_add(&ledger, seq, UINT64_MAX, &why));
	assert_false(perf_ledger_add(&ledger, ledger.next + PERF_LEDGER_REACH, UINT64_MAX, &why));
	expect_words("still missing");
}

/* Does what an adapter does, and returns the old value. */
static uint64_t execute(const struct perf_model *model, uint64_t seq, uint64_t *word)
{
	uint64_t operand, reply, old = *word;

	perf_model_operands(model, seq, &operand, &reply);
	assert_false(perf_model_check_reply(model, seq, reply, &why));
	if (model->op == PERF_OP_CSWAP)
		*word = old == operand ? reply : old;
	else
		*word = model->op == PERF_OP_SWAP ? operand : old + operand;
	*word &= model->size == 4 ? UINT32_MAX : UINT64_MAX;
	return old;
}

static void check_model(const struct perf_model *model)
{
	uint64_t word = perf_model_value(model, 1), unchanged = 0;

	for (uint64_t seq = 1; seq < 100 * model->words; seq += model->words) {
		uint64_t before = execute(model, seq, &word), twice = word;

		assert_true(perf_model_check_reply(model, seq, before, &why));
		assert_true(perf_model_check_word(model, seq + model->words, false, word, &why));
		/* Cut off, it may or may not have happened; nothing else will do. */
		assert_true(perf_model_check_word(model, seq, true, before, &why));
		assert_true(perf_model_check_word(model, seq, true, word, &why));
		assert_false(perf_model_check_word(model, seq, true, word ^ 2, &why));
		if (word == before) {
			unchanged++;
			continue;
		}
		assert_false(perf_model_check_word(model, seq, false, word, &why));
		assert_false(perf_model_check_word(model, seq + model->words, false, before, &why));
		expect_words("lost");
		assert_false(perf_model_check_reply(model, seq, execute(model, seq, &twice), &why));
		if (model->op == PERF_OP_ADD)
			assert_false(perf_model_check_word(model, seq, true, twice, &why));
	}
	assert_int_equal(unchanged, model->op == PERF_OP_CSWAP ? 50 : 0);
}

static void atomics_that_are_lost_repeated_or_damaged(void **state)
{
	(void)state;
	for (enum perf_op_id op = PERF_OP_ADD; op <= PERF_OP_CSWAP; op++)
		for (size_t size = 4; size <= 8; size += 4)
			check_model(&(struct perf_model){ .op = op, .seed = 3, .words = 5, .size = size });
}

static void data_that_lands_after_the_check(void **state)
{
	const struct perf_key late = { .seed = 1, .seq = 5 };
	struct perf_why reason;
	uint8_t bytes[64];

	(void)state;
	perf_payload_fill(&late, 0, bytes, sizeof(bytes));
	perf_payload_explain(&late, bytes, sizeof(bytes), 16, &reason);
	assert_string_equal(reason.text,
			    "offset 16 of 64: wrong when checked, right a moment later; likely written late");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(every_flipped_bit_is_found),
		cmocka_unit_test(flipped_bit_is_shown_with_both_values),
		cmocka_unit_test(swapped_fragments),
		cmocka_unit_test(shifted_fragment),
		cmocka_unit_test(duplicated_fragment),
		cmocka_unit_test(zeroed_fragment),
		cmocka_unit_test(fragment_of_another_message),
		cmocka_unit_test(undelivered_byte_never_passes),
		cmocka_unit_test(one_byte_messages_are_not_zero_and_differ_from_neighbours),
		cmocka_unit_test(writes_outside_the_message),
		cmocka_unit_test(segments_hold_the_same_bytes_as_one_buffer),
		cmocka_unit_test(cut_off_message_may_be_partial_but_not_wrong),
		cmocka_unit_test(ledger_takes_any_order_but_each_once),
		cmocka_unit_test(atomics_that_are_lost_repeated_or_damaged),
		cmocka_unit_test(data_that_lands_after_the_check),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
