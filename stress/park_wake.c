/* One token goes round a ring of tasks and threads, with no deadline anywhere, so that a single
 * lost wake-up is a hang. Workers fall asleep and are woken all the time. */
#include "stress.h"

#include <pthread.h>

enum { MOST_STATIONS = 12, LAPS = 60 };

static struct station {
    co_chan *in, *out;
    uint64_t random;
} stations[MOST_STATIONS];

/* Not atomic: holding the token is what orders it. */
static long hops;

static void *finish_group(void *group)
{
    hops++;
    co_waitgroup_done(group);
    return NULL;
}

/* The group is freed the moment that its wait returns. */
static void hop_through_child(uint64_t *random)
{
    co_waitgroup *group = calloc(1, sizeof *group);
    co_waitgroup_add(group, 1);
    co_detach(stress_spawn(random, finish_group, group));
    CHECK_EQUAL(co_waitgroup_wait(group, CO_FOREVER), 0);
    free(group);
}

static void *relay(void *arg)
{
    struct station *station = arg;
    for (int lap = 0; lap < LAPS; lap++) {
        long token;
        CHECK_EQUAL(co_chan_recv(station->in, &token, CO_FOREVER), 0);
        CHECK_EQUAL(token, hops);
        random_pause(&station->random);
        if (random_below(&station->random, 4))
            hops++;
        else
            hop_through_child(&station->random);
        token++;
        CHECK_EQUAL(co_chan_send(station->out, &token, CO_FOREVER), 0);
    }
    return NULL;
}

void stress_round(uint64_t *random)
{
    int count = 2 + (int)random_below(random, MOST_STATIONS - 1);
    co_chan *links[MOST_STATIONS];
    for (int i = 0; i < count; i++)
        links[i] = co_chan_new(sizeof(long), i ? random_below(random, 2) : 1);
    hops = 0;
    CHECK_EQUAL(co_chan_send(links[0], &(long){0}, CO_NOWAIT), 0);

    co_task *tasks[MOST_STATIONS] = {0};
    pthread_t threads[MOST_STATIONS] = {0};
    for (int i = 0; i < count; i++) {
        stations[i] = (struct station){links[i], links[(i + 1) % count],
                                       (uint64_t)AS_NUMBER(random_seed(random))};
        co_attr pinned = {.worker = CO_WORKER(i % co_worker_count())};
        uint64_t kind = random_below(random, 6);
        if (kind == 0)
            CHECK_EQUAL(pthread_create(&threads[i], NULL, relay, &stations[i]), 0);
        else if (kind == 1)
            CHECK_EQUAL(co_spawn(&tasks[i], &pinned, relay, &stations[i]), 0);
        else
            tasks[i] = stress_spawn(random, relay, &stations[i]);
    }
    for (int i = 0; i < count; i++)
        CHECK_EQUAL(tasks[i] ? stress_join(tasks[i]) : pthread_join(threads[i], NULL), 0);
    CHECK_EQUAL(hops, count * LAPS);
    for (int i = 0; i < count; i++)
        co_chan_release(links[i]);
}
