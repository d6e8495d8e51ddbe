/* The switch in a program that runs under a sanitizer, to which each task is a fiber. */
#include "base/fiber.h"
#include "sched/switch.h"
#include "sched/wait.h"

static void sanitized_task_main(void *executor)
{
    happens_after(resumption_token(running_task(executor)));
    cogo_task_exit(run_current(executor));
}

/* Only from the scheduler, so that a new task takes over no other task's history. */
static void start_sanitized(struct executor *executor, co_task *task)
{
    prepare_start(executor, task);
    struct log_buffer name = {0};
    cogo_log_add_task(&name, task);
    task->fiber =
        task->kind == TASK_SHARED
            ? cogo_fiber_open(shared_stack_bottom(executor), shared_stack_top(executor), name.text)
            : cogo_fiber_open(stack_bottom(task->stack), stack_top(task->stack), name.text);
    cogo_fiber_start(&executor->scheduler, task->fiber, sanitized_task_main, executor);
}

/* The switch under a sanitizer, which has to see the store that frees `self` for others. */
void cogo_switch_sanitized(struct executor *executor, co_task *self, context *save, co_task *next)
{
    if (executor->kind->order_turns)
        executor->kind->order_turns(executor);
    executor->departed = self;
    if (self)
        self->fiber = cogo_fiber_current();
    if (next && is_new(next) && self) {
        executor->chosen = next;
        next = NULL;
    }
    if (next && is_new(next)) {
        start_sanitized(executor, next);
    } else {
        struct context_exit exit = prepare_resume(executor, next);
        cogo_fiber_switch(save, next ? next->fiber : executor->scheduler_fiber, exit.to,
                          exit.value);
    }
    executor = current_executor();
    if (executor->ended)
        cogo_fiber_close(executor->ended);
    executor->ended = NULL;
    if (self)
        happens_after(resumption_token(self));
}
