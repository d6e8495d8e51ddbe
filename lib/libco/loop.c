/* A thread's event loop, from its first use to the thread's end or a fork. */
#include "libco/coroutine.h"

#include "sched/thread_wait.h"

THREAD_LOCAL stCoEpoll_t cogo_libco_loop;

static void end_thread(co_task *record, struct attachment *attachment)
{
    stCoEpoll_t *loop = &cogo_libco_loop;
    cogo_task_detach(record, attachment);
    if (loop->local)
        cogo_executor_close(loop->local);
    cogo_libco_free_variables(&loop->thread);
    *loop = (stCoEpoll_t){0};
}

static const struct attachment_kind loop_kind = {.finish = end_thread};

/* It starts nothing, so a server may ask for the loop before it forks. */
stCoEpoll_t *co_get_epoll_ct(void)
{
    stCoEpoll_t *loop = &cogo_libco_loop;
    if (!loop->current && !current_executor() && attachments_will_finish(cogo_thread_task())) {
        loop->current = &loop->thread;
        loop->attachment.kind = &loop_kind;
        cogo_task_attach(cogo_thread_task(), &loop->attachment);
    }
    return loop;
}

int cogo_libco_open(void)
{
    stCoEpoll_t *loop = co_get_epoll_ct();
    if (loop->local)
        return 0;
    if (!loop->current)
        return current_executor() ? -EPERM : -ENOMEM;
    int saved = errno;
    int error = cogo_libco_settings() ? co_start(NULL) : -EINVAL;
    if (!error || error == -EALREADY || error == -ESHUTDOWN)
        error = cogo_executor_open(&loop->local);
    errno = saved;
    return error;
}

/* Coroutines that keep waking each other must leave time for events and the callback. */
static void run_round(struct local_executor *local, int64_t end)
{
    for (co_task *task; (task = cogo_executor_take(local));) {
        cogo_libco_enter(task);
        if (clock_now() >= end)
            return;
    }
}

void co_eventloop(stCoEpoll_t *loop, pfn_co_eventloop_t callback, void *arg)
{
    if (loop != &cogo_libco_loop)
        cogo_fatal(wait_self(), "co_eventloop needs this thread's co_get_epoll_ct()");
    for (int64_t called = callback ? clock_now() : 0;;) {
        /* The callback may have forked. */
        int error = cogo_libco_open();
        if (error)
            cogo_fatal(wait_self(), error == -EPERM ? "co_eventloop in a task"
                                                    : "co_eventloop cannot start the runtime");
        cogo_executor_poll(loop->local, callback ? called + MILLISECOND : NEVER);
        run_round(loop->local, local_executor_time(loop->local) + MILLISECOND);
        if (!callback)
            continue;
        called = clock_now();
        if (callback(arg) == -1)
            return;
    }
}

/* The child is a plain thread, even if it is on a coroutine's stack. */
static void after_fork_in_child(void)
{
    stCoEpoll_t *loop = &cogo_libco_loop;
    loop->local = NULL;
    if (loop->current)
        loop->current = &loop->thread;
}

__attribute__((constructor)) static void watch_forks(void)
{
    pthread_atfork(NULL, NULL, after_fork_in_child);
}
