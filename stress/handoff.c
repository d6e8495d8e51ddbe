/* Deadlines, cancellation and closing race channel hand-offs. An item is received exactly once if
 * its send reported success, and else never. */
#include "stress.h"

enum { SIDE = 6, EACH = 150 };

struct item {
    long number, echo;
};

static co_chan *chan;
static atomic_int next_sender;
static bool sent[SIDE * EACH];
static int received[SIDE * EACH];

static void *send_items(void *seed)
{
    uint64_t random = (uint64_t)AS_NUMBER(seed);
    long first = (long)next_sender++ * EACH;
    for (long number = first; number < first + EACH; number++) {
        int error = co_chan_send(chan, &(struct item){number, ~number}, random_deadline(&random));
        CHECK(!error || error == -ETIMEDOUT || error == -ECANCELED || error == -EPIPE);
        sent[number] = !error;
        random_pause(&random);
    }
    return NULL;
}

static void *receive_items(void *seed)
{
    uint64_t random = (uint64_t)AS_NUMBER(seed);
    for (;; random_pause(&random)) {
        struct item item = {-1, -1};
        int error = co_chan_recv(chan, &item, random_deadline(&random));
        CHECK_EQUAL(item.echo, error ? -1 : ~item.number);
        if (!error)
            received[item.number]++;
        else if (error != -ETIMEDOUT)
            return AS_POINTER(error);
    }
}

void stress_round(uint64_t *random)
{
    chan = co_chan_new(sizeof(struct item), random_below(random, 3));
    next_sender = 0;
    co_task *senders[SIDE];
    co_task *receivers[SIDE];
    for (int i = 0; i < SIDE; i++) {
        senders[i] = stress_spawn(random, send_items, random_seed(random));
        receivers[i] = stress_spawn(random, receive_items, random_seed(random));
    }
    for (int i = 1; i < SIDE; i++) {
        co_sleep((int64_t)random_below(random, 500000));
        co_cancel(random_below(random, 2) ? senders[i] : receivers[i]);
    }
    bool early = random_below(random, 2);
    if (early)
        CHECK_EQUAL(co_chan_close(chan), 0);
    for (int i = 0; i < SIDE; i++)
        stress_join(senders[i]);
    CHECK_EQUAL(co_chan_close(chan), early ? -EPIPE : 0);
    CHECK_EQUAL(stress_join(receivers[0]), -EPIPE);
    for (int i = 1; i < SIDE; i++)
        stress_join(receivers[i]);
    for (int i = 0; i < SIDE * EACH; i++) {
        CHECK_EQUAL(received[i], sent[i]);
        received[i] = 0;
    }
    co_chan_release(chan);
    co_stats stats;
    CHECK(!co_stats_read(CO_ALL_WORKERS, &stats) && (!stats.timers || stress_is_mixed));
}
