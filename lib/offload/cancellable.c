#include "offload/cancellable.h"

#include "base/memory.h"
#include "base/sys.h"
#include "base/thread.h"
#include "offload/inheritance.h"
#include "sched/operations.h"

struct waiting_thread {
    struct job job;
    struct spinlock lock; /* guards the rest */
    struct cogo_waiter *waiters;
    bool done;
    long result;
};

static void *thread_main(void *arg)
{
    struct waiting_thread *thread = arg;
    cogo_thread_name("cogo-wait");
    cogo_unbind_thread();
    long result = thread->job.run(thread->job.request);
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, NULL);

    spin_lock(&thread->lock);
    thread->result = result;
    thread->done = true;
    struct cogo_waiter *waiter = waitq_claim(&thread->waiters);
    spin_unlock(&thread->lock);
    if (waiter)
        cogo_wait_wake_in_turn(waiter->task);
    return NULL;
}

static int await_result(co_task *self, struct waiting_thread *thread, int64_t deadline)
{
    spin_lock(&thread->lock);
    if (thread->done) {
        spin_unlock(&thread->lock);
        return 0;
    }
    struct cogo_waiter *waiter =
        wait_enqueue(self, &thread->waiters, thread->job.reason, thread, true);
    spin_unlock(&thread->lock);
    int outcome = cogo_wait_park(self, deadline);
    spin_lock(&thread->lock);
    waitq_remove(&thread->waiters, waiter);
    spin_unlock(&thread->lock);
    return outcome;
}

/* A cancelled thread ends promptly, so this blocks the worker only for a moment. */
static void end_thread(pthread_t id, bool cancel)
{
    switching_disable();
    if (cancel)
        pthread_cancel(id);
    pthread_join(id, NULL);
    switching_enable();
}

int cogo_cancellable_run(co_task *self, const struct job *job, int64_t deadline, long *result)
{
    struct waiting_thread *thread = cogo_alloc(sizeof *thread);
    if (!thread)
        return -ENOMEM;
    *thread = (struct waiting_thread){.job = *job};
    pthread_t id;
    int error = cogo_offload_thread_start(&id, thread_main, thread);
    if (!error) {
        *result = job->started ? job->started(job->request) : 0;
        error = *result ? 0 : await_result(self, thread, deadline);
        end_thread(id, error || *result);
        /* The job may have finished just as the wait ended, and what it did must not be lost. */
        if (thread->done && !*result) {
            *result = thread->result;
            error = 0;
        }
    }
    cogo_free(thread);
    return error;
}

long cogo_cancellable_syscall(long number, long a, long b, long c)
{
    // NOLINTNEXTLINE(cert-pos47-c): only around the system call, as libc does it
    pthread_setcanceltype(PTHREAD_CANCEL_ASYNCHRONOUS, NULL);
    long result = sys(number, a, b, c);
    pthread_setcanceltype(PTHREAD_CANCEL_DEFERRED, NULL);
    return result;
}
