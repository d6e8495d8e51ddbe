/* A select goes round two steps, each of which gives a case's index, an error, or -EAGAIN.
 *
 * 1. Try the cases in a random order, each under its own lock. Most selects end here.
 * 2. Take all the locks, in address order, and try again. With none ready at one moment, either
 *    give up or queue a waiter on each and park. A waiter's outcome is its case's index.
 *
 * Whoever claims a channel's waiter has carried the case out. A timer, a task or a descriptor
 * only sends the select round again. */
#include "base/memory.h"
#include "sched/task.h"
#include "select/descriptor_cases.h"
#include "sync/chan.h"
#include "sync/timer.h"

#include <limits.h>

enum { FEW = 16 };

struct selection {
    co_task *self;
    co_case *cases;
    int *order;     /* the indexes of the cases that can ever be ready */
    size_t live;    /* how many those are */
    size_t objects; /* how many of them are on channels, timers and tasks */
    struct descriptor_cases descriptors;
    int64_t deadline;
    /* The cases on timers for which it is a timekeeper (sync/timer.h). Cases may share a bit, since
     * one timekeeper too many does no harm. */
    uint64_t keeps_time;
};

static uint64_t case_bit(int index)
{
    return UINT64_C(1) << index % 64;
}

/* What the second step needs for each case on a channel, a timer or a task. */
struct room {
    struct spinlock **locks;
    struct cogo_waiter *waiters;
    /* For the items that lie in a shared stack. NULL where there can be none. */
    size_t *sizes;
    char *copies;
};

static bool is_on_channel(const co_case *each)
{
    return each->kind == CO_CASE_SEND || each->kind == CO_CASE_RECV;
}

static bool is_on_object(const co_case *each)
{
    return likely(each->kind <= CO_CASE_TIMER) || each->kind == CO_CASE_ENDED;
}

static struct spinlock *lock_of(const co_case *each)
{
    if (likely(is_on_channel(each)))
        return &((co_chan *)each->object)->lock.spinlock;
    return each->kind == CO_CASE_TIMER ? &((co_timer *)each->object)->lock
                                       : &((co_task *)each->object)->lock;
}

/* Follows the taking of that lock. A select neither earns a bias nor makes use of one. */
ALWAYS_INLINE void claim_object(const co_case *each)
{
    if (unlikely(!is_on_channel(each)))
        return;
    struct biased_lock *lock = &((co_chan *)each->object)->lock;
    if (unlikely(load_relaxed(&lock->holder)))
        biased_lock_claim(lock, current_bias_holder());
    else
        lock->streak = 0;
}

/* Of a case on a channel or a task. */
static struct cogo_waiter **queue_of(const co_case *each)
{
    if (unlikely(!is_on_channel(each)))
        return &((co_task *)each->object)->joiners;
    co_chan *chan = each->object;
    return each->kind == CO_CASE_SEND ? &chan->senders : &chan->receivers;
}

/* Under the object's lock; as chan_try_send. */
ALWAYS_INLINE int try_object(const co_case *each, co_task **woken)
{
    if (each->kind == CO_CASE_RECV)
        return chan_try_recv(each->object, each->item, woken);
    if (each->kind == CO_CASE_SEND)
        return chan_try_send(each->object, each->item, woken);
    if (each->kind == CO_CASE_TIMER)
        return cogo_timer_try(each->object, each->item);
    return cogo_handle_try_result(each->object, each->item);
}

static int choose(struct selection *selection, int index, int result, co_task *woken)
{
    selection->cases[index].result = result;
    if (woken)
        cogo_wait_wake(woken);
    return index;
}

static size_t draw_below(size_t bound)
{
    static THREAD_LOCAL uint64_t thread_random;
    struct executor *executor = current_executor();
    if (likely(executor))
        return executor_random(executor, (uint32_t)bound);
    if (!thread_random)
        thread_random = (uint64_t)clock_now();
    thread_random = thread_random * 6364136223846793005U + 1442695040888963407U;
    return (thread_random >> 32) * bound >> 32;
}

/* Shuffles only as far as it has to try. */
ALWAYS_INLINE int try_each(struct selection *selection)
{
    int *order = selection->order;
    for (size_t left = selection->live; left; left--, order++) {
        size_t drawn = draw_below(left);
        int index = order[drawn];
        order[drawn] = *order;
        *order = index;

        const co_case *each = &selection->cases[index];
        co_task *woken = NULL;
        int result;
        if (likely(is_on_object(each))) {
            struct spinlock *lock = lock_of(each);
            spin_lock(lock);
            claim_object(each);
            result = try_object(each, &woken);
            spin_unlock(lock);
        } else {
            result = cogo_descriptor_cases_try(&selection->descriptors, index);
            if (result && result != -EBADF && result != -EAGAIN)
                return result;
        }
        if (result != -EAGAIN)
            return choose(selection, index, result, woken);
    }
    return -EAGAIN;
}

