/* Loads a server that is running on loopback, checks each reply, and reports what a request cost
 * it.
 *
 *     load-servers proxy|sql PID PORT UPSTREAM_PORT CONNECTIONS MILLISECONDS RATE
 *
 * A proxy tunnels each connection to an echo server, which is part of this program. An SQL server
 * is asked for one row. There are two loads. In the busy one each connection sends its next request
 * as soon as it has a reply. In the paced one the connections take turns at RATE requests a second,
 * and each is timed from when it was due. */
#include "../common/measure.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <unistd.h>

enum { MS = 1000000, MOST_SAMPLES = 1 << 22, ROOM = 1024, PAYLOAD = 128, PATIENCE_MS = 30000 };

struct connection {
    int fd;
    bool is_upstream, waiting;
    size_t have;
    int64_t due;
};

struct message {
    size_t size;
    char bytes[ROOM];
};

static struct message request, reply;
static struct connection *clients;
static int client_count, poller, outstanding;
static int64_t *latencies;
static size_t replies;

static struct sockaddr_in loopback(int port)
{
    return (struct sockaddr_in){.sin_family = AF_INET,
                                .sin_port = htons((uint16_t)port),
                                .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
}

static int new_socket(void)
{
    int one = 1, fd = (int)sys(socket(AF_INET, SOCK_STREAM, 0), "socket");
    struct timeval patience = {.tv_sec = PATIENCE_MS / 1000};
    sys(setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &one, sizeof one), "TCP_NODELAY");
    sys(setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience), "SO_RCVTIMEO");
    return fd;
}

static void send_all(int fd, const void *bytes, size_t size)
{
    check((uint64_t)sys(send(fd, bytes, size, MSG_NOSIGNAL), "send"), size);
}

static size_t receive_some(int fd, char *bytes, size_t room)
{
    size_t size = (size_t)sys(recv(fd, bytes, room, 0), "recv");
    if (!size)
        die("the server has closed a connection");
    return size;
}

static void watch(struct connection *connection)
{
    struct epoll_event event = {EPOLLIN, {.ptr = connection}};
    sys(epoll_ctl(poller, EPOLL_CTL_ADD, connection->fd, &event), "epoll_ctl");
}

static void open_tunnel(int fd, int listener, int upstream_port)
{
    char text[ROOM];
    send_all(fd, text,
             (size_t)sprintf(text, "CONNECT 127.0.0.1:%d HTTP/1.0\r\n\r\n", upstream_port));
    struct connection *upstream = allocate(1, sizeof *upstream);
    upstream->fd = (int)sys(accept(listener, NULL, NULL), "accept");
    upstream->is_upstream = true;
    watch(upstream);
    for (size_t have = 0; !memmem(text, have, "\r\n\r\n", 4);)
        have += receive_some(fd, text + have, sizeof text - have);
}

/* Adds one packet of MySQL's protocol to the message, and returns the first byte of its body. */
static int receive_packet(int fd, struct message *message)
{
    unsigned char *packet = (unsigned char *)message->bytes + message->size;
    check((uint64_t)sys(recv(fd, packet, 4, MSG_WAITALL), "recv"), 4);
    size_t size = packet[0] | (size_t)packet[1] << 8;
    if (message->size + 4 + size > ROOM)
        die("a packet is too long");
    check((uint64_t)sys(recv(fd, packet + 4, size, MSG_WAITALL), "recv"), size);
    if (packet[4] == 0xff)
        die("the server says: %.*s", (int)size - 3, packet + 7);
    message->size += 4 + size;
    return packet[4];
}

/* Protocol 4.1, the user "a", and no password. */
static void log_in(int fd)
{
    static const unsigned char answer[39] = {35, 0, 0, 1, 0x05, 0x82, [11] = 1, 8, [36] = 'a'};
    struct message ignored = {0};
    receive_packet(fd, &ignored);
    send_all(fd, answer, sizeof answer);
    check((uint64_t)receive_packet(fd, &ignored), 0);
}

static void learn_query(int fd)
{
    static const char query[] = "\3select answer from test.answers where id = 7";
    request = (struct message){4 + sizeof query - 1, {sizeof query - 1}};
    memcpy(request.bytes + 4, query, sizeof query - 1);
    send_all(fd, request.bytes, request.size);
    for (int ends = 0; ends < 2;)
        ends += receive_packet(fd, &reply) == 0xfe;
    if (!memmem(reply.bytes, reply.size, "\11forty-two", 10))
        die("the row is wrong");
}

