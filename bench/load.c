/* Starts an HTTP server on loopback, loads it from one thread, checks each reply, and reports what
 * a request cost the server. Usage: load MODE CONNECTIONS MILLISECONDS SERVER [ARGUMENT...]
 *
 *   steady   each connection sends its next request as soon as it has a reply
 *   counted  likewise, counting system calls, which slows them
 *   churn    as steady, on a new connection each time
 *   paced    one request a millisecond in all, timed from when it was due
 *
 * The load takes the last usable core and the server the others. Connecting and a warm-up are left
 * out of the figures. */
#include "common/http.h"
#include "common/measure.h"

#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/prctl.h>
#include <sys/wait.h>

enum { MS = 1000000, MOST_SAMPLES = 1 << 22, PATIENCE_MS = 10000 };

struct client {
    int fd;
    bool waiting;
    size_t have; /* bytes of the reply */
    int64_t due; /* when the request was, or is to be, sent */
};

static enum { STEADY, COUNTED, CHURN, PACED, MODES } mode;
static struct sockaddr_in address = {.sin_family = AF_INET};
static struct client *clients;
static int client_count, poller;
static int64_t *latencies;
static size_t replies;

static void split_cores(bool for_server)
{
    cpu_set_t cores;
    sys(sched_getaffinity(0, sizeof cores, &cores), "sched_getaffinity");
    if (CPU_COUNT(&cores) < 2)
        return;
    int last = CPU_SETSIZE - 1;
    while (!CPU_ISSET(last, &cores))
        last--;
    if (for_server) {
        CPU_CLR(last, &cores);
    } else {
        CPU_ZERO(&cores);
        CPU_SET(last, &cores);
    }
    sys(sched_setaffinity(0, sizeof cores, &cores), "sched_setaffinity");
}

static pid_t start_server(char **command)
{
    int one = 1, fd = (int)sys(socket(AF_INET, SOCK_STREAM, 0), "socket");
    socklen_t size = sizeof address;
    address.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
    sys(setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &one, sizeof one), "TCP_NODELAY");
    sys(bind(fd, (struct sockaddr *)&address, size), "bind");
    sys(listen(fd, SOMAXCONN), "listen");
    sys(getsockname(fd, (struct sockaddr *)&address, &size), "getsockname");
    pid_t server = (pid_t)sys(fork(), "fork");
    split_cores(server == 0);
    if (server == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        signal(SIGPIPE, SIG_IGN);
        sys(dup2(fd, LISTENER), "dup2");
        sys(execv(command[0], command), command[0]);
    }
    close(fd);
    return server;
}

static void open_connection(struct client *client)
{
    /* Closing by reset leaves no port in TIME_WAIT, where churn would use them all up. */
    struct linger reset = {.l_onoff = 1};
    struct epoll_event event = {EPOLLIN, {.ptr = client}};
    client->fd = (int)sys(socket(AF_INET, SOCK_STREAM, 0), "socket");
    sys(setsockopt(client->fd, SOL_SOCKET, SO_LINGER, &reset, sizeof reset), "SO_LINGER");
    sys(connect(client->fd, (struct sockaddr *)&address, sizeof address), "connect");
    sys(epoll_ctl(poller, EPOLL_CTL_ADD, client->fd, &event), "epoll_ctl");
}

static void send_request(struct client *client)
{
    size_t size = sizeof http_request - 1;
    check((uint64_t)sys(send(client->fd, http_request, size, MSG_NOSIGNAL), "send"), size);
    client->waiting = true;
    client->have = 0;
}

/* Returns true once the whole reply is in. */
static bool take_reply(struct client *client)
{
    char buffer[REPLY_SIZE + 1];
    size_t got = (size_t)sys(recv(client->fd, buffer, sizeof buffer, 0), "recv");
    if (!got)
        die("the server closed a connection");
    if (client->have + got > REPLY_SIZE || memcmp(buffer, http_reply + client->have, got))
        die("the server sent a wrong reply");
    client->have += got;
    client->waiting = client->have < REPLY_SIZE;
    return !client->waiting;
}

