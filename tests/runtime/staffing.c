/* When threads are added and taken away: spares, and changes to the number of workers. */
#include "support.h"

#include "refuse.h"

#include <dirent.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

static atomic_int entered;
static atomic_bool released;
static int gate[2];

static co_stats total(void)
{
    co_stats stats;
    CHECK_EQUAL(co_stats_read(CO_ALL_WORKERS, &stats), 0);
    return stats;
}

static void await_count(atomic_int *count, int wanted)
{
    while (*count < wanted)
        co_sleep(CO_MS(1));
}

static void *block(void *unused)
{
    char byte;
    entered++;
    CHECK_EQUAL(syscall(SYS_read, gate[0], &byte, 1), 0);
    return unused;
}

static void *compute(void *unused)
{
    entered++;
    while (!released)
        continue;
    return unused;
}

static void *worker_index(void *unused)
{
    (void)unused;
    return AS_POINTER(co_worker_index());
}

static void block_many(const co_attr *attr, int count)
{
    entered = 0;
    CHECK_EQUAL(pipe(gate), 0);
    for (int i = 0; i < count; i++)
        CHECK_EQUAL(co_spawn(NULL, attr, block, NULL), 0);
    await_count(&entered, count);
    CHECK_EQUAL(close(gate[1]), 0);
    CHECK_EQUAL(co_drain(CO_FOREVER), 0);
    CHECK_EQUAL(close(gate[0]), 0);
}

Test(spares, replace_blocked_workers_by_the_hundred_and_take_few_descriptors)
{
    start_runtime(2, 0);
    int threads = count_entries("/proc/self/task");
    int descriptors = count_entries("/proc/self/fd");
    block_many(NULL, EMULATED ? 40 : 300);
    block_many(&(co_attr){.shared_stack = true}, 40);
    while (count_entries("/proc/self/task") != threads)
        co_sleep(CO_MS(5));
    cr_assert_leq(count_entries("/proc/self/fd"), descriptors + 16);
    stop_runtime();
}

static void *block_briefly(void *unused)
{
    syscall(SYS_nanosleep, &(struct timespec){.tv_nsec = 500000}, NULL);
    if (!released)
        CHECK_EQUAL(co_go(block_briefly, NULL), 0);
    return unused;
}

/* Keeps the only worker blocked until `gate` is closed, so new tasks run on a spare. */
static co_task *block_the_worker(void)
{
    CHECK_EQUAL(pipe(gate), 0);
    co_task *blocker = spawn(block, NULL);
    await_count(&entered, 1);
    return blocker;
}

static void unblock_the_worker(co_task *blocker)
{
    CHECK_EQUAL(close(gate[1]), 0);
    join(blocker);
}

static void *yield_while_pinned(void *unused)
{
    co_pin_begin();
    CHECK(co_worker_index() > 0);
    entered++;
    /* A spare is dismissed a tenth of a second after it was last needed. */
    while (!released)
        co_gosched();
    co_pin_end();
    return unused;
}

Test(spares, stay_for_a_pinned_background_task_that_only_yields)
{
    start_runtime(1, 0);
    co_task *blocker = block_the_worker();
    co_task *task =
        spawn_with(&(co_attr){.priority = CO_PRIORITY_BACKGROUND}, yield_while_pinned, NULL);
    await_count(&entered, 2);
    unblock_the_worker(blocker);
    co_sleep(CO_MS(300));
    released = true;
    join(task);
    stop_runtime();
}

#ifndef COGO_UCONTEXT /* without a thread identity the waiter is pinned, and its spare stays */
static void *await_post(void *semaphore)
{
    entered++;
    CHECK_EQUAL(sem_wait(semaphore), 0);
    return NULL;
}

/* A hook on a plain thread sends the task that it wakes to an inbox, and a spare's is gone. */
Test(spares, that_have_retired_are_sent_no_task_that_last_ran_there)
{
    static sem_t semaphore;
    CHECK_EQUAL(sem_init(&semaphore, 0, 0), 0);
    start_runtime(1, 0);
    int threads = count_entries("/proc/self/task");
    co_task *blocker = block_the_worker();
    co_task *task = spawn_with(&(co_attr){.migrate_in_hooks = true}, await_post, &semaphore);
    await_count(&entered, 2);
    await_parked(task);
    unblock_the_worker(blocker);
    while (count_entries("/proc/self/task") != threads)
        co_sleep(CO_MS(5));
    CHECK_EQUAL(sem_post(&semaphore), 0);
    CHECK_EQUAL(co_join(task, NULL, co_after(CO_SEC(20))), 0);
    stop_runtime();
}
#endif