static void ask(struct connection *client, int64_t due)
{
    client->waiting = true;
    client->due = due;
    outstanding++;
    send_all(client->fd, request.bytes, request.size);
}

static void on_event(struct connection *connection, bool asks_again)
{
    char bytes[ROOM];
    size_t size = receive_some(connection->fd, bytes, sizeof bytes);
    if (connection->is_upstream) {
        send_all(connection->fd, bytes, size);
        return;
    }
    if (!connection->waiting || connection->have + size > reply.size ||
        memcmp(bytes, reply.bytes + connection->have, size))
        die("a reply is wrong");
    if ((connection->have += size) < reply.size)
        return;
    int64_t moment = now();
    latencies[replies++ % MOST_SAMPLES] = moment - connection->due;
    connection->have = 0;
    connection->waiting = false;
    outstanding--;
    if (asks_again)
        ask(connection, moment);
}

static void handle_events(int timeout, bool asks_again)
{
    struct epoll_event events[256];
    int count = (int)sys(epoll_wait(poller, events, 256, timeout), "epoll_wait");
    if (!count && timeout)
        die("the server does not answer");
    for (int i = 0; i < count; i++)
        on_event(events[i].data.ptr, asks_again);
}

/* A rate of 0 is the busy load. `name` is NULL for a warm-up. */
static void run(const char *name, pid_t server, int64_t duration, int rate)
{
    clockid_t clock;
    check((uint64_t)clock_getcpuclockid(server, &clock), 0);
    int64_t cpu = clock_ns(clock), began = now();
    replies = 0;
    for (int i = 0; !rate && i < client_count; i++)
        ask(&clients[i], now());
    for (int64_t sent = 0, moment; (moment = now()) < began + duration;) {
        for (int64_t due; rate && (due = began + sent * 1000 * MS / rate) <= moment &&
                          !clients[sent % client_count].waiting;)
            ask(&clients[sent++ % client_count], due);
        handle_events(rate ? 0 : PATIENCE_MS, !rate);
    }
    while (outstanding)
        handle_events(PATIENCE_MS, false);
    if (!name)
        return;
    char metric[64];
    (void)snprintf(metric, sizeof metric, "%s_cpu", name);
    report(metric, (double)(clock_ns(clock) - cpu) / 1e3 / (double)replies, "us");
    (void)snprintf(metric, sizeof metric, "%s_p99", name);
    size_t samples = replies < MOST_SAMPLES ? replies : MOST_SAMPLES;
    report(metric, (double)percentile(latencies, samples, 99) / MS, "ms");
}

int main(int count, char **arguments)
{
    if (count != 8)
        die("usage: load-servers proxy|sql PID PORT UPSTREAM_PORT CONNECTIONS MILLISECONDS RATE");
    bool is_proxy = !strcmp(arguments[1], "proxy");
    pid_t server = parse_count(arguments[2], "PID");
    struct sockaddr_in address = loopback(parse_count(arguments[3], "PORT"));
    int upstream_port = parse_count(arguments[4], "UPSTREAM_PORT");
    client_count = parse_count(arguments[5], "CONNECTIONS");
    int64_t duration = (int64_t)parse_count(arguments[6], "MILLISECONDS") * MS;
    int rate = parse_count(arguments[7], "RATE");
    if (allow_descriptors() < 2L * client_count + 100)
        skip("too few descriptors are allowed");

    struct sockaddr_in upstream = loopback(upstream_port);
    int listener = new_socket();
    sys(bind(listener, (struct sockaddr *)&upstream, sizeof upstream), "bind");
    sys(listen(listener, SOMAXCONN), "listen");
    poller = (int)sys(epoll_create1(0), "epoll_create1");
    latencies = allocate(MOST_SAMPLES, sizeof *latencies);
    clients = allocate((size_t)client_count, sizeof *clients);
    for (struct connection *client = clients; client < clients + client_count; client++) {
        client->fd = new_socket();
        sys(connect(client->fd, (struct sockaddr *)&address, sizeof address), "connect");
        if (is_proxy)
            open_tunnel(client->fd, listener, upstream_port);
        else
            log_in(client->fd);
        watch(client);
    }
    if (is_proxy) {
        memset(request.bytes, 'x', request.size = PAYLOAD);
        reply = request;
    } else {
        learn_query(clients->fd);
    }
    run(NULL, server, duration / 2, 0);
    run("busy", server, duration, 0);
    run("paced", server, duration, rate);
    report("memory", footprint(server) / (1 << 20), "MiB");
    report("threads", status_bytes(server, "Threads:") / 1024, "threads");
    return 0;
}
