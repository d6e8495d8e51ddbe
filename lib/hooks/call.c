/* Reading a mode and a timeout takes two system calls, as many as a whole request on a connection.
 * So they are remembered for a TCP socket that has a single number, through which the hooks see
 * every change. What another process or a raw system call changes is noticed at the check that a
 * long wait makes of its registration. */
#include "hooks/call.h"

#include "base/sys.h"
#include "hooks/tracking.h"
#include "io/device.h"
#include "sched/local_executor.h"
#include "sched/operations.h"

#include <fcntl.h>
#include <netinet/in.h>
#include <sys/stat.h>

_Atomic bool cogo_low_water_is_used;

/* A timeout is how long a call may wait, in nanoseconds, or one of these. */
enum { TIMEOUT_UNKNOWN = 0, NON_BLOCKING = -1 };

/* The kernel takes a negative socket timeout to mean "do not wait", but reads it back as none. So
 * the fact is kept in the socket's own inode, as a time stamp that a socket has no other use for:
 * the access time for receiving, and the modification time for sending. Duplicates share it, and it
 * goes away with the socket. A new socket may be left with an old one's stamps, so the stamp's
 * seconds are the inode's number. */
static _Atomic bool any_timeout_was_negative;

void cogo_timeout_changed(int fd, enum direction direction, bool is_negative)
{
    if (is_negative)
        store_relaxed(&any_timeout_was_negative, true);
    struct statx status = {0};
    if (load_relaxed(&any_timeout_was_negative) &&
        !sys(SYS_statx, fd, "", AT_EMPTY_PATH, STATX_INO, &status)) {
        struct timespec stamps[] = {{.tv_nsec = UTIME_OMIT}, {.tv_nsec = UTIME_OMIT}};
        stamps[direction] = (struct timespec){.tv_sec = is_negative ? (time_t)status.stx_ino : 0};
        sys(SYS_utimensat, fd, NULL, stamps, 0);
    }
    struct descriptor *entry = tracked_entry(fd);
    if (entry)
        cogo_drop_default_timeout(entry, direction);
    cogo_mode_changed(fd, false);
}

static bool has_negative_timeout(int fd, enum direction direction)
{
    struct statx status = {0};
    if (likely(!load_relaxed(&any_timeout_was_negative)) ||
        sys(SYS_statx, fd, "", AT_EMPTY_PATH, STATX_INO | STATX_ATIME | STATX_MTIME, &status))
        return false;
    struct statx_timestamp stamp = direction == READING ? status.stx_atime : status.stx_mtime;
    return (uint64_t)stamp.tv_sec == status.stx_ino && !stamp.tv_nsec;
}

long cogo_inherit_timeouts(int listener, long accepted)
{
    if (likely(!load_relaxed(&any_timeout_was_negative)) || accepted < 0 ||
        cogo_socket_option(listener, SO_PROTOCOL) != IPPROTO_TCP)
        return accepted;
    for (enum direction direction = READING; direction <= WRITING; direction++)
        if (has_negative_timeout(listener, direction))
            cogo_timeout_changed((int)accepted, direction, true);
    return accepted;
}

static int64_t socket_timeout(struct descriptor *entry, enum direction direction)
{
    /* A connect in progress has the mode changed during its turn. */
    spin_lock(&entry->turns[WRITING]);
    long mode = sys(SYS_fcntl, entry->fd, F_GETFL);
    spin_unlock(&entry->turns[WRITING]);
    if (mode & O_NONBLOCK)
        return NON_BLOCKING;
    int64_t timeout = cogo_socket_timeout(entry->fd, direction);
    return timeout == NEVER && has_negative_timeout(entry->fd, direction) ? NON_BLOCKING : timeout;
}

