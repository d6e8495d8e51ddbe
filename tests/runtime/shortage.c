/* Running out of memory, descriptors and threads, each in a child with its own limit. */
#include "support.h"

#include <fcntl.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

static co_waitgroup gate;
static atomic_int finished;

static void *wait_at_gate(void *unused)
{
    CHECK_EQUAL(co_waitgroup_wait(&gate, CO_FOREVER), 0);
    finished++;
    return unused;
}

static void *nothing(void *arg)
{
    return arg;
}

/* Returns the limit that held before. */
static rlim_t set_limit(int resource, rlim_t value)
{
    struct rlimit limit;
    CHECK_EQUAL(getrlimit(resource, &limit), 0);
    rlim_t before = limit.rlim_cur;
    limit.rlim_cur = value;
    CHECK_EQUAL(setrlimit(resource, &limit), 0);
    return before;
}

static rlim_t allow_address_space(rlim_t more)
{
    unsigned long pages = 0;
    FILE *status = fopen("/proc/self/statm", "r");
    CHECK(status && fscanf(status, "%lu", &pages) == 1 && !fclose(status));
    return set_limit(RLIMIT_AS, pages * (rlim_t)getpagesize() + more);
}

static void *spawn_until_refused(void *unused)
{
    (void)unused;
    intptr_t count = 0;
    int error;
    while (!(error = co_go(wait_at_gate, NULL)))
        count++;
    CHECK_EQUAL(error, -ENOMEM);
    return AS_POINTER(count);
}

static void exhaust_stacks(void)
{
    start_runtime(2, CO_NO_SPARES);
    co_waitgroup_add(&gate, 1);
    allow_address_space(200 << 20);
    intptr_t count = join(spawn(spawn_until_refused, NULL)) + AS_NUMBER(spawn_until_refused(NULL));
    CHECK(count > 50);
    CHECK(!co_chan_new(1, 1 << 30));
    co_waitgroup_done(&gate);
    while (finished < count)
        co_sleep(CO_MS(1));
    stop_runtime();
}

Test(shortage, of_address_space_fails_the_spawn_and_the_others_go_on)
{
    cr_assert_str_empty(run_in_child(exhaust_stacks, 0));
}

/* Takes all that malloc has left, as a list. */
static void **hoard(void)
{
    void **all = NULL;
    for (size_t size = 1 << 20; size >= sizeof all; size = size > 1024 ? size / 2 : size - 8) {
        for (void **block; (block = malloc(size)); all = block)
            *block = all;
    }
    return all;
}

static void release(void **all)
{
    for (void **next; all; all = next) {
        next = *all;
        free(all);
    }
}

static void *yield_deep(void *unused)
{
    volatile char frame[3000];
    frame[0] = 1;
    while (!finished)
        co_gosched();
    CHECK_EQUAL(frame[0], 1);
    return unused;
}

enum { WAITERS = 1000 };

static void *work_without_heap(void *unused)
{
    co_waitgroup_add(&gate, 1);
    for (int i = 0; i < WAITERS; i++) {
        CHECK_EQUAL(co_go(wait_at_gate, NULL), 0);
        co_gosched();
    }
    co_attr shared = {.shared_stack = true};
    co_task *pair[] = {spawn_with(&shared, yield_deep, NULL),
                       spawn_with(&shared, yield_deep, NULL)};
    allow_address_space(0);
    void **all = hoard();
    /* One of the pair cannot be copied out, and the deque cannot grow for the waiters. */
    for (int i = 0; i < 10; i++)
        co_gosched();
    CHECK_EQUAL(co_sleep(CO_MS(1)), -ENOMEM);
    CHECK_EQUAL(co_spawn(NULL, &(co_attr){.name = "named"}, nothing, NULL), -ENOMEM);
    co_waitgroup_done(&gate);
    CHECK_EQUAL(join(pair[0]) + join(pair[1]), 0);
    while (finished < WAITERS)
        co_gosched();
    release(all);
    CHECK_EQUAL(co_sleep(CO_MS(1)), 0);
    return unused;
}

static void exhaust_heap(void)
{
    start_runtime(1, CO_NO_SPARES);
    join(spawn(work_without_heap, NULL));
}

Test(shortage, of_heap_loses_no_wake_up)
{
    cr_assert_str_empty(run_in_child(exhaust_heap, 0));
}

