#include "io/lookup.h"

#include "base/memory.h"
#include "offload/offload.h"

#include <netdb.h>
#include <string.h>

/* It may outlast the call, so it holds copies of the arguments. */
struct query {
    const char *host, *service;
    const struct addrinfo *hints;
    struct addrinfo given_hints;
    struct lookup_result result;
    char texts[];
};

static long run_query(void *request)
{
    struct query *query = request;
    struct lookup_result *result = &query->result;
    result->status = getaddrinfo(query->host, query->service, query->hints, &result->found);
    result->error = errno;
    return 0;
}

static void discard_query(void *request)
{
    struct query *query = request;
    if (query->result.found)
        freeaddrinfo(query->result.found);
    cogo_free(query);
}

struct lookup_result cogo_getaddrinfo(co_task *self, const char *host, const char *service,
                                      const struct addrinfo *hints, co_deadline deadline)
{
    size_t host_size = host ? strlen(host) + 1 : 0;
    size_t service_size = service ? strlen(service) + 1 : 0;
    struct query *query = cogo_alloc(sizeof *query + host_size + service_size);
    if (!query)
        return (struct lookup_result){.status = EAI_MEMORY};
    *query = (struct query){0};
    query->host = host ? memcpy(query->texts, host, host_size) : NULL;
    query->service = service ? memcpy(query->texts + host_size, service, service_size) : NULL;
    query->hints = hints ? memcpy(&query->given_hints, hints, sizeof *hints) : NULL;
    struct job job = {JOB_LOOKUP, .run = run_query, .request = query, .discard = discard_query,
                      .deadline = &deadline};
    int error = (int)cogo_offload_run(self, &job);
    if (error)
        return (struct lookup_result){.status = EAI_SYSTEM, .error = -error};
    struct lookup_result result = query->result;
    cogo_free(query);
    return result;
}

static int error_for(struct lookup_result result)
{
    switch (result.status) {
    case 0:
        return 0;
    case EAI_AGAIN:
    case EAI_FAIL:
        return -EAGAIN;
    case EAI_MEMORY:
        return -ENOMEM;
    case EAI_SYSTEM:
        return result.error ? -result.error : -EIO;
    default:
        return -ENXIO;
    }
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
    struct addrinfo hints = {.ai_family = found->network->family,
                             .ai_socktype = found->network->type,
                             .ai_flags = empty == EMPTY_IS_ANY ? AI_PASSIVE : 0};
    const char *host = *endpoint->host ? endpoint->host : NULL;
    struct lookup_result result = cogo_getaddrinfo(self, host, endpoint->service, &hints, deadline);
    if (result.status)
        return error_for(result);
    size_t count = 0;
    for (const struct addrinfo *each = result.found; each; each = each->ai_next)
        count++;
    int error = reserve(found, count);
    for (const struct addrinfo *each = result.found; each && !error; each = each->ai_next)
        add(found, each->ai_addr, each->ai_addrlen);
    freeaddrinfo(result.found);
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
