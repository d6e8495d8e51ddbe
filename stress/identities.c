/* Tasks take their thread identities along through every kind of wait, while others use the free
 * ones. An identity has at most one user at a time, and a task that holds one keeps its data. */
#include "stress.h"

#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

enum { TASKS = 48, STEPS = 40, BLOCKS = 16 };

struct locals {
    uint64_t user; /* the id of the task that has claimed these */
    uint64_t key_owner;
    uint64_t scratch;
};

static _Thread_local struct locals locals;
static pthread_mutex_t mutex = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
static pthread_once_t once = PTHREAD_ONCE_INIT;
static pthread_key_t key;
static bool has_identities;
static long counter; /* under the mutex */
static atomic_long increments, keys_set, keys_destroyed;
static _Atomic(void *) blocks[BLOCKS];

static volatile struct locals *find_locals(void)
{
    return &locals;
}

/* The compiler would reuse the address from before a wait. */
static volatile struct locals *(*volatile locals_now)(void) = find_locals;

/* Without identities the data is the worker's, and nothing can be claimed across a wait. */
static void claim(void)
{
    if (!has_identities)
        return;
    CHECK_EQUAL(locals_now()->user, 0);
    locals_now()->user = co_task_id(co_self());
}

static void release(void)
{
    if (!has_identities)
        return;
    CHECK_EQUAL(locals_now()->user, co_task_id(co_self()));
    locals_now()->user = 0;
}

/* Blocks are freed on another identity, which works the allocator's caches. */
static void trade_block(uint64_t *random)
{
    size_t size = 1 + random_below(random, 2000);
    void *block = malloc(size);
    CHECK(block);
    memset(block, 1, size);
    free(atomic_exchange(&blocks[random_below(random, BLOCKS)], block));
}

static void wait_in_a_hook(uint64_t *random)
{
    claim();
    if (random_below(random, 2))
        sched_yield();
    else
        usleep((useconds_t)random_below(random, 60));
    trade_block(random);
    release();
}

static void wait_with_the_lock(uint64_t *random)
{
    CHECK_EQUAL(pthread_mutex_lock(&mutex), 0);
    claim();
    long before = counter;
    random_pause(random);
    CHECK(!pthread_mutex_trylock(&mutex) && !pthread_mutex_unlock(&mutex));
    counter = before + 1;
    increments++;
    release();
    CHECK_EQUAL(pthread_mutex_unlock(&mutex), 0);
}

static void wait_in_a_pin(uint64_t *random)
{
    co_pin_begin();
    claim();
    random_pause(random);
    release();
    co_pin_end();
}

static void wait_with_a_mask(uint64_t *random)
{
    int number = SIGRTMIN + (int)random_below(random, 2);
    sigset_t set, old;
    sigemptyset(&set);
    sigaddset(&set, number);
    CHECK_EQUAL(pthread_sigmask(SIG_BLOCK, &set, &old), 0);
    CHECK(!sigismember(&old, SIGRTMIN) && !sigismember(&old, SIGRTMIN + 1));
    random_pause(random);
    CHECK_EQUAL(pthread_sigmask(SIG_SETMASK, &old, &set), 0);
    CHECK(sigismember(&set, number) && !sigismember(&set, 2 * SIGRTMIN + 1 - number));
}

static void destroy_key(void *id)
{
    CHECK(!has_identities || locals_now()->key_owner == (uint64_t)AS_NUMBER(id));
    keys_destroyed++;
}

static void set_key(void)
{
    uint64_t id = co_task_id(co_self());
    if (pthread_getspecific(key)) {
        CHECK_EQUAL(pthread_getspecific(key), id);
        CHECK(!has_identities || locals_now()->key_owner == id);
        return;
    }
    CHECK(!has_identities || !locals_now()->key_owner);
    CHECK_EQUAL(pthread_setspecific(key, AS_POINTER(id)), 0);
    locals_now()->key_owner = id;
    keys_set++;
}

/* An identity that two threads used at once would lose some of these. */
static void work_on_a_free_identity(void)
{
    uint64_t id = co_task_id(co_self());
    volatile struct locals *mine = locals_now();
    CHECK(!has_identities || !mine->user);
    for (int i = 0; i < 50; i++) {
        mine->scratch = id;
        CHECK_EQUAL(mine->scratch, id);
    }
}

static void *run_steps(void *seed)
{
    uint64_t random = (uint64_t)AS_NUMBER(seed);
    for (uint64_t steps = random_below(&random, STEPS); steps--;) {
        uint64_t choice = random_below(&random, 32);
        if (choice < 12)
            wait_in_a_hook(&random);
        else if (choice < 15)
            wait_with_the_lock(&random);
        else if (choice < 18)
            wait_in_a_pin(&random);
        else if (choice < 20 && has_identities)
            wait_with_a_mask(&random);
        else if (choice == 20)
            set_key();
        else
            random_pause(&random);
        work_on_a_free_identity();
    }
    return NULL;
}

static void set_up(void)
{
    CHECK_EQUAL(pthread_key_create(&key, destroy_key), 0);
    has_identities = stress_has_identities();
}

void stress_round(uint64_t *random)
{
    pthread_once(&once, set_up);
    co_task *tasks[TASKS];
    for (int i = 0; i < TASKS; i++) {
        co_attr attr = {.own_identity = random_below(random, 6) == 0,
                        .own_thread = random_below(random, 24) == 0};
        CHECK_EQUAL(co_spawn(&tasks[i], &attr, run_steps, random_seed(random)), 0);
    }
    for (int i = 0; i < TASKS / 8; i++) {
        random_pause(random);
        co_cancel(tasks[random_below(random, TASKS)]);
    }
    for (int i = 0; i < TASKS; i++)
        stress_join(tasks[i]);
    CHECK_EQUAL(counter, increments);
    CHECK_EQUAL(keys_destroyed, keys_set);
}
