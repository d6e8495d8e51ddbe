/* What lib/inspect may see of the workers, and do to the only one in a simulation. Workers go by
 * their index. The caller is between external_enter and external_leave, or is a worker's task. */
#pragma once

#include "sched/executor.h"

/* Glances, one after another, while the worker goes on. */
struct worker_view {
    int thread_id; /* 0 without a thread */
    bool spare, stuck, parked, has_timer;
    uint64_t turn;
    uint64_t spawns, finishes, steals, hogs, wakeups, sleeps, queued, saved_stack_bytes;
};

/* The number of workers and spares that there have ever been at once. */
int cogo_worker_places(void);
struct worker_view cogo_worker_view(int index);
/* This one takes a lock. */
uint64_t cogo_worker_timers(int index);
/* For the functions that take an executor. */
struct executor *cogo_worker_executor(int index);

/* Where these lie. The worker writes them without atomics, so the caller must glance at them
 * unseen by sanitizers. */
co_task *const *cogo_worker_shared_occupant(int index);
const int64_t *cogo_worker_recent_time(int index);

/* Where the task runs or last ran, or -1 if that is no worker. The record may be stale. */
int cogo_worker_index_of(const co_task *task);
/* Whether that is the kernel's id of a worker or a spare. */
bool cogo_is_workers_thread(int thread_id);
/* Ready tasks that wait for any worker. */
uint64_t cogo_globally_queued(void);

/* Sends the workers to their schedulers at their next switch. */
void cogo_workers_interrupt(void);

/* For the executor's own thread, between tasks: the stack on which the next new task of that size
 * will start, which the caller may write to. */
stack_id cogo_executor_next_stack(struct executor *executor, unsigned size_class);

/* For a driver (observer.h), on the only worker and between tasks. */

void cogo_driver_begin(uint32_t seed);
void cogo_driver_set_time(int64_t now);
/* Queues the tasks that other threads have sent. */
void cogo_driver_collect_sent(void);
/* Queues the tasks whose events and deadlines have come. */
void cogo_driver_collect_due(void);
/* Sleeps until an event comes, a task is sent or the deadline passes. */
void cogo_driver_sleep(int64_t deadline);
int64_t cogo_driver_next_timer(void);
/* The next queued task, or NULL. */
co_task *cogo_driver_take(void);
void cogo_driver_run(co_task *task);
bool cogo_driver_has_tasks(void);
/* Counts a task as ended that is in no queue and will never run again. */
void cogo_driver_abandon(co_task *task);
