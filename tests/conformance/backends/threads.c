/* The reference: one kernel thread per task. */
#include "../harness.h"

struct task {
    pthread_t thread;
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
    task *t = malloc(sizeof *t);
    CHECK(t);
    *t = (task){.fn = fn, .arg = arg};
    CHECK(pthread_create(&t->thread, NULL, task_main, t) == 0);
    return t;
}

void join(task *t)
{
    CHECK(pthread_join(t->thread, NULL) == 0);
    free(t);
}
