/* The parts of a wait that need no speed: giving one up, checking its object, and sleeping. */
#include "sched/wait.h"

#include <cogo/binding.h>

#include <stdlib.h>

int cogo_wait_abandon(co_task *self, int outcome)
{
    if (!wait_claim(self, outcome))
        return cogo_wait_park(self, NEVER);
    store_relaxed(&self->since, 0);
    task_move(self, TASK_READY, TASK_RUNNING);
    return outcome;
}

/* Two tasks on one shared stack use the same addresses, so this can only tell by the depth. */
static bool is_callers_own(const co_task *self, const char *object)
{
    return self->kind == TASK_SHARED && object < shared_stack_top(load_relaxed(&self->executor)) &&
           object >= shared_stack_live_bytes(self, __builtin_frame_address(0));
}

void cogo_check_shared_object(const void *object, const char *what, bool waiting)
{
    co_task *self = wait_self();
    if (!cogo_is_in_shared_stack(object) || (!waiting && is_callers_own(self, object)))
        return;
    struct log_buffer line;
    cogo_log_begin(&line);
    cogo_log_add_task(&line, self);
    cogo_log_add(&line, ": ");
    cogo_log_add(&line, what);
    cogo_log_add(&line, " lies in a shared stack, where no other task can reach it; make it "
                        "static or allocate it");
    cogo_log_print(&line);
    abort();
}

void co_check_shareable(const void *address, const char *what)
{
    check_object_wait(address, what ? what : "an object");
}

bool co_on_shared_stack(void)
{
    struct executor *executor = current_executor();
    const co_task *self = executor ? running_task(executor) : NULL;
    return self && self->kind == TASK_SHARED;
}

int64_t co_now(void)
{
    return clock_now();
}

co_deadline co_after(int64_t ns)
{
    int64_t now = clock_now();
    return (co_deadline){ns > NEVER - now ? NEVER : now + ns};
}

static int sleep_until(int64_t wanted, int64_t now)
{
    co_task *self = wait_gate();
    if (!self)
        return -ECANCELED;
    if (wanted <= now) {
        co_gosched();
        return 0;
    }
    int64_t deadline = wait_deadline(self, (co_deadline){wanted});
    wait_begin(self, WAIT_SLEEP, NULL, true);
    int outcome = cogo_wait_park(self, deadline);
    return outcome == -ETIMEDOUT && deadline == wanted ? 0 : outcome;
}

int co_sleep_until(co_deadline deadline)
{
    return sleep_until(deadline.ns, clock_now());
}

int co_sleep(int64_t ns)
{
    return sleep_until(ns > 0 ? co_after(ns).ns : 0, 0);
}
