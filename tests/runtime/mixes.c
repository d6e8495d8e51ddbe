/* The bound on starvation, in random mixes of endless streams of work.
 *
 * A task in the queue runs within three rounds, and a batch of small tasks gets at least a part of
 * each. With the streams here a round is at most 2 ms and a slice for each. The bounds are checked
 * against the only worker's CPU time, which never exceeds the time that has passed and which a
 * loaded machine does not stretch. Each test prints its seed when it fails. */
#include "support.h"

#include <time.h>

enum { MIXES = 12, MOST_STREAMS = 4, BATCH = 1000 };

#define ROUND CO_MS(2 + 2 * MOST_STREAMS)
/* For a virtual machine that counts as CPU time what its host has taken away. */
#define ALLOWANCE CO_MS(EMULATED ? 2000 : 60)

static atomic_bool over;
static co_waitgroup batch;

static void *nothing(void *unused)
{
    return unused;
}

static void *chain_of_spawns(void *unused)
{
    if (!over)
        CHECK_EQUAL(co_go(chain_of_spawns, NULL), 0);
    return unused;
}

static void *spawn_and_join(void *unused)
{
    while (!over)
        join(spawn(nothing, NULL));
    return unused;
}

static void *receive(void *chan)
{
    while (!co_chan_recv(chan, NULL, CO_FOREVER))
        continue;
    return NULL;
}

static void *busy_pair(void *spawns_too)
{
    co_chan *chan = co_chan_new(0, 0);
    co_task *receiver = spawn(receive, chan);
    for (int i = 0; !over; i++) {
        CHECK_EQUAL(co_chan_send(chan, NULL, CO_FOREVER), 0);
        if (spawns_too && i % 16 == 0)
            join(spawn(nothing, NULL));
    }
    co_chan_close(chan);
    join(receiver);
    co_chan_release(chan);
    return NULL;
}

static void *spawning_pair(void *unused)
{
    (void)unused;
    return busy_pair(AS_POINTER(true));
}

static void *yields(void *unused)
{
    while (!over)
        co_gosched();
    return unused;
}

static void *checkpoints(void *unused)
{
    while (!over)
        CHECK_EQUAL(co_checkpoint(), 0);
    return unused;
}

static void *locks(void *unused)
{
    static co_mutex mutex;
    while (!over) {
        co_mutex_lock(&mutex);
        co_mutex_unlock(&mutex);
    }
    return unused;
}

static void *short_sleeps(void *unused)
{
    while (!over)
        CHECK_EQUAL(co_sleep(CO_US(1)), 0);
    return unused;
}

static const co_fn streams[] = {chain_of_spawns, spawn_and_join, busy_pair, spawning_pair,
                                yields,          checkpoints,    locks,     short_sleeps};

static int64_t cpu_time(void)
{
    struct timespec used;
    CHECK_EQUAL(clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used), 0);
    return CO_SEC(used.tv_sec) + used.tv_nsec;
}

static void *job(void *unused)
{
    join(spawn(nothing, NULL));
    co_waitgroup_done(&batch);
    return unused;
}

/* Returns what has taken too long, or NULL. */
static void *be_victim(void *unused)
{
    (void)unused;
    for (int i = 0; i < 6; i++) {
        int64_t began = cpu_time();
        if (i % 3 == 0)
            co_gosched();
        else if (i % 3 == 1)
            CHECK_EQUAL(co_sleep(CO_US(1)), 0);
        else
            join(spawn(nothing, NULL));
        if (cpu_time() - began > (i % 3 == 2 ? 6 : 3) * ROUND + ALLOWANCE)
            return "a single wait";
    }
    /* At one job a round, this would take a second at the very least. */
    int64_t began = cpu_time();
    co_waitgroup_add(&batch, BATCH);
    for (int i = 0; i < BATCH; i++)
        CHECK_EQUAL(co_go(job, NULL), 0);
    CHECK_EQUAL(co_waitgroup_wait(&batch, CO_FOREVER), 0);
    return cpu_time() - began > 80 * ROUND + ALLOWANCE ? "the batch" : NULL;
}

static unsigned draw(unsigned *state, unsigned bound)
{
    *state = *state * 1664525 + 1013904223;
    return (*state >> 16) % bound;
}

static void run_mix(unsigned seed, int workers)
{
    over = false;
    start_runtime(workers, CO_NO_SPARES);
    unsigned state = seed;
    unsigned kinds = sizeof streams / sizeof *streams;
    unsigned count = (unsigned)workers * (1 + draw(&state, MOST_STREAMS));
    for (unsigned i = 0; i < count; i++) {
        co_attr attr = {.shared_stack = draw(&state, 4) == 0};
        co_detach(spawn_with(&attr, streams[i ? draw(&state, kinds) : seed % kinds], NULL));
    }
    co_task *victim = spawn_with(&(co_attr){.worker = CO_WORKER(0)}, be_victim, NULL);
    const char *late = AS_POINTER(join(victim));
    cr_assert(!late || workers > 1, "with seed %u, %s took too long", seed, late);
    over = true;
    cr_assert_eq(co_drain(CO_FOREVER), 0);
    stop_runtime();
}

Test(mixes, keep_to_the_bound_on_one_worker)
{
    for (unsigned seed = 0; seed < MIXES; seed++)
        run_mix(seed, 1);
}

Test(mixes, starve_nobody_on_several)
{
    for (unsigned seed = MIXES; seed < MIXES + 4; seed++)
        run_mix(seed, seed % 4 ? 2 : 8);
}

static atomic_long links;

static void *counted_chain(void *unused)
{
    links++;
    if (!over)
        CHECK_EQUAL(co_go(counted_chain, NULL), 0);
    return unused;
}

static void *yields_in_crowd(void *unused)
{
    co_waitgroup_done(&batch);
    return yields(unused);
}

/* Returns how many links ran during one yield. */
static void *yield_behind_crowd(void *unused)
{
    enum { CROWD = 20000 };
    co_waitgroup_add(&batch, CROWD);
    for (int i = 0; i < CROWD; i++)
        CHECK_EQUAL(co_spawn(NULL, &(co_attr){.shared_stack = true}, yields_in_crowd, unused), 0);
    CHECK_EQUAL(co_waitgroup_wait(&batch, CO_FOREVER), 0);
    CHECK_EQUAL(co_go(counted_chain, NULL), 0);
    co_gosched();
    over = true;
    return AS_POINTER(links);
}

/* The chain gets a few milliseconds in all, and a slower machine only makes that fewer links. */
Test(mixes, a_long_queue_passes_within_the_same_rounds)
{
    start_runtime(1, CO_NO_SPARES);
    intptr_t count = join(spawn(yield_behind_crowd, NULL));
    cr_assert_lt(count, 1000000, "%ld links", (long)count);
    stop_runtime();
}
