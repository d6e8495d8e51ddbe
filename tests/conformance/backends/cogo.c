/* One cogo task per task. SHARED_STACKS=1 puts them all on shared stacks. */
#include "../harness.h"
#include <cogo.h>

const bool tasks_are_threads = false;

task *spawn(task_fn fn, void *arg)
{
    const char *shared = getenv("SHARED_STACKS");
    co_attr attr = {.shared_stack = shared && *shared == '1'};
    co_task *handle;
    CHECK(co_spawn(&handle, &attr, run_action, new_action(fn, arg)) == 0);
    return (task *)handle;
}

/* Scenarios are compiled without <cogo.h>, so they keep the address of errno across this. */
void join(task *t)
{
    co_pin_begin();
    CHECK(co_join((co_task *)t, NULL, CO_FOREVER) == 0);
    co_pin_end();
}
