/* The floor for the HTTP rows: an edge-triggered epoll loop with no tasks, which makes one recv and
 * one send per request. Started by load.c. */
#include "../common/http.h"
#include "../common/measure.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/socket.h>

struct connection {
    int fd;
    size_t have;
    char buffer[REQUEST_ROOM];
};

static void watch(int poller, int fd, struct connection *connection)
{
    struct epoll_event event = {EPOLLIN | EPOLLET, {.ptr = connection}};
    sys(epoll_ctl(poller, EPOLL_CTL_ADD, fd, &event), "epoll_ctl");
}

static void accept_all(int poller)
{
    for (int fd; (fd = accept4(LISTENER, NULL, NULL, SOCK_NONBLOCK)) >= 0;) {
        struct connection *connection = allocate(1, sizeof *connection);
        connection->fd = fd;
        watch(poller, fd, connection);
    }
}

/* A short read has drained the socket, so no second read for EAGAIN is needed. Returns false when
 * the connection is to be closed. */
static bool serve(struct connection *c)
{
    ssize_t got = recv(c->fd, c->buffer + c->have, sizeof c->buffer - c->have, 0);
    if (got <= 0)
        return got < 0 && errno == EAGAIN;
    c->have += (size_t)got;
    if (!request_is_whole(c->buffer, c->have))
        return c->have < sizeof c->buffer;
    c->have = 0;
    compute_as_asked(c->buffer);
    return send(c->fd, http_reply, REPLY_SIZE, MSG_NOSIGNAL) == REPLY_SIZE;
}

int main(void)
{
    int poller = (int)sys(epoll_create1(0), "epoll_create1");
    sys(fcntl(LISTENER, F_SETFL, O_NONBLOCK), "the inherited listener");
    watch(poller, LISTENER, NULL);
    for (;;) {
        struct epoll_event events[512];
        int ready = epoll_wait(poller, events, 512, -1);
        for (int i = 0; i < ready; i++) {
            struct connection *connection = events[i].data.ptr;
            if (!connection) {
                accept_all(poller);
            } else if (!serve(connection)) {
                close(connection->fd);
                free(connection);
            }
        }
    }
}
