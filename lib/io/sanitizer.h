/* What sanitizers are told of I/O, which bypasses their interceptors. ThreadSanitizer gets the
 * orderings that it would find between threads, and those of readiness and of the end of a file. */
#pragma once

#include "base/sanitizer.h"

#include <sys/socket.h>
#include <sys/uio.h>

/* Before a call that sends or connects, and after one that has received or accepted. */
COLD void cogo_io_note_sending(int fd);
COLD void cogo_io_note_received(int fd, bool at_end);
COLD void cogo_io_note_connecting(int fd);
/* After a poll has found some descriptor ready. */
COLD void cogo_io_note_readiness(void);
/* Before a close. A `raw` one does not pass through libc. */
COLD void cogo_io_note_closing(int fd, bool raw);
/* After the kernel has moved `size` bytes into the parts, or out of them. */
COLD void cogo_io_note_buffers(const struct iovec *vector, size_t count, size_t size, bool filled);

/* The system calls, made so that ThreadSanitizer knows the new descriptor for a socket. */
int cogo_sys_socket(int family, int type, int protocol);
int cogo_sys_accept(int fd, struct sockaddr *peer, socklen_t *size, int flags);
