/* The floating-point exception flags and masks belong to the task. On x86-64 a long double uses the
 * x87 unit, which has a set of its own. */
#include "support.h"

#include <fenv.h>
#include <float.h>

enum { ROUNDS = 20 };

static void overflow_long_double(void)
{
    volatile long double large = LDBL_MAX;
    large *= large;
}

static void *keep_overflow(void *unused)
{
    overflow_long_double();
    for (int i = 0; i < ROUNDS; i++) {
        CHECK_EQUAL(co_sleep(CO_US(20)), 0);
        CHECK(fetestexcept(FE_OVERFLOW));
    }
    return unused;
}

/* With the trap on, another task's flag would end the process at the next x87 instruction. */
static void *never_overflow(void *unused)
{
    feenableexcept(FE_OVERFLOW);
    for (int i = 0; i < ROUNDS; i++) {
        volatile long double small = i;
        (void)small;
        small *= 2;
        CHECK(!fetestexcept(FE_OVERFLOW));
        CHECK_EQUAL(co_sleep(CO_US(20)), 0);
    }
    return unused;
}

static void *clear_flags(void *unused)
{
    for (int i = 0; i < ROUNDS; i++) {
        feclearexcept(FE_ALL_EXCEPT);
        co_gosched();
    }
    return unused;
}

TEST_IN_TASKS(floats, flags_neither_leak_nor_get_lost_in_a_switch)
{
    feclearexcept(FE_ALL_EXCEPT);
    co_task *tasks[] = {spawn(never_overflow, NULL), spawn(keep_overflow, NULL),
                        spawn(clear_flags, NULL), spawn(never_overflow, NULL)};
    for (int i = 0; i < 4; i++)
        join(tasks[i]);
    CHECK(!fetestexcept(FE_OVERFLOW));
}

static void *tell_and_overflow(void *unused)
{
    (void)unused;
    bool raised = fetestexcept(FE_OVERFLOW);
    overflow_long_double();
    return AS_POINTER(raised);
}

/* They run one after another on one stack, with no switch between them. */
TEST_IN_TASKS(floats, a_new_task_has_the_flags_of_its_spawner)
{
    co_task *tasks[ROUNDS];
    for (int i = 0; i < ROUNDS; i++) {
        feclearexcept(FE_ALL_EXCEPT);
        if (i % 3 == 0)
            overflow_long_double();
        tasks[i] = spawn(tell_and_overflow, NULL);
    }
    for (int i = 0; i < ROUNDS; i++)
        CHECK_EQUAL(join(tasks[i]), i % 3 == 0);
}
