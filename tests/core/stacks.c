/* Stack sizes, overflows, and the misuse of a shared stack. */
#include "support.h"

#include <execinfo.h>
#include <signal.h>
#include <string.h>

static co_attr attr;

__attribute__((noinline)) static intptr_t descend(intptr_t kilobytes) // NOLINT(misc-no-recursion)
{
    char *volatile frame = __builtin_alloca(1000);
    frame[0] = 1;
    return kilobytes ? descend(kilobytes - 1) + frame[0] : 0;
}

static void *use_stack(void *kilobytes)
{
    return AS_POINTER(descend(AS_NUMBER(kilobytes)));
}

static void overflow(void)
{
    join(spawn_with(&attr, use_stack, AS_POINTER(1 << 20)));
}

Test(stacks, a_private_overflow_names_the_task_and_the_setting)
{
    attr.name = "deep \"one\"\n%s\xff";
    cr_assert(
        strstr(run_in_child(overflow, SIGSEGV),
               "cogo: task \"deep \\\"one\\\"\\x0a%s\\xff\" (id 1): stack overflow beyond 256 "
               "KiB; raise co_attr.stack_size or COGO_STACK_SIZE\n"));
}

Test(stacks, a_shared_overflow_names_the_task_and_the_setting)
{
    attr = (co_attr){.name = "deep", .shared_stack = true};
    const char *errors = run_in_child(overflow, SIGSEGV);
    cr_assert(strstr(errors, "\"deep\"") && strstr(errors, "stack overflow") &&
              strstr(errors, "COGO_SHARED_STACK_SIZE"));
}

static void *park_for_ever(void *unused)
{
    co_sleep(CO_SEC(3600));
    return unused;
}

static void overflow_among_others(void)
{
    for (int i = 0; i < 100; i++)
        await_parked(spawn(park_for_ever, NULL));
    overflow();
}

Test(stacks, every_stack_of_a_slab_has_a_guard)
{
    cr_assert(strstr(run_in_child(overflow_among_others, SIGSEGV), "stack overflow"));
}

/* Its lowest byte is touched first, and lies beyond the guard of a stack of the default size. */
static void *use_huge_frame(void *unused)
{
    volatile char frame[400 << 10];
    frame[0] = 1;
    return frame[0] ? unused : NULL;
}

static void overflow_by_one_frame(void)
{
    for (int i = 0; i < 3; i++)
        await_parked(spawn(park_for_ever, NULL));
    join(spawn(use_huge_frame, NULL));
}

Test(stacks, the_flags_that_programs_get_keep_a_frame_from_stepping_over_the_guard)
{
    cr_assert(strstr(run_in_child(overflow_by_one_frame, SIGSEGV), "stack overflow"));
}

TEST_EVERYWHERE(stacks, a_larger_size_gives_more_room)
{
    co_attr large = {.stack_size = 5 << 20};
    CHECK_EQUAL(join(spawn_with(&large, use_stack, AS_POINTER(3000))), 3000);
    CHECK_EQUAL(join(spawn(use_stack, AS_POINTER(150))), 150);
}

TEST_IN_TASKS(stacks, are_aligned_and_unwind_to_the_task_entry)
{
    _Alignas(16) char local[16];
    char *volatile address = local;
    CHECK_EQUAL(AS_NUMBER(address) % 16, 0);
    void *frames[32];
    int depth = backtrace(frames, 32);
    CHECK(depth >= 2 && depth <= 8);
}

static void *lend_argument(void *unused)
{
    int local = 0;
    co_go(park_for_ever, &local);
    return unused;
}

static void *wait_on_local_group(void *unused)
{
    co_waitgroup group = {0};
    co_waitgroup_add(&group, 1);
    co_waitgroup_wait(&group, CO_FOREVER);
    return unused;
}

static void *lock(void *mutex)
{
    co_mutex_lock(*(co_mutex **)mutex);
    return NULL;
}

static void *lend_mutex(void *unused)
{
    static co_mutex *lent;
    co_mutex mutex = {0};
    co_mutex_lock(&mutex);
    co_mutex_unlock(&mutex);
    (void)fputs("its owner may use it\n", stderr);
    lent = &mutex;
    join(spawn(lock, &lent));
    lent = NULL;
    return unused;
}

static co_fn misuse;

static void misuse_shared_stack(void)
{
    join(spawn_with(&(co_attr){.shared_stack = true}, misuse, NULL));
}

Test(stacks, reaching_into_a_shared_stack_is_reported)
{
    misuse = lend_argument;
    cr_assert(strstr(run_in_child(misuse_shared_stack, SIGABRT), "spawn lies in a shared stack"));
    misuse = wait_on_local_group;
    cr_assert(strstr(run_in_child(misuse_shared_stack, SIGABRT), "group lies in a shared stack"));
    misuse = lend_mutex;
    const char *errors = run_in_child(misuse_shared_stack, SIGABRT);
    cr_assert(strstr(errors, "may use it") && strstr(errors, "mutex lies in a shared stack"));
}
