#include "sched/executor.h"
#include "sched/worker.h"

#include "sched/idle.h"
#include "sched/wait.h"

enum { FIRED_PER_LOCK = 64 };

/* All local executors have the same number, since their tasks never leave them. */
enum { LOCAL_HEAP = 1, FIRST_HEAP };

static uint16_t heap_number(const struct executor *executor)
{
    return (uint16_t)(executor->index + FIRST_HEAP);
}

static co_task *remove_timer(struct timer_heap *heap, uint32_t index)
{
    return container_of(cogo_timer_heap_remove(heap, index), co_task, timer);
}

bool cogo_timer_arm(struct executor *executor, co_task *task, int64_t deadline)
{
    spin_lock(&executor->timers.lock);
    bool added =
        load_relaxed(&task->reason) == WAIT_SLEEP
            ? cogo_timer_heap_add(&executor->timers, &task->timer, deadline)
            : cogo_timer_heap_stage(&executor->timers, &task->timer, deadline, executor->now);
    if (added)
        store_relaxed(&task->timer_worker, heap_number(executor));
    spin_unlock(&executor->timers.lock);
    return added;
}

void cogo_timer_withdraw(co_task *task)
{
    /* Acquire: pairs with the release in cogo_timers_fire. The loop follows a hand-over. */
    for (uint16_t number;
         (number = atomic_load_explicit(&task->timer_worker, memory_order_acquire));) {
        struct timer_heap *heap =
            number == LOCAL_HEAP ? &load_relaxed(&task->executor)->timers
                                 : &cogo_scheduler.workers[number - FIRST_HEAP].executor.timers;
        spin_lock(&heap->lock);
        if (load_relaxed(&task->timer_worker) == number) {
            cogo_timer_heap_remove(heap, heap->places[task->timer.ticket]);
            store_relaxed(&task->timer_worker, 0);
        }
        spin_unlock(&heap->lock);
    }
}

int cogo_timers_fire(struct executor *executor, int64_t now)
{
    struct timer_heap *heap = &executor->timers;
    int fired = 0;
    while (timers_are_due(executor, now)) {
        struct task_list claimed = {0};
        spin_lock(&heap->lock);
        cogo_timer_heap_sort_out(heap, now);
        /* The records are cold, so all are asked for before the first is needed. */
        co_task *due[FIRED_PER_LOCK];
        int count = 0;
        for (; count < FIRED_PER_LOCK && timers_are_due(executor, now); count++) {
            due[count] = remove_timer(heap, 0);
            for (size_t offset = 0; offset < sizeof(co_task); offset += 64)
                __builtin_prefetch((char *)due[count] + offset, 1);
        }
        fired += count;
        for (int i = 0; i < count; i++) {
            co_task *task = due[i];
            if (wait_claim(task, -ETIMEDOUT))
                task_list_push(&claimed, task);
            /* Release: pairs with cogo_timer_withdraw. It comes after the claim, since a task that
             * sees it skips the lock and may begin another wait. */
            atomic_store_explicit(&task->timer_worker, 0, memory_order_release);
        }
        spin_unlock(&heap->lock);
        for (co_task *task; (task = task_list_pop(&claimed));)
            cogo_wait_wake_in_turn(task);
    }
    return fired;
}

bool cogo_timers_hand_over(struct worker *spare)
{
    struct worker *heir = &cogo_scheduler.workers[0];
    struct timer_heap *from = &spare->executor.timers;
    spin_lock(&from->lock);
    spin_lock(&heir->executor.timers.lock);
    bool room = cogo_timer_heap_reserve(&heir->executor.timers, from->count);
    while (room && from->count) {
        int64_t deadline = from->slots[from->count - 1].deadline;
        co_task *task = remove_timer(from, from->count - 1);
        cogo_timer_heap_add(&heir->executor.timers, &task->timer, deadline);
        store_relaxed(&task->timer_worker, heap_number(&heir->executor));
    }
    /* A seq_cst write of the same value: pairs with the heir's load after it sets `sleeping`. */
    atomic_fetch_add(&heir->executor.timers.earliest, 0);
    spin_unlock(&heir->executor.timers.lock);
    spin_unlock(&from->lock);
    cogo_executor_kick(&heir->executor);
    return room;
}
