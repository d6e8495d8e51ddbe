/* Starts an HTTP server on loopback, loads it from one thread, checks each reply, and reports what
 * a request cost the server.
 *
 *     load [-t] [-u UPSTREAM] [-n NUMBER] MODE CONNECTIONS MILLISECONDS SERVER [ARGUMENT...]
 *
 * In these modes the load takes the last usable core and the server the others:
 *
 *   steady    each connection sends its next request as soon as it has a reply
 *   sleeping  as steady, but the load sleeps when it has no reply, and the server has to wake it
 *   counted   as steady, counting system calls, which slows them
 *   churn     as steady, on a new connection each time
 *   paced     one request a millisecond in all, timed from when it was due
 *
 * In these the server may use every core, and the load sleeps while it waits:
 *
 *   stall     times a quick request that is sent while another computes for NUMBER microseconds
 *   light     NUMBER requests a second at random moments, timed from when they were due
 *   open      as light, but 1% of the requests compute for 1 ms and 0.1% for 20 ms
 *   capacity  as steady, with the requests of open
 *   lockstep  NUMBER rounds in which the server is stopped until each connection has sent a
 *             request, so that it does the same work however fast it runs
 *
 * Connecting and a warm-up are left out of the figures. UPSTREAM is a second server, for the first
 * to call. It runs on the load's core.
 *
 * With -t the load takes turns with others, so that a slow spell of the machine falls on all alike.
 * It prints an empty line whenever it is ready, and runs for MILLISECONDS for each byte that it
 * then reads. The server is stopped in between. At the end of its input it reports on all turns. */
#include "common/http.h"
#include "common/measure.h"

#include <errno.h>
#include <math.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/prctl.h>
#include <sys/timerfd.h>
#include <sys/wait.h>

enum { MS = 1000000, MOST_SAMPLES = 1 << 22, PATIENCE_MS = 30000 };

struct client {
    int fd;
    bool waiting;
    size_t have; /* bytes of the reply */
    int64_t due; /* when the request was, or is to be, sent */
};

struct mode {
    const char *name;
    void (*run)(int64_t duration);
    bool own_core, sleeps, counts_syscalls, reconnects, mixes_costs, needs_number;
};

static struct mode mode;
static int number;
static pid_t server;
static uint64_t seed = 1;
static struct sockaddr_in address = {.sin_family = AF_INET};
static struct client *clients;
static int client_count, poller;
static int64_t *latencies;
static size_t replies;

/* What the measured runs have taken so far. */
static struct {
    int64_t time, cpu;
    double syscalls;
} spent;

/* A ring of the clients that have no request out, for requests that come at random moments. */
static struct client **idle;
static size_t idle_head, idle_tail;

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

/* Leaves the server's address in `address`. */
static pid_t start_server(char **command, bool on_loads_core)
{
    int one = 1, fd = (int)sys(socket(AF_INET, SOCK_STREAM, 0), "socket");
    socklen_t size = sizeof address;
    address.sin_port = 0;
    address.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
    sys(setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &one, sizeof one), "TCP_NODELAY");
    sys(bind(fd, (struct sockaddr *)&address, size), "bind");
    sys(listen(fd, SOMAXCONN), "listen");
    sys(getsockname(fd, (struct sockaddr *)&address, &size), "getsockname");
    pid_t child = (pid_t)sys(fork(), "fork");
    if (child == 0) {
        if (mode.own_core)
            split_cores(!on_loads_core);
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        signal(SIGPIPE, SIG_IGN);
        sys(dup2(fd, LISTENER), "dup2");
        sys(execvp(command[0], command), command[0]);
    }
    close(fd);
    return child;
}

static pid_t start_upstream(char *program)
{
    char port[8];
    pid_t upstream = start_server((char *[]){program, NULL}, true);
    snprintf(port, sizeof port, "%d", ntohs(address.sin_port));
    sys(setenv(UPSTREAM_PORT, port, true), "setenv");
    return upstream;
}

/* By a signal that lets Valgrind write its counts. */
static void end_server(pid_t child)
{
    kill(child, SIGTERM);
    kill(child, SIGCONT);
    waitpid(child, NULL, 0);
}

