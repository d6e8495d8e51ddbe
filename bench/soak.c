/* Usage: soak CONNECTIONS [SECONDS]; 0 connections means as many as the descriptor limit allows,
 * up to 100,000.
 *
 * A child process echoes, with a task per connection in plain blocking calls. The parent keeps the
 * connections alive and checks every byte that comes back, while some of them read slowly, some
 * end and are replaced, and some are reset in mid-message. It fails if a byte is lost or wrong, or
 * if, in a run of 20 s or more, the server's memory in the last quarter is 5% above that in the
 * second. */
#include "cogo/workloads.h"

#include <netinet/in.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    PER_LISTENER = 4000, /* so that no count overflows a listener's queue or the local ports */
    SOCKET_BUFFER = 4096,
    SLOW_MESSAGE = 32 << 10, /* more than the buffers hold, so that the server's writes park */
    SAMPLES = 40,
    PATIENCE_SECONDS = 60,
};

static struct sockaddr_in *addresses;
static int connections;
static co_waitgroup connected, finished;
static atomic_bool stopping;
static atomic_uint_fast64_t echoed, replaced, resets, slow_reads;

static void *echo(void *connection)
{
    int fd = (int)(long)connection;
    char buffer[1024];
    for (ssize_t got; (got = read(fd, buffer, sizeof buffer)) > 0;)
        if (write(fd, buffer, (size_t)got) != got)
            break;
    close(fd);
    return NULL;
}

/* A closed connection's descriptor lingers until its task runs, so the limit can be met briefly. */
static void *accept_all(void *listener)
{
    for (;;) {
        long fd = accept((int)(long)listener, NULL, NULL);
        if (fd < 0 && (errno == EMFILE || errno == ECONNABORTED))
            co_sleep(CO_MS(1));
        else
            must(co_go(echo, (void *)sys(fd, "accept")), "co_go");
    }
    return NULL;
}

static int small_socket(void)
{
    int size = SOCKET_BUFFER, fd = (int)sys(socket(AF_INET, SOCK_STREAM, 0), "socket");
    sys(setsockopt(fd, SOL_SOCKET, SO_SNDBUF, &size, sizeof size), "SO_SNDBUF");
    sys(setsockopt(fd, SOL_SOCKET, SO_RCVBUF, &size, sizeof size), "SO_RCVBUF");
    return fd;
}

static pid_t start_server(void)
{
    size_t count = (size_t)connections / PER_LISTENER + 1;
    int *listeners = allocate(count, sizeof *listeners);
    addresses = allocate(count, sizeof *addresses);
    for (size_t i = 0; i < count; i++) {
        socklen_t size = sizeof *addresses;
        addresses[i].sin_family = AF_INET;
        addresses[i].sin_addr.s_addr = htonl(INADDR_LOOPBACK);
        listeners[i] = small_socket();
        sys(bind(listeners[i], (struct sockaddr *)&addresses[i], size), "bind");
        sys(listen(listeners[i], SOMAXCONN), "listen");
        sys(getsockname(listeners[i], (struct sockaddr *)&addresses[i], &size), "getsockname");
    }
    pid_t server = (pid_t)sys(fork(), "fork");
    if (server == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        signal(SIGPIPE, SIG_IGN);
        for (size_t i = 0; i < count; i++)
            must(co_go(accept_all, (void *)(long)listeners[i]), "co_go");
        for (;;)
            pause();
    }
    for (size_t i = 0; i < count; i++)
        close(listeners[i]);
    free(listeners);
    return server;
}

static co_deadline patience(void)
{
    return co_after(CO_SEC(PATIENCE_SECONDS));
}

static int dial(int id)
{
    int fd = small_socket();
    struct sockaddr_in *address = &addresses[id / PER_LISTENER];
    must(co_connect(fd, (struct sockaddr *)address, sizeof *address, patience()), "co_connect");
    return fd;
}

/* A message is the bytes that its seed generates. */
struct message {
    int fd;
    uint64_t seed;
    size_t size;
};

static void *send_message(void *argument)
{
    struct message message = *(struct message *)argument;
    uint8_t piece[512];
    for (size_t size; message.size; message.size -= size) {
        size = message.size < sizeof piece ? message.size : sizeof piece;
        for (size_t i = 0; i < size; i++)
            piece[i] = (uint8_t)next_random(&message.seed);
        must(co_write(message.fd, piece, size, NULL, patience()), "co_write");
    }
    return NULL;
}

