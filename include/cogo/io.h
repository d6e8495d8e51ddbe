/* I/O on descriptors, with deadlines. These calls wait whether or not O_NONBLOCK is set, and leave
 * it as it is. Besides the kernel's errors each may give -ETIMEDOUT, -ECANCELED, or -EBADF when
 * the descriptor is closed during the wait. */
#ifndef COGO_IO_H
#define COGO_IO_H

#include <cogo/deadline.h>

#include <sys/socket.h>
#include <sys/types.h>

/** Reads up to `size` bytes. Returns their number, 0 at the end of the stream, or an error. */
CO_API ssize_t co_read(int fd, void *buffer, size_t size, co_deadline deadline);

/** Writes all `size` bytes and returns 0, or returns an error. `written`, unless NULL, receives the
 * number written either way. A socket never raises SIGPIPE. */
CO_API int co_write(int fd, const void *buffer, size_t size, size_t *written, co_deadline deadline);

/** Accepts a connection, and returns its descriptor, which is close-on-exec. `peer` and `size` are
 * as for accept, and may be NULL. */
CO_API int co_accept(int fd, struct sockaddr *peer, socklen_t *size, co_deadline deadline);

/** Connects a socket. After -ETIMEDOUT or -ECANCELED the attempt may go on until it is closed. */
CO_API int co_connect(int fd, const struct sockaddr *peer, socklen_t size, co_deadline deadline);

/** Closes a descriptor, and wakes its waiters with -EBADF. Ignores cancellation and limits. */
CO_API int co_close(int fd);

#endif
