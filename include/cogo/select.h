/* Select: waiting for the first of several sends, receives, ticks, ready descriptors and ends of
 * tasks. */
#ifndef COGO_SELECT_H
#define COGO_SELECT_H

#include <cogo/chan.h>
#include <cogo/task.h>
#include <cogo/timer.h>

#ifdef __cplusplus
#define COGO_NULL nullptr
#define COGO_UNCONST(pointer) (const_cast<void *>(pointer))
#else
#define COGO_NULL NULL
#define COGO_UNCONST(pointer) ((void *)(uintptr_t)(pointer))
#endif

/** What a case waits for. */
typedef enum co_case_kind {
    CO_CASE_NEVER, /**< nothing, so a zeroed case is switched off */
    CO_CASE_SEND,
    CO_CASE_RECV,
    CO_CASE_TIMER,
    CO_CASE_READABLE,
    CO_CASE_WRITABLE,
    CO_CASE_ENDED
} co_case_kind;

/** One choice of a select, made by a co_case_* function. An array of them may be used again. */
typedef struct co_case {
    co_case_kind kind;
    int fd;
    void *object; /**< the channel, the timer or the task */
    void *item;
    /** Set in the chosen case alone: 0, -EPIPE for a closed channel, -EDEADLK for the end of the
     * caller itself, or -EBADF for a descriptor that is not open or was closed during the wait. */
    int result;
    int reserved;
} co_case;

/** Sends *item, as co_chan_send does. A NULL channel is never ready. */
static inline co_case co_case_send(co_chan *chan, const void *item)
{
    co_case made = {CO_CASE_SEND, -1, chan, COGO_UNCONST(item), 0, 0};
    return made;
}

/** Receives into *item, as co_chan_recv does. A NULL channel is never ready. */
static inline co_case co_case_recv(co_chan *chan, void *item)
{
    co_case made = {CO_CASE_RECV, -1, chan, item, 0, 0};
    return made;
}

/** Takes a tick, as co_timer_wait does. A NULL timer is never ready. */
static inline co_case co_case_timer(co_timer *timer, int64_t *tick)
{
    co_case made = {CO_CASE_TIMER, -1, timer, tick, 0, 0};
    return made;
}

/** Ready when a read or an accept would not wait, which includes the end of the stream and errors.
 * Nothing is read. A negative descriptor is never ready. */
static inline co_case co_case_readable(int fd)
{
    co_case made = {CO_CASE_READABLE, fd, COGO_NULL, COGO_NULL, 0, 0};
    return made;
}

/** Ready when there is room to write, or an error. A negative descriptor is never ready. */
static inline co_case co_case_writable(int fd)
{
    co_case made = {CO_CASE_WRITABLE, fd, COGO_NULL, COGO_NULL, 0, 0};
    return made;
}

/** Ready once the task has ended. `result`, unless NULL, receives what it returned. Unlike co_join
 * this keeps the handle, so the case stays ready. A NULL task is never ready. */
static inline co_case co_case_ended(co_task *joinable, void **result)
{
    co_case made = {CO_CASE_ENDED, -1, joinable, result, 0, 0};
    return made;
}

/** Waits until a case is ready, carries out that one alone, and returns its index. Each of the
 * ready cases is equally likely. A closed channel is ready, with -EPIPE in the case's `result`.
 * CO_NOWAIT stands for Go's `default`. The cases and their items may lie in a shared stack.
 *
 *     co_case cases[] = {co_case_recv(jobs, &job), co_case_timer(ticker, NULL)};
 *     switch (co_select(cases, 2, CO_FOREVER)) { ... }
 *
 * After -ETIMEDOUT, -ECANCELED, -ENOMEM, -EMFILE or -EINVAL no case has taken effect. */
CO_API int co_select(co_case *cases, size_t count, co_deadline deadline);

#endif
