/* Finding a leak of tasks with a dump.
 *
 * Each request asks three replicas and takes the first answer. The other two then wait for ever to
 * send theirs, and no log says so. The dump does: it shows a crowd of tasks at one line. With room
 * in the channel for every answer, they are gone.
 *
 * A server would not call co_dump, but run with COGO_DUMP_SIGNAL=QUIT and get `kill -QUIT`. */
#include <cogo.h>

#include <stdlib.h>

enum { REPLICAS = 3, REQUESTS = 500 };

static void *ask_replica(void *arg)
{
    co_chan *answers = arg;
    int answer = 42;
    co_chan_send(answers, &answer, CO_FOREVER);
    co_chan_release(answers);
    return NULL;
}

static void serve_request(size_t room)
{
    co_chan *answers = co_chan_new(sizeof(int), room);
    if (!answers)
        abort();
    for (int i = 0; i < REPLICAS; i++)
        if (co_spawn(NULL, &(co_attr){.name = "replica"}, ask_replica, co_chan_retain(answers)))
            abort();
    int answer;
    co_chan_recv(answers, &answer, CO_FOREVER);
    co_chan_release(answers);
}

/* Returns how many tasks are left once nothing more happens. */
static uint64_t serve(size_t room)
{
    for (int i = 0; i < REQUESTS; i++)
        serve_request(room);
    co_stats stats;
    do
        co_sleep(CO_MS(10));
    while (!co_stats_read(CO_ALL_WORKERS, &stats) && stats.tasks != stats.waiting);
    co_dump(stdout, 0);
    co_stop(CO_FOREVER);
    return stats.tasks;
}

int main(void)
{
    puts("With an unbuffered channel:\n");
    uint64_t leaked = serve(0);
    puts("\nWith room for every answer:\n");
    uint64_t left = serve(REPLICAS);
    return leaked == (REPLICAS - 1) * REQUESTS && !left ? EXIT_SUCCESS : EXIT_FAILURE;
}
