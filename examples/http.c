#include "http.h"

#include <netinet/tcp.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <unistd.h>

enum { HEAD_LIMIT = 8192, REPLY_LIMIT = HEAD_LIMIT + 256, IDLE_SECONDS = 60 };

/* On the heap, as a shared stack is copied at each switch and should stay small. */
struct connection {
    int fd;
    size_t start, end; /* the unread part of `input` */
    size_t queued;     /* replies to pipelined requests leave in one write */
    char input[HEAD_LIMIT];
    char output[2 * REPLY_LIMIT];
};

struct request {
    const char *target;
    size_t body_size;
    bool head_only, keep_alive, expects_continue;
};

static bool flush(struct connection *c)
{
    size_t sent = 0;
    while (sent < c->queued) {
        ssize_t count = send(c->fd, c->output + sent, c->queued - sent, MSG_NOSIGNAL);
        if (count < 0)
            return false;
        sent += (size_t)count;
    }
    c->queued = 0;
    return true;
}

/* Waits for more input. The client may be waiting for the replies so far, so they go first. */
static bool fill(struct connection *c)
{
    if (!flush(c))
        return false;
    memmove(c->input, c->input + c->start, c->end - c->start);
    c->end -= c->start;
    c->start = 0;
    ssize_t count = read(c->fd, c->input + c->end, sizeof c->input - c->end);
    if (count > 0)
        c->end += (size_t)count;
    return count > 0;
}

/* Queues a reply; the caller has left room for one. */
static void reply(struct connection *c, const char *status, const struct request *request)
{
    char *out = c->output + c->queued;
    size_t body_size = request->target ? sizeof "Hello, " + strlen(request->target) : 0;
    out += sprintf(out, "HTTP/1.1 %s\r\nContent-Length: %zu\r\nConnection: %s\r\n\r\n", status,
                   body_size, request->keep_alive ? "keep-alive" : "close");
    if (body_size && !request->head_only)
        out += sprintf(out, "Hello, %s\n", request->target);
    c->queued = (size_t)(out - c->output);
}

static bool refuse(struct connection *c, const char *status)
{
    reply(c, status, &(struct request){0});
    return false;
}

/* Parses a request's head in place. Returns NULL, or the status to refuse it with. */
static const char *parse(char *head, struct request *request)
{
    static const char bad[] = "400 Bad Request";
    char *lines, *line = strtok_r(head, "\r\n", &lines);
    const char *method = strsep(&line, " ");
    request->target = strsep(&line, " ");
    if (!line || !*method || !*request->target || strncmp(line, "HTTP/1.", 7))
        return bad;
    request->head_only = !strcmp(method, "HEAD");
    request->keep_alive = strcmp(line, "HTTP/1.0") != 0;

    for (bool sized = false; (line = strtok_r(NULL, "\r\n", &lines));) {
        const char *name = strsep(&line, ":");
        if (!line || strpbrk(name, " \t"))
            return bad;
        line += strspn(line, " \t");
        if (!strcasecmp(name, "Content-Length")) {
            size_t digits = strspn(line, "0123456789");
            if (sized || !digits || digits > 18 || line[digits + strspn(line + digits, " \t")])
                return bad;
            request->body_size = strtoull(line, NULL, 10);
            sized = true;
        } else if (!strcasecmp(name, "Transfer-Encoding")) {
            return "501 Not Implemented";
        } else if (!strcasecmp(name, "Connection")) {
            request->keep_alive = !strcasestr(line, "close") &&
                                  (request->keep_alive || strcasestr(line, "keep-alive"));
        } else if (!strcasecmp(name, "Expect")) {
            request->expects_continue = true;
        }
    }
    return NULL;
}

static bool skip_body(struct connection *c, size_t size)
{
    while (size > c->end - c->start) {
        size -= c->end - c->start;
        c->start = c->end;
        if (!fill(c))
            return false;
    }
    c->start += size;
    return true;
}

/* Returns whether the connection goes on. */
static bool serve_request(struct connection *c)
{
    if (c->queued > REPLY_LIMIT && !flush(c))
        return false;
    char *blank;
    while (!(blank = memmem(c->input + c->start, c->end - c->start, "\r\n\r\n", 4))) {
        if (c->end - c->start == sizeof c->input)
            return refuse(c, "431 Request Header Fields Too Large");
        if (!fill(c))
            return false;
    }
    char *head = c->input + c->start;
    c->start = (size_t)(blank + 4 - c->input);
    if (memchr(head, '\0', (size_t)(blank - head)))
        return refuse(c, "400 Bad Request");
    *blank = '\0';

    struct request request = {0};
    const char *refusal = parse(head, &request);
    if (refusal)
        return refuse(c, refusal);
    if (request.expects_continue)
        c->queued += (size_t)sprintf(c->output + c->queued, "HTTP/1.1 100 Continue\r\n\r\n");
    reply(c, "200 OK", &request);
    return skip_body(c, request.body_size) && request.keep_alive;
}

void *http_serve(void *connection)
{
    int fd = (int)(long)connection;
    struct timeval idle = {.tv_sec = IDLE_SECONDS};
    setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &idle, sizeof idle);
    setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &idle, sizeof idle);
    struct connection *c = malloc(sizeof *c);
    if (c) {
        c->fd = fd;
        c->start = c->end = c->queued = 0;
        while (serve_request(c))
            continue;
        /* Closing over unread input would reset the connection, and could lose the last reply. */
        if (c->queued && flush(c) && !shutdown(fd, SHUT_WR))
            for (int reads = 0; reads < 128 && read(fd, c->input, sizeof c->input) > 0; reads++)
                continue;
        free(c);
    }
    close(fd);
    return NULL;
}

int http_listen(int port, struct sockaddr_in *address)
{
    *address = (struct sockaddr_in){
        .sin_family = AF_INET, .sin_port = htons(port), .sin_addr = {htonl(INADDR_LOOPBACK)}};
    socklen_t size = sizeof *address;
    int on = 1, fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return -1;
    setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on); /* connections inherit it */
    if (bind(fd, (struct sockaddr *)address, size) || listen(fd, SOMAXCONN) ||
        getsockname(fd, (struct sockaddr *)address, &size)) {
        close(fd);
        return -1;
    }
    return fd;
}

long raise_descriptor_limit(void)
{
    struct rlimit limit;
    getrlimit(RLIMIT_NOFILE, &limit);
    limit.rlim_cur = limit.rlim_max;
    setrlimit(RLIMIT_NOFILE, &limit);
    return (long)limit.rlim_cur;
}
