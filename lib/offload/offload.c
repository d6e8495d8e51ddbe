/* Finds a thread for a job, and does without one when there is none. */
#include "offload/offload.h"

#include "base/memory.h"
#include "offload/cancellable.h"
#include "offload/pool.h"
#include "offload/turns.h"
#include "sched/operations.h"

#include <cogo/blocking.h>

#include <string.h>

#define FIRST_PAUSE MILLISECOND
#define LONGEST_PAUSE (32 * MILLISECOND)
#define LONGEST_WAIT_FOR_A_THREAD SECOND

/* Returns 0 if the job has run, and has left its result. */
static int run_elsewhere(co_task *self, const struct job *job, int64_t deadline, long *result)
{
    bool copies = self->kind == TASK_SHARED && job->size;
    struct job moved = *job;
    if (copies) {
        moved.request = cogo_alloc(job->size);
        if (!moved.request)
            return -ENOMEM;
        memcpy(moved.request, job->request, job->size);
    }
    int error = job->kind == JOB_CANCELLABLE_WAIT
                    ? cogo_cancellable_run(self, &moved, deadline, result)
                    : cogo_pool_run(self, &moved, deadline, result);
    if (copies) {
        memcpy(job->request, moved.request, job->size);
        cogo_free(moved.request);
    }
    return error;
}

/* Returns 0, or the error that ends a cancellable wait. */
static int pause_for(co_task *self, const struct job *job, int64_t pause, int64_t deadline)
{
    bool cancellable = job->kind == JOB_CANCELLABLE_WAIT;
    if (deadline_has_passed(deadline))
        return -ETIMEDOUT;
    wait_begin(self, cancellable ? job->reason : WAIT_POOL, NULL, cancellable);
    int outcome = cogo_wait_park(self, earlier(deadline, clock_now() + pause));
    if (outcome == -ENOMEM && !cancellable) {
        co_gosched();
        return 0;
    }
    return outcome == -ETIMEDOUT ? 0 : outcome;
}

static long block_worker(co_task *self, const struct job *job)
{
    struct log_buffer line;
    cogo_log_begin(&line);
    cogo_log_add_task(&line, self);
    cogo_log_add(&line, ": no thread can be started to wait in its place, so it blocks its worker");
    cogo_log_print(&line);
    return job->run(job->request);
}

static bool is_shortage(int error)
{
    return error == -EAGAIN || error == -ENOMEM;
}

static long run_from_task(co_task *self, const struct job *job, int64_t deadline)
{
    int64_t waited = 0;
    for (int64_t pause = FIRST_PAUSE;; pause = earlier(2 * pause, LONGEST_PAUSE)) {
        long result;
        int error = run_elsewhere(self, job, deadline, &result);
        if (!is_shortage(error))
            return error ? error : result;
        if (job->kind == JOB_DISK)
            return job->run(job->request);
        if (!job->poll && job->kind != JOB_WAIT)
            return error;
        if (!job->poll && waited >= LONGEST_WAIT_FOR_A_THREAD)
            return block_worker(self, job);
        error = pause_for(self, job, pause, deadline);
        result = error || !job->poll ? JOB_PENDING : job->poll(job->request);
        if (error || result != JOB_PENDING)
            return error ? error : result;
        waited += pause;
    }
}

static long run_in_turn(co_task *self, const struct job *job, int64_t deadline)
{
    struct turn *turn;
    bool waited;
    int error = cogo_turn_take(self, job, deadline, NULL, &turn, &waited);
    if (error)
        return error;
    long result = waited ? job->poll(job->request) : JOB_PENDING;
    if (result == JOB_PENDING)
        result = run_from_task(self, job, deadline);
    cogo_turn_pass(turn);
    return result;
}

long cogo_offload_run(co_task *self, const struct job *job)
{
    bool ends_early = job->kind == JOB_LOOKUP || job->kind == JOB_CANCELLABLE_WAIT;
    if (ends_early && wait_is_cancelled(self)) {
        if (job->discard)
            job->discard(job->request);
        return -ECANCELED;
    }
    int64_t deadline =
        ends_early ? wait_deadline(self, job->deadline ? *job->deadline : CO_FOREVER) : NEVER;
    /* A report that is made at exit borrows the record of a worker's thread, on a task's stack. */
    bool in_place = self->kind == TASK_THREAD && deadline == NEVER &&
                    !(job->kind == JOB_REPORT && on_executor());
    /* A task's own thread may have namespaces and filters, which its jobs need and the pool's
     * threads must not inherit. A cancellable wait gets a new thread, which ends with the wait. */
    in_place |= on_own_thread() && job->kind != JOB_CANCELLABLE_WAIT;
    int saved = errno;
    long result = in_place   ? job->run(job->request)
                  : job->key ? run_in_turn(self, job, deadline)
                             : run_from_task(self, job, deadline);
    errno = saved;
    return result;
}

struct call {
    co_fn fn;
    void *value;
};

static long run_call(void *request)
{
    struct call *call = request;
    call->value = call->fn(call->value);
    return 0;
}

int co_blocking_call(co_fn fn, void *arg, void **result)
{
    if (!fn)
        return -EINVAL;
    check_object_wait(arg, "the argument of a blocking call");
    co_task *self = wait_gate();
    if (!self)
        return -ECANCELED;
    struct call call = {fn, arg};
    struct job job = {JOB_CALL, .run = run_call, .request = &call, .size = sizeof call};
    int error = (int)cogo_offload_run(self, &job);
    if (!error && result)
        *result = call.value;
    return error;
}