static void start_with_few_descriptors(void)
{
    int open_before = count_entries("/proc/self/fd");
    rlim_t plenty = set_limit(RLIMIT_NOFILE, 3);
    int error = -EMFILE;
    for (rlim_t limit = 3; error == -EMFILE; limit++) {
        set_limit(RLIMIT_NOFILE, limit);
        error = co_start(&(co_config){.workers = 3});
        set_limit(RLIMIT_NOFILE, plenty);
        CHECK(!error || count_entries("/proc/self/fd") == open_before);
    }
    CHECK_EQUAL(error, 0);

    int fds[2];
    struct sockaddr_in address;
    int listener = tcp_listener(&address);
    unix_pair(fds);
    int client = socket(AF_INET, SOCK_STREAM, 0);
    CHECK_EQUAL(co_connect(client, (struct sockaddr *)&address, sizeof address, CO_FOREVER), 0);
    set_limit(RLIMIT_NOFILE, 3);
    CHECK_EQUAL(co_accept(listener, NULL, NULL, CO_FOREVER), -EMFILE);
    CHECK_EQUAL(join(spawn(nothing, AS_POINTER(1))), 1);
    set_limit(RLIMIT_NOFILE, plenty);
    CHECK(co_accept(listener, NULL, NULL, CO_FOREVER) >= 0);
}

Test(shortage, of_descriptors_is_an_error_that_leaks_none)
{
    cr_assert_str_empty(run_in_child(start_with_few_descriptors, 0));
}

/* A thread's first malloc may open a file for a moment, which a count of descriptors would see. */
static void await_workers(void)
{
    for (int i = 0; i < co_worker_count(); i++)
        join(spawn_with(&(co_attr){.worker = CO_WORKER(i)}, nothing, NULL));
}

static void grow_with_few_descriptors(void)
{
    start_runtime(1, CO_NO_SPARES);
    await_workers();
    int open_before = count_entries("/proc/self/fd");
    int error = -EMFILE;
    for (rlim_t limit = 3; error == -EMFILE; limit++) {
        rlim_t plenty = set_limit(RLIMIT_NOFILE, limit);
        error = co_worker_count_set(5);
        set_limit(RLIMIT_NOFILE, plenty);
        CHECK_EQUAL(co_worker_count(), error ? 1 : 5);
        CHECK(!error || count_entries("/proc/self/fd") == open_before);
    }
    CHECK_EQUAL(error, 0);
    await_workers();
    stop_runtime();
}

static void grow_without_threads(void)
{
    /* The limit does not apply to root. 65534 is "nobody". */
    CHECK(getuid() || !setuid(65534));
    start_runtime(1, CO_NO_SPARES);
    await_workers();
    int open_before = count_entries("/proc/self/fd");
    rlim_t plenty = set_limit(RLIMIT_NPROC, 1);
    CHECK_EQUAL(co_worker_count_set(5), -EAGAIN);
    CHECK_EQUAL(count_entries("/proc/self/fd"), open_before);
    set_limit(RLIMIT_NPROC, plenty);
    CHECK_EQUAL(co_worker_count_set(5), 0);
    await_workers();
    stop_runtime();
}

Test(shortage, that_denies_more_workers_leaves_no_descriptor_open)
{
    cr_assert_str_empty(run_in_child(grow_with_few_descriptors, 0));
    cr_assert_str_empty(run_in_child(grow_without_threads, 0));
}

static void *hog_and_use_the_pool(void *unused)
{
    (void)unused;
    CHECK_EQUAL(co_go(nothing, NULL), 0);
    for (co_stats stats = {0}; !stats.hogs;)
        co_stats_read(CO_ALL_WORKERS, &stats);
    return AS_POINTER(co_blocking_call(nothing, NULL, NULL));
}

static void run_without_threads(void)
{
    /* The limit does not apply to root. 65534 is "nobody". */
    CHECK(getuid() || !setuid(65534));
    rlim_t plenty = set_limit(RLIMIT_NPROC, 1);
    CHECK_EQUAL(co_go(nothing, NULL), -EAGAIN);
    set_limit(RLIMIT_NPROC, plenty);
    start_runtime(1, 4);
    set_limit(RLIMIT_NPROC, 1);
    CHECK_EQUAL(join(spawn(hog_and_use_the_pool, NULL)), -EAGAIN);
    stop_runtime();
}

Test(shortage, of_threads_is_an_error_and_tasks_go_on_without_spares)
{
    cr_assert_str_empty(run_in_child(run_without_threads, 0));
}

static rlim_t headroom;

static void dump_with_little_room(void)
{
    start_runtime(1, CO_NO_SPARES);
    co_waitgroup_add(&gate, 1);
    co_task *waiter = spawn(wait_at_gate, NULL);
    await_parked(waiter);
    static char text[4096];
    FILE *sink = fmemopen(text, sizeof text - 1, "w");
    rlim_t before = allow_address_space(headroom);
    int result = co_dump(sink, 0);
    set_limit(RLIMIT_AS, before);
    CHECK_EQUAL(fclose(sink), 0);
    CHECK(result ? result == -ENOMEM || result == -EAGAIN : !!strstr(text, "no backtraces"));
    co_waitgroup_done(&gate);
    join(waiter);
    stop_runtime();
}

Test(shortage, of_address_space_keeps_a_dump_out_of_libdw)
{
    for (headroom = 0; headroom < 32 << 20; headroom = 2 * headroom + (64 << 10))
        cr_assert_str_empty(run_in_child(dump_with_little_room, 0));
}
