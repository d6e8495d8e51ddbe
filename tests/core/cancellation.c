/* Cancellation, limits and shields. */
#include "support.h"

TEST_IN_TASKS(cancellation, is_sticky_and_comes_before_the_operation)
{
    static co_waitgroup group;
    static co_mutex mutex;
    co_chan *chan = co_chan_new(1, 1);
    CHECK(!co_cancelled() && !co_checkpoint());
    co_cancel(co_self());
    CHECK(co_cancelled());
    CHECK_EQUAL(co_checkpoint(), -ECANCELED);
    CHECK_EQUAL(co_chan_send(chan, "x", CO_FOREVER), -ECANCELED);
    CHECK_EQUAL(co_chan_length(chan), 0);
    CHECK_EQUAL(co_sleep(0), -ECANCELED);
    CHECK_EQUAL(co_waitgroup_wait(&group, CO_FOREVER), -ECANCELED);
    CHECK_EQUAL(co_mutex_timedlock(&mutex, CO_FOREVER), -ECANCELED);
    co_mutex_lock(&mutex);
    co_mutex_unlock(&mutex);
    co_chan_release(chan);
}

static void *receive_shielded(void *chan)
{
    co_shield_begin();
    co_shield_begin();
    co_shield_end();
    CHECK_EQUAL(co_chan_recv(chan, NULL, CO_FOREVER), 0);
    CHECK(!co_cancelled());
    co_shield_end();
    return AS_POINTER(co_sleep(CO_SEC(3600)));
}

TEST_EVERYWHERE(cancellation, waits_for_the_end_of_a_shield)
{
    co_chan *chan = co_chan_new(0, 0);
    co_task *task = spawn(receive_shielded, chan);
    await_parked(task);
    co_cancel(task);
    CHECK_EQUAL(co_chan_send(chan, NULL, CO_FOREVER), 0);
    CHECK_EQUAL(join(task), -ECANCELED);
    co_chan_release(chan);
}

static void *receive(void *chan)
{
    return AS_POINTER(co_chan_recv(chan, NULL, CO_FOREVER));
}

TEST_EVERYWHERE(cancellation, does_not_undo_what_has_taken_effect)
{
    co_chan *chan = co_chan_new(0, 0);
    co_task *task = spawn(receive, chan);
    await_parked(task);
    CHECK_EQUAL(co_chan_send(chan, NULL, CO_NOWAIT), 0);
    co_cancel(task);
    CHECK_EQUAL(join(task), 0);
    co_chan_release(chan);
}

TEST_EVERYWHERE(limits, only_tighten_and_end_in_order)
{
    co_chan *chan = co_chan_new(0, 0);
    co_deadline soon = co_after(CO_MS(1));
    co_deadline outer = co_limit_begin(soon);
    CHECK_EQUAL(outer.ns, CO_FOREVER.ns);
    co_deadline inner = co_limit_begin(CO_FOREVER);
    CHECK_EQUAL(inner.ns, soon.ns);
    CHECK_EQUAL(co_chan_recv(chan, NULL, CO_FOREVER), -ETIMEDOUT);
    CHECK(co_now() >= soon.ns);
    co_limit_end(inner);
    CHECK_EQUAL(co_sleep(CO_SEC(3600)), -ETIMEDOUT);
    co_limit_end(outer);
    CHECK_EQUAL(co_sleep(CO_US(100)), 0);
    co_chan_release(chan);
}

TEST_EVERYWHERE(limits, a_shield_masks_those_before_it_but_not_those_inside)
{
    co_deadline outer = co_limit_begin(CO_NOWAIT);
    co_shield_begin();
    CHECK_EQUAL(co_sleep(CO_US(100)), 0);
    co_deadline masked = co_limit_begin(co_after(CO_US(100)));
    CHECK_EQUAL(co_sleep(CO_SEC(3600)), -ETIMEDOUT);
    co_shield_begin();
    CHECK_EQUAL(co_sleep(CO_US(100)), 0);
    co_shield_end();
    co_limit_end(masked);
    CHECK_EQUAL(co_sleep(CO_US(100)), 0);
    co_shield_end();
    CHECK_EQUAL(co_sleep(CO_SEC(3600)), -ETIMEDOUT);
    co_limit_end(outer);
    CHECK_EQUAL(co_sleep(CO_US(100)), 0);
}

static void *sleep_briefly(void *unused)
{
    (void)unused;
    return AS_POINTER(co_sleep(CO_US(100)));
}

TEST_IN_TASKS(cancellation, a_plain_spawn_passes_on_neither_it_nor_a_limit)
{
    co_deadline outer = co_limit_begin(CO_NOWAIT);
    co_cancel(co_self());
    co_task *child = spawn(sleep_briefly, NULL);
    co_shield_begin();
    CHECK_EQUAL(join(child), 0);
    co_shield_end();
    co_limit_end(outer);
}
