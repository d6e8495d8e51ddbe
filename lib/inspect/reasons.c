#include "inspect/reasons.h"

#include "base/debugger.h"

static const struct reason reasons[] = {
    [WAIT_SLEEP] = {CO_WAIT_SLEEP, WAKER_PROGRAM, "sleep", "in a sleep"},
    [WAIT_JOIN] = {CO_WAIT_JOIN, WAKER_PROGRAM, "join", "to join a task"},
    [WAIT_SEND] = {CO_WAIT_SEND, WAKER_PROGRAM, "send", "to send on a channel"},
    [WAIT_RECEIVE] = {CO_WAIT_RECEIVE, WAKER_PROGRAM, "receive", "to receive from a channel"},
    [WAIT_SELECT] = {CO_WAIT_SELECT, WAKER_PROGRAM, "select", "in a select"},
    [WAIT_GROUP] = {CO_WAIT_GROUP, WAKER_PROGRAM, "waitgroup", "for a wait group"},
    [WAIT_MUTEX] = {CO_WAIT_MUTEX, WAKER_PROGRAM, "mutex", "for a mutex"},
    [WAIT_RWLOCK] = {CO_WAIT_RWLOCK, WAKER_PROGRAM, "rwlock", "for a read-write lock"},
    [WAIT_CONDITION] = {CO_WAIT_CONDITION, WAKER_PROGRAM, "condition", "on a condition"},
    [WAIT_SEMAPHORE] = {CO_WAIT_SEMAPHORE, WAKER_PROGRAM, "semaphore", "on a semaphore"},
    [WAIT_ONCE] = {CO_WAIT_ONCE, WAKER_PROGRAM, "once", "for a one-time call"},
    [WAIT_SCOPE] = {CO_WAIT_SCOPE, WAKER_PROGRAM, "scope", "for the tasks of a scope"},
    [WAIT_TIMER] = {CO_WAIT_TIMER, WAKER_PROGRAM, "timer", "for a timer"},
    [WAIT_READABLE] = {CO_WAIT_READABLE, WAKER_WORLD, "readable", "to read a descriptor"},
    [WAIT_WRITABLE] = {CO_WAIT_WRITABLE, WAKER_WORLD, "writable", "to write a descriptor"},
    [WAIT_POLL] = {CO_WAIT_POLL, WAKER_WORLD, "poll", "in a poll"},
    [WAIT_POOL] = {CO_WAIT_BLOCKING_CALL, WAKER_HELPER, "blocking_call", "for a blocking call"},
    [WAIT_SIGNAL] = {CO_WAIT_SIGNAL, WAKER_WORLD, "signal", "for a signal"},
    [WAIT_CHILD] = {CO_WAIT_CHILD, WAKER_HELPER, "child", "for a child process"},
    [WAIT_THREAD_LOCK] = {CO_WAIT_PTHREAD, WAKER_PROGRAM, "pthread", "in a pthread call"},
    [WAIT_RESUME] = {CO_WAIT_OTHER, WAKER_WORLD, "other", "in co_yield or co_resume"},
    [WAIT_FILE] = {CO_WAIT_BLOCKING_CALL, WAKER_HELPER, "blocking_call", "for a blocking call"},
    [WAIT_REASONS] = {CO_WAIT_OTHER, WAKER_WORLD, "other", "for an event"},
};

static DEBUGGER_FACTS facts[] = {
    FACT("reasons", reasons),
    SIZE_FACT(reason),
    FIELD_FACT(reason, label),
};

const struct reason *cogo_reason(unsigned reason)
{
    return &reasons[reason < WAIT_REASONS && reasons[reason].label ? reason : WAIT_REASONS];
}

/* A select awaits an object only if it has descriptors, and a sleep if a thread sleeps for it. */
enum waker cogo_waker_of(const co_task *task)
{
    unsigned reason = load_relaxed(&task->reason);
    if (load_relaxed(&task->awaited) && (reason == WAIT_SELECT || reason == WAIT_SLEEP))
        return reason == WAIT_SELECT ? WAKER_WORLD : WAKER_HELPER;
    /* A signal handler may post a POSIX semaphore, whose wait is the kind that is not cancelled. */
    if (reason == WAIT_SEMAPHORE && load_relaxed(&task->state) == TASK_WAITING)
        return WAKER_WORLD;
    return cogo_reason(reason)->waker;
}

const char *co_wait_reason_name(int reason)
{
    for (size_t i = 0; i < ARRAY_LENGTH(reasons); i++)
        if (reasons[i].label && (int)reasons[i].public == reason)
            return reasons[i].label;
    return reason == CO_WAIT_NONE ? "yield" : NULL;
}