static void *await_input(void *fd)
{
    CHECK(co_wait_ready((int)AS_NUMBER(fd), POLLIN, CO_FOREVER) > 0);
    return NULL;
}

static void *fail_to_add_a_worker(void *unused)
{
    refuse(SYS_clone3, 0, ANY, EAGAIN);
    refuse(SYS_clone, 0, ANY, EAGAIN);
    CHECK_EQUAL(co_worker_count_set(2), -EAGAIN);
    return unused;
}

/* A worker keeps the first task that its events wake, and sends the second to where it last ran. */
Test(spares, leave_no_place_behind_that_takes_tasks_without_a_thread)
{
    if (EMULATED)
        cr_skip_test("an emulator has no seccomp");
    start_runtime(1, 0);
    int threads = count_entries("/proc/self/task");
    int ends[2];
    CHECK_EQUAL(pipe(ends), 0);
    co_task *blocker = block_the_worker();
    co_task *tasks[2];
    for (int i = 0; i < 2; i++) {
        tasks[i] = spawn(await_input, AS_POINTER(ends[0]));
        await_parked(tasks[i]);
    }
    unblock_the_worker(blocker);
    while (count_entries("/proc/self/task") != threads)
        co_sleep(CO_MS(5));
    pthread_t thread;
    CHECK(!pthread_create(&thread, NULL, fail_to_add_a_worker, NULL) &&
          !pthread_join(thread, NULL));
    CHECK_EQUAL(write(ends[1], "x", 1), 1);
    join(tasks[0]);
    join(tasks[1]);
    stop_runtime();
}

Test(spares, help_a_worker_that_makes_one_short_blocking_call_after_another)
{
    start_runtime(1, 0);
    for (int i = 0; i < 20; i++)
        cr_assert_eq(co_go(block_briefly, NULL), 0);
    while (total().spare_threads < 4)
        co_sleep(CO_MS(1));
    released = true;
    cr_assert_eq(co_drain(CO_FOREVER), 0);
}

static void reach_cap(void)
{
    start_runtime(1, 2);
    CHECK_EQUAL(pipe(gate), 0);
    for (int i = 0; i < 5; i++)
        CHECK_EQUAL(co_go(block, NULL), 0);
    while (total().hogs < 3)
        co_sleep(CO_MS(1));
    co_sleep(CO_MS(30));
    CHECK_EQUAL(entered, 3);
    CHECK_EQUAL(close(gate[1]), 0);
    stop_runtime();
}

Test(spares, a_cap_is_reported_once)
{
    const char *errors = run_in_child(reach_cap, 0);
    cr_assert(strstr(errors, "COGO_SPARES") && strstr(errors, "which is 2\n"), "%s", errors);
    cr_assert_eq(strchr(errors, '\n'), strrchr(errors, '\n'), "%s", errors);
}

static void use_first_core(int thread)
{
    cpu_set_t cores;
    CHECK_EQUAL(sched_getaffinity(0, sizeof cores, &cores), 0);
    size_t first = 0;
    while (!CPU_ISSET(first, &cores))
        first++;
    CPU_ZERO(&cores);
    CPU_SET(first, &cores);
    CHECK_EQUAL(sched_setaffinity(thread, sizeof cores, &cores), 0);
}

static int64_t own_cpu_time(void)
{
    struct timespec used;
    CHECK_EQUAL(clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used), 0);
    return CO_SEC(used.tv_sec) + used.tv_nsec;
}

/* Stays runnable in one turn, but leaves the core to others and takes too little to be a hog. */
static void *lose_the_core(void *unused)
{
    for (int64_t until = own_cpu_time() + CO_US(300); !released && own_cpu_time() < until;)
        syscall(SYS_sched_yield);
    return unused;
}

static void *crowd_the_core(void *unused)
{
    use_first_core(0);
    return compute(unused);
}

static void start_on_first_core(void *unused)
{
    (void)unused;
    use_first_core(0);
}

