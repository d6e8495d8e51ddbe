/* Hedged calls to the replicas of a price server, over pools of plain HTTP connections. A replica
 * answers "GET /price/ITEM" with a Content-Length, and a number as the body. */
#include "service.h"

#include <poll.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

struct link {
    int fd;
    co_reader *in;
};

struct attempt {
    int replica;
    long item, price;
};

static co_pool *pools[MOST_UPSTREAMS];

static void destroy(void *unused, void *resource)
{
    (void)unused;
    struct link *link = resource;
    co_reader_free(link->in);
    co_close(link->fd);
    free(link);
}

static int create(void *address, void **resource)
{
    int fd = co_dial("tcp", address, CO_FOREVER);
    if (fd < 0)
        return fd;
    struct link *link = malloc(sizeof *link);
    co_reader *in = link ? co_reader_new(fd, 8192) : NULL;
    if (!in) {
        free(link);
        co_close(fd);
        return -ENOMEM;
    }
    *link = (struct link){fd, in};
    *resource = link;
    return 0;
}

/* An idle connection has nothing to read, unless the server has closed it. */
static bool check(void *unused, void *resource)
{
    (void)unused;
    const struct link *link = resource;
    return !co_reader_buffered(link->in) &&
           !poll(&(struct pollfd){.fd = link->fd, .events = POLLIN}, 1, 0);
}

void upstreams_open(void)
{
    for (int i = 0; i < settings.upstream_count; i++) {
        co_pool_config config = {.create = create,
                                 .destroy = destroy,
                                 .check = check,
                                 .context = (void *)settings.upstreams[i],
                                 .max_resources = 64,
                                 .idle_timeout = CO_SEC(60)};
        must(co_pool_new(&pools[i], &config), "cannot make an upstream's pool");
        metrics_add_pool(settings.upstreams[i], pools[i]);
    }
}

void upstreams_close(void)
{
    for (int i = 0; i < settings.upstream_count; i++)
        co_pool_free(pools[i]);
}

/* The replica is told whose request this is, and how much time is left for it. */
static int send_request(const struct link *link, const struct attempt *attempt)
{
    long left_ms = (long)((co_limit_get().ns - co_now()) / CO_MS(1));
    char text[512];
    int size = snprintf(text, sizeof text,
                        "GET /price/%ld HTTP/1.1\r\nHost: %.260s\r\nX-Request-Id: %s\r\n"
                        "X-Timeout-Ms: %ld\r\n\r\n",
                        attempt->item, settings.upstreams[attempt->replica], request_id(),
                        left_ms > 0 ? left_ms : 0);
    return co_write(link->fd, text, (size_t)size, NULL, CO_FOREVER);
}

static int read_price(const struct link *link, long *price)
{
    static const char header[] = "\r\nContent-Length:";
    char *head, body[24] = "";
    ssize_t got = co_reader_until(link->in, "\r\n\r\n", 4, &head, CO_FOREVER);
    if (got < 0)
        return (int)got;
    const char *length = strcasestr(head, header);
    long size = length ? strtol(length + strlen(header), NULL, 10) : 0;
    if (strncmp(head, "HTTP/1.1 200", 12) || size < 1 || size >= (long)sizeof body)
        return -EPROTO;
    int error = co_reader_exact(link->in, body, (size_t)size, CO_FOREVER);
    if (error)
        return error;
    const char *rest = body;
    *price = take_number(&rest);
    return *price < 0 || rest[strspn(rest, "\r\n")] ? -EPROTO : 0;
}

static int ask(void *arg)
{
    struct attempt *attempt = arg;
    co_pool *pool = pools[attempt->replica];
    void *link;
    int error = co_pool_acquire(pool, &link, CO_FOREVER);
    if (!error) {
        error = send_request(link, attempt);
        if (!error)
            error = read_price(link, &attempt->price);
        /* A loser's answer is still on its way, and the next user would take it for its own. */
        if (error)
            co_pool_discard(pool, link);
        else
            co_pool_release(pool, link);
    }
    metrics_charge(TASK_UPSTREAM, 0);
    return error;
}

int upstream_price(long item, long *price)
{
    static atomic_uint turns;
    /* Relaxed: it only spreads the load. */
    unsigned first = atomic_fetch_add_explicit(&turns, 1, memory_order_relaxed);
    struct attempt attempts[MOST_UPSTREAMS];
    co_scope *race = co_race_begin(0, CO_MS(settings.hedge_ms));
    const co_attr attr = {.name = "upstream"};
    int refusal = 0;
    for (unsigned i = 0; i < (unsigned)settings.upstream_count && !refusal; i++) {
        attempts[i] = (struct attempt){(int)((first + i) % settings.upstream_count), item, 0};
        refusal = co_scope_spawn(race, &attr, ask, &attempts[i], CO_FOREVER);
        if (i && !refusal)
            metrics_count(EVENT_HEDGE);
    }
    void *winner;
    int error = co_race_end(race, &winner);
    if (!error) {
        *price = ((struct attempt *)winner)->price;
        return 0;
    }
    /* A race gives its first error, even if the last attempt then ran out of time. */
    int interruption = co_limit_checkpoint();
    return interruption ? interruption : error == -ECHILD ? refusal : error;
}
