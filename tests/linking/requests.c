/* requests COUNT: makes that many requests on a TCP connection between two tasks. */
#include "check.h"

#include <cogo.h>

#include <netinet/in.h>
#include <stdlib.h>
#include <unistd.h>

static struct sockaddr_in address = {.sin_family = AF_INET};
static int listener, requests;

static void *serve(void *unused)
{
    char buffer[64];
    int fd = accept(listener, NULL, NULL);
    struct timeval patience = {.tv_sec = 60};
    CHECK(setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience) == 0);
    while (read(fd, buffer, sizeof buffer) == 4)
        CHECK(write(fd, "pong", 4) == 4);
    return unused;
}

static void *ask(void *unused)
{
    char buffer[64];
    int fd = socket(AF_INET, SOCK_STREAM, 0);
    CHECK(connect(fd, (struct sockaddr *)&address, sizeof address) == 0);
    for (int i = 0; i < requests; i++)
        CHECK(send(fd, "ping", 4, MSG_NOSIGNAL) == 4 && recv(fd, buffer, sizeof buffer, 0) == 4);
    return unused;
}

int main(int argc, char **argv)
{
    CHECK(argc == 2);
    requests = atoi(argv[1]);
    socklen_t size = sizeof address;
    address.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
    listener = socket(AF_INET, SOCK_STREAM, 0);
    CHECK(bind(listener, (struct sockaddr *)&address, size) == 0 && listen(listener, 1) == 0);
    CHECK(getsockname(listener, (struct sockaddr *)&address, &size) == 0);
    co_task *client;
    CHECK(co_start(&(co_config){.workers = 1, .spares = CO_NO_SPARES}) == 0);
    CHECK(co_go(serve, NULL) == 0 && co_spawn(&client, NULL, ask, NULL) == 0);
    return co_join(client, NULL, CO_FOREVER);
}
