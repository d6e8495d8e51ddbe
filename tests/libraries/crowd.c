#include "crowd.h"

#include <cogo.h>

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

const char *port, *certificate;

void give_up(const char *what, const char *detail)
{
    fprintf(stderr, "%s failed: %s\n", what, detail ? detail : "");
    _exit(1);
}

static void *run_visit(void *index)
{
    visit((int)(intptr_t)index);
    return NULL;
}

static void *run_release(void *unused)
{
    release();
    return unused;
}

static void *run_under_limit(void *unused)
{
    co_deadline outer = co_limit_begin(co_after(CO_MS(300)));
    expect(visit_in_vain(), "a limit on an unanswered request", NULL);
    co_limit_end(outer);
    return unused;
}

static void run_crowd(bool shared_stack)
{
    co_task *tasks[CROWD + 1];
    co_attr attr = {.shared_stack = shared_stack};
    for (intptr_t i = 0; i <= CROWD; i++)
        expect(!co_spawn(&tasks[i], &attr, i < CROWD ? run_visit : run_release, (void *)i),
               "co_spawn", NULL);
    for (int i = 0; i <= CROWD; i++)
        expect(!co_join(tasks[i], NULL, co_after(CO_SEC(60))), "co_join",
               "the waits did not overlap");
}

int main(int argc, char **argv)
{
    expect(argc == 3, "usage", "PORT CERTIFICATE");
    port = argv[1];
    certificate = argv[2];
    signal(SIGPIPE, SIG_IGN);
    prepare();
    run_crowd(false);
    run_crowd(true);

    co_task *task;
    expect(!co_spawn(&task, NULL, run_under_limit, NULL), "co_spawn", NULL);
    expect(!co_join(task, NULL, co_after(CO_SEC(60))), "co_join", "the limit ended no wait");
    printf(
        "%d tasks waited at once on %d worker(s), on both kinds of stack; a limit ended a wait\n",
        CROWD, co_worker_count());
    return 0;
}
