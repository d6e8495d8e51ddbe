/* From the text of an address to socket addresses. */
#pragma once

#include "io/address.h"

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
