/* What a release gives to a pinned waiter behind a hog goes on to the next waiter. The hog lets go
 * only once that one has been served, so a failure is a hang. */
#include "support.h"

#include <pthread.h>
#include <semaphore.h>

/* `close` makes `pass` wait, and `open` lets one waiter go on. */
struct gate {
    void (*close)(void), (*pass)(void), (*open)(void);
    bool opens_for_one; /* and `pass` does not open it for the next */
};

static const struct gate *gate;
static atomic_int passed;
static atomic_bool hogging, may_end;

static void *pass(void *unused)
{
    gate->pass();
    passed++;
    return unused;
}

static void *hog(void *unused)
{
    for (hogging = true; !may_end;)
        continue;
    return unused;
}

static co_task *start_waiter(int worker)
{
    co_task *task = spawn_with(&(co_attr){.worker = worker}, pass, NULL);
    await_parked(task);
    return task;
}

static void await_hog_report(void)
{
    for (co_stats stats = {0}; !stats.hogs; co_sleep(CO_MS(1)))
        co_stats_read(0, &stats);
}

static void check_once(bool known_to_be_stuck)
{
    enum { PINNED = 3 };
    passed = 0;
    hogging = false;
    may_end = false;
    start_runtime(2, 4);
    gate->close();
    co_task *tasks[PINNED + 2];
    for (int i = 0; i < PINNED; i++)
        tasks[i] = start_waiter(CO_WORKER(0));
    tasks[PINNED] = start_waiter(0);
    tasks[PINNED + 1] = spawn_with(&(co_attr){.worker = CO_WORKER(0)}, hog, NULL);
    while (!hogging)
        co_sleep(CO_US(100));
    if (known_to_be_stuck)
        await_hog_report();
    gate->open();
    join(tasks[PINNED]);
    cr_assert_eq(passed, 1);
    may_end = true;
    for (int i = 0; gate->opens_for_one && i < PINNED; i++)
        gate->open();
    for (int i = 0; i < PINNED; i++)
        join(tasks[i]);
    join(tasks[PINNED + 1]);
    stop_runtime();
}

static void check(const struct gate *which)
{
    gate = which;
    check_once(false);
    check_once(true);
}

static void nothing(void)
{
}

