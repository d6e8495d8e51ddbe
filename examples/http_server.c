/* A keep-alive HTTP server with a task per connection. Usage: http_server [PORT]
 * The port is 8080 by default; 0 takes any free one. */
#include "http.h"

#include <cogo.h>

#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static void *accept_connections(void *listener)
{
    for (;;) {
        long fd = accept((int)(long)listener, NULL, NULL);
        if (fd < 0) {
            /* Most likely out of descriptors, which passes as connections end. */
            warn("accept");
            usleep(100000);
        } else if (co_go(http_serve, (void *)fd)) {
            close((int)fd);
        }
    }
    return NULL;
}

int main(int argc, char **argv)
{
    const char *text = argc > 1 ? argv[1] : "8080";
    char *end;
    long port = strtol(text, &end, 10);
    if (argc > 2 || end == text || *end || port < 0 || port > 65535)
        errx(2, "takes one argument at most: a port from 0 to 65535");

    raise_descriptor_limit();
    struct sockaddr_in address;
    long listener = http_listen((int)port, &address);
    if (listener < 0)
        err(1, "cannot listen on port %ld", port);

    co_task *acceptor;
    int error = co_spawn(&acceptor, NULL, accept_connections, (void *)listener);
    if (error)
        errx(1, "cannot start: %s", strerror(-error));
    printf("Listening on http://127.0.0.1:%d/\n", ntohs(address.sin_port));
    fflush(stdout);
    return co_join(acceptor, NULL, CO_FOREVER);
}
