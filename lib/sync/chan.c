#include "sync/chan.h"

#include "base/memory.h"

co_chan *co_chan_new(size_t item_size, size_t capacity)
{
    size_t size;
    if (__builtin_mul_overflow(item_size, capacity, &size) || size > PTRDIFF_MAX - sizeof(co_chan))
        return NULL;
    co_chan *chan = cogo_alloc(sizeof *chan + size);
    if (chan)
        *chan = (co_chan){.references = 1, .item_size = item_size, .capacity = capacity};
    return chan;
}

co_chan *co_chan_retain(co_chan *chan)
{
    if (chan)
        atomic_fetch_add_explicit(&chan->references, 1, memory_order_relaxed);
    return chan;
}

void co_chan_release(co_chan *chan)
{
    /* Acq_rel: pairs with itself, so that every use of the channel precedes the free. */
    if (!chan || atomic_fetch_sub_explicit(&chan->references, 1, memory_order_acq_rel) != 1)
        return;
    if (unlikely(chan->senders || chan->receivers))
        cogo_fatal(wait_self(), "a channel's last reference was released while it is waited on");
    cogo_free(chan);
}

/* The frames below are what a parked task holds, so each is small and reached by a tail call. */

static NOINLINE int withdraw(co_task *self, int outcome)
{
    co_chan *chan = (co_chan *)load_relaxed(&self->awaited);
    chan_lock(chan);
    waitq_remove(load_relaxed(&self->reason) == WAIT_SEND ? &chan->senders : &chan->receivers,
                 &self->waiter);
    chan_unlock(chan);
    return outcome;
}

ALWAYS_INLINE int conclude(co_task *self, int outcome)
{
    if (unlikely(outcome))
        return withdraw(self, outcome);
    return self->waiter.flags & CHAN_WAITER_CLOSED ? -EPIPE : 0;
}

static NOINLINE int await_partner(co_task *self, int64_t deadline)
{
    return conclude(self, cogo_wait_park(self, deadline));
}

static NOINLINE int conclude_copy(co_task *self, int outcome, void *item, size_t size)
{
    int error = conclude(self, outcome);
    if (!error && load_relaxed(&self->reason) == WAIT_RECEIVE)
        cogo_move(item, self->waiter.data, size);
    cogo_free(self->waiter.data);
    return error;
}

static NOINLINE int await_copy(co_task *self, int64_t deadline, void *item, size_t size)
{
    return conclude_copy(self, cogo_wait_park(self, deadline), item, size);
}

static NOINLINE int conclude_word(int outcome, void *item)
{
    co_task *self = wait_self();
    int error = conclude(self, outcome);
    if (!error)
        cogo_move(item, &self->value, (size_t)self->waiter.flags >> CHAN_WAITER_SIZE_SHIFT);
    return error;
}

/* Receives through the record. The size is in the waiter's flags, as the channel may be gone. */
static NOINLINE int await_word(co_task *self, int64_t deadline, void *item)
{
    return conclude_word(cogo_wait_park(self, deadline), item);
}

/* Called with the lock. */
ALWAYS_INLINE void join_queue(co_chan *chan, co_task *self, bool sending, void *item, int flags)
{
    struct cogo_waiter **queue = sending ? &chan->senders : &chan->receivers;
    wait_enqueue(self, queue, sending ? WAIT_SEND : WAIT_RECEIVE, chan, true)->data = item;
    self->waiter.flags = flags;
}

/* Called with the lock. An item in a shared stack travels through the record or the heap. */
static NOINLINE int wait_in_general(co_chan *chan, co_task *self, bool sending, void *item,
                                    int64_t deadline)
{
    if (deadline_has_passed(deadline)) {
        chan_unlock(chan);
        return -ETIMEDOUT;
    }
    if (!in_shared_stack(item)) {
        join_queue(chan, self, sending, item, 0);
        chan_unlock(chan);
        return await_partner(self, deadline);
    }
    size_t size = chan->item_size;
    bool fits = size <= sizeof self->value;
    void *copy = fits ? (void *)&self->value : cogo_alloc(size);
    if (!copy) {
        chan_unlock(chan);
        return -ENOMEM;
    }
    if (sending)
        cogo_move(copy, item, size);
    join_queue(chan, self, sending, copy, fits ? (int)size << CHAN_WAITER_SIZE_SHIFT : 0);
    chan_unlock(chan);
    if (!fits)
        return await_copy(self, deadline, item, size);
    return sending ? await_partner(self, deadline) : await_word(self, deadline, item);
}

