#include "offload/inheritance.h"

#include "base/sys.h"
#include "base/thread.h"
#include "sched/operations.h"

static THREAD_LOCAL const sigset_t *callers_mask;

int cogo_offload_thread_start(pthread_t *thread, void *(*main)(void *), void *arg)
{
    switching_disable();
    int error = cogo_thread_start(thread, main, arg);
    switching_enable();
    return error;
}

void cogo_unbind_thread(void)
{
    if (cogo_scheduler.config.bind_workers)
        sys(SYS_sched_setaffinity, 0, sizeof cogo_scheduler.cores, &cogo_scheduler.cores);
}

void cogo_set_callers_mask(const sigset_t *mask)
{
    callers_mask = mask;
}

void cogo_inherit_callers_mask(void)
{
    if (callers_mask)
        pthread_sigmask(SIG_SETMASK, callers_mask, NULL);
}

void cogo_inheritance_begin(struct inheritance *before)
{
    *before = (struct inheritance){.changed_mask = callers_mask};
    if (callers_mask)
        pthread_sigmask(SIG_SETMASK, callers_mask, &before->mask);
    before->changed_cores = on_executor() && cogo_scheduler.config.bind_workers &&
                            sys(SYS_sched_getaffinity, 0, sizeof before->cores, &before->cores) > 0;
    if (before->changed_cores)
        cogo_unbind_thread();
}

void cogo_inheritance_end(const struct inheritance *before)
{
    if (before->changed_mask)
        pthread_sigmask(SIG_SETMASK, &before->mask, NULL);
    if (before->changed_cores)
        sys(SYS_sched_setaffinity, 0, sizeof before->cores, &before->cores);
}
