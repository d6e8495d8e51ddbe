/* Whose thread-local data a task sees. */
#include "identities.h"

#include <ctype.h>
#include <netdb.h>
#include <pthread.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { TASKS = 64, ROUNDS = 20, INITIAL = 7 };

int __cxa_thread_atexit_impl(void (*destructor)(void *), void *object, void *module); // NOLINT
extern void *__dso_handle;                                                            // NOLINT

static _Thread_local volatile intptr_t request = INITIAL;
static atomic_int destroyed;

/* The compiler would reuse an address, or pthread_self's result, from before a wait. */
static volatile intptr_t *find_request(void)
{
    return &request;
}

static volatile intptr_t *(*volatile request_now)(void) = find_request;
static pthread_t (*volatile self_now)(void) = pthread_self;

static void *keep_request_across(void *id, void (*wait)(void))
{
    pthread_t self = self_now();
    *request_now() = AS_NUMBER(id);
    h_errno = (int)AS_NUMBER(id);
    for (int i = 0; i < ROUNDS; i++) {
        wait();
        CHECK_EQUAL(*request_now(), AS_NUMBER(id));
        CHECK_EQUAL(h_errno, AS_NUMBER(id));
        CHECK(pthread_equal(self, self_now()) && isalpha('a') && sched_getcpu() >= 0);
    }
    return NULL;
}

static void wait_in_hooks(void)
{
    CHECK_EQUAL(usleep(100), 0);
    CHECK_EQUAL(sched_yield(), 0);
}

static void wait_natively(void)
{
    CHECK_EQUAL(co_sleep(CO_US(100)), 0);
    co_gosched();
}

static void *keep_across_hooks(void *id)
{
    return keep_request_across(id, wait_in_hooks);
}

TEST_WITH_IDENTITIES(locals, a_task_keeps_them_across_hooked_calls)
{
    run_many(NULL, TASKS, keep_across_hooks);
}

static void *keep_while_locked(void *id)
{
    pthread_mutex_t mutex = PTHREAD_ERRORCHECK_MUTEX_INITIALIZER_NP;
    CHECK_EQUAL(pthread_mutex_lock(&mutex), 0);
    keep_request_across(id, wait_natively);
    CHECK_EQUAL(pthread_mutex_unlock(&mutex), 0);
    return NULL;
}

TEST_WITH_IDENTITIES(locals, the_holder_of_a_libc_lock_keeps_them_across_any_wait)
{
    run_many(NULL, TASKS, keep_while_locked);
}

static void count_destruction(void *id)
{
    wait_in_hooks();
    CHECK_EQUAL(*request_now(), AS_NUMBER(id));
    destroyed++;
}

static void *keep_for_life(void *id)
{
    CHECK_EQUAL(*request_now(), INITIAL);
    CHECK_EQUAL(__cxa_thread_atexit_impl(count_destruction, id, (void *)&__dso_handle), 0);
    return keep_request_across(id, wait_natively);
}

TEST_WITH_IDENTITIES(locals, an_own_identity_is_fresh_lasts_for_life_and_is_destroyed)
{
    destroyed = 0;
    run_many(NULL, TASKS, keep_across_hooks);
    for (int round = 1; round <= 2; round++) {
        run_many(&(co_attr){.own_identity = true}, TASKS, keep_for_life);
        CHECK_EQUAL(destroyed, round * TASKS);
    }
    run_many(&(co_attr){.own_identity = true, .worker = CO_WORKER(0)}, TASKS, keep_for_life);
    CHECK_EQUAL(destroyed, 3 * TASKS);
}

static void run_with_own_identities(void)
{
    destroyed = 0;
    run_many(&(co_attr){.own_identity = true}, TASKS, keep_for_life);
    run_many(&(co_attr){.own_identity = true, .shared_stack = true}, TASKS, keep_for_life);
    CHECK_EQUAL(destroyed, 2 * TASKS);
}

Test(locals, an_own_identity_needs_neither_the_task_setting_nor_a_private_stack,
     .disabled = !WITH_IDENTITIES)
{
    run_everywhere(run_with_own_identities);
}

/* As libraries do: a key frees what a thread-local variable points to, and does not clear that. */
static pthread_key_t cache_key;
static _Thread_local int *volatile cache;

static void free_cache(void *block)
{
    *(int *)block = 0;
    free(block);
    destroyed++;
}

static void *use_cache(void *unused)
{
    if (!cache) {
        CHECK((cache = malloc(sizeof *cache)));
        *cache = 1;
        CHECK_EQUAL(pthread_setspecific(cache_key, cache), 0);
    }
    CHECK(pthread_getspecific(cache_key) == cache && *cache == 1);
    return unused;
}