ALWAYS_INLINE void insertion_sort(struct spinlock **locks, size_t count, size_t gap)
{
    for (size_t next = gap; next < count; next++) {
        struct spinlock *lock = locks[next];
        size_t place = next;
        for (; place >= gap && (uintptr_t)locks[place - gap] > (uintptr_t)lock; place -= gap)
            locks[place] = locks[place - gap];
        locks[place] = lock;
    }
}

/* Shell's method, but for its last pass. */
static NOINLINE void sort_roughly(struct spinlock **locks, size_t count)
{
    size_t gap = 1;
    while (gap < count / 9)
        gap = 3 * gap + 1;
    for (; gap > 1; gap /= 3)
        insertion_sort(locks, count, gap);
}

static void sort_by_address(struct spinlock **locks, size_t count)
{
    if (unlikely(count > FEW))
        sort_roughly(locks, count);
    insertion_sort(locks, count, 1);
}

/* Also lists the cases on objects in the waiters' outcomes. Returns the number of locks. */
ALWAYS_INLINE size_t lock_all(const struct selection *selection, const struct room *room)
{
    size_t count = 0;
    for (size_t i = 0; i < selection->live; i++) {
        const co_case *each = &selection->cases[selection->order[i]];
        if (is_on_object(each)) {
            room->waiters[count].outcome = selection->order[i];
            room->locks[count++] = lock_of(each);
        }
    }
    sort_by_address(room->locks, count);
    size_t distinct = 0;
    for (size_t i = 0; i < count; i++) {
        if (!distinct || room->locks[i] != room->locks[distinct - 1]) {
            room->locks[distinct++] = room->locks[i];
            spin_lock(room->locks[i]);
        }
    }
    for (size_t i = 0; i < count; i++)
        claim_object(&selection->cases[room->waiters[i].outcome]);
    return distinct;
}

static void unlock_all(const struct room *room, size_t count)
{
    while (count)
        spin_unlock(room->locks[--count]);
}

static size_t copy_size(const co_case *each)
{
    return is_on_channel(each) && in_shared_stack(each->item) ? ((co_chan *)each->object)->item_size
                                                              : 0;
}

/* Under all the locks. Returns the moment up to which to park. */
ALWAYS_INLINE int64_t enqueue_all(const struct selection *selection, const struct room *room)
{
    int64_t until = selection->deadline;
    char *copy = room->copies;
    wait_begin(selection->self, WAIT_SELECT, selection->descriptors.set, true);
    for (size_t i = 0; i < selection->objects; i++) {
        struct cogo_waiter *waiter = &room->waiters[i];
        const co_case *each = &selection->cases[waiter->outcome];
        size_t size = unlikely(copy) ? copy_size(each) : 0;
        waiter->task = selection->self;
        waiter->flags = 0;
        waiter->data = size ? copy : each->item;
        if (size && each->kind == CO_CASE_SEND)
            memcpy(copy, each->item, size);
        if (size) {
            room->sizes[i] = size;
            copy += size;
        }
        if (each->kind == CO_CASE_TIMER)
            until = earlier(
                until, cogo_timer_add_waiter(each->object, waiter,
                                             selection->keeps_time & case_bit(waiter->outcome)));
        else
            waitq_push(queue_of(each), waiter);
    }
    return until;
}

/* A channel that has carried its case out is left alone, as it may have been freed. */
ALWAYS_INLINE int withdraw_all(struct selection *selection, const struct room *room, int outcome)
{
    int result = outcome >= 0 || outcome == -ETIMEDOUT ? -EAGAIN : outcome;
    for (size_t i = 0; i < selection->objects; i++) {
        struct cogo_waiter *waiter = &room->waiters[i];
        const co_case *each = &selection->cases[waiter->outcome];
        if (waiter->outcome != outcome || !is_on_channel(each)) {
            spin_lock(lock_of(each));
            claim_object(each);
            if (likely(each->kind != CO_CASE_TIMER))
                waitq_remove(queue_of(each), waiter);
            else if (cogo_timer_remove_waiter(each->object, waiter))
                selection->keeps_time |= case_bit(waiter->outcome);
            spin_unlock(lock_of(each));
            continue;
        }
        bool closed = waiter->flags & CHAN_WAITER_CLOSED;
        if (unlikely(waiter->data != each->item) && each->kind == CO_CASE_RECV && !closed)
            memcpy(each->item, waiter->data, room->sizes[i]);
        result = choose(selection, outcome, closed ? -EPIPE : 0, NULL);
    }
    return result;
}

