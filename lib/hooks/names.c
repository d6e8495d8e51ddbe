/* Name look-ups, on the blocking pool. One that the task stops waiting for runs to its end there,
 * so each works on memory of its own. */
#include "hooks/hook.h"

#include "base/memory.h"
#include "io/lookup.h"
#include "offload/offload.h"

#include <arpa/inet.h>
#include <netdb.h>
#include <string.h>

HOOK_FILE(names);

/* The request is one block of the heap, which is gone after an error. */
static int run_look_up(co_task *self, long (*run)(void *request), void *request)
{
    struct job job = {JOB_LOOKUP, .run = run, .request = request, .discard = cogo_free};
    return (int)cogo_offload_run(self, &job);
}

static bool are_numbers(const char *host, const char *service)
{
    struct in6_addr address;
    return (!service || !service[strspn(service, "0123456789")]) &&
           (!host || inet_pton(AF_INET, host, &address) || inet_pton(AF_INET6, host, &address));
}

HOOK int getaddrinfo(const char *host, const char *service, const struct addrinfo *hints,
                     struct addrinfo **found)
{
    co_task *self = hooked_task();
    if (!self || are_numbers(host, service))
        return REAL(getaddrinfo)(host, service, hints, found);
    hook_pin(self);
    struct lookup_result result = cogo_getaddrinfo(self, host, service, hints, CO_FOREVER);
    hook_unpin(self);
    if (result.status == EAI_SYSTEM)
        errno = result.error;
    if (result.status == 0)
        *found = result.found;
    return result.status;
}

struct naming {
    struct sockaddr_storage address;
    socklen_t size, host_room, service_room;
    int flags, status, error;
    char host[NI_MAXHOST], service[NI_MAXHOST];
};

static long run_naming(void *request)
{
    struct naming *naming = request;
    naming->status =
        getnameinfo((struct sockaddr *)&naming->address, naming->size, naming->host,
                    naming->host_room, naming->service, naming->service_room, naming->flags);
    naming->error = errno;
    return 0;
}

HOOK int getnameinfo(const struct sockaddr *address, socklen_t size, char *host,
                     socklen_t host_room, char *service, socklen_t service_room, int flags)
{
    bool asks = (host && host_room && !(flags & NI_NUMERICHOST)) ||
                (service && service_room && !(flags & NI_NUMERICSERV));
    co_task *self =
        asks && address && size <= sizeof(struct sockaddr_storage) ? hook_begin() : NULL;
    if (!self)
        return REAL(getnameinfo)(address, size, host, host_room, service, service_room, flags);
    struct naming *naming = cogo_alloc(sizeof *naming);
    if (!naming) {
        hook_unpin(self);
        return EAI_MEMORY;
    }
    *naming =
        (struct naming){.size = size,
                        .host_room = host ? (socklen_t)earlier(host_room, NI_MAXHOST) : 0,
                        .service_room = service ? (socklen_t)earlier(service_room, NI_MAXHOST) : 0,
                        .flags = flags};
    memcpy(&naming->address, address, size);
    if (hook_end(self, run_look_up(self, run_naming, naming)))
        return EAI_SYSTEM;
    int status = naming->status;
    if (status == EAI_SYSTEM)
        errno = naming->error;
    if (status == 0 && naming->host_room)
        memccpy(host, naming->host, '\0', host_room);
    if (status == 0 && naming->service_room)
        memccpy(service, naming->service, '\0', service_room);
    cogo_free(naming);
    return status;
}

struct host_query {
    enum { BY_NAME, BY_NAME_IN_FAMILY, BY_ADDRESS } way;
    const void *key;
    size_t key_size;
    int family;
};

struct host_search {
    struct host_query query;
    struct hostent host, *found;
    char *buffer;
    size_t room;
    int status, host_error;
    _Alignas(max_align_t) char space[]; /* the buffer, and then the key */
};

static long run_host_search(void *request)
{
    struct host_search *search = request;
    struct host_query query = search->query;
    if (query.way == BY_NAME)
        search->status = gethostbyname_r(query.key, &search->host, search->buffer, search->room,
                                         &search->found, &search->host_error);
    else if (query.way == BY_NAME_IN_FAMILY)
        search->status = gethostbyname2_r(query.key, query.family, &search->host, search->buffer,
                                          search->room, &search->found, &search->host_error);
    else
        search->status =
            gethostbyaddr_r(query.key, (socklen_t)query.key_size, query.family, &search->host,
                            search->buffer, search->room, &search->found, &search->host_error);
    return 0;
}

/* Where a pointer into the search's buffer points once that has been copied to `copy`. */
static void *moved(const struct host_search *search, char *copy, void *pointer)
{
    size_t offset = (uintptr_t)pointer - (uintptr_t)search->buffer;
    return offset < search->room ? copy + offset : pointer;
}