static void stop_server(void)
{
    sys(kill(server, SIGSTOP), "kill");
    sys(waitpid(server, NULL, WUNTRACED), "waitpid");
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

static void send_text(struct client *client, const char *request)
{
    size_t size = strlen(request);
    check((uint64_t)sys(send(client->fd, request, size, MSG_NOSIGNAL), "send"), size);
    client->waiting = true;
    client->have = 0;
}

static void send_request(struct client *client)
{
    uint64_t draw = mode.mixes_costs ? next_random(&seed) % 1000 : 999;
    if (draw == 0)
        send_text(client, HTTP_REQUEST("20000"));
    else if (draw <= 10)
        send_text(client, HTTP_REQUEST("1000"));
    else
        send_text(client, http_request);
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
    if (mode.reconnects) {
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
        if (!client || !take_reply(client))
            continue;
        latencies[replies++ % MOST_SAMPLES] = now() - client->due;
        if (go_on)
            start_next(client);
        else if (idle)
            idle[idle_tail++ % (size_t)client_count] = client;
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
        send_text(&clients[i], http_request);
        if (i % 1000 == 999)
            drain();
    }
    drain();
}

/* It spins where it has a core to itself. If it slept, the server would pay for waking it, which a
 * client on another machine does not cost it, and the slower server would pay more often. */
static void run_closed_loop(int64_t duration)
{
    bool spins = mode.own_core && !mode.sleeps && !getenv(UPSTREAM_PORT);
    int64_t end = now() + duration;
    for (int i = 0; i < client_count; i++)
        start_next(&clients[i]);
    while (now() < end)
        take_replies(spins ? 0 : PATIENCE_MS, true);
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

static int64_t random_gap(void)
{
    double uniform = (double)(next_random(&seed) + 1) / (double)(UINT64_C(1) << 31);
    return (int64_t)(-log(uniform) * 1e9 / number);
}

/* Sends each request when it is due, however many are still unanswered. The timer is in the poller
 * only to end its wait, and setting it again clears it. */
static void run_open_loop(int64_t duration)
{
    int timer = (int)sys(timerfd_create(CLOCK_MONOTONIC, 0), "timerfd_create");
    sys(epoll_ctl(poller, EPOLL_CTL_ADD, timer, &(struct epoll_event){.events = EPOLLIN | EPOLLET}),
        "epoll_ctl");
    idle = allocate((size_t)client_count, sizeof *idle);
    for (idle_head = idle_tail = 0; idle_tail < (size_t)client_count; idle_tail++)
        idle[idle_tail] = &clients[idle_tail];
    for (int64_t due = now(), end = due + duration; due < end; due += random_gap()) {
        struct itimerspec alarm = {.it_value = {due / 1000000000, due % 1000000000}};
        if (now() < due)
            sys(timerfd_settime(timer, TFD_TIMER_ABSTIME, &alarm, NULL), "timerfd_settime");
        else
            take_replies(0, false);
        while (now() < due || idle_head == idle_tail)
            take_replies(PATIENCE_MS, false);
        struct client *client = idle[idle_head++ % (size_t)client_count];
        client->due = due;
        send_request(client);
    }
    free(idle);
    idle = NULL;
    close(timer);
}

static void await_reply(struct client *client)
{
    while (!take_reply(client))
        continue;
}

/* The quick request goes out a tenth of the way through the long one, on another connection. A
 * core is free for it, so any wait is the doing of the server's scheduler. */
static void run_stall(int64_t duration)
{
    char long_request[REQUEST_ROOM];
    snprintf(long_request, sizeof long_request, HTTP_REQUEST("%d"), number);
    uint64_t count = (uint64_t)client_count;
    if (count < 2)
        die("stall needs at least 2 connections");
    prctl(PR_SET_TIMERSLACK, 1);
    for (int64_t end = now() + duration; now() < end;) {
        uint64_t busy = next_random(&seed) % count;
        struct client *quick = &clients[(busy + 1 + next_random(&seed) % (count - 1)) % count];
        send_text(&clients[busy], long_request);
        usleep((useconds_t)number / 10);
        start_next(quick);
        await_reply(quick);
        latencies[replies++ % MOST_SAMPLES] = now() - quick->due;
        await_reply(&clients[busy]);
        usleep(200);
    }
}

static void run_lockstep(int64_t duration)
{
    (void)duration;
    for (int round = 0; round < number; round++) {
        stop_server();
        for (int i = 0; i < client_count; i++)
            start_next(&clients[i]);
        sys(kill(server, SIGCONT), "kill");
        drain();
    }
}

static void run(int64_t duration)
{
    mode.run(duration);
    drain();
}

static void warm_up(int64_t duration)
{
    size_t measured = replies;
    if (mode.run != run_lockstep)
        run(duration / 8);
    replies = measured;
}

/* The share of the quick requests that waited for more than half of the long one. */
static void report_held_up(size_t samples)
{
    size_t held_up = 0;
    for (size_t i = 0; i < samples; i++)
        held_up += latencies[i] > number * INT64_C(500);
    report("held_up", 100.0 * (double)held_up / (double)samples, "%");
}

static void measure(int counter, int64_t duration)
{
    clockid_t server_clock;
    if (clock_getcpuclockid(server, &server_clock))
        die("the server has gone");
    warm_up(duration);
    double calls = mode.counts_syscalls ? syscalls_so_far(counter) : 0;
    int64_t cpu = clock_ns(server_clock), start = now();
    run(duration);
    spent.time += now() - start;
    spent.cpu += clock_ns(server_clock) - cpu;
    spent.syscalls += mode.counts_syscalls ? syscalls_so_far(counter) - calls : 0;
}

static void measure_in_turns(int counter, int64_t duration)
{
    for (;;) {
        char turn;
        stop_server();
        sys(write(STDOUT_FILENO, "\n", 1), "write");
        if (!sys(read(STDIN_FILENO, &turn, 1), "read"))
            return;
        sys(kill(server, SIGCONT), "kill");
        measure(counter, duration);
    }
}

static void report_all(void)
{
    if (!replies)
        die("no request was measured");
    if (mode.counts_syscalls) {
        report("syscalls", spent.syscalls / (double)replies, "calls");
        return;
    }
    size_t samples = replies < MOST_SAMPLES ? replies : MOST_SAMPLES;
    report("rate", 1e9 * (double)replies / (double)spent.time, "1/s");
    report("cpu", (double)spent.cpu / 1e3 / (double)replies, "us");
    report_percentiles("latency", latencies, samples);
    if (mode.run == run_stall)
        report_held_up(samples);
}

static const struct mode modes[] = {
    {"steady", run_closed_loop, .own_core = true},
    {"sleeping", run_closed_loop, .own_core = true, .sleeps = true},
    {"counted", run_closed_loop, .own_core = true, .counts_syscalls = true},
    {"churn", run_closed_loop, .own_core = true, .reconnects = true},
    {"paced", run_paced, .own_core = true},
    {"stall", run_stall, .needs_number = true},
    {"light", run_open_loop, .needs_number = true},
    {"open", run_open_loop, .mixes_costs = true, .needs_number = true},
    {"capacity", run_closed_loop, .mixes_costs = true},
    {"lockstep", run_lockstep, .needs_number = true},
};

static _Noreturn void usage(void)
{
    die("usage: load [-t] [-u UPSTREAM] [-n NUMBER] MODE CONNECTIONS MILLISECONDS SERVER...\n"
        "MODE is steady, sleeping, counted, churn, paced, stall, light, open, capacity or "
        "lockstep");
}

int main(int argc, char **argv)
{
    char *upstream_program = NULL;
    bool takes_turns = false;
    for (int option; (option = getopt(argc, argv, "+tu:n:")) != -1;) {
        if (option == 't')
            takes_turns = true;
        else if (option == 'u')
            upstream_program = optarg;
        else if (option == 'n')
            number = parse_count(optarg, "NUMBER");
        else
            usage();
    }
    char **words = argv + optind;
    for (size_t i = 0; argc - optind > 3 && i < sizeof modes / sizeof *modes; i++)
        if (!strcmp(words[0], modes[i].name))
            mode = modes[i];
    if (!mode.run)
        usage();
    client_count = parse_count(words[1], "CONNECTIONS");
    int64_t duration = (int64_t)parse_count(words[2], "MILLISECONDS") * MS;
    if (!client_count || !duration)
        die("CONNECTIONS and MILLISECONDS must be above 0");
    if (mode.needs_number && !number)
        die("%s needs -n with a number above 0", mode.name);
    if (allow_descriptors() < (upstream_program ? 2L : 1L) * client_count + 64)
        skip("the limit on descriptors is too low for this many connections");

    pid_t upstream = upstream_program ? start_upstream(upstream_program) : 0;
    int counter = mode.counts_syscalls ? count_syscalls(true) : -1;
    server = start_server(words + 3, false);
    if (mode.own_core)
        split_cores(false);
    poller = (int)sys(epoll_create1(0), "epoll_create1");
    clients = allocate((size_t)client_count, sizeof *clients);
    latencies = allocate(MOST_SAMPLES, sizeof *latencies);
    connect_all();
    replies = 0;
    (takes_turns ? measure_in_turns : measure)(counter, duration);
    report_all();
    end_server(server);
    if (upstream)
        end_server(upstream);
    return 0;
}