TEST_WITH_IDENTITIES(locals, a_key_and_its_thread_local_end_together)
{
    destroyed = 0;
    CHECK_EQUAL(pthread_key_create(&cache_key, free_cache), 0);
    for (int i = 0; i < TASKS; i++)
        join(spawn_with(NULL, use_cache, NULL));
    CHECK_EQUAL(destroyed, TASKS);
    CHECK_EQUAL(pthread_key_delete(cache_key), 0);
}

static void *count_up_across_a_wait(void *unused)
{
    CHECK_EQUAL(usleep(100), 0);
    *request_now() += 1;
    return unused;
}

static void *read_request(void *unused)
{
    (void)unused;
    return AS_POINTER(*request_now());
}

TEST_WITH_IDENTITIES(locals, tasks_that_are_pinned_for_life_share_their_workers)
{
    const co_attr pinned = {.worker = CO_WORKER(0)};
    run_many(&pinned, TASKS, count_up_across_a_wait);
    run_many(&(co_attr){.worker = CO_WORKER(0), .shared_stack = true}, TASKS,
             count_up_across_a_wait);
    CHECK_EQUAL(join(spawn_with(&pinned, read_request, NULL)), INITIAL + 2 * TASKS);
}

static void check_that_all_share(const co_config *config)
{
    CHECK_EQUAL(co_start(config), 0);
    run_many(NULL, TASKS, count_up_across_a_wait);
    CHECK_EQUAL(join(spawn_with(NULL, read_request, NULL)), INITIAL + TASKS);
    CHECK_EQUAL(total_stats().identities_made + total_stats().identity_fallbacks, 0);
    stop_runtime();
}

Test(locals, all_share_their_workers_if_asked_or_without_spares)
{
    check_that_all_share(&(co_config){.workers = 1, .spares = CO_NO_SPARES});
    CHECK_EQUAL(setenv("COGO_THREAD_IDENTITY", " Worker ", 1), 0);
    check_that_all_share(&(co_config){.workers = 1, .spares = CO_NO_SPARES});
}

static int (*const ways_to_ask[])(void) = {co_worker_index, gettid};

static void *stay_after_asking(void *id)
{
    int (*ask)(void) = ways_to_ask[AS_NUMBER(id) % 2];
    for (int i = 0; i < ROUNDS; i++) {
        int before = ask();
        wait_in_hooks();
        wait_in_hooks();
        CHECK_EQUAL(ask(), before);
        wait_natively();
    }
    return NULL;
}

TEST_WITH_IDENTITIES(locals, a_task_that_has_asked_for_its_thread_returns_there)
{
    run_many(NULL, TASKS, stay_after_asking);
}

static atomic_int finished_elsewhere;
static int pair[2];

static void *read_behind_hog(void *unused)
{
    char byte;
    *request_now() = 1;
    CHECK_EQUAL(read(pair[0], &byte, 1), 1);
    CHECK_EQUAL(*request_now(), 1);
    finished_elsewhere = true;
    return unused;
}

static void *hog_after_reader_parks(void *unused)
{
    co_task *reader = spawn_with(NULL, read_behind_hog, NULL);
    await_parked(reader);
    CHECK_EQUAL(write(pair[1], "x", 1), 1);
    while (!finished_elsewhere)
        continue;
    join(reader);
    return unused;
}

Test(locals, a_task_in_a_hook_is_rescued_from_behind_a_hog, .disabled = !WITH_IDENTITIES)
{
    unix_pair(pair);
    start_runtime(1, 2);
    join(spawn_with(NULL, hog_after_reader_parks, NULL));
    stop_runtime();
}

static pthread_barrier_t all_parked;

static void *register_and_park(void *unused)
{
    static _Thread_local bool registered;
    (void)unused;
    bool is_first = !registered;
    registered = true;
    if (is_first)
        CHECK_EQUAL(
            __cxa_thread_atexit_impl(free_cache, malloc(sizeof(int)), (void *)&__dso_handle), 0);
    pthread_barrier_wait(&all_parked);
    return AS_POINTER(is_first);
}

Test(locals, a_bursts_identities_are_retired_with_their_destructors)
{
    enum { BURST = 2000 };
    start_with_identities(2);
    CHECK_EQUAL(pthread_barrier_init(&all_parked, NULL, BURST), 0);
    CHECK_EQUAL(run_many(NULL, BURST, register_and_park), BURST);
    while (total_stats().identities > BURST / 10)
        CHECK_EQUAL(usleep(10000), 0);
    CHECK(destroyed >= BURST * 9 / 10);
    stop_runtime();
    CHECK_EQUAL(destroyed, BURST);
}
