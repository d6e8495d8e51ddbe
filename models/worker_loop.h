/* What the checks share that run the workers' loop. A reactor is a doorbell, and has no events.
 * The check defines struct reactor, with a `doorbell`, before it includes this. */
#pragma once

#include "explorer.h"

/* NOLINTNEXTLINE(misc-definitions-in-headers): each check is a program of its own. */
void cogo_poller_interrupt(struct reactor *reactor)
{
    atomic_exchange_explicit(&reactor->doorbell, 1, memory_order_release);
}

static void dispatch(const struct poll_batch *batch)
{
    (void)batch;
}

/* A running runtime, all of whose workers are regular ones. */
static void set_up_runtime(struct worker *workers, struct reactor *reactors, int count)
{
    static const struct event_handler events = {.dispatch = dispatch};
    cogo_scheduler.events = &events;
    cogo_scheduler.workers = workers;
    cogo_scheduler.worker_count = cogo_scheduler.staffed = cogo_scheduler.regular = count;
    cogo_scheduler.phase = PHASE_RUNNING;
    for (int i = 0; i < count; i++) {
        workers[i].executor.kind = &cogo_worker_kind;
        workers[i].executor.index = i;
        workers[i].executor.reactor = &reactors[i];
        workers[i].executor.timers.earliest = NEVER;
    }
}

static void work(struct worker *worker)
{
    model_become(&worker->executor);
    cogo_scheduler_run(worker);
}
