/* SPDX-License-Identifier: BSD-3-Clause */
/* Turns a table of cases into cmocka tests, each in a process and a fabric of its own. */
#include <fnmatch.h>
#include <signal.h>
#include <sys/wait.h>
#include <time.h>

#include "support.h"

#define EXIT_SKIPPED 77
#define CASE_SECONDS 240
#define MAX_VARIANTS 2048

struct variant this_case = { .type = IBV_QPT_RC, .peer = HERE };

struct job {
	char name[160];
	char fabric[32];
	void (*run)(void);
	struct variant variant;
};

static struct job jobs[MAX_VARIANTS];
static struct CMUnitTest tests[MAX_VARIANTS];
static size_t job_count;

/* A child that is forked after its parent joined the fabric starts a service thread of its own. */
__attribute__((visibility("default"))) const char *__tsan_default_options(void);
const char *__tsan_default_options(void)
{
	return "die_after_fork=0 halt_on_error=1 atexit_sleep_ms=0";
}

__attribute__((weak)) void __lsan_do_leak_check(void);
__attribute__((weak)) void __lsan_ignore_object(const void *object);

void *lasting(void *object)
{
	if (object && __lsan_ignore_object)
		__lsan_ignore_object(object);
	return object;
}

void fail_at(const char *file, int line, const char *format, ...)
{
	va_list args;

	fprintf(stderr, "%s:%d: ", file, line);
	va_start(args, format);
	vfprintf(stderr, format, args);
	va_end(args);
	fputc('\n', stderr);
	_fail(file, line);
	abort();
}

void skip_case(const char *reason)
{
	fprintf(stderr, "SKIP: %s\n", reason);
	_exit(EXIT_SKIPPED);
}

uint64_t now_ms(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (uint64_t)now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

bool long_run(void)
{
	const char *value = getenv("TEST_LONG");

	return value && !strcmp(value, "1");
}

bool sanitized(void)
{
	const char *value = getenv("TEST_SANITIZERS");

	return value && *value;
}

uint32_t random_below(uint64_t *state, uint32_t limit)
{
	/* Knuth's MMIX generator; only its high bits are good. */
	*state = *state * 6364136223846793005U + 1442695040888963407U;
	return (*state >> 32) * limit >> 32;
}

static void run_job(int fd, void *arg)
{
	const struct job *job = arg;

	close(fd);
	setenv("IBMOCK_FABRIC", job->fabric, 1);
	this_case = job->variant;
	alarm(long_run() ? 10 * CASE_SECONDS : CASE_SECONDS);
	job->run();
	if (__lsan_do_leak_check)
		__lsan_do_leak_check();
}

static void run_isolated(void **state)
{
	int status = child_wait(child_start(run_job, *state));

	if (WIFSIGNALED(status))
		fail_msg("ended by signal: %s", strsignal(WTERMSIG(status)));
	if (WEXITSTATUS(status) == EXIT_SKIPPED)
		skip();
	assert_int_equal(WEXITSTATUS(status), 0);
}

static void add_job(const struct test_case *test, struct variant variant, const char *pattern)
{
	static const char *const types[] = {
		[IBV_QPT_RC] = "/rc", [IBV_QPT_UC] = "/uc", [IBV_QPT_UD] = "/ud"
	};
	static const char *const places[] = {
		[HERE] = "/here", [THREAD] = "/thread", [PROCESS] = "/process"
	};
	struct job *job = &jobs[job_count];

	require(job_count < MAX_VARIANTS);
	snprintf(job->name, sizeof(job->name), "%s%s%s%s%s", test->name, test->on ? types[variant.type] : "",
		 test->peer ? places[variant.peer] : "", variant.row ? "/" : "",
		 variant.row ? *(const char *const *)variant.row : "");
	if (pattern && fnmatch(pattern, job->name, 0))
		return;
	snprintf(job->fabric, sizeof(job->fabric), "case%zu", job_count);
	job->run = test->run;
	job->variant = variant;
	tests[job_count++] =
		(struct CMUnitTest){ .name = job->name, .test_func = run_isolated, .initial_state = job };
}

static void add_rows(const struct test_case *test, struct variant variant, const char *pattern)
{
	if (!test->rows)
		add_job(test, variant, pattern);
	for (size_t i = 0; i < test->row_count; i++) {
		variant.row = (const char *)test->rows + i * test->row_size;
		add_job(test, variant, pattern);
	}
}

int run_cases(const struct test_case *cases, size_t count, const char *pattern)
{
	for (const struct test_case *test = cases; test < cases + count; test++)
		for (enum ibv_qp_type type = IBV_QPT_RC; type <= IBV_QPT_UD; type++)
			for (unsigned int peer = HERE; peer <= PROCESS; peer *= 2)
				if ((test->on ?: RC) & 1U << type && (test->peer ?: HERE) & peer)
					add_rows(test, (struct variant){ .type = type, .peer = peer },
						 pattern);
	if (!job_count) {
		fprintf(stderr, "no case matches %s\n", pattern);
		return 1;
	}
	return _cmocka_run_group_tests(program_invocation_short_name, tests, job_count, NULL, NULL) != 0;
}
