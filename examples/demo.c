/* The server of http.c and thousands of clients in one process, all in plain blocking calls. Every
 * other task is on a shared stack. Usage: demo [CLIENTS [SECONDS]] */
#include "http.h"

#include <cogo.h>

#include <err.h>
#include <inttypes.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static struct sockaddr_in address;
static co_waitgroup connected, finished;
static atomic_bool time_is_up;
static atomic_long requests;

static void spawn(const char *name, bool shared_stack, co_fn fn, long argument)
{
    co_attr attr = {.name = name, .shared_stack = shared_stack};
    int error = co_spawn(NULL, &attr, fn, (void *)argument);
    if (error)
        errx(1, "cannot spawn a %s: %s", name, strerror(-error));
}

static void *accept_connections(void *listener)
{
    for (long fd, count = 0; (fd = accept((int)(long)listener, NULL, NULL)) >= 0; count++)
        spawn("handler", count % 2, http_serve, fd);
    if (errno != ECANCELED)
        err(1, "accept");
    return NULL;
}

/* Asks for a page that only this client asks for, and checks that it is the one that comes. */
static void fetch(int fd, long id, long turn)
{
    char text[128], expected[48];
    int size = snprintf(text, sizeof text, "GET /%ld/%ld HTTP/1.1\r\nHost: demo\r\n\r\n", id, turn);
    if (write(fd, text, (size_t)size) != size)
        err(1, "write");
    snprintf(expected, sizeof expected, "\r\n\r\nHello, /%ld/%ld\n", id, turn);
    size_t have = 0;
    do {
        ssize_t count = read(fd, text + have, sizeof text - 1 - have);
        if (count <= 0)
            errx(1, "client %ld: %s", id, count ? strerror(errno) : "wrong or short reply");
        have += (size_t)count;
        text[have] = '\0';
    } while (!strstr(text, expected));
}

static void *client(void *id)
{
    int fd = socket(AF_INET, SOCK_STREAM, 0);
    if (fd < 0 || connect(fd, (struct sockaddr *)&address, sizeof address))
        err(1, "cannot connect");
    co_waitgroup_done(&connected);
    co_waitgroup_wait(&connected, CO_FOREVER);
    long turn = 0;
    while (!time_is_up)
        fetch(fd, (long)id, turn++);
    close(fd);
    requests += turn;
    co_waitgroup_done(&finished);
    return NULL;
}

static void *start_clients(void *count)
{
    for (long id = 0; id < (long)count; id++)
        spawn("client", id % 2, client, id);
    return NULL;
}

static void print_workers(void)
{
    co_stats stats;
    printf("%8s %10s %10s\n", "worker", "tasks", "steals");
    for (int worker = 0; !co_stats_read(worker, &stats); worker++)
        printf("%8d %10" PRIu64 " %10" PRIu64 "%s\n", worker, stats.finishes, stats.steals,
               worker < co_worker_count() ? "" : "  (a spare)");
}

static long argument(int argc, char **argv, int index, long fallback, long most)
{
    if (index >= argc)
        return fallback < most ? fallback : most;
    char *end;
    long value = strtol(argv[index], &end, 10);
    if (argc > 3 || *end || value < 1 || value > most)
        errx(2, "takes [CLIENTS [SECONDS]]; '%s' must be from 1 to %ld", argv[index], most);
    return value;
}

int main(int argc, char **argv)
{
    long clients = argument(argc, argv, 1, 2000, raise_descriptor_limit() * 9 / 20);
    long seconds = argument(argc, argv, 2, 3, 3600);
    int listener = http_listen(0, &address);
    if (listener < 0)
        err(1, "cannot listen");

    co_waitgroup_add(&connected, (int)clients);
    co_waitgroup_add(&finished, (int)clients);
    spawn("listener", false, accept_connections, listener);
    printf("%ld clients and their handlers on %d workers, half on shared stacks, for %ld s\n",
           clients, co_worker_count(), seconds);
    fflush(stdout);
    spawn("starter", false, start_clients, clients);

    co_waitgroup_wait(&connected, CO_FOREVER);
    int64_t start = co_now();
    co_sleep(CO_SEC(seconds));
    time_is_up = true;
    co_waitgroup_wait(&finished, CO_FOREVER);
    double elapsed = (double)(co_now() - start) / 1e9;
    printf("%ld requests, every reply checked: %.0f requests a second\n", (long)requests,
           (double)requests / elapsed);
    print_workers();
    return co_stop(CO_FOREVER);
}
