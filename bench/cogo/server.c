/* HTTP servers with a task per connection, which load.c starts and ends. */
#include "../common/http.h"
#include "workloads.h"

#include <errno.h>
#include <stdio.h>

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

static void serve_each_with(co_fn handler)
{
    for (;;) {
        long fd = must(co_accept(LISTENER, NULL, NULL, CO_FOREVER), "co_accept");
        must(co_go(handler, (void *)fd), "co_go");
    }
}

void bench_http(int unused)
{
    (void)unused;
    serve_each_with(serve);
}

void bench_http_hooks(int unused)
{
    (void)unused;
    for (;;)
        must(co_go(serve_with_libc, (void *)sys(accept(LISTENER, NULL, NULL), "accept")), "co_go");
}

static int64_t timeout;

static ssize_t receive_in_time(int fd, void *buffer, size_t size)
{
    return co_read(fd, buffer, size, co_after(timeout));
}

static ssize_t transmit_in_time(int fd, const void *buffer, size_t size)
{
    return co_write(fd, buffer, size, NULL, co_after(timeout)) ? -1 : (ssize_t)size;
}

static void *serve_in_time(void *connection)
{
    int fd = (int)(long)connection;
    answer_requests(fd, receive_in_time, transmit_in_time);
    co_close(fd);
    return NULL;
}

void bench_http_deadlines(int seconds)
{
    timeout = CO_SEC(seconds);
    serve_each_with(serve_in_time);
}

static int dial_upstream(void)
{
    char address[32];
    const char *port = getenv(UPSTREAM_PORT);
    if (!port)
        die("this server needs load's -u");
    snprintf(address, sizeof address, "127.0.0.1:%s", port);
    return (int)must(co_dial("tcp", address, CO_FOREVER), "co_dial");
}

struct direction {
    int from, to;
};

static void *copy(void *argument)
{
    const struct direction way = *(struct direction *)argument;
    char buffer[REQUEST_ROOM];
    for (ssize_t got; (got = receive(way.from, buffer, sizeof buffer)) > 0;)
        if (transmit(way.to, buffer, (size_t)got) < 0)
            break;
    shutdown(way.to, SHUT_WR);
    return NULL;
}

/* A TCP proxy, with an upstream connection for each client and a task for each direction. */
static void *relay(void *connection)
{
    int client = (int)(long)connection, upstream = dial_upstream();
    struct direction out = {client, upstream}, back = {upstream, client};
    co_task *other;
    must(co_spawn(&other, NULL, copy, &back), "co_spawn");
    copy(&out);
    must(co_join(other, NULL, CO_FOREVER), "co_join");
    co_close(client);
    co_close(upstream);
    return NULL;
}

void bench_proxy(int unused)
{
    (void)unused;
    serve_each_with(relay);
}

enum { UPSTREAMS = 8, POOL_SIZE = 256 };

/* The idle connections to each upstream. */
static co_chan *pools[UPSTREAMS];

static int ask_upstream(void *pool)
{
    int fd = (int)receive_word(pool);
    char reply[64];
    must(co_write(fd, http_request, sizeof http_request - 1, NULL, CO_FOREVER), "co_write");
    for (size_t have = 0; have < REPLY_SIZE;) {
        ssize_t got = must(receive(fd, reply + have, sizeof reply - have), "co_read");
        if (!got)
            die("an upstream closed its connection");
        have += (size_t)got;
    }
    send_word(pool, (uint64_t)fd);
    return memcmp(reply, http_reply, REPLY_SIZE) ? -EPROTO : 0;
}

/* Asks every upstream at once, under one deadline, and only then replies. */
static ssize_t gather_and_transmit(int fd, const void *buffer, size_t size)
{
    co_deadline outer = co_limit_begin(co_after(timeout));
    co_scope *scope = co_scope_begin(0);
    for (int i = 0; i < UPSTREAMS; i++)
        must(co_scope_go(scope, ask_upstream, pools[i]), "co_scope_go");
    must(co_scope_end(scope), "co_scope_end");
    co_limit_end(outer);
    return transmit(fd, buffer, size);
}

static void *serve_from_upstreams(void *connection)
{
    int fd = (int)(long)connection;
    answer_requests(fd, receive, gather_and_transmit);
    co_close(fd);
    return NULL;
}

void bench_fanout(int seconds)
{
    timeout = CO_SEC(seconds);
    for (int i = 0; i < UPSTREAMS; i++) {
        pools[i] = new_word_chan(POOL_SIZE);
        for (int j = 0; j < POOL_SIZE; j++)
            send_word(pools[i], (uint64_t)dial_upstream());
    }
    serve_each_with(serve_from_upstreams);
}

/* Computes for ever, with or without a checkpoint about every microsecond. */
static void *compute(void *cooperate)
{
    volatile uint64_t sink = 0;
    for (uint64_t seed = 1; !cooperate || !co_checkpoint();)
        for (int i = 0; i < 1000; i++)
            sink += next_random(&seed);
    (void)sink;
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
