/* I/O on descriptors, with deadlines. These calls wait whether or not O_NONBLOCK is set, and leave
 * it as it is. Besides the kernel's errors each may give -ETIMEDOUT, -ECANCELED, or -EBADF when
 * the descriptor is closed during the wait.
 *
 * Regular files work too. What would wait for the disk goes to the blocking pool, and a transfer
 * that has begun there is completed, whatever the deadline and cancellation say. */
#ifndef COGO_IO_H
#define COGO_IO_H

#include <cogo/deadline.h>

#include <poll.h>
#include <sys/socket.h>
#include <sys/types.h>
#include <sys/uio.h>

/** Reads up to `size` bytes. Returns their number, 0 at the end of the stream, or an error. */
CO_API ssize_t co_read(int fd, void *buffer, size_t size, co_deadline deadline);

/** Writes all `size` bytes and returns 0, or returns an error. `written`, unless NULL, receives the
 * number written either way. A socket never raises SIGPIPE. */
CO_API int co_write(int fd, const void *buffer, size_t size, size_t *written, co_deadline deadline);

/** As co_read, into `count` buffers in turn. More than IOV_MAX (1024) of them give -EINVAL. */
CO_API ssize_t co_readv(int fd, const struct iovec *vector, int count, co_deadline deadline);

/** As co_write, from up to IOV_MAX buffers in turn. The vector is left as it is. */
CO_API int co_writev(int fd, const struct iovec *vector, int count, size_t *written,
                     co_deadline deadline);

/** Reads up to `size` bytes of a file from `offset`, and leaves the file's own position alone.
 * Returns their number, 0 at the end, or an error. It stops short at the end of the file, and
 * between two mebibytes if the deadline has passed or the caller is cancelled. */
CO_API ssize_t co_pread(int fd, void *buffer, size_t size, int64_t offset, co_deadline deadline);

/** As co_write, to a file at `offset`, and leaves the file's own position alone. The deadline and
 * cancellation can end it between two mebibytes. */
CO_API int co_pwrite(int fd, const void *buffer, size_t size, int64_t offset, size_t *written,
                     co_deadline deadline);

/** As co_write, with `size` bytes of `file` from `offset`, or as many as it has: SIZE_MAX sends the
 * rest. The file's own position is left alone. Cached pages go without a copy if `fd` is a socket
 * with O_NONBLOCK set; the kernel's sendfile could block on any other, so that gets them through a
 * buffer. */
CO_API int co_sendfile(int fd, int file, int64_t offset, size_t size, size_t *sent,
                       co_deadline deadline);

/** Receives one datagram, or what a stream has, as recvmsg does. Received descriptors are
 * close-on-exec. MSG_DONTWAIT, MSG_OOB and MSG_ERRQUEUE mean CO_NOWAIT; MSG_WAITALL gives -EINVAL.
 */
CO_API ssize_t co_recvmsg(int fd, struct msghdr *message, int flags, co_deadline deadline);

/** Sends one datagram, or as much as a stream has room for, as sendmsg does, and returns the number
 * of bytes. It never raises SIGPIPE. MSG_DONTWAIT means CO_NOWAIT. */
CO_API ssize_t co_sendmsg(int fd, const struct msghdr *message, int flags, co_deadline deadline);

/** As co_recvmsg, with the arguments of recvfrom. `peer` and `peer_size` may be NULL. */
CO_API ssize_t co_recvfrom(int fd, void *buffer, size_t size, int flags, struct sockaddr *peer,
                           socklen_t *peer_size, co_deadline deadline);

/** As co_sendmsg, with the arguments of sendto. `peer` is NULL for a connected socket. */
CO_API ssize_t co_sendto(int fd, const void *buffer, size_t size, int flags,
                         const struct sockaddr *peer, socklen_t peer_size, co_deadline deadline);

/** Waits until poll would report something for `events`, which are any of POLLIN, POLLOUT, POLLPRI
 * and POLLRDHUP. Returns what it reports, which may also be POLLHUP or POLLERR, or an error. */
CO_API int co_wait_ready(int fd, int events, co_deadline deadline);

/** Accepts a connection, and returns its descriptor, which is close-on-exec. `peer` and `size` are
 * as for accept, and may be NULL. */
CO_API int co_accept(int fd, struct sockaddr *peer, socklen_t *size, co_deadline deadline);

/** As co_read, but gives -EAGAIN rather than wait for the descriptor. Its -ETIMEDOUT is thus always
 * the kernel's, and says that the connection has failed. A regular file still waits for the disk.
 * It counts as a call that can wait: it may switch tasks, and gives -ECANCELED to a cancelled one.
 */
CO_API ssize_t co_tryread(int fd, void *buffer, size_t size);

/** Writes as many bytes as there is room for, and returns their number, or -EAGAIN if there is room
 * for none. It is otherwise as co_tryread, and a socket never raises SIGPIPE. */
CO_API ssize_t co_trywrite(int fd, const void *buffer, size_t size);

/** As co_accept, but gives -EAGAIN rather than wait for a connection. */
CO_API int co_tryaccept(int fd, struct sockaddr *peer, socklen_t *size);

/** Connects a socket. After -ETIMEDOUT or -ECANCELED the attempt may go on until it is closed. */
CO_API int co_connect(int fd, const struct sockaddr *peer, socklen_t size, co_deadline deadline);

/** Closes a descriptor, and wakes its waiters with -EBADF. Ignores cancellation and limits.
 * It waits only for a socket that was told to with SO_LINGER. */
CO_API int co_close(int fd);

#endif
