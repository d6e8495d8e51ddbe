/* The timer heap by itself, against a list that is searched in full. */
#include "support.h"

#include "sched/timer_heap.h"

enum { TIMERS = 700, STEPS = 30000 };

static co_task tasks[TIMERS];
static int64_t deadlines[TIMERS]; /* 0: not in the heap */

static int64_t earliest_by_search(void)
{
    int64_t earliest = NEVER;
    for (int i = 0; i < TIMERS; i++)
        earliest = deadlines[i] ? earlier(earliest, deadlines[i]) : earliest;
    return earliest;
}

Test(timer_heap, gives_the_earliest_through_adding_withdrawing_and_firing)
{
    struct timer_heap heap = {.earliest = NEVER};
    cr_assert(cogo_timer_heap_reserve(&heap, 1));
    unsigned seed = 1;
    for (int step = 0; step < STEPS; step++) {
        int i = rand_r(&seed) % TIMERS;
        if (step % 8 == 7 && heap.count) {
            int64_t earliest = heap.earliest;
            i = (int)(cogo_timer_heap_remove(&heap, 0) - tasks);
            CHECK_EQUAL(deadlines[i], earliest);
            deadlines[i] = 0;
        } else if (deadlines[i]) {
            CHECK(cogo_timer_heap_remove(&heap, heap.places[tasks[i].timer_ticket]) == &tasks[i]);
            deadlines[i] = 0;
        } else {
            deadlines[i] = step + 1 + rand_r(&seed) % 5000;
            CHECK(cogo_timer_heap_add(&heap, &tasks[i], deadlines[i]));
        }
        CHECK_EQUAL(heap.earliest, earliest_by_search());
    }
    cogo_timer_heap_destroy(&heap);
}
