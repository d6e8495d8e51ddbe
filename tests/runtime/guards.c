/* On a kernel without guard marks, stacks outnumber the mappings that a process may have, and yet
 * none runs without its guard. GUARDED_TASKS sets how many tasks the first test holds. */
#include "support.h"

#include "refuse.h"

#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>

/* The default vm.max_map_count has room for 32,765 guards. */
enum { GUARD_INSTALL = 102, DEFAULT_LIMIT = 65530, CROWD = 36000 };

enum { STACK_SIZE = 64 << 10, GUARD_SIZE = 64 << 10 };

static bool is_inaccessible(const char *address)
{
    return syscall(SYS_faccessat, AT_FDCWD, address, F_OK) < 0 && errno == EFAULT;
}

static void check_own_guard(void)
{
    void *bottom;
    CHECK_EQUAL(co_stack_bounds(&bottom, NULL), 0);
    CHECK(is_inaccessible((char *)bottom - 1));
}

static co_waitgroup arrived, ended;
static co_semaphore gate;

static void wait_at_gate(void)
{
    check_own_guard();
    co_waitgroup_done(&arrived);
    CHECK_EQUAL(co_semaphore_acquire(&gate, 1, CO_FOREVER), 0);
    check_own_guard();
}

static void *wait_once(void *unused)
{
    wait_at_gate();
    co_waitgroup_done(&ended);
    return unused;
}

static void gather(int workers, int count, co_fn fn, bool shared_stack)
{
    refuse(SYS_madvise, 2, GUARD_INSTALL, EINVAL);
    start_runtime(workers, CO_NO_SPARES);
    co_waitgroup_add(&arrived, count);
    co_waitgroup_add(&ended, count);
    for (int i = 0; i < count; i++)
        CHECK_EQUAL(
            co_spawn(NULL, &(co_attr){.shared_stack = shared_stack && i % 8 == 0}, fn, NULL), 0);
    CHECK_EQUAL(co_waitgroup_wait(&arrived, CO_FOREVER), 0);
}

static void disperse(int count)
{
    co_semaphore_release(&gate, count);
    CHECK_EQUAL(co_waitgroup_wait(&ended, CO_FOREVER), 0);
    stop_runtime();
}

static void hold_a_crowd(void)
{
    const char *wanted = getenv("GUARDED_TASKS");
    int count = wanted ? (int)strtol(wanted, NULL, 10) : CROWD;
    gather(2, count, wait_once, false);
    /* The program's own share of the mappings is still there. */
    size_t page = (size_t)getpagesize();
    for (int i = 0; i < DEFAULT_LIMIT / 5; i++)
        CHECK(mmap(NULL, page, i % 2 ? PROT_READ : PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) !=
              MAP_FAILED);
    disperse(count);
}

Test(guards, every_task_of_a_crowd_has_one_whenever_it_runs)
{
    cr_assert_str_empty(run_in_child(hold_a_crowd, 0));
}

static int wait_in_generator(void *unused)
{
    (void)unused;
    wait_at_gate();
    co_generator_yield(NULL, NULL);
    check_own_guard();
    return 0;
}

static void *use_generator(void *unused)
{
    co_generator *generator = co_generator_new(wait_in_generator, NULL, 0);
    CHECK_EQUAL(co_generator_resume(generator, NULL, NULL), 1);
    check_own_guard();
    co_gosched();
    co_generator_free(generator);
    check_own_guard();
    co_waitgroup_done(&ended);
    return unused;
}

static void park_in_generators(void)
{
    gather(8, CROWD / 2, use_generator, true);
    disperse(CROWD / 2);
}

Test(guards, tasks_that_wait_in_generators_have_one_on_both_stacks)
{
    cr_assert_str_empty(run_in_child(park_in_generators, 0));
}

/* co_stack_bounds is for tasks. A generator's frames begin within a page of its stack's end. */
static int check_at_each_turn(void *unused)
{
    uintptr_t page = (uintptr_t)getpagesize();
    const char *end = (const char *)((uintptr_t)&unused | (page - 1)) + 1;
    do
        CHECK(is_inaccessible(end - STACK_SIZE - 1) &&
              is_inaccessible(end - STACK_SIZE - GUARD_SIZE));
    while (co_generator_yield(NULL, NULL) == 0);
    return 0;
}

static void resume_on_a_thread(void)
{
    static co_generator *generators[CROWD];
    refuse(SYS_madvise, 2, GUARD_INSTALL, EINVAL);
    for (int i = 0; i < CROWD; i++) {
        generators[i] = co_generator_new(check_at_each_turn, NULL, STACK_SIZE);
        CHECK_EQUAL(co_generator_resume(generators[i], NULL, NULL), 1);
    }
    for (int i = 0; i < CROWD; i++)
        co_generator_free(generators[i]);
}

Test(guards, the_generators_of_a_plain_thread_have_one)
{
    cr_assert_str_empty(run_in_child(resume_on_a_thread, 0));
}

static void use_up_mappings(void)
{
    gather(1, CROWD, wait_once, false);
    size_t page = (size_t)getpagesize();
    for (int i = 0; i < DEFAULT_LIMIT; i++)
        if (mmap(NULL, page, i % 2 ? PROT_READ : PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) ==
            MAP_FAILED)
            break;
    disperse(CROWD);
}

Test(guards, tasks_go_on_when_the_program_has_taken_every_other_mapping)
{
    cr_assert_str_empty(run_in_child(use_up_mappings, 0));
}

static void *wait_and_overflow(void *unused)
{
    wait_at_gate();
    for (volatile char *below = __builtin_frame_address(0);; below -= 1000)
        (void)*below;
    return unused;
}

static void *wait_for_ever(void *unused)
{
    co_waitgroup_done(&arrived);
    co_sleep(CO_SEC(3600));
    return unused;
}

static void add(int count, const char *name, co_fn fn)
{
    co_waitgroup_add(&arrived, count);
    for (int i = 0; i < count; i++)
        CHECK_EQUAL(co_spawn(NULL, &(co_attr){.name = name}, fn, NULL), 0);
    CHECK_EQUAL(co_waitgroup_wait(&arrived, CO_FOREVER), 0);
}

static void overflow_after_losing_the_guard(void)
{
    gather(1, CROWD / 2, wait_for_ever, false);
    add(1, "deep", wait_and_overflow);
    add(CROWD / 2, NULL, wait_for_ever);
    disperse(1);
}

Test(guards, an_overflow_is_reported_after_a_wait_without_one)
{
    const char *errors = run_in_child(overflow_after_losing_the_guard, SIGSEGV);
    cr_assert(strstr(errors, "\"deep\"") && strstr(errors, "stack overflow"), "%s", errors);
}