#if !EMULATED /* qemu blocks threads on locks of its own, and translating code is CPU time */
Test(spares, are_not_hired_for_a_worker_that_is_only_descheduled)
{
    cr_assert_eq(co_start(&(co_config){.workers = 1, .on_thread_start = start_on_first_core}), 0);
    pthread_t rivals[3];
    for (int i = 0; i < 3; i++)
        cr_assert_eq(pthread_create(&rivals[i], NULL, crowd_the_core, NULL), 0);
    await_count(&entered, 3);
    for (int seen_stuck = 0; seen_stuck < 30; co_sleep(CO_MS(2))) {
        co_stats stats = total();
        cr_assert(!stats.spare_threads && !stats.hogs);
        seen_stuck += stats.stuck_workers > 0;
        if (stats.tasks < 3)
            cr_assert_eq(co_go(lose_the_core, NULL), 0);
    }
    released = true;
    for (int i = 0; i < 3; i++)
        cr_assert_eq(pthread_join(rivals[i], NULL), 0);
}
#endif

static void *block_in_turns(void *unused)
{
    while (!released) {
        syscall(SYS_nanosleep, &(struct timespec){.tv_nsec = CO_MS(30)}, NULL);
        co_sleep(CO_MS(1));
    }
    return unused;
}

/* The monitor looks at a blocked worker in every turn, and at the CPU quota once in this time. */
Test(threads, leave_the_lowest_free_descriptor_to_the_program)
{
    unsetenv("COGO_WORKERS");
    setenv("COGO_SPARES", "0", 1);
    int descriptors = count_entries("/proc/self/fd");
    cr_assert_eq(co_start(NULL), 0);
    long lowest = syscall(SYS_dup, STDERR_FILENO);
    co_task *blocker = spawn(block_in_turns, NULL);
    for (int64_t end = co_now() + CO_MS(1200); co_now() < end;) {
        CHECK_EQUAL(syscall(SYS_close, lowest), 0);
        CHECK_EQUAL(syscall(SYS_dup, STDERR_FILENO), lowest);
    }
    released = true;
    join(blocker);
    stop_runtime();
    cr_assert_eq(count_entries("/proc/self/fd"), descriptors + 1);
}

static atomic_int starts, ends;

static void count_start(void *context)
{
    CHECK(context == &starts && !co_self());
    starts++;
}

static void count_end(void *context)
{
    CHECK(context == &starts && !co_self());
    ends++;
}

static void end_slowly(void *context)
{
    count_end(context);
    while (!released)
        usleep(1000);
}

static void *call_pool(void *unused)
{
    CHECK_EQUAL(co_blocking_call(worker_index, NULL, NULL), 0);
    return unused;
}

Test(threads, tell_of_their_start_and_end)
{
    co_config config = {.workers = 2,
                        .spares = 1,
                        .on_thread_start = count_start,
                        .on_thread_end = count_end,
                        .thread_context = &starts};
    cr_assert_eq(co_start(&config), 0);
    block_many(NULL, 3);
    cr_assert_eq(starts, 3);
    await_count(&ends, 1);
    join(spawn(call_pool, NULL));
    stop_runtime();
    cr_assert(starts >= 4 && ends == starts);
}

Test(threads, one_that_cannot_end_holds_up_no_rescue)
{
    co_config config = {
        .workers = 1, .spares = 1, .on_thread_end = end_slowly, .thread_context = &starts};
    cr_assert_eq(co_start(&config), 0);
    block_many(NULL, 2);
    await_count(&ends, 1);
    block_many(NULL, 2);
    released = true;
    stop_runtime();
}

static void report_into_full_pipe(void)
{
    int full[2];
    int saved = dup(STDERR_FILENO);
    CHECK(!pipe2(full, O_NONBLOCK));
    while (write(full[1], &(char[4096]){0}, 4096) > 0)
        continue;
    CHECK(!fcntl(full[1], F_SETFL, 0) && dup2(full[1], STDERR_FILENO) == STDERR_FILENO);
    CHECK_EQUAL(co_start(&(co_config){.workers = 1, .report_hogs = true}), 0);
    block_many(NULL, 4);
    CHECK_EQUAL(dup2(saved, STDERR_FILENO), STDERR_FILENO);
    stop_runtime();
}

Test(threads, nor_does_a_full_standard_error)
{
    run_in_child(report_into_full_pipe, 0);
}

static void *meet_others(void *count)
{
    for (entered++; entered < AS_NUMBER(count);)
        syscall(SYS_sched_yield);
    return worker_index(NULL);
}

