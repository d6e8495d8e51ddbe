/* The sockets that libco's coroutines have made, which have libco's default timeouts until the
 * program sets its own. They are noted in a table apart from the descriptors', which a program
 * without such a socket never looks at. */
#pragma once

#include "io/descriptor.h"

extern HIDDEN _Atomic bool cogo_libco_sockets_exist, cogo_default_timeouts_are_off;

/* What is noted of a socket. The last is shifted left by a direction. */
enum { LIBCO_SOCKET = 1, LIBCO_DEFAULT_TIMEOUT = 2 };

/* Notes a new socket, unless `fd` is negative or memory is short. Returns `fd`. */
int cogo_socket_adopt(int fd);
void cogo_drop_default_timeout(struct descriptor *entry, enum direction direction);

unsigned cogo_libco_socket_flags(struct descriptor *entry);

static inline bool is_libco_socket(struct descriptor *entry)
{
    return unlikely(load_relaxed(&cogo_libco_sockets_exist)) && cogo_libco_socket_flags(entry);
}

static inline bool has_default_timeout(struct descriptor *entry, enum direction direction)
{
    return unlikely(load_relaxed(&cogo_libco_sockets_exist)) &&
           cogo_libco_socket_flags(entry) & LIBCO_DEFAULT_TIMEOUT << direction;
}
