/* One cogo task per task. SHARED_STACKS=1 puts them all on shared stacks. */
#include "../harness.h"
#include <cogo.h>

struct task {
    co_task *handle;
    task_fn fn;
    void *arg;
};

static void *task_main(void *arg)
{
    task *t = arg;
    t->fn(t->arg);
    return NULL;
}

task *spawn(task_fn fn, void *arg)
{
    const char *shared = getenv("SHARED_STACKS");
    co_attr attr = {.shared_stack = shared && *shared == '1'};
    task *t = malloc(sizeof *t);
    CHECK(t);
    *t = (task){.fn = fn, .arg = arg};
    CHECK(co_spawn(&t->handle, &attr, task_main, t) == 0);
    return t;
}

void join(task *t)
{
    CHECK(co_join(t->handle, NULL, CO_FOREVER) == 0);
    free(t);
}
