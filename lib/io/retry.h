/* The loop behind every call on one descriptor: try without blocking, park, try again. */
#pragma once

#include "io/watch.h"

#include <sys/uio.h>

struct io_call {
    struct watch watch;
    co_task *self;
    int64_t deadline; /* with the caller's limit in it */
    enum wait_reason reason;
    /* Optional. Runs before each park and may shorten the deadline. Returns 0 to go on and wait,
     * or else the call's result. */
    long (*would_block)(struct io_call *call);
    bool guessing;  /* would_block is being asked before any try, and one follows in any case */
    int unfinished; /* what the kernel gave for "not yet": -EAGAIN, -EINPROGRESS or -EALREADY */
    int file_flags; /* RWF_ flags, for a file or a device */
    int send_flags; /* MSG_ flags that would_block has added for the tries that follow */
};

/* Spends budget and opens the watch. Returns 0, -EBADF or -ENOMEM. */
int cogo_io_open(struct io_call *call, int fd, enum direction direction, co_deadline deadline);

/* The same, but gives a cancelled caller -ECANCELED. */
int cogo_io_begin(struct io_call *call, int fd, enum direction direction, co_deadline deadline);

/* The inside of cogo_io_open, for the calls that a server makes for each request. */
ALWAYS_INLINE int io_open(struct io_call *call, int fd, enum direction direction,
                          co_deadline deadline)
{
    /* The watch opens first: spending budget may switch, and the number be reused meanwhile. */
    int error = watch_open(&call->watch, fd, direction == READING ? EPOLLIN : EPOLLOUT);
    call->watch.is_exclusive = true;
    call->self = wait_spend_budget();
    call->deadline = wait_deadline(call->self, deadline);
    call->reason = direction == READING ? WAIT_READABLE : WAIT_WRITABLE;
    call->would_block = NULL;
    call->guessing = false;
    call->unfinished = -EAGAIN;
    call->file_flags = call->send_flags = 0;
    return error;
}

/* From an attempt: as -EAGAIN, but no event will say when to try again. No system call gives this.
 */
enum { IO_NO_EVENT = -4097 };

/* Makes system calls that do not block, and returns -EAGAIN if one would have, or -EINPROGRESS or
 * -EALREADY. It runs with the descriptor entered, so it must not switch tasks. */
typedef long io_attempt(struct io_call *call, void *arg);

/* Returns the first result other than those and -EINTR, or -ETIMEDOUT, -ECANCELED or -EBADF. */
long cogo_io_retry(struct io_call *call, io_attempt *attempt, void *arg);

/* One try of that loop, for a caller that inlines it. */
ALWAYS_INLINE long io_try(struct io_call *call, io_attempt *attempt, void *arg)
{
    struct watch *watch = &call->watch;
    struct descriptor *entry = watch->entry;
    watch_sample(watch);
    if (!descriptor_enter(entry, watch->generation))
        return -EBADF;
    long result = attempt(call, arg);
    descriptor_leave(entry);
    if (result != -EAGAIN)
        watch_wake_next(call->self, watch);
    return result;
}

/* The rest of that loop, after a try that gave `result`. */
long cogo_io_retry_after(struct io_call *call, io_attempt *attempt, void *arg, long result);

/* In a child of fork. */
void cogo_io_pauses_forget(void);

/* One park, after watch_sample and a failed try. Returns 0 to try again, or an error. */
long cogo_io_wait(struct io_call *call);

/* A task's wait for the descriptor that neither cancellation nor a limit ends. */
void cogo_io_wait_uninterrupted(struct io_call *call, int64_t deadline);

static inline int io_fd(const struct io_call *call)
{
    return call->watch.entry->fd;
}

static inline enum direction io_direction(const struct io_call *call)
{
    return call->watch.events == EPOLLOUT ? WRITING : READING;
}

/* preadv2 or pwritev2, by the older calls unless there are flags. Where the new ones are missing,
 * as under emulators, flags give -EOPNOTSUPP. */
long cogo_io_vectored(int fd, enum direction direction, const struct iovec *vector, int count,
                      int64_t offset, int flags);

/* What poll reports now. */
int cogo_io_poll(const struct io_call *call, int events);

/* Whether poll reports anything for the call's direction, errors included. */
static inline bool io_is_ready(const struct io_call *call)
{
    return cogo_io_poll(call, (int)call->watch.events);
}

/* An option of SOL_SOCKET that is an int, or -1. */
int cogo_socket_option(int fd, int option);

/* SO_RCVTIMEO or SO_SNDTIMEO in nanoseconds. NEVER if it is not set, or `fd` is no socket. */
int64_t cogo_socket_timeout(int fd, enum direction direction);

/* Asks the kernel what kind of file it is, and remembers that. */
enum descriptor_kind cogo_io_classify(struct descriptor *entry);
