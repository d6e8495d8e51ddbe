/* libuv, with a loop for each handle. No interruption ends uv_run, so a timer looks for one and
 * closes the connection. Each request also needs a wake-up from libuv's pool, and one that goes to
 * a loop on another thread and comes back. These must arrive whatever happens. */
#include "echo_server.h"

#include <uv.h>

#include <stdlib.h>

struct client {
    uv_loop_t loop;
    uv_tcp_t tcp;
    uv_timer_t timer;
    uv_async_t pong;
    uv_connect_t connecting;
    uv_write_t writing;
    uv_work_t work;
    struct client *next_pinger;
    bool has_connected;
    /* The present request. */
    const struct request *request;
    char *answer;
    size_t received;
    bool awaits_answer, awaits_pong;
};

static struct sockaddr_in address;

/* The other thread's loop answers each ping with a pong. */
static struct {
    uv_loop_t loop;
    uv_async_t ping;
    uv_mutex_t lock;
    struct client *pingers;
} other;

static void on_ping(uv_async_t *ping)
{
    (void)ping;
    uv_mutex_lock(&other.lock);
    for (; other.pingers; other.pingers = other.pingers->next_pinger)
        uv_async_send(&other.pingers->pong);
    uv_mutex_unlock(&other.lock);
}

static void run_other_loop(void *unused)
{
    (void)unused;
    uv_run(&other.loop, UV_RUN_DEFAULT);
}

void prepare(void)
{
    uv_thread_t thread;
    expect(!uv_ip4_addr("127.0.0.1", start_echo_server(false), &address) &&
               !uv_loop_init(&other.loop) && !uv_async_init(&other.loop, &other.ping, on_ping) &&
               !uv_mutex_init(&other.lock) && !uv_thread_create(&thread, run_other_loop, NULL),
           "starting the other loop", NULL);
}

static void on_pong(uv_async_t *pong)
{
    struct client *client = pong->loop->data;
    /* The other thread has left this client once it has let go of the lock. */
    uv_mutex_lock(&other.lock);
    uv_mutex_unlock(&other.lock);
    client->awaits_pong = false;
    uv_unref((uv_handle_t *)pong);
}

struct client *client_new(void)
{
    struct client *client = calloc(1, sizeof *client);
    expect(!uv_loop_init(&client->loop) && !uv_tcp_init(&client->loop, &client->tcp) &&
               !uv_tcp_nodelay(&client->tcp, true) &&
               !uv_timer_init(&client->loop, &client->timer) &&
               !uv_async_init(&client->loop, &client->pong, on_pong),
           "making a loop", NULL);
    client->loop.data = client;
    return client;
}

static void on_timer(uv_timer_t *timer)
{
    struct client *client = timer->loop->data;
    if (!is_interrupted())
        return;
    uv_close((uv_handle_t *)&client->tcp, NULL);
    uv_timer_stop(timer);
}

static void give_room(uv_handle_t *tcp, size_t wanted, uv_buf_t *room)
{
    (void)wanted;
    struct client *client = tcp->loop->data;
    *room = uv_buf_init(client->answer + client->received,
                        (unsigned)(client->request->size - client->received));
}

static void on_read(uv_stream_t *tcp, ssize_t size, const uv_buf_t *room)
{
    (void)room;
    struct client *client = tcp->loop->data;
    expect(size >= 0, "a read", uv_strerror((int)size));
    client->received += (size_t)size;
    if (client->received < client->request->size)
        return;
    expect_answer(client->request, client->answer, client->received);
    client->awaits_answer = false;
    uv_read_stop(tcp);
    uv_timer_stop(&client->timer);
}

static void on_written(uv_write_t *writing, int status)
{
    (void)writing;
    expect(!status || status == UV_ECANCELED, "a write", uv_strerror(status));
}

static void send_request(struct client *client)
{
    uv_stream_t *tcp = (uv_stream_t *)&client->tcp;
    uv_buf_t text = uv_buf_init(client->request->text, (unsigned)client->request->size);
    expect(!uv_write(&client->writing, tcp, &text, 1, on_written) &&
               !uv_read_start(tcp, give_room, on_read),
           "sending", NULL);
}

static void on_connected(uv_connect_t *connecting, int status)
{
    expect(!status || status == UV_ECANCELED, "connecting", uv_strerror(status));
    if (!status)
        send_request(connecting->handle->loop->data);
}

static void do_nothing(uv_work_t *work)
{
    (void)work;
}

static void ping_after_work(uv_work_t *work, int status)
{
    struct client *client = work->loop->data;
    expect(!status, "work on the pool", uv_strerror(status));
    uv_mutex_lock(&other.lock);
    client->next_pinger = other.pingers;
    other.pingers = client;
    uv_mutex_unlock(&other.lock);
    expect(!uv_async_send(&other.ping), "uv_async_send", NULL);
}

const char *client_ask(struct client *client, const struct request *request)
{
    if (client_is_dead(client))
        return "the connection is closed";
    client->request = request;
    client->answer = malloc(request->size);
    client->received = 0;
    client->awaits_answer = client->awaits_pong = true;
    if (client->has_connected)
        send_request(client);
    else
        uv_tcp_connect(&client->connecting, &client->tcp, (struct sockaddr *)&address,
                       on_connected);
    client->has_connected = true;
    uv_ref((uv_handle_t *)&client->pong);
    uv_queue_work(&client->loop, &client->work, do_nothing, ping_after_work);
    uv_timer_start(&client->timer, on_timer, 5, 5);
    expect(!uv_run(&client->loop, UV_RUN_DEFAULT) && !client->awaits_pong, "uv_run", NULL);
    free(client->answer);
    return client->awaits_answer ? "the program's timer closed the connection" : NULL;
}

bool client_is_dead(struct client *client)
{
    return uv_is_closing((uv_handle_t *)&client->tcp);
}

static void close_handle(uv_handle_t *handle, void *unused)
{
    (void)unused;
    if (!uv_is_closing(handle))
        uv_close(handle, NULL);
}

void client_free(struct client *client)
{
    uv_walk(&client->loop, close_handle, NULL);
    uv_run(&client->loop, UV_RUN_DEFAULT);
    expect(!uv_loop_close(&client->loop), "uv_loop_close", NULL);
    free(client);
}
