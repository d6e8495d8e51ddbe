/* Channels for other languages: waits without a stack, and items that own something. */
#include "sched/wait.h"
#include "sync/chan.h"

#include <cogo/binding.h>
#include <cogo/stackless.h>

static int conclude(co_task *task, int outcome)
{
    if (!outcome)
        return task->waiter.flags & CHAN_WAITER_CLOSED ? -EPIPE : 0;
    co_chan *chan = (co_chan *)load_relaxed(&task->awaited);
    chan_lock(chan);
    waitq_remove(load_relaxed(&task->reason) == WAIT_SEND ? &chan->senders : &chan->receivers,
                 &task->waiter);
    chan_unlock(chan);
    return outcome;
}

static int communicate(co_chan *chan, bool sending, void *item, co_deadline deadline, co_fn next,
                       void *arg)
{
    co_task *self = wait_gate();
    if (!self)
        return -ECANCELED;
    int64_t until = wait_deadline(self, deadline);
    co_task *woken = NULL;
    chan_lock(chan);
    int error = sending ? chan_try_send(chan, item, &woken) : chan_try_recv(chan, item, &woken);
    if (error != -EAGAIN || deadline_has_passed(until)) {
        chan_unlock(chan);
        if (woken)
            cogo_wait_wake(woken);
        return error == -EAGAIN ? -ETIMEDOUT : error;
    }
    stackless_prepare(self, next, arg);
    struct cogo_waiter **queue = sending ? &chan->senders : &chan->receivers;
    wait_enqueue(self, queue, sending ? WAIT_SEND : WAIT_RECEIVE, chan, true)->data = item;
    chan_unlock(chan);
    cogo_stackless_park(self, until, conclude);
}

int co_suspend_send(co_chan *chan, const void *item, co_deadline deadline, co_fn next, void *arg)
{
    if (!chan || (!item && chan->item_size) || !stackless_is_possible(next))
        return co_chan_send(chan, item, deadline);
    return communicate(chan, true, (void *)item, deadline, next, arg);
}

int co_suspend_recv(co_chan *chan, void *item, co_deadline deadline, co_fn next, void *arg)
{
    if (!chan || !stackless_is_possible(next))
        return co_chan_recv(chan, item, deadline);
    return communicate(chan, false, item, deadline, next, arg);
}

int co_suspend_until_closed(co_chan *chan, co_fn next, void *arg)
{
    if (!chan)
        return -EINVAL;
    co_task *self = wait_spend_budget(), *woken = NULL;
    chan_lock(chan);
    int error = chan_try_recv(chan, NULL, &woken);
    if (error != -EAGAIN) {
        chan_unlock(chan);
        if (woken)
            cogo_wait_wake(woken);
        return error;
    }
    bool stackless = stackless_is_possible(next);
    if (stackless)
        stackless_prepare(self, next, arg);
    wait_enqueue(self, &chan->receivers, WAIT_RECEIVE, chan, false)->data = NULL;
    chan_unlock(chan);
    if (stackless)
        cogo_stackless_park(self, NEVER, conclude);
    return conclude(self, cogo_wait_park(self, NEVER));
}

void co_chan_release_with(co_chan *chan, void (*drop)(void *item))
{
    if (!chan)
        return;
    happens_before(&chan->references);
    /* Acq_rel: pairs with itself and with co_chan_release, so that every send precedes the drops.
     */
    if (atomic_fetch_sub_explicit(&chan->references, 1, memory_order_acq_rel) != 1)
        return;
    happens_after(&chan->references);
    for (size_t i = 0; drop && i < chan->length; i++)
        drop(chan_slot(chan, chan->head + i));
    co_chan_release(co_chan_retain(chan));
}
