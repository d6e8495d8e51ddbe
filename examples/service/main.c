/* Starting, accepting connections, and shutting down. */
#include "service.h"

#include <err.h>
#include <signal.h>
#include <string.h>

struct port {
    const char *name; /* for its connections' tasks */
    int (*serve)(void *descriptor);
    int listener;
    int most_connections;
};

int must(int error, const char *what)
{
    if (error < 0)
        errx(1, "%s: %s", what, strerror(-error));
    return error;
}

/* Runs until it is cancelled. That also cancels the connections, but one that is in the middle of a
 * request is inside a shield, and goes on. */
static void *accept_connections(void *arg)
{
    const struct port *port = arg;
    co_scope *connections = co_scope_begin((size_t)port->most_connections);
    const co_attr attr = {.name = port->name};
    while (connections && !co_cancelled()) {
        long fd = co_accept(port->listener, NULL, NULL, CO_FOREVER);
        if (fd < 0) {
            co_sleep(CO_MS(100)); /* out of descriptors, or cancelled */
        } else if (co_scope_spawn(connections, &attr, port->serve, (void *)fd, CO_NOWAIT)) {
            metrics_count(EVENT_REFUSED_CONNECTION);
            co_close((int)fd);
        }
    }
    co_close(port->listener);
    if (co_scope_drain(connections, co_after(CO_MS(settings.grace_ms)))) {
        log_line("cancelling the remaining requests by force");
        co_scope_force_cancel(connections);
    }
    co_scope_end(connections);
    return NULL;
}

static co_task *open_port(struct port *port, const char *scheme, const char *address)
{
    co_address bound;
    char text[CO_ADDRESS_TEXT_SIZE];
    co_task *acceptor;
    port->listener = must(co_listen("tcp", address, CO_FOREVER), address);
    must(co_local_address(port->listener, &bound), address);
    must(co_address_text(&bound, text, sizeof text), address);
    must(co_spawn(&acceptor, &(co_attr){.name = "acceptor"}, accept_connections, port), address);
    printf("Listening on %s://%s/\n", scheme, text);
    fflush(stdout);
    return acceptor;
}

/* The first signal begins to drain, and a second one cuts that short. Returns whether there was
 * one, once the acceptor has ended. */
static bool supervise(co_task *acceptor, co_signals *signals)
{
    co_case cases[] = {co_case_ended(acceptor, NULL), co_case_readable(co_signals_fd(signals))};
    bool draining = false;
    while (must(co_select(cases, 2, CO_FOREVER), "cannot wait") != 0) {
        if (co_signals_wait(signals, CO_NOWAIT) < 0)
            continue;
        if (draining)
            co_force_cancel(acceptor);
        else
            co_cancel(acceptor);
        draining = true;
    }
    co_detach(acceptor);
    return draining;
}

int main(int argc, char **argv)
{
    settings_read(argc, argv);
    signal(SIGPIPE, SIG_IGN); /* OpenSSL writes with plain write */
    co_signals *signals;
    must(co_signals_open(&signals, (int[]){SIGINT, SIGTERM}, 2), "cannot catch signals");
    co_cpu_time_enable(true);
    log_open();
    tls_open();
    database_open();
    upstreams_open();
    quotes_open();

    struct port https = {"connection", connection_serve, -1, settings.connections};
    struct port metrics = {"metrics", metrics_serve, -1, 16};
    co_task *https_acceptor = open_port(&https, "https", settings.listen);
    co_task *metrics_acceptor = open_port(&metrics, "http", settings.metrics);
    bool was_told_to_stop = supervise(https_acceptor, signals);
    co_cancel(metrics_acceptor);
    co_join(metrics_acceptor, NULL, CO_FOREVER);

    quotes_close();
    upstreams_close();
    database_close();
    tls_close();
    log_close();
    must(co_stop(co_after(CO_SEC(10))), "cannot stop");
    co_signals_close(signals);
    return !was_told_to_stop;
}
