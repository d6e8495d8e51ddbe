/* Generators. */
#include "support.h"

#include <fenv.h>
#include <signal.h>
#include <string.h>

static int fds[2];
static int unwound;

static intptr_t next(co_generator *generator, intptr_t reply)
{
    void *value;
    CHECK_EQUAL(co_generator_resume(generator, AS_POINTER(reply), &value), 1);
    return AS_NUMBER(value);
}

static int add_up(void *start)
{
    intptr_t sum = AS_NUMBER(start);
    for (void *term; !co_generator_yield(AS_POINTER(sum), &term); sum += AS_NUMBER(term))
        if (!term)
            return -ERANGE;
    unwound++;
    return 0;
}

static void pass_values_both_ways(void)
{
    co_generator *sums = co_generator_new(add_up, AS_POINTER(100), 0);
    CHECK(next(sums, 9) == 100 && next(sums, 1) == 101 && next(sums, 20) == 121);
    for (int i = 0; i < 2; i++)
        CHECK_EQUAL(co_generator_resume(sums, NULL, NULL), -ERANGE);
    CHECK_EQUAL(co_generator_yield(NULL, NULL), -EPERM);
    co_generator_free(sums);
}

Test(generator, passes_values_both_ways_with_and_without_a_runtime)
{
    pass_values_both_ways();
    cr_assert_eq(co_worker_count(), 0);
    run_everywhere(pass_values_both_ways);
}

static int read_bytes(void *unused)
{
    (void)unused;
    for (char byte; co_read(fds[0], &byte, 1, CO_FOREVER) == 1;)
        CHECK_EQUAL(co_generator_yield(AS_POINTER(byte), NULL), 0);
    return 0;
}

static int double_bytes(void *unused)
{
    co_generator *bytes = co_generator_new(read_bytes, unused, 0);
    for (void *byte; co_generator_resume(bytes, NULL, &byte) > 0;)
        CHECK_EQUAL(co_generator_yield(AS_POINTER(2 * AS_NUMBER(byte)), NULL), 0);
    co_generator_free(bytes);
    return 0;
}

static void *write_slowly(void *unused)
{
    for (char byte = 1; byte <= 10; byte++)
        CHECK(!co_sleep(CO_US(50)) && !co_write(fds[1], &byte, 1, NULL, CO_FOREVER));
    CHECK_EQUAL(co_close(fds[1]), 0);
    return unused;
}

TEST_EVERYWHERE(generator, waits_for_input_inside_another)
{
    unix_pair(fds);
    co_task *writer = spawn(write_slowly, NULL);
    co_generator *doubles = co_generator_new(double_bytes, NULL, 0);
    for (int byte = 1; byte <= 10; byte++)
        CHECK_EQUAL(next(doubles, 0), 2 * byte);
    CHECK_EQUAL(co_generator_resume(doubles, NULL, NULL), 0);
    co_generator_free(doubles);
    CHECK(!join(writer) && !co_close(fds[0]));
}

static void *add_one(void *sums)
{
    return AS_POINTER(next(sums, 1));
}

TEST_EVERYWHERE(generator, changes_hands)
{
    co_generator *sums = co_generator_new(add_up, NULL, 0);
    for (int sum = 0; sum < 10; sum++)
        CHECK_EQUAL(sum % 2 ? next(sums, 1) : join(spawn(add_one, sums)), sum);
    co_generator_free(sums);
}

static int never_stop(void *unused)
{
    for (;;)
        co_generator_yield(unused, NULL);
    return 0;
}

Test(generator, dropping_one_unwinds_it_if_it_has_started)
{
    static int (*const kinds[])(void *) = {add_up, never_stop};
    for (int i = 0; i < 1000; i++) {
        co_generator *generator = co_generator_new(kinds[i % 2], NULL, 0);
        cr_assert(generator);
        if (i % 4 < 2)
            next(generator, 0);
        co_generator_free(generator);
    }
    cr_assert_eq(unwound, 250);
    cr_assert(!co_generator_new(NULL, NULL, 0) && !co_generator_new(add_up, NULL, SIZE_MAX));
}

static int note_stack(void *place)
{
    *(void **)place = __builtin_frame_address(0);
    return co_generator_yield(NULL, NULL);
}

Test(generator, the_stack_of_a_dropped_one_is_used_again)
{
    void *places[2];
    for (int i = 0; i < 2; i++) {
        co_generator *generator = co_generator_new(note_stack, &places[i], 0);
        next(generator, 0);
        co_generator_free(generator);
    }
    cr_assert_eq(places[0], places[1]);
}

static int act_as_the_resumer(void *self)
{
    CHECK_EQUAL(co_generator_resume(*(co_generator **)self, NULL, NULL), -EBUSY);
    CHECK_EQUAL(fegetround(), FE_UPWARD);
    fesetround(FE_TONEAREST);
    return co_sleep(CO_SEC(3600));
}

TEST_EVERYWHERE(generator, runs_under_the_limit_and_modes_of_its_resumer)
{
    co_generator *generator = co_generator_new(act_as_the_resumer, &generator, 0);
    fesetround(FE_UPWARD);
    co_deadline outer = co_limit_begin(co_after(CO_US(200)));
    CHECK_EQUAL(co_generator_resume(generator, NULL, NULL), -ETIMEDOUT);
    co_limit_end(outer);
    CHECK_EQUAL(fegetround(), FE_TONEAREST);
    co_generator_free(generator);
}

static int descend(void *depth)
{
    volatile char frame[200];
    frame[0] = 1;
    return depth ? descend(AS_POINTER(AS_NUMBER(depth) - 1)) + frame[0] : 0;
}

static void *overflow(void *unused)
{
    next(co_generator_new(descend, AS_POINTER(100000), 64 << 10), 0);
    return unused;
}

static void overflow_in_a_task(void)
{
    join(spawn(overflow, NULL));
}

Test(generator, an_overflow_is_reported)
{
    cr_assert(strstr(run_in_child(overflow_in_a_task, SIGSEGV),
                     "stack overflow beyond 64 KiB in a generator; "
                     "raise the stack_size of its co_generator_new\n"));
}
