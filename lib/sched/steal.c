#include "sched/steal.h"

#include "sched/observer.h"
#include "sched/run_queue.h"

#define OWNERS_CHANCE (3 * MICROSECOND)

enum { STOLEN_AT_ONCE = 32 };

/* An owner that is about to wait for its only task runs it sooner and warmer than we could. */
static bool owner_leaves_it(struct deque *deque)
{
    int64_t top = load_relaxed(&deque->top);
    for (int64_t until = clock_now() + OWNERS_CHANCE; clock_now() < until;)
        cpu_relax();
    return load_relaxed(&deque->top) == top;
}

static void steal_from(struct worker *thief, struct worker *victim, struct theft *theft)
{
    int64_t length = deque_length(&victim->deque);
    if (!length)
        return;
    theft->contested = true;
    if (length == 1 && !owner_leaves_it(&victim->deque))
        return;
    theft->task = cogo_deque_steal(&victim->deque);
    if (!theft->task)
        return;
    if (length == 1 && load_relaxed(&victim->executor.eager_wakes) > 0)
        store_relaxed(&victim->executor.eager_wakes, EAGER_WAKES);

    int wanted = (int)earlier(length / 2, STOLEN_AT_ONCE);
    owner_lock(&thief->executor.queue_lock);
    theft->count = 1;
    for (co_task *task; theft->count < wanted && (task = cogo_deque_steal(&victim->deque));) {
        run_queue_offer(thief, task);
        theft->count++;
    }
    owner_unlock(&thief->executor.queue_lock);
    count_up(&thief->steals, (uint64_t)theft->count);
    OBSERVE(stolen, victim->executor.index, theft->count);
}

struct theft cogo_steal(struct worker *thief)
{
    struct theft theft = {0};
    /* Others may have emptied the thief's own deque, in which case no pop has trimmed it. */
    owner_lock(&thief->executor.queue_lock);
    if (!deque_length(&thief->deque))
        deque_trim(&thief->deque);
    owner_unlock(&thief->executor.queue_lock);
    uint32_t count = (uint32_t)staffed_workers();
    uint32_t first = executor_random(&thief->executor, count);
    for (uint32_t i = 0; i < count && !theft.task; i++) {
        struct worker *victim = &cogo_scheduler.workers[(first + i) % count];
        if (victim != thief)
            steal_from(thief, victim, &theft);
    }
    return theft;
}
