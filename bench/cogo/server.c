/* HTTP servers with a task per connection, which load.c starts and ends. */
#include "../common/http.h"
#include "workloads.h"

static ssize_t receive(int fd, void *buffer, size_t size)
{
    return co_read(fd, buffer, size, CO_FOREVER);
}

static ssize_t transmit(int fd, const void *buffer, size_t size)
{
    return co_write(fd, buffer, size, NULL, CO_FOREVER) ? -1 : (ssize_t)size;
}

static void *serve(void *connection)
{
    int fd = (int)(long)connection;
    answer_requests(fd, receive, transmit);
    co_close(fd);
    return NULL;
}

static void accept_natively(int id)
{
    (void)id;
    for (;;) {
        long fd = must(co_accept(LISTENER, NULL, NULL, CO_FOREVER), "co_accept");
        must(co_go(serve, (void *)fd), "co_go");
    }
}

static void accept_with_libc(int id)
{
    (void)id;
    for (;;)
        must(co_go(serve_with_libc, (void *)sys(accept(LISTENER, NULL, NULL), "accept")), "co_go");
}

void bench_http(int acceptors)
{
    fan_out(acceptors, NULL, accept_natively);
}

void bench_http_hooks(int acceptors)
{
    fan_out(acceptors, NULL, accept_with_libc);
}

/* Computes for ever, with or without a checkpoint about every microsecond. */
static void *compute(void *cooperate)
{
    volatile uint64_t sink = 0;
    for (uint64_t seed = 1; !cooperate || !co_checkpoint();)
        for (int i = 0; i < 1000; i++)
            sink += next_random(&seed);
    return NULL;
}

static void serve_beside(int tasks, bool cooperate)
{
    for (int i = 0; i < tasks; i++)
        must(co_go(compute, (void *)(intptr_t)cooperate), "co_go");
    bench_http(1);
}

void bench_http_busy(int tasks)
{
    serve_beside(tasks, true);
}

void bench_http_hogs(int tasks)
{
    serve_beside(tasks, false);
}