static void expect_message(struct message message, int64_t pause)
{
    uint8_t piece[1024];
    echoed += message.size;
    while (message.size) {
        if (pause)
            co_sleep(pause);
        size_t got = (size_t)must(co_read(message.fd, piece, sizeof piece, patience()), "co_read");
        if (!got || got > message.size)
            die("%zu bytes came back where %zu were due", got, message.size);
        for (size_t i = 0; i < got; i++)
            if (piece[i] != (uint8_t)next_random(&message.seed))
                die("a wrong byte came back");
        message.size -= got;
    }
}

static void read_slowly(struct message message)
{
    co_task *sender;
    message.size = SLOW_MESSAGE;
    must(co_spawn(&sender, NULL, send_message, &message), "co_spawn");
    expect_message(message, CO_MS(20));
    must(co_join(sender, NULL, CO_FOREVER), "co_join");
    slow_reads++;
}

/* The echo must come back whole after a half-close, and nothing after it. */
static void end_politely(struct message message)
{
    char extra;
    send_message(&message);
    sys(shutdown(message.fd, SHUT_WR), "shutdown");
    expect_message(message, 0);
    if (must(co_read(message.fd, &extra, 1, patience()), "co_read"))
        die("a byte too many came back");
    co_close(message.fd);
}

static void end_by_reset(struct message message)
{
    struct linger reset = {.l_onoff = 1};
    send_message(&message);
    sys(setsockopt(message.fd, SOL_SOCKET, SO_LINGER, &reset, sizeof reset), "SO_LINGER");
    co_close(message.fd);
}

static void *client(void *argument)
{
    int id = (int)(long)argument, fd = dial(id);
    uint64_t seed = (uint64_t)id + 1;
    co_waitgroup_done(&connected);
    wait_for(&connected);
    for (;;) {
        /* All clients together act about 10,000 times a second, whatever their number. */
        co_sleep(CO_US(next_random(&seed) % (200 * (uint64_t)connections)));
        struct message message = {.fd = fd, .size = 1 + next_random(&seed) % 1024};
        message.seed = next_random(&seed);
        uint64_t choice = next_random(&seed) % 100;
        if (stopping) {
            end_politely(message);
            break;
        }
        if (choice < 6) {
            (choice < 3 ? end_politely : end_by_reset)(message);
            ++*(choice < 3 ? &replaced : &resets);
            fd = dial(id);
        } else if (choice == 6) {
            read_slowly(message);
        } else {
            send_message(&message);
            expect_message(message, 0);
        }
    }
    co_waitgroup_done(&finished);
    return NULL;
}

int main(int argc, char **argv)
{
    if (argc != 2 && argc != 3)
        die("usage: soak CONNECTIONS [SECONDS]");
    long most = allow_descriptors() / 20 * 19;
    int seconds = argc == 3 ? parse_count(argv[2], "SECONDS") : 30;
    connections = parse_count(argv[1], "CONNECTIONS");
    if (!connections)
        connections = most < 100000 ? (int)most : 100000;
    if (connections > most)
        die("the hard limit on descriptors allows %ld connections; see ulimit -Hn", most);

    pid_t server = start_server();
    co_waitgroup_add(&connected, connections);
    co_waitgroup_add(&finished, connections);
    for (long id = 0; id < connections; id++)
        must(co_go(client, (void *)id), "co_go");
    wait_for(&connected);

    double quarters[4] = {0};
    for (int sample = 0; sample < SAMPLES; sample++) {
        co_sleep(CO_SEC(seconds) / SAMPLES);
        quarters[sample * 4 / SAMPLES] += footprint(server) * 4 / SAMPLES;
    }
    stopping = true;
    wait_for(&finished);
    kill(server, SIGKILL);
    waitpid(server, NULL, 0);

    double growth = 100 * (quarters[3] / quarters[1] - 1);
    report("connections", connections, "live");
    report("echoed", (double)echoed / (1 << 20), "MiB");
    report("replaced", (double)replaced, "connections");
    report("resets", (double)resets, "connections");
    report("slow_reads", (double)slow_reads, "messages");
    report("memory", quarters[3] / connections, "B");
    report("growth", growth, "%");
    if (growth > 5 && seconds >= 20)
        die("the server's memory is not flat");
    return 0;
}
