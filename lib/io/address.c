#include "io/address.h"

#include "arch/compiler.h"
#include "base/sys.h"

#include <arpa/inet.h>
#include <stdio.h>
#include <string.h>

static const struct network networks[] = {
    {"tcp", AF_UNSPEC, SOCK_STREAM},         {"tcp4", AF_INET, SOCK_STREAM},
    {"tcp6", AF_INET6, SOCK_STREAM},         {"udp", AF_UNSPEC, SOCK_DGRAM},
    {"udp4", AF_INET, SOCK_DGRAM},           {"udp6", AF_INET6, SOCK_DGRAM},
    {"unix", AF_UNIX, SOCK_STREAM},          {"unixgram", AF_UNIX, SOCK_DGRAM},
    {"unixpacket", AF_UNIX, SOCK_SEQPACKET},
};

const struct network *cogo_network_named(const char *name)
{
    for (size_t i = 0; name && i < ARRAY_LENGTH(networks); i++)
        if (!strcasecmp(name, networks[i].name))
            return &networks[i];
    return NULL;
}

static const char spaces[] = " \t\r\n";

/* Copies the text from `start` to `end`, without the spaces around it. */
static int copy_word(char *word, size_t size, const char *start, const char *end)
{
    while (start < end && strchr(spaces, *start))
        start++;
    while (start < end && strchr(spaces, end[-1]))
        end--;
    size_t length = (size_t)(end - start);
    if (length >= size)
        return -ENAMETOOLONG;
    memcpy(word, start, length);
    word[length] = 0;
    return strpbrk(word, " \t\r\n[]/") ? -EINVAL : 0;
}

/* getaddrinfo would take "65616" and "+80" for port 80. */
static int parse_port(struct endpoint *endpoint)
{
    const char *service = endpoint->service;
    if (service[strspn(service, "0123456789")]) {
        endpoint->port = -1;
        return *service == '+' || *service == '-' ? -EINVAL : 0;
    }
    endpoint->port = 0;
    for (const char *digit = service; *digit && endpoint->port <= UINT16_MAX; digit++)
        endpoint->port = 10 * endpoint->port + (*digit - '0');
    return *service && endpoint->port <= UINT16_MAX ? 0 : -EINVAL;
}

int cogo_endpoint_parse(const char *text, struct endpoint *endpoint)
{
    const char *host = text + strspn(text, spaces);
    const char *colon = strrchr(host, ':');
    const char *host_end = colon;
    if (!colon)
        return -EINVAL;
    if (*host == '[' && colon[-1] == ']' && colon - host > 2) {
        host++;
        host_end--;
    } else if (strchr(host, ':') != colon) {
        return -EINVAL;
    }
    int error = copy_word(endpoint->host, sizeof endpoint->host, host, host_end);
    if (!error)
        error = copy_word(endpoint->service, sizeof endpoint->service, colon + 1, strchr(colon, 0));
    return error ? error : parse_port(endpoint);
}

int cogo_address_parse_unix(const char *text, co_address *address)
{
    struct sockaddr_un local = {.sun_family = AF_UNIX};
    bool abstract = *text == '@';
    /* A path ends in a NUL; an abstract name begins with one instead. */
    size_t size = strlen(text) + !abstract;
    if (!text[abstract])
        return -EINVAL;
    if (size > sizeof local.sun_path)
        return -ENAMETOOLONG;
    memcpy(local.sun_path + abstract, text + abstract, size - abstract);
    *address = (co_address){.size = (socklen_t)(offsetof(struct sockaddr_un, sun_path) + size)};
    memcpy(&address->storage, &local, sizeof local);
    return 0;
}

bool cogo_address_parse_ip(int family, const char *host, int port, co_address *address)
{
    struct sockaddr_in four = {.sin_family = AF_INET, .sin_port = htons((uint16_t)port)};
    struct sockaddr_in6 six = {.sin6_family = AF_INET6, .sin6_port = four.sin_port};
    bool is_four = family == AF_INET;
    if (inet_pton(family, host, is_four ? (void *)&four.sin_addr : &six.sin6_addr) != 1)
        return false;
    *address = (co_address){.size = is_four ? sizeof four : sizeof six};
    memcpy(&address->storage, is_four ? (void *)&four : &six, address->size);
    return true;
}

static int ask_socket(long call, int fd, co_address *address)
{
    if (!address)
        return -EINVAL;
    *address = (co_address){.size = sizeof address->storage};
    return (int)sys(call, fd, &address->storage, &address->size);
}

int co_local_address(int fd, co_address *address)
{
    return ask_socket(SYS_getsockname, fd, address);
}

int co_peer_address(int fd, co_address *address)
{
    return ask_socket(SYS_getpeername, fd, address);
}

static int unix_text(const co_address *address, char *text, size_t size)
{
    struct sockaddr_un local;
    memcpy(&local, &address->storage, sizeof local);
    int length = (int)(earlier(address->size, sizeof local) - (int)sizeof local.sun_family);
    if (length <= 0)
        length = 0;
    else if (!local.sun_path[0])
        local.sun_path[0] = '@';
    return snprintf(text, size, "%.*s", length, local.sun_path);
}

/* An IPv4 client of a listener for both versions has an IPv6 address that wraps its own. */
static int ip_text(const co_address *address, char *text, size_t size)
{
    struct sockaddr_in four;
    struct sockaddr_in6 six;
    memcpy(&four, &address->storage, sizeof four);
    memcpy(&six, &address->storage, sizeof six);
    unsigned port = ntohs(four.sin_port);
    char host[INET6_ADDRSTRLEN];
    if (four.sin_family == AF_INET || IN6_IS_ADDR_V4MAPPED(&six.sin6_addr)) {
        void *number =
            four.sin_family == AF_INET ? (void *)&four.sin_addr : &six.sin6_addr.s6_addr32[3];
        return snprintf(text, size, "%s:%u", inet_ntop(AF_INET, number, host, sizeof host), port);
    }
    inet_ntop(AF_INET6, &six.sin6_addr, host, sizeof host);
    if (six.sin6_scope_id)
        return snprintf(text, size, "[%s%%%u]:%u", host, six.sin6_scope_id, port);
    return snprintf(text, size, "[%s]:%u", host, port);
}

int co_address_text(const co_address *address, char *text, size_t size)
{
    if (!address || (!text && size))
        return -EINVAL;
    /* The kernel gives a datagram from an unnamed unix socket no address at all. */
    int family = address->size ? address->any.sa_family : AF_UNIX;
    if (family != AF_UNIX && family != AF_INET && family != AF_INET6)
        return -EAFNOSUPPORT;
    int length = family == AF_UNIX ? unix_text(address, text, size) : ip_text(address, text, size);
    return (size_t)length < size ? length : -ENOSPC;
}