static int64_t tcp_timeout(struct libc_call *call, bool afresh)
{
    struct descriptor *entry = call->io.watch.entry;
    enum direction direction = io_direction(&call->io);
    /* Relaxed: a change that the program has ordered before this call is seen, and no other counts.
     */
    int64_t timeout = afresh ? TIMEOUT_UNKNOWN : load_relaxed(&entry->timeouts[direction]);
    /* Giving up wrongly could not be put right later, so only a guess relies on memory for that. */
    call->mode_is_remembered = timeout > 0 || (timeout == NON_BLOCKING && call->io.guessing);
    if (call->mode_is_remembered)
        return timeout;

    spin_lock(&entry->lock);
    uint32_t changes = entry->mode_changes;
    spin_unlock(&entry->lock);
    timeout = socket_timeout(entry, direction);
    spin_lock(&entry->lock);
    if (entry->has_one_number && entry->mode_changes == changes &&
        !watch_is_closed(&call->io.watch))
        store_relaxed(&entry->timeouts[direction], timeout);
    spin_unlock(&entry->lock);
    return timeout;
}

static int64_t stream_timeout(struct libc_call *call)
{
    struct descriptor *entry = call->io.watch.entry;
    if (sys(SYS_fcntl, entry->fd, F_GETFL) & O_NONBLOCK)
        return NON_BLOCKING;
    struct terminal_timing timing;
    if (io_direction(&call->io) == WRITING || !cogo_terminal_timing(entry, &timing) ||
        (timing.least && !(timing.pause && call->zero_on_timeout)))
        return NEVER;
    call->zero_on_timeout = true;
    return timing.pause ? timing.pause : 1;
}

static bool was_changed_unseen(struct libc_call *call)
{
    struct descriptor *entry = call->io.watch.entry;
    if (!call->mode_is_remembered || call->io.watch.trust != TRUST_EXPIRED)
        return false;
    int64_t remembered = load_relaxed(&entry->timeouts[io_direction(&call->io)]);
    /* A change that the hooks saw came after this call began, and does not concern it. */
    return remembered != TIMEOUT_UNKNOWN && tcp_timeout(call, true) != remembered;
}

static long obey_mode(struct io_call *io)
{
    struct libc_call *call = container_of(io, struct libc_call, io);
    enum descriptor_kind kind = call_kind(call);
    if (watch_is_closed(&io->watch))
        return -EBADF;
    if (!call->knows_mode || was_changed_unseen(call)) {
        int64_t timeout = kind == KIND_TCP      ? tcp_timeout(call, false)
                          : kind == KIND_SOCKET ? socket_timeout(io->watch.entry, io_direction(io))
                                                : stream_timeout(call);
        if (timeout == NON_BLOCKING)
            return io->unfinished;
        if (timeout == NEVER && call_has_default_timeout(call))
            timeout = SECOND;
        int64_t deadline = timeout == NEVER ? NEVER : co_after(timeout).ns;
        call->knows_mode = true;
        call->has_timeout = deadline < call->limit;
        io->deadline = earlier(deadline, call->limit);
    }
    /* A writer that is waiting when a unix socket breaks gets its error, and no SIGPIPE. */
    if (kind == KIND_SOCKET && io_direction(io) == WRITING && !io->send_flags &&
        cogo_socket_option(io_fd(io), SO_DOMAIN) == AF_UNIX)
        io->send_flags = MSG_NOSIGNAL;
    /* A datagram socket that has been shut down ends only a read that may block. */
    if (kind == KIND_SOCKET && io_direction(io) == READING &&
        load_relaxed(&io->watch.entry->eventful) && cogo_io_poll(io, POLLRDHUP) & POLLRDHUP &&
        cogo_socket_option(io_fd(io), SO_TYPE) == SOCK_DGRAM)
        return CALL_SHUT_DOWN;
    return 0;
}

/* A coroutine is never preempted, but under libco it expects to lose its turn in any blocking read.
 * That keeps a socket which is always ready from starving the others. */
static COLD int give_way_if_due(struct libc_call *call)
{
    struct executor *executor = current_executor();
    bool due = in_libco_coroutine() && cogo_slice_is_spent(executor) &&
               socket_timeout(call->io.watch.entry, READING) != NON_BLOCKING;
    return due ? cogo_executor_give_way(call->io.self) : 0;
}

ALWAYS_INLINE int open_call(struct libc_call *call, int fd, enum direction direction)
{
    int error = io_open(&call->io, fd, direction, CO_FOREVER);
    call->io.would_block = obey_mode;
    call->limit = call->io.deadline;
    call->knows_mode = call->mode_is_remembered = false;
    call->has_timeout = call->zero_on_timeout = call->connects = false;
    if (error)
        return error;
    struct descriptor *entry = call->io.watch.entry;
    if (is_broken(entry))
        return -ECONNRESET;
    if (direction == WRITING)
        store_relaxed(&entry->written, true);
    else if (is_libco_socket(entry))
        return give_way_if_due(call);
    return 0;
}

