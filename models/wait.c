/* A task receives from a channel while a send, its deadline and a cancellation race to end the
 * wait. Exactly one does, the task is resumed only once it is off its stack, and nothing that is
 * left of one wait ends the next.
 *
 * The switch is a stand-in, and so is the run queue: see two_workers.h. */
#include "two_workers.h"

#include "base/memory.h"
#include "sched/executor.h"
#include "sched/run_queue.h"
#include "sched/switch.h"
#include "sched/wait.h"

#include <cogo/chan.h>

#define DEADLINE (2 * SECOND)

enum { ITEM = 7, PENDING = 1 };

static co_chan *chan, *silent;

static _Atomic int has_parked;
static int resumed_with;
static bool is_off_stack;
static int result = PENDING, sent;

static void set_up(void)
{
    set_up_workers();
    for (int i = 0; i < 2; i++) {
        struct executor *executor = &workers[i].executor;
        /* Room for one timer: the heap's own first size would swell every state. */
        executor->timers.slots = cogo_alloc(sizeof *executor->timers.slots);
        executor->timers.places = cogo_alloc(sizeof *executor->timers.places);
        executor->timers.timers = cogo_alloc(sizeof *executor->timers.timers);
        executor->timers.capacity = 1;
        executor->timers.earliest = NEVER;
    }
    chan = co_chan_new(sizeof(int), 0);
    silent = co_chan_new(sizeof(int), 0);
}

int cogo_context_switch(context *save, context to, int value, _Atomic bool *on_stack)
{
    (void)to;
    if (save != &task.context) {
        model_assert(is_off_stack, "the task is resumed while it is on its stack");
        is_off_stack = false;
        resumed_with = value;
        atomic_store_explicit(&resumed, current_executor()->index + 1, memory_order_release);
        return 0;
    }
    is_off_stack = true;
    atomic_store_explicit(on_stack, false, memory_order_release);
    atomic_store_explicit(&has_parked, 1, memory_order_release);
    model_become(&workers[model_take(&resumed) - 1].executor);
    return resumed_with;
}

static void receive_until(int64_t deadline)
{
    int item = 0;
    model_become(&workers[0].executor);
    result = co_chan_recv(chan, &item, (co_deadline){deadline});
    model_assert(result || item == ITEM, "the receive succeeds without the item");
}

static void receive(void)
{
    receive_until(NEVER);
}

static void receive_in_time(void)
{
    receive_until(DEADLINE);
}

static void wait_twice(void)
{
    receive_in_time();
    co_chan_recv(silent, NULL, CO_FOREVER);
    model_fail("a wait is ended by what the last one left behind");
}

static void offer(void)
{
    sent += !co_chan_send(chan, &(int){ITEM}, CO_NOWAIT);
}

static void expire(void)
{
    cogo_timers_fire(&workers[0].executor, DEADLINE);
}

static void cancel(void)
{
    cogo_wait_cancel(&task);
}

/* All three at once are affordable only against a task that has parked. */
#define ONCE_PARKED(racer)         \
    static void racer##_late(void) \
    {                              \
        model_await(&has_parked);  \
        racer();                   \
    }

ONCE_PARKED(offer)
ONCE_PARKED(expire)
ONCE_PARKED(cancel)

static void at_rest(void)
{
    model_assert(sent == (result == 0), "the send and the receive disagree");
    if (result != PENDING)
        return;
    model_assert(!load_relaxed(&task.cancelled), "a cancellation is lost");
    model_assert(timers_are_due(&workers[0].executor, DEADLINE), "a timeout is lost");
}

const struct scenario model_scenarios[] = {
    {"send-cancel", set_up, {receive, offer, cancel}, at_rest},
    {"timeout-cancel", set_up, {receive_in_time, expire, cancel}, at_rest},
    {"all-three", set_up, {receive_in_time, offer_late, expire_late, cancel_late}, at_rest},
    {"next-wait", set_up, {wait_twice, offer, expire}, at_rest},
    {0},
};