ALWAYS_INLINE int try_all_or_park(struct selection *selection, const struct room *room, bool late)
{
    co_task *self = selection->self;
    struct watch_set *set = late ? NULL : selection->descriptors.set;
    int error = set ? watch_prepare(self) : 0;
    if (error)
        return error;
    size_t locks = lock_all(selection, room);
    co_task *woken = NULL;
    int result = -EAGAIN;
    int index = 0;
    for (size_t i = 0; i < selection->objects && result == -EAGAIN; i++) {
        index = room->waiters[i].outcome;
        result = try_object(&selection->cases[index], &woken);
    }
    if (result != -EAGAIN || late) {
        unlock_all(room, locks);
        if (set && self->kind == TASK_THREAD)
            cogo_thread_end_polling(self);
        return result == -EAGAIN ? -ETIMEDOUT : choose(selection, index, result, woken);
    }
    int64_t until = enqueue_all(selection, room);
    unlock_all(room, locks);
    selection->descriptors.polled = false;
    return withdraw_all(selection, room,
                        likely(!set) ? cogo_wait_park(self, until)
                                     : watch_set_park(self, set, until));
}

static NOINLINE int second_step_on_stack(struct selection *selection, bool late)
{
    struct spinlock *locks[FEW];
    struct cogo_waiter waiters[FEW];
    return try_all_or_park(selection, &(struct room){.locks = locks, .waiters = waiters}, late);
}

static NOINLINE int second_step_on_heap(struct selection *selection, bool late)
{
    size_t count = selection->objects;
    size_t size = count * (sizeof(struct cogo_waiter) + sizeof(struct spinlock *) + sizeof(size_t));
    for (size_t i = 0; i < selection->live; i++)
        size += copy_size(&selection->cases[selection->order[i]]);
    struct room room = {.waiters = cogo_alloc(size)};
    if (!room.waiters)
        return -ENOMEM;
    room.locks = (struct spinlock **)(room.waiters + count);
    room.sizes = (size_t *)(room.locks + count);
    room.copies = (char *)(room.sizes + count);
    int result = try_all_or_park(selection, &room, late);
    cogo_free(room.waiters);
    return result;
}

ALWAYS_INLINE int go_round(struct selection *selection, co_deadline deadline)
{
    while ((selection->self = wait_gate())) {
        int result = try_each(selection);
        if (likely(result != -EAGAIN))
            return result;
        selection->deadline = wait_deadline(selection->self, deadline);
        bool late = deadline_has_passed(selection->deadline);
        if (late && selection->objects < 2)
            return -ETIMEDOUT;
        bool stack_stays = late || !selection->objects || selection->self->kind != TASK_SHARED;
        result = stack_stays && selection->objects <= FEW ? second_step_on_stack(selection, late)
                                                          : second_step_on_heap(selection, late);
        if (result != -EAGAIN)
            return result;
    }
    return -ECANCELED;
}

/* Fills in the order and the counts. Returns false if a case is malformed. */
ALWAYS_INLINE bool list_cases(struct selection *selection, size_t count)
{
    size_t live = 0;
    size_t objects = 0;
    for (size_t index = 0; index < count; index++) {
        const co_case *each = &selection->cases[index];
        if (unlikely((unsigned)each->kind > CO_CASE_ENDED))
            return false;
        bool on_object = each->kind != CO_CASE_NEVER && is_on_object(each) && each->object;
        if (on_object && each->kind == CO_CASE_SEND && !each->item &&
            ((co_chan *)each->object)->item_size)
            return false;
        objects += on_object;
        if (on_object || case_is_descriptor(each))
            selection->order[live++] = (int)index;
    }
    selection->live = live;
    selection->objects = objects;
    return true;
}

static void hand_over_timers(const struct selection *selection)
{
    for (size_t i = 0; i < selection->live; i++) {
        const co_case *each = &selection->cases[selection->order[i]];
        if (each->kind == CO_CASE_TIMER && selection->keeps_time & case_bit(selection->order[i]))
            cogo_timer_hand_over(each->object, wait_self());
    }
}

ALWAYS_INLINE int select_in(int *order, co_case *cases, size_t count, co_deadline deadline)
{
    struct selection selection = {.cases = cases, .order = order};
    if (!list_cases(&selection, count))
        return -EINVAL;
    /* Before the gate, which may switch, and a number be reused meanwhile. */
    if (selection.live > selection.objects &&
        !(selection.descriptors.set =
              cogo_descriptor_cases_watch(cases, selection.live - selection.objects)))
        return -ENOMEM;
    int result = go_round(&selection, deadline);
    if (unlikely(selection.keeps_time))
        hand_over_timers(&selection);
    if (selection.descriptors.set)
        cogo_free(selection.descriptors.set);
    return result;
}

int co_select(co_case *cases, size_t count, co_deadline deadline)
{
    if (unlikely((!cases && count) || count > INT_MAX))
        return -EINVAL;
    int few[FEW];
    int *order = likely(count <= FEW) ? few : cogo_alloc(count * sizeof *order);
    if (unlikely(!order))
        return -ENOMEM;
    int result = select_in(order, cases, count, deadline);
    if (order != few)
        cogo_free(order);
    return result;
}
