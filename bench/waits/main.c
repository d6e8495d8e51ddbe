/* Usage: bench-waits KIND one|each WAITERS. That many tasks wait on one object, or on one each, and
 * are then released. It reports the CPU time of each half, for each waiter, on one worker. The
 * first round makes the stacks and the thread identities, and the best of the later ones counts.
 *
 * Each half begins with cold caches. Otherwise a small crowd would fit in them and a large one not,
 * and the two would differ by that rather than by the work that is done. */
#include "waits.h"

#include <stdlib.h>

enum { ROUNDS = 3, POOL_THREADS = 8, CACHE_LINE = 64, MORE_THAN_CACHES = 128 << 20 };

static const struct kind *kind;
static struct object *objects;
static int object_count, waiter_count;
static co_waitgroup arrived, may_begin[ROUNDS + 1];
static co_semaphore passed;

/* The waiters of a hooked kind spend the time between rounds in a hook too, where they keep their
 * thread identities. Those would otherwise be retired whenever a round took over a second. */
static bool is_hooked;
static pthread_barrier_t start;

static void await_round(int round)
{
    if (is_hooked)
        pthread_barrier_wait(&start);
    else
        wait_for(&may_begin[round]);
}

static void begin_round(int round)
{
    if (is_hooked)
        pthread_barrier_wait(&start);
    else
        co_waitgroup_done(&may_begin[round]);
}

static void *take_part(void *object)
{
    for (int round = 0; round < ROUNDS; round++) {
        co_waitgroup_done(&arrived);
        await_round(round);
        co_waitgroup_done(&arrived);
        kind->wait(object);
        co_semaphore_release(&passed, 1);
    }
    co_waitgroup_done(&arrived);
    await_round(ROUNDS);
    return NULL;
}

static void for_each_object(step *fn)
{
    for (int i = 0; fn && i < object_count; i++)
        fn(&objects[i]);
}

/* Each release is left to take effect before the next, as when work trickles in. */
static void release(struct object *object)
{
    int at_once = kind->ends_one ? 1 : object->waiters;
    for (int left = object->waiters; left; left -= at_once) {
        kind->release(object);
        must(co_semaphore_acquire(&passed, at_once, CO_FOREVER), "co_semaphore_acquire");
    }
}

/* Returns the CPU time afterwards. */
static int64_t empty_caches(void)
{
    static volatile char ballast[MORE_THAN_CACHES];
    for (size_t i = 0; i < sizeof ballast; i += CACHE_LINE)
        ballast[i]++;
    return cpu_now();
}

static void run_round(int round, int64_t best[2])
{
    for (int i = 0; i < object_count; i++)
        objects[i] = (struct object){.waiters = waiter_count / object_count};
    for_each_object(kind->prepare);

    int64_t times[2], began = empty_caches();
    co_waitgroup_add(&arrived, waiter_count);
    begin_round(round);
    wait_for(&arrived);
    /* Some have lost their turn between arriving and parking. A wait for a descriptor also checks
     * its registration after about half a second, which must count however few the waiters are. */
    must(co_sleep(kind->descriptors && round ? CO_MS(600) : CO_MS(1)), "co_sleep");
    times[0] = cpu_now() - began;
    if (co_semaphore_tryacquire(&passed, 1) == 0)
        die("a wait ended before its release");
    began = empty_caches();
    co_waitgroup_add(&arrived, waiter_count);
    for_each_object(release);
    wait_for(&arrived);
    times[1] = cpu_now() - began;

    /* Scopes end in the reverse order. */
    for (int i = object_count; kind->discard && i--;)
        kind->discard(&objects[i]);
    for (int i = 0; round && i < 2; i++)
        if (times[i] < best[i])
            best[i] = times[i];
}

static void *run(void *unused)
{
    OK(pthread_barrier_init(&start, NULL, (unsigned)waiter_count + 1));
    for (int round = 0; round <= ROUNDS; round++)
        co_waitgroup_add(&may_begin[round], 1);
    co_waitgroup_add(&arrived, waiter_count);
    for (int i = 0; i < waiter_count; i++)
        must(co_go(take_part, &objects[i % object_count]), "co_go");
    wait_for(&arrived);
    int64_t best[2] = {INT64_MAX, INT64_MAX};
    for (int round = 0; round < ROUNDS; round++)
        run_round(round, best);
    report("wait", (double)best[0] / waiter_count, "ns");
    report("release", (double)best[1] / waiter_count, "ns");
    return unused;
}

static const struct kind *find(const char *name)
{
    const struct kind *lists[] = {native_kinds, native_outside_kinds, hooked_kinds,
                                  hooked_outside_kinds};
    for (size_t i = 0; i < sizeof lists / sizeof lists[0]; i++) {
        is_hooked = lists[i] == hooked_kinds || lists[i] == hooked_outside_kinds;
        for (const struct kind *each = lists[i]; each->name; each++)
            if (!strcmp(each->name, name))
                return each;
    }
    return NULL;
}

int main(int argc, char **argv)
{
    kind = argc == 4 ? find(argv[1]) : NULL;
    if (!kind || (strcmp(argv[2], "one") != 0 && strcmp(argv[2], "each") != 0))
        die("usage: %s KIND one|each WAITERS, with a kind from bench/waits", argv[0]);
    if (!(waiter_count = parse_count(argv[3], "WAITERS")))
        die("WAITERS must be above 0");
    object_count = strcmp(argv[2], "one") ? waiter_count : 1;
    if (kind->descriptors && allow_descriptors() < kind->descriptors * object_count + 100)
        skip("the limit on descriptors is too low");
    objects = allocate((size_t)object_count, sizeof *objects);
    co_task *task;
    prepare_signals();
    must(co_start(&(co_config){.workers = 1, .pool_threads = POOL_THREADS}), "co_start");
    must(co_spawn(&task, NULL, run, NULL), "co_spawn");
    must(co_join(task, NULL, CO_FOREVER), "co_join");
    return 0;
}
