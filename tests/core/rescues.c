/* Rescues from a long run queue, on a worker that has no thread. */
#include "support.h"

#include "sched/steal.h"

enum { PARTS = 3, PINNED = PARTS * SEARCHED_PER_RESCUE };

static struct worker worker;
static co_task pinned[PINNED], movable = {.state = TASK_READY};
static co_task placed = {.state = TASK_NEW, .resident = true};

static void queue_pinned(int count)
{
    cogo_asymmetric_lock_setup();
    cogo_asymmetric_lock_init(&worker.executor.queue_lock);
    for (int i = 0; i < count; i++) {
        pinned[i].pins = 1;
        queue_push(&worker.executor, &pinned[i]);
    }
}

static co_task *rescue(enum rescue_reach reach)
{
    struct task_list tasks = cogo_rescue_tasks(&worker, reach);
    CHECK(tasks.first == tasks.last);
    return tasks.first;
}

Test(rescues, search_one_part_at_a_time_and_go_on_from_there_whatever_comes_between)
{
    queue_pinned(PINNED);
    queue_push(&worker.executor, &movable);
    queue_push(&worker.executor, &placed);
    for (int i = 0; i < PARTS; i++) {
        CHECK(!rescue(RESCUE_UNPLACED) && rescue_may_find_tasks(&worker, RESCUE_UNPLACED));
        CHECK(!rescue(RESCUE_UNPINNED) && rescue_may_find_tasks(&worker, RESCUE_UNPINNED));
    }
    CHECK(rescue(RESCUE_UNPLACED) == &movable && !rescue_may_find_tasks(&worker, RESCUE_UNPLACED));
    CHECK(rescue(RESCUE_UNPINNED) == &placed && !rescue_may_find_tasks(&worker, RESCUE_UNPINNED));
    CHECK_EQUAL(queue_length(&worker.executor), PINNED);
}

Test(rescues, go_on_after_the_task_at_which_they_stopped_has_been_taken)
{
    queue_pinned(2);
    queue_push(&worker.executor, &placed);
    CHECK(!rescue(RESCUE_UNPLACED));
    CHECK(rescue(RESCUE_UNPINNED) == &placed);
    queue_push(&worker.executor, &movable);
    CHECK(rescue(RESCUE_UNPLACED) == &movable);
    CHECK(queue_pop(&worker.executor) == &pinned[0] && queue_pop(&worker.executor) == &pinned[1]);
    CHECK(!queue_pop(&worker.executor));
}