static void copy_host(const struct host_search *search, struct hostent *host, char *buffer)
{
    *host = search->host;
    memcpy(buffer, search->buffer, search->room);
    host->h_name = moved(search, buffer, host->h_name);
    host->h_aliases = moved(search, buffer, host->h_aliases);
    host->h_addr_list = moved(search, buffer, host->h_addr_list);
    for (char **alias = host->h_aliases; alias && *alias; alias++)
        *alias = moved(search, buffer, *alias);
    for (char **address = host->h_addr_list; address && *address; address++)
        *address = moved(search, buffer, *address);
}

/* As gethostbyname_r. It ends the hook. */
static int search_host(co_task *self, struct host_query query, struct hostent *host, char *buffer,
                       size_t room, struct hostent **found, int *host_error)
{
    /* The two buffers are aligned alike, as the answer holds arrays of pointers. */
    size_t skew = (uintptr_t)buffer % _Alignof(max_align_t);
    struct host_search *search = cogo_alloc(sizeof *search + skew + room + query.key_size);
    int status = -ENOMEM;
    if (search) {
        *search =
            (struct host_search){.query = query, .buffer = search->space + skew, .room = room};
        search->query.key = memcpy(search->buffer + room, query.key, query.key_size);
        status = run_look_up(self, run_host_search, search);
    }
    *found = NULL;
    *host_error = NETDB_INTERNAL;
    if (status == 0) {
        status = -search->status;
        *host_error = search->host_error;
        if (search->found) {
            copy_host(search, host, buffer);
            *found = host;
        }
        cogo_free(search);
    }
    hook_end(self, status);
    return -status;
}

static struct host_query by_name(const char *name)
{
    return (struct host_query){BY_NAME, name, strlen(name) + 1, AF_UNSPEC};
}

static struct host_query by_name_in_family(const char *name, int family)
{
    return (struct host_query){BY_NAME_IN_FAMILY, name, strlen(name) + 1, family};
}

HOOK int gethostbyname_r(const char *name, struct hostent *host, char *buffer, size_t room,
                         struct hostent **found, int *host_error)
{
    co_task *self = hook_begin();
    if (!self)
        return REAL(gethostbyname_r)(name, host, buffer, room, found, host_error);
    return search_host(self, by_name(name), host, buffer, room, found, host_error);
}

HOOK int gethostbyname2_r(const char *name, int family, struct hostent *host, char *buffer,
                          size_t room, struct hostent **found, int *host_error)
{
    co_task *self = hook_begin();
    if (!self)
        return REAL(gethostbyname2_r)(name, family, host, buffer, room, found, host_error);
    return search_host(self, by_name_in_family(name, family), host, buffer, room, found,
                       host_error);
}

HOOK int gethostbyaddr_r(const void *address, socklen_t size, int family, struct hostent *host,
                         char *buffer, size_t room, struct hostent **found, int *host_error)
{
    co_task *self = hook_begin();
    if (!self)
        return REAL(gethostbyaddr_r)(address, size, family, host, buffer, room, found, host_error);
    struct host_query query = {BY_ADDRESS, address, size, family};
    return search_host(self, query, host, buffer, room, found, host_error);
}

/* What gethostbyname and its kin return lasts until the same task's next such call. */
struct host_answer {
    struct attachment attachment;
    struct hostent host;
    char buffer[];
};

static void drop_answer(co_task *task, struct attachment *attachment)
{
    cogo_task_detach(task, attachment);
    cogo_free(attachment);
}

static const struct attachment_kind answer_kind = {.finish = drop_answer};

/* The last answer goes only afterwards, as the query may point into it. */
static struct hostent *answer(co_task *self, struct host_query query)
{
    struct host_answer *fresh = NULL;
    struct hostent *found = NULL;
    int saved = errno;
    int host_error = NETDB_INTERNAL;
    for (size_t room = 1024;; room *= 4) {
        cogo_free(fresh);
        fresh = cogo_alloc(sizeof *fresh + room);
        errno = fresh ? saved : ENOMEM;
        if (!fresh)
            break;
        hook_pin(self);
        if (search_host(self, query, &fresh->host, fresh->buffer, room, &found, &host_error) !=
                ERANGE ||
            host_error != NETDB_INTERNAL)
            break;
    }
    if (!found) {
        h_errno = host_error;
        cogo_free(fresh);
        return NULL;
    }
    struct attachment *last = task_attachment(self, &answer_kind);
    if (last)
        drop_answer(self, last);
    fresh->attachment.kind = &answer_kind;
    cogo_task_attach(self, &fresh->attachment);
    return found;
}

HOOK struct hostent *gethostbyname(const char *name)
{
    co_task *self = hooked_task();
    return self ? answer(self, by_name(name)) : REAL(gethostbyname)(name);
}

HOOK struct hostent *gethostbyname2(const char *name, int family)
{
    co_task *self = hooked_task();
    return self ? answer(self, by_name_in_family(name, family))
                : REAL(gethostbyname2)(name, family);
}

HOOK struct hostent *gethostbyaddr(const void *address, socklen_t size, int family)
{
    co_task *self = hooked_task();
    if (!self)
        return REAL(gethostbyaddr)(address, size, family);
    return answer(self, (struct host_query){BY_ADDRESS, address, size, family});
}
