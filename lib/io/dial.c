/* Making sockets from the text of an address: listening and dialling. */
#include "base/memory.h"
#include "base/sys.h"
#include "io/lifetime.h"
#include "io/lookup.h"
#include "io/sanitizer.h"

#include <cogo/io.h>

#include <limits.h>
#include <netinet/tcp.h>
#include <string.h>

/* Long enough for the kernel to repeat a lost SYN, which it does after a second. */
#define SHORTEST_SHARE (2 * SECOND)

static bool is_tcp(const struct network *network)
{
    return network->family != AF_UNIX && network->type == SOCK_STREAM;
}

static void set_option(int fd, int level, int option, int value)
{
    sys(SYS_setsockopt, fd, level, option, &value, sizeof value);
}

static int open_socket(const struct network *network, const co_address *address)
{
    int fd = cogo_sys_socket(address->any.sa_family, network->type | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return fd;
    cogo_descriptor_created(fd, is_tcp(network) ? KIND_TCP : KIND_SOCKET);
    if (is_tcp(network))
        set_option(fd, IPPROTO_TCP, TCP_NODELAY, true);
    if (address->any.sa_family == AF_INET6)
        set_option(fd, IPPROTO_IPV6, IPV6_V6ONLY, network->family == AF_INET6);
    return fd;
}

static int keep_unless(long error, int fd)
{
    if (error)
        co_close(fd);
    return error ? (int)error : fd;
}

/* Whether the error says only that this machine does not speak that IP version. */
static bool is_out_of_reach(int error)
{
    return error == -EAFNOSUPPORT || error == -EADDRNOTAVAIL || error == -ENETUNREACH;
}

static int listen_on(const struct network *network, const co_address *address)
{
    int fd = open_socket(network, address);
    if (fd < 0)
        return fd;
    if (is_tcp(network))
        set_option(fd, SOL_SOCKET, SO_REUSEADDR, true);
    long error = sys(SYS_bind, fd, &address->any, address->size);
    /* The kernel cuts the backlog down to net.core.somaxconn. */
    if (!error && network->type != SOCK_DGRAM)
        error = sys(SYS_listen, fd, INT_MAX);
    return keep_unless(error, fd);
}

enum rank { COVERS_BOTH_VERSIONS, IPV4, OTHER, RANKS };

static enum rank rank_of(const co_address *address)
{
    struct sockaddr_in6 six;
    memcpy(&six, &address->storage, sizeof six);
    if (six.sin6_family == AF_INET6 && IN6_IS_ADDR_UNSPECIFIED(&six.sin6_addr))
        return COVERS_BOTH_VERSIONS;
    return six.sin6_family == AF_INET ? IPV4 : OTHER;
}

int co_listen(const char *network, const char *address, co_deadline deadline)
{
    struct addresses found;
    int error = cogo_resolve(network, address, EMPTY_IS_ANY, &found, deadline);
    if (error)
        return error;
    int fd = -EADDRNOTAVAIL;
    for (enum rank rank = 0; rank < RANKS; rank++)
        for (int i = 0; i < found.count && is_out_of_reach(fd); i++)
            if (rank_of(&found.list[i]) == rank)
                fd = listen_on(found.network, &found.list[i]);
    cogo_free(found.list);
    return fd;
}

/* Dialling a free local port can be given that very port as its own, and TCP then connects. */
static bool has_met_itself(int fd)
{
    co_address local;
    co_address peer;
    return !co_local_address(fd, &local) && !co_peer_address(fd, &peer) &&
           !memcmp(&local.any, &peer.any, local.size);
}

static int connect_to(const struct network *network, const co_address *address, int64_t deadline)
{
    int fd = open_socket(network, address);
    if (fd < 0)
        return fd;
    int error = co_connect(fd, &address->any, address->size, (co_deadline){deadline});
    if (!error && is_tcp(network) && has_met_itself(fd))
        error = -ECONNREFUSED;
    return keep_unless(error, fd);
}

static int64_t end_of_share(int64_t deadline, int addresses_left)
{
    if (deadline == NEVER || deadline <= 0)
        return deadline;
    int64_t now = clock_now();
    int64_t share = (deadline - now) / addresses_left;
    return earlier(deadline, now + (share > SHORTEST_SHARE ? share : SHORTEST_SHARE));
}

static int connect_to_any(const struct addresses *found, int64_t deadline)
{
    int first_error = -EADDRNOTAVAIL;
    for (int i = 0; i < found->count; i++) {
        int fd =
            connect_to(found->network, &found->list[i], end_of_share(deadline, found->count - i));
        if (fd >= 0 || fd == -ECANCELED || (fd == -ETIMEDOUT && deadline_has_passed(deadline)))
            return fd;
        if (is_out_of_reach(first_error))
            first_error = fd;
    }
    return first_error;
}

int co_dial(const char *network, const char *address, co_deadline deadline)
{
    struct addresses found;
    int error = cogo_resolve(network, address, EMPTY_IS_LOOPBACK, &found, deadline);
    if (error)
        return error;
    int fd = connect_to_any(&found, wait_deadline(wait_self(), deadline));
    cogo_free(found.list);
    return fd;
}
