/* Selects over the same channels in any order, with a descriptor and a ticker among them, race each
 * other, deadlines, cancellation and closing. An item arrives once if its send was the chosen case,
 * and else never. A lone receiver frees a channel as soon as its select has returned. */
#include "crowd.h"

#include <sys/eventfd.h>

enum { CHANNELS = 3, CASES = 5, EACH = 40, ITEMS = CROWD * EACH * CASES };

struct parcel {
    long number, check;
};

static co_chan *channels[CHANNELS];
static co_timer *ticker;
static int bell;
static atomic_long next_number;
static atomic_int balance[ITEMS];

static co_case random_case(struct parcel *parcel, uint64_t *random)
{
    long number = atomic_fetch_add_explicit(&next_number, 1, memory_order_relaxed);
    *parcel = (struct parcel){number, -number};
    uint64_t kind = random_below(random, 16);
    if (kind < 2)
        return kind ? co_case_timer(ticker, NULL) : co_case_readable(bell);
    co_chan *chan = channels[random_below(random, CHANNELS)];
    return kind % 2 ? co_case_send(chan, parcel) : co_case_recv(chan, parcel);
}

static void *trade(void *seed)
{
    uint64_t random = (uint64_t)AS_NUMBER(seed);
    for (int i = 0; i < EACH; i++) {
        struct parcel parcels[CASES];
        co_case cases[CASES];
        size_t count = 1 + random_below(&random, CASES);
        for (size_t each = 0; each < count; each++)
            cases[each] = random_case(&parcels[each], &random);
        int index = co_select(cases, count, co_after((int64_t)random_below(&random, 300000)));
        uint64_t rings = 1;
        if (!random_below(&random, 8))
            succeeded(co_write(bell, &rings, sizeof rings, NULL, CO_NOWAIT));
        if (!succeeded(index) || cases[index].result == -EPIPE)
            continue;
        CHECK(!cases[index].result && parcels[index].check == -parcels[index].number);
        if (cases[index].kind == CO_CASE_READABLE)
            succeeded((int)co_read(bell, &rings, sizeof rings, CO_NOWAIT));
        else if (cases[index].kind != CO_CASE_TIMER)
            atomic_fetch_add_explicit(&balance[parcels[index].number],
                                      cases[index].kind == CO_CASE_SEND ? 1 : -1,
                                      memory_order_relaxed);
    }
    if (!random_below(&random, 8))
        co_chan_close(channels[0]);
    return NULL;
}

/* The only waits without a deadline, so here a lost wake-up is a hang. */
static void *receive_and_free(void *chan)
{
    struct parcel parcel = {0};
    co_case cases[] = {co_case_recv(chan, &parcel), co_case_timer(ticker, NULL)};
    CHECK(co_select(cases, 2, CO_FOREVER) == 0 && parcel.check == 1);
    co_chan_release(chan);
    co_case rung[] = {co_case_timer(ticker, NULL), co_case_readable(bell)};
    CHECK_EQUAL(co_select(rung, 2, CO_FOREVER), 1);
    return NULL;
}

static void send_to_lone_receiver(uint64_t *random)
{
    co_chan *chan = co_chan_new(sizeof(struct parcel), 0);
    co_task *receiver = stress_spawn(random, receive_and_free, chan);
    random_pause(random);
    CHECK_EQUAL(co_chan_send(chan, &(struct parcel){.check = 1}, CO_FOREVER), 0);
    random_pause(random);
    CHECK_EQUAL(co_write(bell, &(uint64_t){1}, sizeof(uint64_t), NULL, CO_FOREVER), 0);
    stress_join(receiver);
}

void stress_round(uint64_t *random)
{
    for (int i = 0; i < CHANNELS; i++)
        channels[i] = co_chan_new(sizeof(struct parcel), random_below(random, 3));
    ticker = co_ticker_new(CO_US(100));
    bell = eventfd(0, EFD_NONBLOCK);
    next_number = 0;
    run_crowd(random, trade);
    for (int i = 0; i < CHANNELS; i++) {
        for (struct parcel left; !co_chan_recv(channels[i], &left, CO_NOWAIT);)
            balance[left.number]--;
        co_chan_release(channels[i]);
    }
    for (int i = 0; i < ITEMS; i++)
        CHECK_EQUAL(balance[i], 0);
    co_timer_stop(ticker);
    co_read(bell, &(uint64_t){0}, sizeof(uint64_t), CO_NOWAIT);
    send_to_lone_receiver(random);
    co_timer_free(ticker);
    CHECK_EQUAL(co_close(bell), 0);
}
