/* NAME_crowd [shared]: 64 tasks use a library at once, on private or on shared stacks.
 *
 * Each visit has a point inside the library that no task passes until all have reached it. On one
 * worker with no spare threads, the run thus ends only if every wait parks just its own task. */
#include "harness.h"

#include <cogo.h>

#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static void *run_visit(void *index)
{
    visit((int)(intptr_t)index);
    return NULL;
}

int main(int argc, char **argv)
{
    expect(argc == 1 || (argc == 2 && !strcmp(argv[1], "shared")), "usage", "[shared]");
    signal(SIGPIPE, SIG_IGN);
    prepare();
    co_task *tasks[CROWD];
    co_attr attr = {.shared_stack = argc == 2};
    for (intptr_t i = 0; i < CROWD; i++)
        expect(!co_spawn(&tasks[i], &attr, run_visit, (void *)i), "co_spawn", NULL);
    for (int i = 0; i < CROWD; i++)
        expect(!co_join(tasks[i], NULL, co_after(CO_SEC(60))), "co_join", "a task is stuck");
    /* The libraries' own threads are still running, so their handlers for exit must not. */
    _exit(0);
}
