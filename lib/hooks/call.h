/* A hooked call on one descriptor: the retry loop, under the mode and timeouts that the program has
 * given the descriptor. They are consulted only when the call would block. */
#pragma once

#include "hooks/hook.h"

#include "hooks/breaking.h"
#include "hooks/interruption.h"
#include "hooks/libco_sockets.h"
#include "io/retry.h"

#include <sys/socket.h>
#include <sys/uio.h>

struct libc_call {
    struct io_call io;
    int64_t limit;
    bool knows_mode;
    bool mode_is_remembered; /* rather than read from the kernel during this call */
    bool has_timeout;        /* the descriptor's, and not the limit, is the deadline */
    bool zero_on_timeout;
    bool connects; /* and so has no default timeout */
};

/* From the retry loop: a datagram socket has been shut down, which only a blocking call is told of.
 * Such a call now returns at once. No system call gives this. */
enum { CALL_SHUT_DOWN = -4100 };

/* Returns as cogo_io_open does, or -ECONNRESET for a stream that an interruption has broken. */
int cogo_call_open(struct libc_call *call, int fd, enum direction direction);

COLD int cogo_call_admit_cancelled(struct libc_call *call);

/* Returns 0 if the call may be tried, or else its error. One that cannot wait always may. */
static inline int call_admit(struct libc_call *call)
{
    return unlikely(wait_is_cancelled(call->io.self)) ? cogo_call_admit_cancelled(call) : 0;
}

/* Opens the call, and admits it. The hook has begun with hook_begin_interruptible. */
int cogo_call_begin(struct libc_call *call, int fd, enum direction direction);

/* Turns what the retry loop returned into what the kernel would have. Every failed wait must pass
 * through here, as this also breaks the connection of a library that has been interrupted. */
long cogo_call_result(const struct libc_call *call, long result);

/* For a call that is told not to wait, whatever the descriptor's mode. */
void cogo_call_never_wait(struct libc_call *call);

/* The descriptor's timeout starts again with the next wait. */
static inline void call_restart_timeout(struct libc_call *call)
{
    call->knows_mode = call->has_timeout = false;
    call->io.deadline = call->limit;
}

/* KIND_UNKNOWN only if the descriptor is not open. */
static inline enum descriptor_kind call_kind(const struct libc_call *call)
{
    const struct watch *watch = &call->io.watch;
    enum descriptor_kind kind = load_relaxed(&watch->entry->kind);
    if (unlikely(kind == KIND_UNKNOWN) && descriptor_enter(watch->entry, watch->generation)) {
        kind = cogo_io_classify(watch->entry);
        descriptor_leave(watch->entry);
    }
    return kind;
}

/* After a change to a descriptor's mode or timeouts, and once it has a duplicate. */
void cogo_mode_changed(int fd, bool duplicated);

/* After SO_RCVTIMEO or SO_SNDTIMEO has been set. */
void cogo_timeout_changed(int fd, enum direction direction, bool is_negative);

/* A TCP connection begins with its listener's timeouts. Returns `accepted`, which may be an error.
 */
long cogo_inherit_timeouts(int listener, long accepted);

/* Whether it is a character device or a pipe. An eventfd, a timerfd and the like are neither. */
bool cogo_is_device_or_pipe(int fd);

static inline bool call_has_default_timeout(const struct libc_call *call)
{
    return has_default_timeout(call->io.watch.entry, io_direction(&call->io)) && !call->connects;
}

/* A system call that takes the descriptor and then these arguments, and does not block. */
struct plain_attempt {
    long number;
    long arguments[5];
};

long cogo_attempt_plainly(struct io_call *call, void *plain_attempt);

/* Whether the program has ever set SO_RCVLOWAT. Until then no call spends time on looking for it.
 */
extern HIDDEN _Atomic bool cogo_low_water_is_used;