int cogo_call_open(struct libc_call *call, int fd, enum direction direction)
{
    return open_call(call, fd, direction);
}

int cogo_call_begin(struct libc_call *call, int fd, enum direction direction)
{
    int error = open_call(call, fd, direction);
    return error ? error : call_admit(call);
}

static long refuse_to_wait(struct io_call *io)
{
    return io->unfinished;
}

void cogo_call_never_wait(struct libc_call *call)
{
    call->io.would_block = refuse_to_wait;
}

bool cogo_is_device_or_pipe(int fd)
{
    struct statx status = {0};
    return !sys(SYS_statx, fd, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, STATX_TYPE, &status) &&
           (S_ISCHR(status.stx_mode) || S_ISFIFO(status.stx_mode));
}

static bool has_nothing_to_wait_for(struct libc_call *call)
{
    enum descriptor_kind kind = call_kind(call);
    enum direction direction = io_direction(&call->io);
    return call->io.would_block == refuse_to_wait || kind == KIND_FILE || kind == KIND_UNKNOWN ||
           socket_timeout(call->io.watch.entry, direction) == NON_BLOCKING ||
           /* Of the streams that are neither, only an eventfd is written to. */
           (kind == KIND_STREAM && direction == WRITING &&
            !cogo_is_device_or_pipe(io_fd(&call->io)));
}

/* Returns the error that the caller is to see in place of an interruption's. */
static COLD int interrupt(const struct libc_call *call, int error)
{
    enum caller caller = cogo_interrupted_caller(call->io.self);
    if (caller == CALLER_PROGRAM)
        return error;
    return caller == CALLER_UNFAILING || cogo_break_transfer(&call->io.watch) == ONLY_WAKE_UPS
               ? -EINTR
               : error;
}

int cogo_call_admit_cancelled(struct libc_call *call)
{
    bool writes = io_direction(&call->io) == WRITING;
    if (has_nothing_to_wait_for(call) || cogo_interruption_lets_try(call->io.self, writes))
        return 0;
    return interrupt(call, -ECANCELED);
}

static COLD int interrupt_wait(const struct libc_call *call, int error)
{
    co_task *self = call->io.self;
    error = interrupt(call, error);
    int64_t moment = error == -EINTR ? cogo_eintr_moment(self, NEVER) : 0;
    if (moment) {
        struct io_call last = call->io;
        cogo_io_wait_uninterrupted(&last, moment);
    }
    return error;
}

long cogo_call_result(const struct libc_call *call, long result)
{
    if (result == -ETIMEDOUT && call->has_timeout && deadline_has_passed(call->io.deadline))
        return call->zero_on_timeout ? 0 : call->io.unfinished;
    if (result == -EINTR && in_libco_coroutine()) /* libco's co_resume has ended the wait */
        return call->io.unfinished;
    if (unlikely(result == -EINTR))
        hooks_of(call->io.self)->has_timeout = call->has_timeout;
    if (unlikely(is_interruption(call->io.self, result)))
        return interrupt_wait(call, (int)result);
    if (result == -EPIPE && call->io.send_flags) {
        int error = cogo_socket_option(io_fd(&call->io), SO_ERROR);
        return error > 0 ? -error : result;
    }
    return result == CALL_SHUT_DOWN ? 0 : result;
}

long cogo_attempt_plainly(struct io_call *call, void *plain_attempt)
{
    const struct plain_attempt *attempt = plain_attempt;
    const long *given = attempt->arguments;
    return sys(attempt->number, io_fd(call), given[0], given[1], given[2], given[3], given[4]);
}

void cogo_mode_changed(int fd, bool duplicated)
{
    struct descriptor *entry = tracked_entry(fd);
    if (!entry)
        return;
    spin_lock(&entry->lock);
    descriptor_forget_mode(entry);
    entry->has_one_number &= !duplicated;
    spin_unlock(&entry->lock);
}
