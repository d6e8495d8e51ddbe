/* The threads are looked at one by one, so a single check proves nothing. But if two checks find
 * each of them blocked, and none has run in between, they were all blocked at once. */
#include "inspect/standstill.h"

#include "inspect/profile.h"
#include "inspect/threads.h"
#include "sched/executor.h"
#include "sched/view.h"

enum { CHECKS_TO_BE_SURE = 2 };

struct survey {
    uint64_t activity;
    int blocked, others;
};

static void count_wait(co_task *task, void *arg)
{
    struct wait_census *census = arg;
    uint8_t state = load_relaxed(&task->state);
    if (state >= TASK_WAITING)
        census->by_waker[cogo_waker_of(task)]++;
    else if (state != TASK_FREE && state != TASK_DONE)
        census->busy++;
}

struct wait_census cogo_wait_census(void)
{
    struct wait_census census = {0};
    cogo_records_visit(count_wait, &census);
    return census;
}

static void survey_thread(const struct thread_view *thread, void *arg)
{
    struct survey *survey = arg;
    if (cogo_thread_waits_for_others(thread)) {
        survey->blocked++;
        survey->activity += thread->switches + (uint64_t)thread->id;
    } else if (thread->status != THREAD_ENDED) {
        survey->others++;
    }
}

static bool all_are_blocked(struct survey *survey)
{
    for (int i = 0; i < cogo_worker_places(); i++) {
        struct worker_view view = cogo_worker_view(i);
        if (!view.parked || view.has_timer)
            return false;
        survey->activity += view.turn + view.wakeups;
    }
    survey->activity += load_relaxed(&cogo_external.wakeups);
    /* The monitor wakes nobody while the workers are parked, and nor do the threads of
     * ThreadSanitizer and of a profile. */
    int bystanders = (sanitizer_present(SANITIZER_THREAD) ? 2 : 1) + cogo_profile_is_on();
    return cogo_threads_visit(survey_thread, survey) && survey->others == bystanders;
}

bool cogo_standstill_check(struct standstill *standstill)
{
    struct survey survey = {0};
    if (!all_are_blocked(&survey) || survey.activity != standstill->activity) {
        *standstill = (struct standstill){.activity = survey.activity};
        return false;
    }
    /* The tasks are counted once for each lull, and a check on either side vouches for it. */
    if (standstill->checks > CHECKS_TO_BE_SURE)
        return false;
    if (++standstill->checks == 1) {
        struct wait_census census = cogo_wait_census();
        bool nobody = !census.by_waker[WAKER_PROGRAM] && !survey.blocked;
        bool stopping = load_relaxed(&cogo_scheduler.phase) == PHASE_STOPPING;
        if (census.busy || census.by_waker[WAKER_WORLD] || census.by_waker[WAKER_HELPER] ||
            nobody || (stopping && !census.by_waker[WAKER_PROGRAM]))
            standstill->checks = CHECKS_TO_BE_SURE + 1;
    }
    return standstill->checks == CHECKS_TO_BE_SURE;
}