/* `bias` is the caller's if it has the lock by that, and else NULL. */
ALWAYS_INLINE void unlock_by(co_chan *chan, struct bias_holder *bias)
{
    if (bias)
        bias_leave(bias);
    else
        spin_unlock(&chan->lock.spinlock);
}

/* Called with the lock, which it drops. */
ALWAYS_INLINE int complete_or_wait(co_chan *chan, co_task *self, struct bias_holder *bias,
                                   bool sending, void *item, co_deadline deadline)
{
    co_task *woken = NULL;
    int error = sending ? chan_try_send(chan, item, &woken) : chan_try_recv(chan, item, &woken);
    if (error != -EAGAIN) {
        unlock_by(chan, bias);
        if (woken)
            cogo_wait_wake(woken);
        return error;
    }
    int64_t until = wait_deadline(self, deadline);
    if (unlikely(until != NEVER || may_be_in_shared_stack(item)))
        return wait_in_general(chan, self, sending, item, until);
    join_queue(chan, self, sending, item, 0);
    unlock_by(chan, bias);
    return await_partner(self, NEVER);
}

ALWAYS_INLINE int communicate(co_chan *chan, bool sending, void *item, co_deadline deadline)
{
    co_task *self = wait_gate();
    if (unlikely(!self))
        return -ECANCELED;
    struct bias_holder *holder = current_bias_holder();
    if (biased_lock_enter(&chan->lock, holder))
        return complete_or_wait(chan, self, holder, sending, item, deadline);
    spin_lock(&chan->lock.spinlock);
    biased_lock_claim(&chan->lock, holder);
    return complete_or_wait(chan, self, NULL, sending, item, deadline);
}

int co_chan_send(co_chan *chan, const void *item, co_deadline deadline)
{
    if (unlikely(!chan || (!item && chan->item_size)))
        return -EINVAL;
    return communicate(chan, true, (void *)item, deadline);
}

int co_chan_recv(co_chan *chan, void *item, co_deadline deadline)
{
    return likely(chan) ? communicate(chan, false, item, deadline) : -EINVAL;
}

static int try_once(co_chan *chan, bool sending, void *item)
{
    co_task *woken = NULL;
    chan_lock(chan);
    int error = chan_try(chan, sending, item, &woken);
    chan_unlock(chan);
    if (woken)
        cogo_wait_wake(woken);
    return error == -EAGAIN ? -EBUSY : error;
}

int co_chan_trysend(co_chan *chan, const void *item)
{
    if (!chan || (!item && chan->item_size))
        return -EINVAL;
    return try_once(chan, true, item ? (void *)item : chan);
}

int co_chan_tryrecv(co_chan *chan, void *item)
{
    return chan ? try_once(chan, false, item) : -EINVAL;
}

static void turn_away(struct cogo_waiter **queue, struct task_list *claimed)
{
    for (struct cogo_waiter *waiter; (waiter = waitq_claim(queue));) {
        waiter->flags |= CHAN_WAITER_CLOSED;
        task_list_push(claimed, waiter->task);
    }
}

int co_chan_close(co_chan *chan)
{
    if (!chan)
        return -EINVAL;
    struct task_list claimed = {0};
    happens_before(&chan->closed);
    chan_lock(chan);
    bool was_closed = chan->closed;
    chan->closed = true;
    turn_away(&chan->receivers, &claimed);
    turn_away(&chan->senders, &claimed);
    chan_unlock(chan);
    cogo_wait_wake_all(claimed);
    return was_closed ? -EPIPE : 0;
}

size_t co_chan_length(co_chan *chan)
{
    if (!chan)
        return 0;
    chan_lock(chan);
    size_t length = chan->length;
    chan_unlock(chan);
    return length;
}

size_t co_chan_capacity(const co_chan *chan)
{
    return chan ? chan->capacity : 0;
}
