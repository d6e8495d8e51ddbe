/* Network names and the text of addresses. Nothing here waits. */
#pragma once

#include <cogo/net.h>

#include <netinet/in.h>
#include <sys/un.h>

struct network {
    const char *name;
    int family; /* AF_UNSPEC: both IP versions */
    int type;
};

/* NULL if there is none of that name. */
const struct network *cogo_network_named(const char *name);

/* "host:port", taken apart. DNS allows a name 255 bytes. */
struct endpoint {
    char host[256];
    char service[64];
    int port; /* -1 if the service is a name */
};

/* These return 0, -EINVAL or -ENAMETOOLONG. */
int cogo_endpoint_parse(const char *text, struct endpoint *endpoint);
int cogo_address_parse_unix(const char *text, co_address *address);

/* Returns false unless `host` is a numeric address of that family, AF_INET or AF_INET6. */
bool cogo_address_parse_ip(int family, const char *host, int port, co_address *address);
