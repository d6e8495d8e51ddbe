/* libevent, with a base for each handle. An interruption ends event_base_loop and leaves the base
 * right, so the handle's next request first runs it on, and checks the answer that was still due.
 * Each request also needs a wake-up that goes to a base on another thread and comes back. */
#include "echo_server.h"

#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <event2/event.h>
#include <event2/thread.h>

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

struct client {
    struct event_base *base;
    struct bufferevent *connection;
    struct event *ping; /* of the other thread's base */
    struct event *pong;
    struct request request; /* a copy of the latest */
    bool awaits_answer, awaits_pong;
};

static struct sockaddr_in address;
static struct event_base *other_base;

static void *run_other_base(void *unused)
{
    event_base_loop(other_base, EVLOOP_NO_EXIT_ON_EMPTY);
    return unused;
}

/* libevent warns of each wait that fails. */
static void expect_no_error(int severity, const char *message)
{
    expect(severity < EVENT_LOG_WARN || strstr(message, "epoll_wait"), "libevent", message);
}

void prepare(void)
{
    address = (struct sockaddr_in){.sin_family = AF_INET,
                                   .sin_port = htons((uint16_t)start_echo_server(false)),
                                   .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    event_set_log_callback(expect_no_error);
    evthread_use_pthreads();
    other_base = event_base_new();
    pthread_t thread;
    expect(!pthread_create(&thread, NULL, run_other_base, NULL), "pthread_create", NULL);
}

static void on_ping(evutil_socket_t fd, short what, void *arg)
{
    (void)fd, (void)what;
    event_active(((struct client *)arg)->pong, 0, 0);
}

static void on_pong(evutil_socket_t fd, short what, void *arg)
{
    (void)fd, (void)what;
    ((struct client *)arg)->awaits_pong = false;
}

static void on_read(struct bufferevent *connection, void *arg)
{
    struct client *client = arg;
    struct evbuffer *input = bufferevent_get_input(connection);
    size_t size = evbuffer_get_length(input);
    if (size < client->request.size)
        return;
    expect_answer(&client->request, evbuffer_pullup(input, -1), size);
    evbuffer_drain(input, size);
    client->awaits_answer = false;
}

static void on_event(struct bufferevent *connection, short what, void *arg)
{
    (void)arg;
    expect(what == BEV_EVENT_CONNECTED, "the connection", NULL);
    setsockopt(bufferevent_getfd(connection), IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
}

struct client *client_new(void)
{
    struct client *client = calloc(1, sizeof *client);
    client->base = event_base_new();
    client->ping = event_new(other_base, -1, 0, on_ping, client);
    client->pong = event_new(client->base, -1, 0, on_pong, client);
    client->connection = bufferevent_socket_new(client->base, -1, BEV_OPT_CLOSE_ON_FREE);
    bufferevent_setcb(client->connection, on_read, NULL, on_event, client);
    return client;
}

static bool finish_request(struct client *client)
{
    while (client->awaits_answer || client->awaits_pong)
        if (event_base_loop(client->base, EVLOOP_ONCE) < 0)
            return false;
    return true;
}

const char *client_ask(struct client *client, const struct request *request)
{
    const char *failure = "event_base_loop gives -1";
    if (client_is_dead(client) || !finish_request(client))
        return failure;
    if (!client->request.text)
        expect(!bufferevent_socket_connect(client->connection, (struct sockaddr *)&address,
                                           sizeof address) &&
                   !bufferevent_enable(client->connection, EV_READ),
               "connecting", NULL);
    request_free(client->request);
    client->request = *request;
    client->request.text = strdup(request->text);
    client->awaits_answer = client->awaits_pong = true;
    bufferevent_write(client->connection, request->text, request->size);
    event_active(client->ping, 0, 0);
    return finish_request(client) ? NULL : failure;
}

/* The base is still right, but there is no sense in running it on. */
bool client_is_dead(struct client *client)
{
    return client->request.kind == UNANSWERED;
}

void client_free(struct client *client)
{
    event_free(client->ping);
    event_free(client->pong);
    bufferevent_free(client->connection);
    event_base_free(client->base);
    request_free(client->request);
    free(client);
}
