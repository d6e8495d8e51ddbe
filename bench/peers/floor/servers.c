/* The servers of cogo/server.c, with the same tasks. */
#include "servers.h"

#include "../../common/http.h"
#include "tasks.h"

#include <errno.h>
#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

/* The last read has drained the socket, so this waits first. */
static ssize_t receive(int fd, void *buffer, size_t size)
{
    ssize_t got;
    do {
        await_input(fd);
        got = recv(fd, buffer, size, MSG_DONTWAIT);
    } while (got < 0 && errno == EAGAIN);
    return got;
}

static ssize_t transmit(int fd, const void *buffer, size_t size)
{
    return send(fd, buffer, size, MSG_NOSIGNAL);
}

static void serve_each_with(void (*handler)(long fd))
{
    sys(fcntl(LISTENER, F_SETFL, O_NONBLOCK), "the inherited listener");
    for (watch(LISTENER);; await_input(LISTENER)) {
        for (int fd; (fd = accept(LISTENER, NULL, NULL)) >= 0;) {
            watch(fd);
            spawn(handler, fd);
        }
    }
}

static void serve(long fd)
{
    answer_requests((int)fd, receive, transmit);
    close((int)fd);
}

void http(long unused)
{
    (void)unused;
    serve_each_with(serve);
}

static int dial_upstream(void)
{
    const char *port = getenv(UPSTREAM_PORT);
    if (!port)
        die("this server needs load's -u");
    struct sockaddr_in address = {.sin_family = AF_INET,
                                  .sin_port = htons((uint16_t)parse_count(port, UPSTREAM_PORT)),
                                  .sin_addr = {htonl(INADDR_LOOPBACK)}};
    int fd = (int)sys(socket(AF_INET, SOCK_STREAM, 0), "socket");
    sys(connect(fd, (struct sockaddr *)&address, sizeof address), "connect");
    sys(setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int)), "setsockopt");
    watch(fd);
    return fd;
}

/* The argument holds both descriptors. Neither is closed, as the load keeps its connections. */
static void copy(long from_and_to)
{
    int from = (int)(from_and_to >> 32), to = (int)from_and_to;
    char buffer[REQUEST_ROOM];
    for (ssize_t got; (got = receive(from, buffer, sizeof buffer)) > 0;)
        if (transmit(to, buffer, (size_t)got) != got)
            break;
    shutdown(to, SHUT_WR);
}

static void relay(long client)
{
    long upstream = dial_upstream();
    spawn(copy, upstream << 32 | client);
    copy(client << 32 | upstream);
}

void proxy(long unused)
{
    (void)unused;
    serve_each_with(relay);
}

enum { UPSTREAMS = 8, POOL_SIZE = 256 };

struct call {
    struct pool *pool;
    struct task *task, *parent;
    struct call *next;
    int fd, *unanswered;
};

/* The idle connections to one upstream, and the calls that wait for one. Both go oldest first. */
static struct pool {
    int idle[POOL_SIZE];
    unsigned taken, returned;
    struct call *first, *last;
} pools[UPSTREAMS];

static void take_connection(struct pool *pool, struct call *call)
{
    if (pool->taken != pool->returned) {
        call->fd = pool->idle[pool->taken++ % POOL_SIZE];
        return;
    }
    call->task = running;
    *(pool->first ? &pool->last->next : &pool->first) = call;
    pool->last = call;
    park();
}

static void return_connection(struct pool *pool, int fd)
{
    struct call *waiting = pool->first;
    if (!waiting) {
        pool->idle[pool->returned++ % POOL_SIZE] = fd;
        return;
    }
    pool->first = waiting->next;
    waiting->fd = fd;
    wake(waiting->task);
}

static void ask_upstream(long argument)
{
    struct call *call = (struct call *)argument;
    char reply[64];
    take_connection(call->pool, call);
    sys(transmit(call->fd, http_request, sizeof http_request - 1), "send");
    for (size_t have = 0; have < REPLY_SIZE;) {
        ssize_t got = sys(receive(call->fd, reply + have, sizeof reply - have), "recv");
        if (!got)
            die("an upstream closed its connection");
        have += (size_t)got;
    }
    return_connection(call->pool, call->fd);
    if (memcmp(reply, http_reply, REPLY_SIZE) != 0)
        die("an upstream gave a wrong reply");
    if (!--*call->unanswered)
        wake(call->parent);
}

static ssize_t gather_and_transmit(int fd, const void *buffer, size_t size)
{
    struct call calls[UPSTREAMS];
    int unanswered = UPSTREAMS;
    for (int i = 0; i < UPSTREAMS; i++) {
        calls[i] = (struct call){.pool = &pools[i], .parent = running, .unanswered = &unanswered};
        spawn(ask_upstream, (long)&calls[i]);
    }
    park();
    return transmit(fd, buffer, size);
}

static void serve_from_upstreams(long fd)
{
    answer_requests((int)fd, receive, gather_and_transmit);
    close((int)fd);
}

void fanout(long unused)
{
    (void)unused;
    for (int i = 0; i < UPSTREAMS * POOL_SIZE; i++)
        return_connection(&pools[i / POOL_SIZE], dial_upstream());
    serve_each_with(serve_from_upstreams);
}
