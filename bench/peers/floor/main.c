/* Usage: bench-floor SERVER 1, or bench-floor pipeline 2 MICROSECONDS. The least that any runtime
 * of cogo's kind has to do for a row, with none of its scheduling, timers or checks. */
#include "../../common/measure.h"
#include "servers.h"
#include "tasks.h"

#include <pthread.h>
#include <stdatomic.h>
#include <string.h>

enum { STAGES = 4, WORK_US = 50000 };

static int steps_an_item;
static uint64_t items;
static _Atomic uint64_t items_taken;

static void *compute_items(void *unused)
{
    uint64_t at_once = 1 + items / 500;
    for (uint64_t first; (first = atomic_fetch_add(&items_taken, at_once)) < items;)
        for (uint64_t item = first; item < first + at_once && item < items; item++)
            for (int stage = 0; stage < STAGES; stage++)
                check(compute_steps(item + (uint64_t)stage, steps_an_item), 1);
    return unused;
}

/* Two threads share the stages' computing evenly, and pass no item to each other. */
static void pipeline(int microseconds)
{
    pthread_t thread;
    steps_an_item = 500 * microseconds;
    items = (uint64_t)(WORK_US / microseconds);
    int64_t start = now();
    if (pthread_create(&thread, NULL, compute_items, NULL))
        die("no thread can be started");
    compute_items(NULL);
    pthread_join(thread, NULL);
    report("pipeline", ns_per(start, 1000 * items), "us");
}

int main(int argc, char **argv)
{
    int microseconds = argc == 4 ? parse_count(argv[3], "MICROSECONDS") : 0;
    if (argc == 3 && !strcmp(argv[1], "http"))
        run_tasks(http);
    else if (argc == 3 && !strcmp(argv[1], "proxy"))
        run_tasks(proxy);
    else if (argc == 3 && !strcmp(argv[1], "fanout"))
        run_tasks(fanout);
    else if (microseconds && microseconds <= WORK_US && !strcmp(argv[1], "pipeline"))
        pipeline(microseconds);
    else
        die("usage: %s http 1 | proxy 1 | fanout 1 | pipeline 2 MICROSECONDS", argv[0]);
    return 0;
}
