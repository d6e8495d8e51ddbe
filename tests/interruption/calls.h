/* The same calls, made from different objects. Each returns its result or a negative errno value.
 */
#pragma once

#include <netinet/in.h>
#include <poll.h>
#include <stddef.h>

struct calls {
    /* These two move one byte. */
    long (*read)(int fd);
    long (*write)(int fd);
    /* Reads one byte by a function that libc calls back, and whose last act is the read. */
    long (*read_through_libc)(int fd);
    /* Reads one byte through a stream of stdio's, on a duplicate. */
    long (*read_stream)(int fd);
    long (*read_event)(int fd);
    long (*write_many)(int fd, const void *bytes, size_t size);
    long (*accept)(int fd);
    /* Connects a new socket, without waiting, and closes it. */
    long (*connect)(const struct sockaddr_in *address);
    long (*poll)(struct pollfd *descriptors, size_t count, int milliseconds);
    /* These two wait until one descriptor is readable. */
    long (*select)(int fd);
    long (*epoll)(int fd, int milliseconds);
    long (*sleep)(int milliseconds);
};

extern const struct calls program, library, fortified_library, library_that_links_cogo;
