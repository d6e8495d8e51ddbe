/* The exchange between load.c and the servers that it starts. There is no pipelining and next to
 * no parsing, so that the figures show the runtime; examples/ has a real server.
 *
 * A request's path is the number of microseconds for which the server computes before it answers.
 * Most requests are for "/", which costs nothing. */
#ifndef BENCH_HTTP_H
#define BENCH_HTTP_H

#include "measure.h"

#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* A server inherits its listening socket under this number, with TCP_NODELAY set. */
enum { LISTENER = 3 };

/* A server that calls another finds that one's port, on loopback, in this environment variable. */
#define UPSTREAM_PORT "UPSTREAM_PORT"

#define HTTP_REQUEST(path) "GET /" path " HTTP/1.1\r\nHost: localhost\r\n\r\n"

static const char http_request[] = HTTP_REQUEST("");
static const char http_reply[] = "HTTP/1.1 200 OK\r\nContent-Length: 13\r\n\r\nHello, World!";

enum { REQUEST_ROOM = 1024, REPLY_SIZE = sizeof http_reply - 1 };

static inline bool request_is_whole(const char *buffer, size_t have)
{
    return have >= 4 && !memcmp(buffer + have - 4, "\r\n\r\n", 4);
}

static inline void compute_as_asked(const char *request)
{
    const char *path = request + strlen("GET /");
    if (*path != ' ')
        spin_until(now() + 1000 * strtol(path, NULL, 10));
}

/* Answers requests with blocking calls until the connection ends. */
static inline void answer_requests(int fd, ssize_t (*receive)(int, void *, size_t),
                                   ssize_t (*transmit)(int, const void *, size_t))
{
    char buffer[REQUEST_ROOM];
    for (size_t have = 0; have < sizeof buffer;) {
        ssize_t got = receive(fd, buffer + have, sizeof buffer - have);
        if (got <= 0)
            return;
        have += (size_t)got;
        if (!request_is_whole(buffer, have))
            continue;
        compute_as_asked(buffer);
        if (transmit(fd, http_reply, REPLY_SIZE) != REPLY_SIZE)
            return;
        have = 0;
    }
}

/* A thread's or a task's whole life, in libc's calls. The argument is the descriptor. */
static inline void *serve_with_libc(void *connection)
{
    int fd = (int)(long)connection;
    answer_requests(fd, read, write);
    close(fd);
    return NULL;
}

#endif