Test(worker_count, grows)
{
    start_runtime(1, CO_NO_SPARES);
    cr_assert_eq(co_worker_count_set(4), 0);
    cr_assert_eq(co_worker_count(), 4);
    co_task *tasks[4];
    for (int i = 0; i < 4; i++)
        tasks[i] = spawn(meet_others, AS_POINTER(4));
    int seen = 0;
    for (int i = 0; i < 4; i++)
        seen |= 1 << join(tasks[i]);
    cr_assert_eq(seen, 15);
    cr_assert_eq(join(spawn_with(&(co_attr){.worker = CO_WORKER(3)}, worker_index, NULL)), 3);
    stop_runtime();
}

static void *echo_with_index(void *fd)
{
    for (char byte; co_read((int)AS_NUMBER(fd), &byte, 1, CO_FOREVER) == 1;) {
        byte = (char)co_worker_index();
        CHECK_EQUAL(co_write((int)AS_NUMBER(fd), &byte, 1, NULL, CO_FOREVER), 0);
    }
    return NULL;
}

static int ask(int fd)
{
    char byte = 0;
    CHECK(write(fd, &byte, 1) == 1 && read(fd, &byte, 1) == 1);
    return byte;
}

Test(worker_count, shrinks_and_leaves_only_pinned_tasks_behind)
{
    enum { ECHOES = 16 };
    start_runtime(8, CO_NO_SPARES);
    int fds[ECHOES][2];
    for (int i = 0; i < ECHOES; i++) {
        unix_pair(fds[i]);
        co_attr attr = {.worker = i ? 0 : CO_WORKER(7)};
        cr_assert_eq(co_spawn(NULL, &attr, echo_with_index, AS_POINTER(fds[i][0])), 0);
        ask(fds[i][1]);
    }
    cr_assert_eq(co_worker_count_set(1), 0);
    cr_assert_eq(co_spawn(NULL, &(co_attr){.worker = CO_WORKER(1)}, worker_index, NULL), -EINVAL);
    for (int i = 1; i < ECHOES; i++)
        while (ask(fds[i][1]) != 0)
            continue;
    for (int round = 0; round < 5; round++)
        for (int i = 0; i < ECHOES; i++)
            cr_assert_eq(ask(fds[i][1]), i ? 0 : 7);
    stop_runtime();
}

static void *change_count_and_wait(void *seed)
{
    unsigned random = (unsigned)AS_NUMBER(seed);
    for (int i = 0; i < 100; i++) {
        random = random * 1664525 + 1013904223;
        CHECK_EQUAL(co_worker_count_set(1 + (int)(random >> 29)), 0);
        co_task *child = spawn_with(&(co_attr){.shared_stack = i % 3 == 0}, worker_index, NULL);
        if (i % 20 == 0)
            syscall(SYS_nanosleep, &(struct timespec){.tv_nsec = 8000000}, NULL);
        CHECK_EQUAL(co_sleep(CO_US(random >> 24)), 0);
        join(child);
    }
    return NULL;
}

Test(worker_count, changes_all_the_time_and_no_task_is_lost)
{
    start_runtime(2, 0);
    co_task *tasks[6];
    for (int i = 0; i < 6; i++)
        tasks[i] = spawn(change_count_and_wait, AS_POINTER(i));
    for (int i = 0; i < 6; i++)
        join(tasks[i]);
    stop_runtime();
}

Test(worker_count, bad_arguments)
{
    cr_assert_eq(co_worker_count_set(2), -ESHUTDOWN);
    start_runtime(2, 0);
    cr_assert(co_worker_count_set(0) == -EINVAL && co_worker_count_set(4097) == -EINVAL);
    cr_assert_eq(co_worker_count(), 2);
}

static void *stay_active(void *unused)
{
    while (!co_sleep(CO_MS(1)))
        continue;
    return unused;
}

Test(worker_count, follows_the_usable_cores)
{
    unsetenv("COGO_WORKERS");
    cr_assert_eq(co_go(stay_active, NULL), 0);
    if (co_worker_count() == 1)
        cr_skip_test("there is only one core");
    DIR *threads = opendir("/proc/self/task");
    for (struct dirent *entry; (entry = readdir(threads));)
        if (entry->d_name[0] != '.')
            use_first_core((int)strtol(entry->d_name, NULL, 10));
    closedir(threads);
    while (co_worker_count() != 1)
        co_sleep(CO_MS(10));
    stop_runtime();
}
