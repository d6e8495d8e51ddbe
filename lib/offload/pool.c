/* A job is handed straight to a thread: the one that fell idle last, so that the others can end, or
 * else a new one. Work that gets none is queued, and every thread that finishes a job takes the
 * oldest work that the caps admit. Work is queued only while other work runs, so some thread is
 * sure to come for it. The work that runs may depend on the work that waits, though, so a task
 * whose job lacks only a thread also tries now and then to start one. */
#include "offload/pool.h"

#include "base/futex.h"
#include "base/memory.h"
#include "base/thread.h"
#include "offload/inheritance.h"
#include "offload/turns.h"
#include "sched/operations.h"

#include <limits.h>
#include <sys/queue.h>

#define IDLE_LIFE SECOND
#define FIRST_RETRY (10 * MILLISECOND)
#define LONGEST_RETRY SECOND

/* Jobs that end by themselves gain nothing from more threads than this. */
enum { THREADS_FOR_BOUNDED_JOBS = 64 };

struct submission {
    struct job job;
    /* The caller's, for a JOB_CALL. */
    sigset_t mask;
    struct float_modes float_modes;
    long result;

    /* Under the pool's lock. */
    enum { QUEUED, RUNNING, DONE } state;
    co_task *task;   /* NULL once abandoned */
    uint64_t ticket; /* orders the two queues against each other */
    TAILQ_ENTRY(submission) link;
};

/* On its thread's stack, and under the pool's lock. */
struct pool_thread {
    struct submission *given;
    _Atomic uint32_t wakes; /* a futex */
    LIST_ENTRY(pool_thread) link;
};

static struct pool {
    struct thread_lock lock; /* guards the rest */
    TAILQ_HEAD(queue, submission) calls, bounded_jobs;
    LIST_HEAD(, pool_thread) idle;
    uint64_t tickets;
    int working; /* threads that run work */
    int bounded; /* those of them whose work ends by itself */
    _Atomic int threads;
    _Atomic uint32_t drain_news; /* a futex for the drainer */
    bool draining;
    bool reported_cap;
    struct departures departures;
} pool;

static bool is_bounded(const struct submission *it)
{
    return it->job.kind == JOB_DISK || it->job.kind == JOB_LOOKUP;
}

static bool is_work(const struct submission *it)
{
    return is_bounded(it) || it->job.kind == JOB_CALL;
}

static struct queue *queue_of(const struct submission *it)
{
    return is_bounded(it) ? &pool.bounded_jobs : &pool.calls;
}

static bool is_at_cap(void)
{
    int cap = cogo_scheduler.config.pool_threads;
    return cap && pool.working >= cap;
}

static bool is_admitted(const struct submission *it)
{
    return !is_work(it) ||
           (!is_at_cap() && (!is_bounded(it) || pool.bounded < THREADS_FOR_BOUNDED_JOBS));
}

static void count_running(const struct submission *it, int change)
{
    pool.working += is_work(it) ? change : 0;
    pool.bounded += is_bounded(it) ? change : 0;
}

static void mark_running(struct submission *it)
{
    if (it->ticket)
        TAILQ_REMOVE(queue_of(it), it, link);
    it->state = RUNNING;
    count_running(it, 1);
}

static struct submission *take_queued(void)
{
    struct submission *oldest = TAILQ_FIRST(&pool.calls);
    struct submission *bounded = TAILQ_FIRST(&pool.bounded_jobs);
    if (bounded && is_admitted(bounded) && (!oldest || bounded->ticket < oldest->ticket))
        oldest = bounded;
    if (!oldest || !is_admitted(oldest))
        return NULL;
    mark_running(oldest);
    return oldest;
}

static void run_job(struct submission *it)
{
    happens_after(it);
    bool foreign = it->job.kind == JOB_CALL;
    if (foreign)
        cpu_load_float_modes(&it->float_modes);
    /* pool_main hides a look-up only while the runtime's own accesses go unchecked. */
    bool hidden = LIBRARY_IS_RACE_CHECKED && it->job.kind == JOB_LOOKUP;
    if (hidden)
        cogo_sanitizer_hide(true);
    it->result = foreign ? cogo_run_with_callers_mask(&it->mask, it->job.run, it->job.request)
                         : it->job.run(it->job.request);
    if (hidden)
        cogo_sanitizer_hide(false);
    if (foreign) {
        sigset_t all;
        sigfillset(&all);
        pthread_sigmask(SIG_SETMASK, &all, NULL);
    }
    happens_before(it);
}