/* Defines the three functions of a gate from statements, and its test. */
#define GATE(name, for_one, closing, passing, opening)                            \
    static void close_##name(void)                                                \
    {                                                                             \
        closing;                                                                  \
    }                                                                             \
    static void pass_##name(void)                                                 \
    {                                                                             \
        passing;                                                                  \
    }                                                                             \
    static void open_##name(void)                                                 \
    {                                                                             \
        opening;                                                                  \
    }                                                                             \
    Test(offers, name)                                                            \
    {                                                                             \
        check(&(struct gate){close_##name, pass_##name, open_##name, (for_one)}); \
    }

static co_mutex mutex;
static co_rwlock rwlock;
static co_semaphore semaphore;
static co_cond cond;
static int jobs;

static void take_job(void)
{
    co_mutex_lock(&mutex);
    while (!jobs)
        CHECK_EQUAL(co_cond_wait(&cond, &mutex, CO_FOREVER), 0);
    jobs--;
    co_mutex_unlock(&mutex);
}

static void add_job(void)
{
    co_mutex_lock(&mutex);
    jobs++;
    co_mutex_unlock(&mutex);
    co_cond_signal(&cond);
}

GATE(a_mutex, false, co_mutex_lock(&mutex), (co_mutex_lock(&mutex), co_mutex_unlock(&mutex)),
     co_mutex_unlock(&mutex))
GATE(a_lock_for_writing, false, co_rwlock_rdlock(&rwlock),
     (co_rwlock_wrlock(&rwlock), co_rwlock_wrunlock(&rwlock)), co_rwlock_rdunlock(&rwlock))
GATE(a_permit, true, nothing(), CHECK(!co_semaphore_acquire(&semaphore, 1, CO_FOREVER)),
     co_semaphore_release(&semaphore, 1))
GATE(a_signal, true, nothing(), take_job(), add_job())

/* The pinned waiters read, and would keep the writer out. */
static void read_if_pinned(void)
{
    static atomic_int arrivals;
    if (arrivals++ % 4 < 3) {
        co_rwlock_rdlock(&rwlock);
        co_rwlock_rdunlock(&rwlock);
    } else {
        co_rwlock_wrlock(&rwlock);
        co_rwlock_wrunlock(&rwlock);
    }
}

GATE(a_lock_for_reading, false, co_rwlock_wrlock(&rwlock), read_if_pinned(),
     co_rwlock_wrunlock(&rwlock))

static co_once once;
static co_waitgroup may_fail;
static co_task *first_caller;

static int fail_when_told(void *first)
{
    CHECK_EQUAL(co_waitgroup_wait(&may_fail, CO_FOREVER), 0);
    return first ? -EIO : 0;
}

static void *call_first(void *unused)
{
    CHECK_EQUAL(co_once_call(&once, fail_when_told, &once, CO_FOREVER), -EIO);
    return unused;
}

static void begin_failing_call(void)
{
    once = (co_once){0};
    co_waitgroup_add(&may_fail, 1);
    first_caller = spawn(call_first, NULL);
    await_parked(first_caller);
}

GATE(the_turn_of_a_once, false, begin_failing_call(),
     CHECK(!co_once_call(&once, fail_when_told, NULL, CO_FOREVER)),
     (co_waitgroup_done(&may_fail), join(first_caller)))

static co_pool *pool;
static void *borrowed;

static int make_resource(void *context, void **resource)
{
    *resource = context;
    return 0;
}

static void exhaust_pool(void)
{
    co_pool_free(pool);
    co_pool_config config = {.create = make_resource, .context = &pool, .max_resources = 1};
    CHECK_EQUAL(co_pool_new(&pool, &config), 0);
    CHECK_EQUAL(co_pool_acquire(pool, &borrowed, CO_NOWAIT), 0);
}

static void use_resource(void)
{
    void *resource = NULL;
    CHECK_EQUAL(co_pool_acquire(pool, &resource, CO_FOREVER), 0);
    CHECK(resource == &pool);
    co_pool_release(pool, resource);
}

GATE(a_resource, false, exhaust_pool(), use_resource(), co_pool_release(pool, borrowed))
GATE(an_empty_place, false, exhaust_pool(), use_resource(), co_pool_discard(pool, borrowed))

static co_rate *rate;

static void stop_tokens(void)
{
    co_rate_free(rate);
    CHECK_EQUAL(co_rate_new(&rate, 0, 1), 0);
    CHECK_EQUAL(co_rate_tryacquire(rate, 1), 0);
}

GATE(the_timer_of_a_rate, false, stop_tokens(), CHECK(!co_rate_acquire(rate, 1, CO_FOREVER)),
     co_rate_set(rate, 100, 1))

enum { MANY_TOKENS = 1000000 };

static void *take_tokens(void *count)
{
    return AS_POINTER(co_rate_acquire(rate, (int)AS_NUMBER(count), CO_FOREVER));
}

/* The one who gives up had put the last waiter's turn hours away. */
Test(offers, a_rate_serves_sooner_when_a_waiter_ahead_gives_up)
{
    start_runtime(2, 4);
    cr_assert_eq(co_rate_new(&rate, 0, MANY_TOKENS), 0);
    cr_assert_eq(co_rate_tryacquire(rate, MANY_TOKENS), 0);
    co_task *tasks[3];
    for (int i = 0; i < 3; i++) {
        co_attr attr = {.worker = CO_WORKER(i ? 1 : 0)};
        tasks[i] = spawn_with(&attr, take_tokens, AS_POINTER(i == 1 ? MANY_TOKENS : 1));
        await_parked(tasks[i]);
    }
    co_task *hogger = spawn_with(&(co_attr){.worker = CO_WORKER(0)}, hog, NULL);
    while (!hogging)
        co_sleep(CO_US(100));
    co_rate_set(rate, 10, MANY_TOKENS);
    await_parked(tasks[1]);
    await_parked(tasks[2]);
    co_cancel(tasks[1]);
    cr_assert_eq(join(tasks[1]), -ECANCELED);
    cr_assert_eq(join(tasks[2]), 0);
    may_end = true;
    cr_assert_eq(join(tasks[0]), 0);
    join(hogger);
}

static pthread_mutex_t libc_mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_rwlock_t libc_rwlock = PTHREAD_RWLOCK_INITIALIZER;
static pthread_cond_t libc_cond = PTHREAD_COND_INITIALIZER;
static sem_t libc_semaphore;

static void take_libc_job(void)
{
    pthread_mutex_lock(&libc_mutex);
    while (!jobs)
        CHECK_EQUAL(pthread_cond_wait(&libc_cond, &libc_mutex), 0);
    jobs--;
    pthread_mutex_unlock(&libc_mutex);
}

static void add_libc_job(void)
{
    pthread_mutex_lock(&libc_mutex);
    jobs++;
    pthread_mutex_unlock(&libc_mutex);
    pthread_cond_signal(&libc_cond);
}

GATE(a_pthread_mutex, false, pthread_mutex_lock(&libc_mutex),
     (pthread_mutex_lock(&libc_mutex), pthread_mutex_unlock(&libc_mutex)),
     pthread_mutex_unlock(&libc_mutex))
GATE(a_pthread_lock_for_writing, false, pthread_rwlock_rdlock(&libc_rwlock),
     (pthread_rwlock_wrlock(&libc_rwlock), pthread_rwlock_unlock(&libc_rwlock)),
     pthread_rwlock_unlock(&libc_rwlock))
GATE(a_pthread_lock_for_reading, false, pthread_rwlock_wrlock(&libc_rwlock),
     (pthread_rwlock_rdlock(&libc_rwlock), pthread_rwlock_unlock(&libc_rwlock)),
     pthread_rwlock_unlock(&libc_rwlock))
GATE(a_post, true, sem_init(&libc_semaphore, 0, 0), CHECK(!sem_wait(&libc_semaphore)),
     sem_post(&libc_semaphore))
GATE(a_pthread_signal, true, nothing(), take_libc_job(), add_libc_job())

static void *hog_until_passed(void *unused)
{
    for (hogging = true; !passed;)
        continue;
    return unused;
}

/* The caller keeps the lock from the pinned waiter until that is starving. It is pinned to the same
 * worker, so the waiter cannot run between the release and the second take. */
static void *starve_then_hog(void *unused)
{
    gate->close();
    co_task *starving = start_waiter(CO_WORKER(0));
    co_sleep(CO_MS(2));
    gate->open();
    gate->close();
    await_parked(starving);
    co_task *other = start_waiter(0);
    gate->open();
    hog_until_passed(NULL);
    join(starving);
    join(other);
    return unused;
}

static void check_starving(const struct gate *which)
{
    gate = which;
    passed = 0;
    start_runtime(2, 4);
    join(spawn_with(&(co_attr){.worker = CO_WORKER(0)}, starve_then_hog, NULL));
    stop_runtime();
}

static void take_post(void)
{
    CHECK_EQUAL(sem_wait(&libc_semaphore), 0);
}

static void take_and_post(void)
{
    take_post();
    open_a_post();
}

Test(offers, what_was_kept_for_a_starving_waiter)
{
    check_starving(&(struct gate){close_a_mutex, pass_a_mutex, open_a_mutex, false});
    check_starving(
        &(struct gate){close_a_pthread_mutex, pass_a_pthread_mutex, open_a_pthread_mutex, false});
    sem_init(&libc_semaphore, 0, 1);
    check_starving(&(struct gate){take_post, take_and_post, open_a_post, false});
    int value;
    cr_assert(!sem_getvalue(&libc_semaphore, &value) && value == 1);
}
