/* Waits without a stack, and the other calls that bindings use. */
#include "support.h"

#include <cogo.h>

#include <unistd.h>

static const co_attr stackless = {.stackless = true};

static void *run_stackless(co_fn fn, void *arg)
{
    co_task *task;
    void *result;
    CHECK_EQUAL(co_spawn(&task, &stackless, fn, arg), 0);
    CHECK_EQUAL(co_join(task, &result, CO_FOREVER), 0);
    return result;
}

static void *give_result(void *unused)
{
    (void)unused;
    return AS_POINTER(co_suspend_result());
}

struct relay {
    co_chan *in, *out;
    long item;
    uint64_t id;
};

static void *relay_next(void *arg);

static void *pass_on(void *arg)
{
    struct relay *relay = arg;
    CHECK_EQUAL(co_task_id(co_self()), relay->id);
    if (co_suspend_result())
        return AS_POINTER(co_suspend_result());
    relay->item++;
    CHECK_EQUAL(co_suspend_send(relay->out, &relay->item, CO_FOREVER, relay_next, relay), 0);
    return relay_next(relay);
}

static void *relay_next(void *arg)
{
    struct relay *relay = arg;
    relay->id = co_task_id(co_self());
    int error;
    while (!(error = co_suspend_recv(relay->in, &relay->item, CO_FOREVER, pass_on, relay))) {
        relay->item++;
        CHECK_EQUAL(co_suspend_send(relay->out, &relay->item, CO_FOREVER, relay_next, relay), 0);
    }
    return AS_POINTER(error);
}

Test(stackless, a_chain_of_tasks_relays_every_item)
{
    enum { LINKS = 20 };
    const int worker_counts[] = {1, 2, 8};
    for (int round = 0; round < 3; round++) {
        CHECK_EQUAL(co_start(&(co_config){.workers = worker_counts[round]}), 0);
        static struct relay relays[LINKS];
        co_task *tasks[LINKS];
        co_chan *first = co_chan_new(sizeof(long), 0), *last = first;
        for (int i = 0; i < LINKS; i++) {
            relays[i] = (struct relay){.in = last, .out = co_chan_new(sizeof(long), 0)};
            last = relays[i].out;
            CHECK_EQUAL(co_spawn(&tasks[i], &stackless, relay_next, &relays[i]), 0);
        }
        for (long sent = 0, got; sent < 200; sent++) {
            CHECK_EQUAL(co_chan_send(first, &sent, CO_FOREVER), 0);
            CHECK_EQUAL(co_chan_recv(last, &got, CO_FOREVER), 0);
            CHECK_EQUAL(got, sent + LINKS);
        }
        for (int i = 0; i < LINKS; i++) {
            void *result;
            if (i % 2)
                co_cancel(tasks[i]);
            else
                co_chan_close(relays[i].in);
            CHECK_EQUAL(co_join(tasks[i], &result, CO_FOREVER), 0);
            CHECK_EQUAL(AS_NUMBER(result), i % 2 ? -ECANCELED : -EPIPE);
            co_chan_release(relays[i].in);
        }
        co_chan_release(last);
        CHECK_EQUAL(co_stop(CO_FOREVER), 0);
    }
}

static void *sleep_under_limit(void *limit)
{
    co_limit_begin(co_after(AS_NUMBER(limit)));
    return AS_POINTER(co_suspend_sleep(co_after(CO_MS(5)), give_result, NULL) + 1);
}

Test(stackless, a_sleep_ends_at_its_moment)
{
    int64_t start = co_now();
    CHECK_EQUAL(AS_NUMBER(run_stackless(sleep_under_limit, AS_POINTER(CO_SEC(200)))), 0);
    CHECK(co_now() - start >= CO_MS(5));
}

static void *await_readable(void *fd)
{
    return AS_POINTER(co_suspend_ready((int)AS_NUMBER(fd), POLLIN, CO_FOREVER, give_result, NULL) +
                      1);
}