static void discard(struct submission *it)
{
    it->job.discard(it->job.request);
    cogo_free(it);
}

/* The thread has its next job, or is idle, before the task can submit another. */
static void finish_job(struct pool_thread *thread, struct submission *it)
{
    thread_lock(&pool.lock);
    count_running(it, -1);
    it->state = DONE;
    co_task *task = it->task;
    /* If the claim fails the task is awake, and is about to find the job done. */
    bool claimed = task && wait_claim(task, 0);
    thread->given = take_queued();
    if (!thread->given)
        LIST_INSERT_HEAD(&pool.idle, thread, link);
    thread_unlock(&pool.lock);
    if (claimed) {
        cogo_wait_wake(task);
    } else if (!task) {
        happens_after(it);
        discard(it);
    }
}

/* Under the lock, which it drops meanwhile. Returns NULL if the thread is to end. */
static struct submission *await_job(struct pool_thread *thread)
{
    for (bool in_time = true; !thread->given && !pool.draining;) {
        /* The kernel would send them the signal that they chose for their parent's death. */
        if (!in_time && !cogo_thread_has_children())
            break;
        uint32_t seen = load_relaxed(&thread->wakes);
        thread_unlock(&pool.lock);
        in_time = futex_wait(&thread->wakes, seen, in_time ? clock_now() + IDLE_LIFE : NEVER);
        thread_lock(&pool.lock);
    }
    return thread->given;
}

static void wake_drainer(void)
{
    if (!pool.draining)
        return;
    count_up(&pool.drain_news, 1);
    futex_wake(&pool.drain_news, INT_MAX);
}

/* Under the lock, which it drops. */
static void depart(struct pool_thread *thread, const co_config *config)
{
    LIST_REMOVE(thread, link);
    count_up(&pool.threads, -1);
    struct departure before = cogo_departure_begin(&pool.departures, true);
    wake_drainer();
    thread_unlock(&pool.lock);
    if (config->on_thread_end)
        config->on_thread_end(config->thread_context);
    cogo_departure_end(before);
}

static void *pool_main(void *first_job)
{
    cogo_thread_name("cogo-pool");
    cogo_unbind_thread();
    /* The starter counts this thread before it unlocks, and the job may read that count. */
    thread_lock(&pool.lock);
    thread_unlock(&pool.lock);
    const co_config config = cogo_scheduler.config;
    if (config.on_thread_start)
        config.on_thread_start(config.thread_context);
    struct pool_thread thread = {0};
    for (struct submission *it = first_job; it;) {
        /* ThreadSanitizer cannot see libc's own locks, and would report what they guard. */
        bool hidden = it->job.kind == JOB_LOOKUP;
        if (hidden)
            sanitizer_hide_begin();
        run_job(it);
        finish_job(&thread, it);
        if (hidden)
            sanitizer_hide_end();
        thread_lock(&pool.lock);
        it = await_job(&thread);
        if (it)
            thread_unlock(&pool.lock);
    }
    depart(&thread, &config);
    return NULL;
}

/* Under the lock. Returns false if no thread can be had. The caller wakes `*futex` if it is set. */
static bool hand_over(struct submission *it, _Atomic uint32_t **futex)
{
    struct pool_thread *thread = LIST_FIRST(&pool.idle);
    pthread_t started;
    if (thread) {
        LIST_REMOVE(thread, link);
        thread->given = it;
        count_up(&thread->wakes, 1);
        *futex = &thread->wakes;
    } else if (cogo_offload_thread_start(&started, pool_main, it)) {
        return false;
    } else {
        count_up(&pool.threads, 1);
    }
    mark_running(it);
    return true;
}

static void report_cap(void)
{
    struct log_buffer line;
    cogo_log_begin(&line);
    cogo_log_add(&line, "the blocking pool has reached its cap, so further work waits its turn; "
                        "COGO_POOL_THREADS or co_config.pool_threads is ");
    cogo_log_add_number(&line, (uint64_t)cogo_scheduler.config.pool_threads);
    cogo_log_print(&line);
}

