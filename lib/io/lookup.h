/* From the text of an address to socket addresses. */
#pragma once

#include "io/address.h"

#include <cogo/task.h>

#include <netdb.h>

struct lookup_result {
    int status;             /* what getaddrinfo returns */
    int error;              /* its errno, with EAI_SYSTEM */
    struct addrinfo *found; /* for freeaddrinfo, if the status is 0 */
};

/* getaddrinfo on the blocking pool. One that is ended early gives EAI_SYSTEM. */
struct lookup_result cogo_getaddrinfo(co_task *self, const char *host, const char *service,
                                      const struct addrinfo *hints, co_deadline deadline);

struct addresses {
    const struct network *network;
    co_address *list; /* for cogo_free */
    int count;        /* at least 1 */
};

/* What an empty host stands for. */
enum empty_host { EMPTY_IS_LOOPBACK, EMPTY_IS_ANY };

/* Returns 0 or an error, as co_lookup documents. */
int cogo_resolve(const char *network, const char *text, enum empty_host empty,
                 struct addresses *found, co_deadline deadline);