static void start_next(struct client *client)
{
    client->due = now();
    if (mode == CHURN) {
        close(client->fd);
        open_connection(client);
    }
    send_request(client);
}

/* One turn of the event loop. */
static void take_replies(int timeout_ms, bool go_on)
{
    struct epoll_event events[256];
    int ready = epoll_wait(poller, events, 256, timeout_ms);
    if (ready < 0 && errno != EINTR)
        sys(ready, "epoll_wait");
    if (!ready && timeout_ms)
        die("the server has sent nothing for %d ms", timeout_ms);
    for (int i = 0; i < ready; i++) {
        struct client *client = events[i].data.ptr;
        if (!take_reply(client))
            continue;
        latencies[replies++ % MOST_SAMPLES] = now() - client->due;
        if (go_on)
            start_next(client);
    }
}

/* Waits for every request that is out, so that a starved one is counted too. */
static void drain(void)
{
    for (int i = 0; i < client_count; i++)
        while (clients[i].waiting)
            take_replies(PATIENCE_MS, false);
}

/* Connects in batches that the listener's queue can hold, with one request on each. */
static void connect_all(void)
{
    for (int i = 0; i < client_count; i++) {
        open_connection(&clients[i]);
        send_request(&clients[i]);
        if (i % 1000 == 999)
            drain();
    }
    drain();
}

static void run_closed_loop(int64_t duration)
{
    int64_t end = now() + duration;
    for (int i = 0; i < client_count; i++)
        start_next(&clients[i]);
    while (now() < end)
        take_replies(PATIENCE_MS, true);
}

/* Spins, as sleeping would add the load's own wake-up to each latency. */
static void run_paced(int64_t duration)
{
    int64_t start = now();
    for (int64_t turn = 0; turn < duration / MS; turn++) {
        struct client *client = &clients[turn % client_count];
        while (client->waiting)
            take_replies(PATIENCE_MS, false);
        client->due = start + turn * MS;
        while (now() < client->due)
            take_replies(0, false);
        send_request(client);
    }
}

static void run(int64_t duration)
{
    replies = 0;
    (mode == PACED ? run_paced : run_closed_loop)(duration);
    drain();
}

static void measure(pid_t server, int counter, int64_t duration)
{
    clockid_t server_clock;
    if (clock_getcpuclockid(server, &server_clock))
        die("the server has gone");
    double calls = mode == COUNTED ? syscalls_so_far(counter) : 0;
    int64_t cpu = clock_ns(server_clock);
    run(duration);
    cpu = clock_ns(server_clock) - cpu;
    if (mode == COUNTED) {
        report("syscalls", (syscalls_so_far(counter) - calls) / (double)replies, "calls");
        return;
    }
    report("cpu", (double)cpu / 1e3 / (double)replies, "us");
    report_percentiles("latency", latencies, replies < MOST_SAMPLES ? replies : MOST_SAMPLES);
}

int main(int argc, char **argv)
{
    static const char *const modes[MODES] = {"steady", "counted", "churn", "paced"};
    while (argc > 4 && mode < MODES && strcmp(argv[1], modes[mode]))
        mode++;
    if (argc <= 4 || mode == MODES)
        die("usage: load steady|counted|churn|paced CONNECTIONS MILLISECONDS SERVER [ARGUMENT...]");
    client_count = parse_count(argv[2], "CONNECTIONS");
    int64_t duration = (int64_t)parse_count(argv[3], "MILLISECONDS") * MS;
    if (!client_count || !duration)
        die("CONNECTIONS and MILLISECONDS must be above 0");
    if (allow_descriptors() < client_count + 64L)
        skip("the limit on descriptors is too low for this many connections");

    int counter = mode == COUNTED ? count_syscalls(true) : -1;
    pid_t server = start_server(argv + 4);
    poller = (int)sys(epoll_create1(0), "epoll_create1");
    clients = allocate((size_t)client_count, sizeof *clients);
    latencies = allocate(MOST_SAMPLES, sizeof *latencies);
    connect_all();
    run(duration / 8);
    measure(server, counter, duration);
    kill(server, SIGKILL);
    waitpid(server, NULL, 0);
    return 0;
}