/* Under the lock. Returns false if nobody is sure to come for the job. */
static bool enqueue(struct submission *it, bool admitted)
{
    /* A disk job can run in place, which is better than waiting behind a call that may need it. */
    bool has_company = it->job.kind == JOB_DISK ? pool.bounded : is_work(it) && pool.working;
    if (admitted && !has_company)
        return false;
    if (TAILQ_EMPTY(queue_of(it)))
        TAILQ_INIT(queue_of(it));
    TAILQ_INSERT_TAIL(queue_of(it), it, link);
    it->ticket = ++pool.tickets;
    return true;
}

/* Returns 0 once the job is done. After an error a look-up that runs is its thread's to discard. */
static int await_done(co_task *self, struct submission *it, int64_t deadline, bool *abandoned)
{
    bool abandonable = it->job.kind == JOB_LOOKUP;
    int error = 0;
    thread_lock(&pool.lock);
    wake_drainer();
    pool.draining = false;
    for (int64_t pause = FIRST_RETRY; it->state != DONE && !error;
         pause = earlier(2 * pause, LONGEST_RETRY)) {
        _Atomic uint32_t *futex = NULL;
        bool admitted = it->state == QUEUED && is_admitted(it);
        bool starved = admitted && !hand_over(it, &futex);
        if (it->state == QUEUED && !it->ticket && !enqueue(it, admitted)) {
            thread_unlock(&pool.lock);
            return -EAGAIN;
        }
        bool reports = it->state == QUEUED && is_at_cap() && !pool.reported_cap;
        pool.reported_cap |= reports;
        wait_begin(self, WAIT_POOL, it, abandonable);
        thread_unlock(&pool.lock);
        if (futex)
            futex_wake(futex, 1);
        if (reports)
            report_cap();
        int64_t until = starved ? earlier(deadline, clock_now() + pause) : deadline;
        int outcome = cogo_wait_park(self, until);
        if (!outcome)
            return 0;
        if (abandonable && (outcome != -ETIMEDOUT || until == deadline))
            error = outcome;
        if (outcome == -ENOMEM && !abandonable)
            co_gosched();
        thread_lock(&pool.lock);
    }
    if (it->state == QUEUED)
        TAILQ_REMOVE(queue_of(it), it, link);
    error = it->state == DONE ? 0 : error;
    *abandoned = it->state == RUNNING;
    happens_before(it);
    it->task = NULL;
    thread_unlock(&pool.lock);
    return error;
}

int cogo_pool_run(co_task *self, const struct job *job, int64_t deadline, long *result)
{
    struct submission *it = cogo_alloc(sizeof *it);
    int error = -ENOMEM;
    bool abandoned = false;
    if (it) {
        *it = (struct submission){.job = *job, .task = self};
        if (job->kind == JOB_CALL) {
            pthread_sigmask(SIG_BLOCK, NULL, &it->mask);
            cpu_save_float_modes(&it->float_modes);
        }
        happens_before(it);
        error = await_done(self, it, deadline, &abandoned);
    }
    if (abandoned)
        return error;
    if (!error) {
        happens_after(it);
        *result = it->result;
    } else if (job->discard) {
        job->discard(job->request);
    }
    cogo_free(it);
    return error;
}

int cogo_pool_threads(void)
{
    return load_relaxed(&pool.threads);
}

void cogo_pool_drain(void)
{
    thread_lock(&pool.lock);
    pool.draining = true;
    pool.reported_cap = false;
    struct pool_thread *thread;
    LIST_FOREACH(thread, &pool.idle, link)
    {
        count_up(&thread->wakes, 1);
        futex_wake(&thread->wakes, 1);
    }
    /* A libco coroutine may submit a job meanwhile, which ends the draining. */
    while (pool.draining && !LIST_EMPTY(&pool.idle)) {
        uint32_t seen = load_relaxed(&pool.drain_news);
        thread_unlock(&pool.lock);
        futex_wait(&pool.drain_news, seen, NEVER);
        thread_lock(&pool.lock);
    }
    thread_unlock(&pool.lock);
    cogo_departures_join(&pool.departures);
}

void cogo_pool_forget(void)
{
    pool = (struct pool){0};
    cogo_turns_forget();
}
