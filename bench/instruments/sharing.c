/* Usage: bench-sharing spawn|wake|timer|request WORKERS. Gives each worker the same independent
 * work, and reports the contended writes (see cache_lines.h) for one operation. The program shares
 * nothing between workers, so whatever is counted is the runtime's doing. */
#include "../cogo/workloads.h"
#include "cache_lines.h"
#include "imitated_time.h"

#include <stdatomic.h>
#include <unistd.h>

enum { BATCH = 100, SLEEPERS = 100, CONNECTIONS = 16, OPERATIONS_A_WORKER = 4000 };

static _Atomic uint64_t operations;

static void start(co_fn body, void *argument)
{
    must(co_go(body, argument), "co_go");
}

static void *end_at_once(void *group)
{
    operations++;
    co_waitgroup_done(group);
    return NULL;
}

static void *spawn_batches(void *unused)
{
    for (co_waitgroup group = {0};; wait_for(&group)) {
        co_waitgroup_add(&group, BATCH);
        for (int i = 0; i < BATCH; i++)
            start(end_at_once, &group);
    }
    return unused;
}

static void *spawn(void *unused)
{
    start(spawn_batches, NULL);
    return unused;
}

static void *send_on(void *chan)
{
    for (;; operations++)
        send_word(chan, 0);
    return NULL;
}

static void *receive_on(void *chan)
{
    for (;;)
        receive_word(chan);
    return NULL;
}

static void *wake(void *unused)
{
    co_chan *chan = new_word_chan(0);
    start(send_on, chan);
    start(receive_on, chan);
    return unused;
}

static void *sleep_often(void *id)
{
    for (uint64_t seed = (uintptr_t)id;; operations++)
        must(co_sleep(CO_US(1 + next_random(&seed) % 10)), "co_sleep");
    return NULL;
}

static void *timer(void *unused)
{
    for (uintptr_t id = 0; id < SLEEPERS; id++)
        start(sleep_often, (void *)id);
    return unused;
}

static void *echo(void *connection)
{
    int fd = (int)(long)connection;
    for (char byte;; operations++) {
        check((uint64_t)must(co_read(fd, &byte, 1, co_after(CO_SEC(60))), "co_read"), 1);
        must(co_write(fd, &byte, 1, NULL, CO_FOREVER), "co_write");
    }
    return NULL;
}

/* Two tasks pass a byte back and forth, so each is the other's client. */
static void *request(void *unused)
{
    for (int i = 0; i < CONNECTIONS; i++) {
        int ends[2];
        sys(socketpair(AF_UNIX, SOCK_STREAM, 0, ends), "socketpair");
        sys(write(ends[0], "", 1), "write");
        start(echo, (void *)(long)ends[0]);
        start(echo, (void *)(long)ends[1]);
    }
    return unused;
}

/* Returns how many were done, which is at least `count`. */
static uint64_t await_operations(uint64_t count)
{
    uint64_t before = operations;
    while (operations - before < count)
        usleep(1000);
    return operations - before;
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        co_fn begin;
    } workloads[] = {{"spawn", spawn}, {"wake", wake}, {"timer", timer}, {"request", request}};
    co_fn begin = NULL;
    for (size_t i = 0; argc == 3 && i < sizeof workloads / sizeof *workloads; i++)
        if (!strcmp(argv[1], workloads[i].name))
            begin = workloads[i].begin;
    int workers = begin ? parse_count(argv[2], "WORKERS") : 0;
    if (!workers)
        die("usage: %s spawn|wake|timer|request WORKERS", argv[0]);

    allow_descriptors();
    cache_lines_start();
    imitated_time_start(workers);
    must(co_start(&(co_config){.workers = workers}), "co_start");
    for (int i = 0; i < workers; i++)
        must(co_spawn(NULL, &(co_attr){.worker = CO_WORKER(i)}, begin, NULL), "co_spawn");
    for (int i = 0; i < 2; i++) {
        imitated_time_calibrate();
        await_operations((uint64_t)workers * OPERATIONS_A_WORKER / 2);
    }
    imitated_time_calibrate();
    cache_lines_reset();
    uint64_t done = await_operations((uint64_t)workers * OPERATIONS_A_WORKER);
    report("contended", (double)contended_writes() / (double)done, "writes");
    print_contended_sites(done);
    _exit(0);
}