static void await_no_stacks(uint64_t count)
{
    co_stats stats;
    for (co_stats_read(CO_ALL_WORKERS, &stats); stats.waiting != count || stats.stack_bytes;
         co_stats_read(CO_ALL_WORKERS, &stats))
        co_sleep(CO_MS(1));
}

Test(stackless, a_descriptor_wait_holds_no_stack_and_ends_on_data_or_a_close)
{
    for (int closes = 0; closes < 2; closes++) {
        int ends[2];
        co_task *task;
        void *result;
        CHECK_EQUAL(pipe(ends), 0);
        CHECK_EQUAL(co_spawn(&task, &stackless, await_readable, AS_POINTER(ends[0])), 0);
        await_no_stacks(1);
        CHECK_EQUAL(closes ? co_close(ends[0]) : co_write(ends[1], "x", 1, NULL, CO_FOREVER), 0);
        CHECK_EQUAL(co_join(task, &result, CO_FOREVER), 0);
        CHECK_EQUAL(AS_NUMBER(result), closes ? -EBADF : 0);
    }
}

struct vigil {
    co_chan *chan;
    co_task *task;
    co_fn next;
};

static void *keep_vigil(void *arg)
{
    struct vigil *vigil = arg;
    co_limit_begin(CO_NOWAIT);
    return AS_POINTER(vigil->task ? co_suspend_until_ended(vigil->task, vigil->next, NULL)
                                  : co_suspend_until_closed(vigil->chan, vigil->next, NULL));
}

TEST_EVERYWHERE(stackless, nothing_ends_an_until_wait_early)
{
    for (int keeps_stack = 0; keeps_stack < 2; keeps_stack++) {
        static struct vigil first, second;
        first = (struct vigil){.chan = co_chan_new(0, 0), .next = keeps_stack ? NULL : give_result};
        second = (struct vigil){.task = spawn(keep_vigil, &first), .next = first.next};
        co_task *last = spawn(keep_vigil, &second);
        co_force_cancel(last);
        await_parked(second.task);
        await_parked(last);
        co_force_cancel(second.task);
        CHECK_EQUAL(co_join(last, NULL, co_after(CO_MS(2))), -ETIMEDOUT);
        co_chan_close(first.chan);
        CHECK_EQUAL(join(last), 0);
        CHECK_EQUAL(co_suspend_until_ended(second.task, NULL, NULL), 0);
        CHECK_EQUAL(join(second.task), -EPIPE);
        CHECK_EQUAL(co_suspend_until_closed(first.chan, NULL, NULL), -EPIPE);
        co_chan_release(first.chan);
    }
}

Test(stackless, a_plain_thread_waits_in_the_call)
{
    co_chan *chan = co_chan_new(0, 0);
    CHECK_EQUAL(co_suspend_recv(chan, NULL, co_after(CO_MS(1)), give_result, NULL), -ETIMEDOUT);
    CHECK_EQUAL(co_suspend_sleep(co_after(CO_MS(1)), give_result, NULL), 0);
    co_chan_release(chan);
    co_attr both = {.stackless = true, .shared_stack = true};
    CHECK_EQUAL(co_spawn(NULL, &both, give_result, NULL), -EINVAL);
}

static int dropped;

static void drop_digit(void *item)
{
    dropped = dropped * 10 + *(int *)item;
}

Test(stackless, the_last_release_drops_what_is_buffered)
{
    co_chan *chan = co_chan_new(sizeof(int), 3);
    for (int digit = 1; digit <= 5; digit++) {
        CHECK_EQUAL(co_chan_send(chan, &digit, CO_NOWAIT), 0);
        if (digit <= 2)
            CHECK_EQUAL(co_chan_recv(chan, NULL, CO_NOWAIT), 0);
    }
    co_chan_release_with(co_chan_retain(chan), drop_digit);
    CHECK_EQUAL(dropped, 0);
    co_chan_release_with(chan, drop_digit);
    CHECK_EQUAL(dropped, 345);
}
