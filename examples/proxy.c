/* A TCP proxy. Usage: proxy LISTEN TARGET [IDLE_SECONDS [GRACE_SECONDS]]
 *
 * It passes on a half-close, and drops a connection that is silent both ways for IDLE_SECONDS (60).
 * On SIGTERM or SIGINT it stops accepting, and gives the rest GRACE_SECONDS (10) to finish. */
#include <cogo.h>

#include <err.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

static const char *target;
static int64_t idle_time;
static co_waitgroup connections;

struct flow {
    int from, to;
    _Atomic int64_t *idle_at; /* shared with the opposite flow */
};

/* Ends at the end of the stream, or with an error, which cancels the opposite flow. */
static int forward(void *arg)
{
    const struct flow *flow = arg;
    char buffer[16 << 10];
    for (size_t done = 0, size = 0;;) {
        co_deadline deadline = {*flow->idle_at};
        size_t written = 0;
        ssize_t result = done < size
                             ? co_write(flow->to, buffer + done, size - done, &written, deadline)
                             : co_read(flow->from, buffer, sizeof buffer, deadline);
        if (result == 0 && written == 0)
            return shutdown(flow->to, SHUT_WR) ? -errno : 0;
        if (result > 0 || written > 0)
            *flow->idle_at = co_after(idle_time).ns;
        if (result < 0 && (result != -ETIMEDOUT || *flow->idle_at == deadline.ns))
            return (int)result;
        done = result > 0 ? 0 : done + written;
        size = result > 0 ? (size_t)result : size;
    }
}

/* A reset, so that the peer does not take a stream that was cut short for a whole one. */
static void hang_up(int fd, int error)
{
    struct linger reset = {.l_onoff = error != 0};
    setsockopt(fd, SOL_SOCKET, SO_LINGER, &reset, sizeof reset);
    co_close(fd);
}

static void *serve(void *arg)
{
    int client = (int)(intptr_t)arg;
    int server = co_dial("tcp", target, co_after(idle_time));
    int error = server;
    if (server >= 0) {
        _Atomic int64_t idle_at = co_after(idle_time).ns;
        struct flow up = {client, server, &idle_at};
        struct flow down = {server, client, &idle_at};
        co_scope *scope = co_scope_begin(0);
        co_scope_fail(scope, co_scope_go(scope, forward, &up));
        co_scope_fail(scope, forward(&down));
        error = co_scope_end(scope);
        hang_up(server, error);
    } else {
        warnx("cannot reach %s: %s", target, strerror(-error));
    }
    hang_up(client, error);
    co_waitgroup_done(&connections);
    return NULL;
}

static void *accept_all(void *listener)
{
    for (int fd; (fd = co_accept((int)(intptr_t)listener, NULL, NULL, CO_FOREVER)) != -ECANCELED;) {
        if (fd < 0) {
            /* Most likely out of descriptors, which passes as connections end. */
            warnx("accept: %s", strerror(-fd));
            co_sleep(CO_MS(100));
            continue;
        }
        co_waitgroup_add(&connections, 1);
        if (co_go(serve, (void *)(intptr_t)fd)) {
            co_close(fd);
            co_waitgroup_done(&connections);
        }
    }
    return NULL;
}

static int must(int result, const char *what)
{
    if (result < 0)
        errx(1, "%s: %s", what, strerror(-result));
    return result;
}

static int64_t seconds(const char *text)
{
    char *end;
    double value = strtod(text, &end);
    if (end == text || *end || !(value >= 0 && value <= 1e9))
        errx(2, "\"%s\" is not a number of seconds", text);
    return CO_SEC(value);
}

int main(int argc, char **argv)
{
    if (argc < 3 || argc > 5)
        errx(2, "usage: proxy LISTEN TARGET [IDLE_SECONDS [GRACE_SECONDS]]");
    target = argv[2];
    idle_time = seconds(argc > 3 ? argv[3] : "60");
    int64_t grace = seconds(argc > 4 ? argv[4] : "10");

    co_signals *signals;
    must(co_signals_open(&signals, (int[]){SIGTERM, SIGINT}, 2), "signals");
    int listener = must(co_listen("tcp", argv[1], CO_FOREVER), argv[1]);
    co_task *acceptor;
    must(co_spawn(&acceptor, NULL, accept_all, (void *)(intptr_t)listener), "spawn");
    co_address address;
    char text[CO_ADDRESS_TEXT_SIZE];
    co_local_address(listener, &address);
    co_address_text(&address, text, sizeof text);
    printf("Listening on %s\n", text);
    fflush(stdout);

    must(co_signals_wait(signals, CO_FOREVER), "signals");
    co_signals_close(signals); /* so a second one ends the process at once */
    co_cancel(acceptor);
    co_join(acceptor, NULL, CO_FOREVER);
    co_close(listener);
    puts("Draining");
    fflush(stdout);
    co_waitgroup_wait(&connections, co_after(grace));
    return must(co_stop(CO_FOREVER), "stop");
}
