/* The timer heap by itself, against a list that is searched in full. */
#include "support.h"

#include "base/timer_heap.h"

enum { TIMERS = 700, STEPS = 30000 };

static struct timer timers[TIMERS];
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
            i = (int)(cogo_timer_heap_remove(&heap, 0) - timers);
            CHECK_EQUAL(deadlines[i], earliest);
            deadlines[i] = 0;
        } else if (deadlines[i]) {
            CHECK(heap.places);
            CHECK(cogo_timer_heap_remove(&heap, heap.places[timers[i].ticket]) == &timers[i]);
            deadlines[i] = 0;
        } else {
            deadlines[i] = step + 1 + rand_r(&seed) % 5000;
            CHECK(cogo_timer_heap_add(&heap, &timers[i], deadlines[i]));
        }
        CHECK_EQUAL(heap.earliest, earliest_by_search());
    }
    cogo_timer_heap_destroy(&heap);
}

static void fire_and_check(struct timer_heap *heap, int64_t now)
{
    cogo_timer_heap_sort_out(heap, now);
    while (heap->earliest <= now) {
        int64_t earliest = earliest_by_search();
        int64_t *deadline = &deadlines[cogo_timer_heap_remove(heap, 0) - timers];
        CHECK(*deadline == earliest && earliest <= now);
        *deadline = 0;
    }
    CHECK(earliest_by_search() > now);
}

Test(timer_heap, fires_staged_timers_on_time_and_in_order)
{
    struct timer_heap heap = {.earliest = NEVER};
    unsigned seed = 1, most_staged = 0;
    int64_t now = 1;
    for (int step = 0; step < STEPS; step++) {
        int i = rand_r(&seed) % TIMERS;
        if (step % 8 == 7) {
            now += rand_r(&seed) % CO_MS(20);
            fire_and_check(&heap, now);
        } else if (deadlines[i]) {
            CHECK(heap.places);
            CHECK(cogo_timer_heap_remove(&heap, heap.places[timers[i].ticket]) == &timers[i]);
            deadlines[i] = 0;
        } else {
            deadlines[i] = now + (rand_r(&seed) >> rand_r(&seed) % 8);
            CHECK(step % 8 ? cogo_timer_heap_stage(&heap, &timers[i], deadlines[i], now)
                           : cogo_timer_heap_add(&heap, &timers[i], deadlines[i]));
        }
        CHECK(heap.earliest <= earliest_by_search() && (heap.count || heap.earliest == NEVER));
        most_staged = heap.staged > most_staged ? heap.staged : most_staged;
    }
    fire_and_check(&heap, now + CO_SEC(3));
    CHECK(most_staged > 20 && !heap.count && heap.earliest == NEVER);
    cogo_timer_heap_destroy(&heap);
}
