/* The reference: one kernel thread per task. */
#include "../harness.h"

const bool tasks_are_threads = true;

struct task {
    pthread_t thread;
};

task *spawn(task_fn fn, void *arg)
{
    task *t = malloc(sizeof *t);
    CHECK(t && pthread_create(&t->thread, NULL, run_action, new_action(fn, arg)) == 0);
    return t;
}

void join(task *t)
{
    CHECK(pthread_join(t->thread, NULL) == 0);
    free(t);
}
