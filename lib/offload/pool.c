#include "offload/pool.h"

#include "base/futex.h"
#include "base/memory.h"
#include "base/thread.h"
#include "sched/wait.h"

#include <cogo/blocking.h>

#include <limits.h>

#define IDLE_LIFE SECOND

enum { THREADS_FOR_INDEPENDENT_JOBS = 64 };

/* A thread that ends joins the one that ended before it, so at most one is left unjoined. */
static struct pool {
    struct thread_lock lock; /* guards the rest */
    struct pool_job *first, **end;
    int waiting;     /* jobs in the list */
    int available;   /* threads that run no job */
    int independent; /* threads that run an independent job */
    _Atomic int threads;
    _Atomic uint32_t changes; /* a futex for available threads, and for the drainer */
    bool draining;
    bool has_ended;
    pthread_t ended;
} pool;

static void unlist(struct pool_job *job)
{
    *job->link = job->next;
    if (job->next)
        job->next->link = job->link;
    else
        pool.end = job->link;
    pool.waiting--;
}

/* Drops the lock meanwhile. */
static bool await_change(int64_t deadline)
{
    uint32_t seen = load_relaxed(&pool.changes);
    thread_unlock(&pool.lock);
    bool in_time = futex_wait(&pool.changes, seen, deadline);
    thread_lock(&pool.lock);
    return in_time;
}

/* Drops the lock meanwhile. */
static void run_first_job(void)
{
    struct pool_job *job = pool.first;
    unlist(job);
    job->started = true;
    pool.available--;
    pool.independent += job->independent;
    thread_unlock(&pool.lock);
    bool hidden = job->hidden;
    if (hidden)
        sanitizer_hide_begin();
    happens_after(job);
    job->run(job);
    happens_before(job);

    thread_lock(&pool.lock);
    pool.independent -= job->independent;
    /* If the claim fails the task is on its way to abandon the job, and finds it complete. */
    co_task *task = job->task;
    job->task = NULL;
    bool claimed = task && wait_claim(task, 0);
    pool.available += task != NULL;
    thread_unlock(&pool.lock);
    if (claimed) {
        cogo_wait_wake(task);
    } else if (!task) {
        happens_after(job);
        job->discard(job);
    }
    if (hidden)
        sanitizer_hide_end();
    thread_lock(&pool.lock);
    pool.available += task == NULL;
}

static void *pool_main(void *unused)
{
    cogo_thread_name("cogo-pool");
    thread_lock(&pool.lock);
    for (bool in_time = true; pool.first || (in_time && !pool.draining);) {
        in_time = pool.first || await_change(clock_now() + IDLE_LIFE);
        if (pool.first)
            run_first_job();
    }
    pool.available--;
    count_up(&pool.threads, -1);
    bool must_join = pool.has_ended;
    pthread_t predecessor = pool.ended;
    /* ThreadSanitizer would report the last one as a leak at exit. */
    pool.has_ended = !sanitizer_present(SANITIZER_THREAD) || pthread_detach(pthread_self());
    pool.ended = pthread_self();
    if (pool.draining) {
        count_up(&pool.changes, 1);
        futex_wake(&pool.changes, INT_MAX);
    }
    thread_unlock(&pool.lock);
    if (must_join)
        pthread_join(predecessor, NULL);
    return unused;
}

/* Returns false if the job would have nobody to run it. */
static bool staff(const struct pool_job *job)
{
    if (pool.available > pool.waiting)
        return true;
    if (job->independent && pool.independent &&
        pool.independent + pool.available >= THREADS_FOR_INDEPENDENT_JOBS)
        return true;
    struct worker *worker = current_worker();
    pthread_t thread;
    if (worker)
        worker->no_switch++;
    int error = cogo_thread_start(&thread, pool_main, NULL);
    if (worker)
        worker->no_switch--;
    if (error)
        return pool.available || pool.independent;
    pool.available++;
    count_up(&pool.threads, 1);
    return true;
}

static int abandon(struct pool_job *job, int error)
{
    thread_lock(&pool.lock);
    bool started = job->started;
    bool complete = !job->task;
    happens_before(job);
    job->task = NULL;
    if (!started)
        unlist(job);
    thread_unlock(&pool.lock);
    if (!started)
        job->discard(job);
    if (complete)
        happens_after(job);
    return complete ? 0 : error;
}

int cogo_pool_run(co_task *self, struct pool_job *job, int64_t deadline)
{
    bool abandonable = job->discard != NULL;
    if (self->kind == TASK_THREAD && (!abandonable || deadline == NEVER)) {
        job->run(job);
        return 0;
    }
    thread_lock(&pool.lock);
    pool.draining = false;
    if (!staff(job)) {
        thread_unlock(&pool.lock);
        if (abandonable)
            job->discard(job);
        return -EAGAIN;
    }
    happens_before(job);
    job->started = false;
    job->task = self;
    /* A job that may be what others wait for goes first, to the thread that was found for it. */
    job->link = job->independent && pool.first ? pool.end : &pool.first;
    job->next = *job->link;
    *job->link = job;
    if (job->next)
        job->next->link = &job->next;
    else
        pool.end = &job->next;
    pool.waiting++;
    count_up(&pool.changes, 1);
    wait_begin(self, WAIT_POOL, job, abandonable);
    thread_unlock(&pool.lock);
    futex_wake(&pool.changes, 1);
    int outcome = cogo_wait_park(self, abandonable ? deadline : NEVER);
    return outcome < 0 && abandonable ? abandon(job, outcome) : 0;
}

int cogo_pool_threads(void)
{
    return load_relaxed(&pool.threads);
}

void cogo_pool_drain(void)
{
    thread_lock(&pool.lock);
    pool.draining = true;
    count_up(&pool.changes, 1);
    futex_wake(&pool.changes, INT_MAX);
    while (pool.available)
        await_change(NEVER);
    bool must_join = pool.has_ended;
    pthread_t last = pool.ended;
    pool.has_ended = false;
    thread_unlock(&pool.lock);
    if (must_join)
        pthread_join(last, NULL);
}

void cogo_pool_forget(void)
{
    pool = (struct pool){0};
}

struct call {
    struct pool_job job;
    co_fn fn;
    void *value;
};

static void run_call(struct pool_job *job)
{
    struct call *call = container_of(job, struct call, job);
    call->value = call->fn(call->value);
}

int co_blocking_call(co_fn fn, void *arg, void **result)
{
    if (!fn)
        return -EINVAL;
    check_object_wait(arg, "the argument of a blocking call");
    co_task *self = wait_gate();
    if (!self)
        return -ECANCELED;
    struct call *call = cogo_alloc(sizeof *call);
    if (!call)
        return -ENOMEM;
    *call = (struct call){.job.run = run_call, .fn = fn, .value = arg};
    int saved = errno;
    int error = cogo_pool_run(self, &call->job, NEVER);
    errno = saved;
    if (!error && result)
        *result = call->value;
    cogo_free(call);
    return error;
}
