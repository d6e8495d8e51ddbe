/* Channels. Receivers wait only while the buffer is empty, and senders only while it is full.
 * Whoever claims a waiter completes that waiter's operation, through the item that its `data`
 * points to, so a woken task has nothing left to do with the channel. */
#pragma once

#include "base/biased_lock.h"
#include "sched/operations.h"
#include "sched/wait.h"

#include <cogo/chan.h>

#include <string.h>

/* In a claimed waiter's flags: it was woken by the close, and nothing was handed over. */
enum { CHAN_WAITER_CLOSED = 1 };
/* The bits above it are for the waiter's own use. */
enum { CHAN_WAITER_SIZE_SHIFT = 1 };

struct co_chan {
    struct biased_lock lock; /* guards all that changes, but the references */
    bool closed;
    _Atomic uint32_t references;
    size_t item_size;
    size_t capacity;
    size_t length;
    size_t head; /* the index of the oldest item */
    struct cogo_waiter *senders, *receivers;
    _Alignas(8) char items[];
};

ALWAYS_INLINE void chan_lock(co_chan *chan)
{
    biased_lock(&chan->lock, current_bias_holder());
}

ALWAYS_INLINE void chan_unlock(co_chan *chan)
{
    biased_unlock(&chan->lock, current_bias_holder());
}

ALWAYS_INLINE void chan_copy(const co_chan *chan, void *to, const void *from)
{
    if (unlikely(!to))
        return;
    if (likely(chan->item_size == 8))
        memcpy(to, from, 8);
    else if (chan->item_size == 4)
        memcpy(to, from, 4);
    else if (chan->item_size)
        memcpy(to, from, chan->item_size);
}

ALWAYS_INLINE char *chan_slot(co_chan *chan, size_t index)
{
    return chan->items +
           (index < chan->capacity ? index : index - chan->capacity) * chan->item_size;
}

ALWAYS_INLINE int chan_put(co_chan *chan, const void *item, co_task **woken)
{
    if (unlikely(chan->closed))
        return -EPIPE;
    struct cogo_waiter *receiver = waitq_claim(&chan->receivers);
    if (receiver) {
        chan_copy(chan, receiver->data, item);
        *woken = receiver->task;
        return 0;
    }
    if (chan->length == chan->capacity)
        return -EAGAIN;
    chan_copy(chan, chan_slot(chan, chan->head + chan->length++), item);
    return 0;
}

ALWAYS_INLINE int chan_take(co_chan *chan, void *item, co_task **woken)
{
    struct cogo_waiter *sender = waitq_claim(&chan->senders);
    if (sender)
        *woken = sender->task;
    if (chan->length) {
        char *slot = chan->items + chan->head * chan->item_size;
        chan->head = chan->head + 1 == chan->capacity ? 0 : chan->head + 1;
        chan_copy(chan, item, slot);
        /* With a sender waiting the buffer was full, so the slot just emptied is its tail. */
        if (sender)
            chan_copy(chan, slot, sender->data);
        else
            chan->length--;
        return 0;
    }
    if (sender) {
        chan_copy(chan, item, sender->data);
        return 0;
    }
    return chan->closed ? -EPIPE : -EAGAIN;
}

struct chan_attempt {
    int error;
    co_task *woken;
};

COLD struct chan_attempt cogo_chan_try_sanitized(co_chan *chan, bool sending, void *item);

ALWAYS_INLINE int chan_try(co_chan *chan, bool sending, void *item, co_task **woken)
{
    if (!sanitizer_active())
        return sending ? chan_put(chan, item, woken) : chan_take(chan, item, woken);
    struct chan_attempt attempt = cogo_chan_try_sanitized(chan, sending, item);
    if (attempt.woken)
        *woken = attempt.woken;
    return attempt.error;
}

/* Both are called under the lock, and return 0, -EPIPE, or -EAGAIN if the caller would have to
 * wait. They may set *woken to a task that the caller must wake after unlocking. */

ALWAYS_INLINE int chan_try_send(co_chan *chan, const void *item, co_task **woken)
{
    return chan_try(chan, true, (void *)item, woken);
}

ALWAYS_INLINE int chan_try_recv(co_chan *chan, void *item, co_task **woken)
{
    return chan_try(chan, false, item, woken);
}
