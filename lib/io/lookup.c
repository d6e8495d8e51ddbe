#include "io/lookup.h"

#include "base/memory.h"
#include "offload/pool.h"
#include "sched/wait.h"

#include <netdb.h>
#include <string.h>

struct query {
    struct pool_job job;
    struct endpoint endpoint;
    struct addrinfo hints;
    struct addrinfo *answer;
    int error;
};

static int error_for(int code)
{
    switch (code) {
    case 0:
        return 0;
    case EAI_AGAIN:
    case EAI_FAIL:
        return -EAGAIN;
    case EAI_MEMORY:
        return -ENOMEM;
    case EAI_SYSTEM:
        return errno ? -errno : -EIO;
    default:
        return -ENXIO;
    }
}

static void run_query(struct pool_job *job)
{
    struct query *query = container_of(job, struct query, job);
    const char *host = *query->endpoint.host ? query->endpoint.host : NULL;
    int saved = errno;
    query->error =
        error_for(getaddrinfo(host, query->endpoint.service, &query->hints, &query->answer));
    errno = saved;
}

static void free_query(struct pool_job *job)
{
    struct query *query = container_of(job, struct query, job);
    if (query->answer)
        freeaddrinfo(query->answer);
    cogo_free(query);
}

static int reserve(struct addresses *found, size_t count)
{
    found->list = cogo_alloc(count * sizeof *found->list);
    return found->list ? 0 : -ENOMEM;
}

/* A hosts file may give an address twice. */
static void add(struct addresses *found, const void *address, socklen_t size)
{
    for (int i = 0; i < found->count; i++)
        if (found->list[i].size == size && !memcmp(&found->list[i].any, address, size))
            return;
    co_address *added = &found->list[found->count++];
    *added = (co_address){.size = size};
    memcpy(&added->storage, address, size);
}

static int ask_resolver(co_task *self, const struct endpoint *endpoint, enum empty_host empty,
                        struct addresses *found, co_deadline deadline)
{
    struct query *query = cogo_alloc(sizeof *query);
    if (!query)
        return -ENOMEM;
    *query = (struct query){
        .job = {.run = run_query, .discard = free_query, .independent = true, .hidden = true},
        .endpoint = *endpoint,
        .hints = {.ai_family = found->network->family,
                  .ai_socktype = found->network->type,
                  .ai_flags = empty == EMPTY_IS_ANY ? AI_PASSIVE : 0},
    };
    int error = cogo_pool_run(self, &query->job, wait_deadline(self, deadline));
    if (error)
        return error;
    size_t count = 0;
    for (const struct addrinfo *each = query->answer; each; each = each->ai_next)
        count++;
    error = query->error ? query->error : reserve(found, count);
    for (const struct addrinfo *each = query->answer; each && !error; each = each->ai_next)
        add(found, each->ai_addr, each->ai_addrlen);
    free_query(&query->job);
    return error;
}

/* Leaves the count at 0 if the host is not a number. */
static int parse_numbers(const struct endpoint *endpoint, enum empty_host empty,
                         struct addresses *found)
{
    static const struct {
        int family;
        const char *empty[2];
    } versions[] = {{AF_INET6, {"::1", "::"}}, {AF_INET, {"127.0.0.1", "0.0.0.0"}}};
    int wanted = found->network->family;
    for (size_t i = 0; i < ARRAY_LENGTH(versions); i++) {
        const char *host = *endpoint->host ? endpoint->host : versions[i].empty[empty];
        co_address address;
        if ((wanted != AF_UNSPEC && wanted != versions[i].family) ||
            !cogo_address_parse_ip(versions[i].family, host, endpoint->port, &address))
            continue;
        if (!found->list && reserve(found, ARRAY_LENGTH(versions)))
            return -ENOMEM;
        add(found, &address.any, address.size);
    }
    return 0;
}

int cogo_resolve(const char *network, const char *text, enum empty_host empty,
                 struct addresses *found, co_deadline deadline)
{
    *found = (struct addresses){.network = cogo_network_named(network)};
    if (!found->network)
        return -EPROTONOSUPPORT;
    if (!text)
        return -EINVAL;
    co_task *self = wait_gate();
    if (!self)
        return -ECANCELED;
    if (found->network->family == AF_UNIX) {
        co_address address;
        int error = cogo_address_parse_unix(text, &address);
        if (!error && !(error = reserve(found, 1)))
            add(found, &address.any, address.size);
        return error;
    }
    struct endpoint endpoint;
    int error = cogo_endpoint_parse(text, &endpoint);
    if (!error && endpoint.port >= 0)
        error = parse_numbers(&endpoint, empty, found);
    return error || found->count ? error : ask_resolver(self, &endpoint, empty, found, deadline);
}

int co_lookup(const char *network, const char *address, co_address *found, size_t capacity,
              co_deadline deadline)
{
    if (!found || !capacity)
        return -EINVAL;
    struct addresses all;
    int error = cogo_resolve(network, address, EMPTY_IS_LOOPBACK, &all, deadline);
    if (error)
        return error;
    int count = (size_t)all.count < capacity ? all.count : (int)capacity;
    for (int i = 0; i < count; i++)
        found[i] = all.list[i];
    cogo_free(all.list);
    return count;
}
