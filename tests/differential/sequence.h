/* The differential test. A seed stands for a sequence of calls on a few pairs of descriptors.
 *
 * The sequence runs on threads first, where the kernel shows which calls block. A call that blocks
 * is left waiting while the sequence goes on, until a later call ends it. The sequence then runs on
 * tasks, where each call must give the same outcome, and must end after the same later call.
 *
 * No outcome may depend on a race. So only one call at a time waits on a pair, and a call that
 * would compete with it is left out. */
#pragma once

#include <errno.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#define LENGTH(array) (sizeof(array) / sizeof *(array))

enum { PAIRS = 3, MOST_CALLS = 40, BUFFER_SIZE = 6000, NOT_ENDED = -1, UNTOUCHED_ERRNO = 4321 };

enum kind {
    PIPE,
    FIFO,
    UNIX_STREAM,
    UNIX_DATAGRAMS,
    UNIX_PACKETS,
    TCP,
    UDP,
    UNIX_LISTENER, /* and a socket that is not connected yet */
    TCP_LISTENER,
    TERMINAL,
    EVENTFD,      /* and a duplicate */
    EPOLL,        /* and an eventfd that it holds */
    REGULAR_FILE, /* opened twice */
    DEVICES,      /* /dev/zero and /dev/null */
    ODDITIES,     /* a folder, and a timerfd that is not set */
    KINDS
};

struct pair {
    enum kind kind;
    int fd[2];      /* -1 once closed */
    int holders[2]; /* keep its ports, so that nothing that it sends can reach another program */
    struct sockaddr_storage address; /* of fd[0], if that has one */
    socklen_t address_size;
    bool is_full;
    bool is_lent; /* a splice may refer to the file's pages, whose data a write would change */
    bool may_have_read_urgent;
    struct call *waiter;
    unsigned awaited_ends; /* a bit for each end that the waiter uses */
};

struct end {
    struct pair *pair;
    int side, fd;
};

struct outcome {
    long result;
    int error;
    uint64_t digest; /* of all that the call has stored */
};

enum call_state { PREPARING, CALLING, BLOCKED, RETURNED };

struct call {
    struct sequence *sequence;
    uint64_t random;
    char text[200];
    unsigned used_ends[PAIRS];
    bool has_timeout; /* a short one, so it ends by itself */
    struct pair *drained;
    struct pair *locked_pipe; /* the kernel keeps all other calls out of it while this one waits */
    _Atomic enum call_state state;
    _Atomic bool is_over; /* the outcome is complete */
    struct outcome outcome;
    bool blocked;
    int ended_after;  /* the index of a call, or NOT_ENDED */
    int unread;       /* by then, in the sockets that calls wait on */
    int broken_pipes; /* SIGPIPEs so far, once all that this call ends has ended */
};

struct sequence {
    uint64_t seed;
    struct pair pairs[PAIRS];
    struct call calls[MOST_CALLS];
    int length;
};

#define REQUIRE(condition) ((condition) ? (void)0 : give_up(__FILE__, __LINE__, #condition))
__attribute__((noreturn)) void give_up(const char *file, int line, const char *condition);

/* sequence.c: what both runs do. */

extern _Atomic int broken_pipes;

void sequence_begin(struct sequence *sequence, uint64_t seed);
void sequence_end(struct sequence *sequence);
void call_make(struct call *call);
/* Marks the call as waiting. Returns false if another waits on one of its pairs already. */
bool call_leave_waiting(struct call *call);
void call_note_end(struct call *call, int after);
/* Around the wait for the calls that this one has ended. */
void call_deliver(struct call *call);
void call_finish(struct call *call);
int count_unread(const struct sequence *sequence);

/* The two runs. The second returns the index of the first call that differs, or -1. */

void run_on_threads(struct sequence *sequence, uint64_t seed);
int run_on_tasks(struct sequence *sequence, const struct sequence *expected);
bool calls_are_equal(const struct call *one, const struct call *other);

/* pairs.c */

extern const char *const kind_names[KINDS];
extern const char *scratch_folder;

void pair_open(struct pair *pair, enum kind kind);
void pair_close(struct pair *pair);
void pair_close_end(struct pair *pair, int side);
/* Returns once what has been written has reached the other end. */
void pair_deliver(const struct pair *pair);
void pair_fill(struct pair *pair, int side);
void pair_drain(struct pair *pair);
int poll_now(int fd, short events);
bool is_socket(enum kind kind);

/* For the files of calls. */

uint64_t draw(struct call *call, uint64_t bound);
#define ONE_OF(call, ...) \
    ((const long[]){__VA_ARGS__}[draw(call, sizeof(long[]){__VA_ARGS__} / sizeof(long))])

static inline bool one_in(struct call *call, uint64_t odds)
{
    return draw(call, odds) == 0;
}

/* Any end, which the call is then taken to use. */
struct end draw_end(struct call *call);
/* The same, of a pair that is one of the kinds in the set of bits if there is such a pair. */
struct end draw_end_among(struct call *call, unsigned kinds);
/* A timeout that is short, zero or invalid. */
struct timespec draw_short_timeout(struct call *call);
/* Notes whether the socket has SO_RCVTIMEO or SO_SNDTIMEO, and returns that. */
bool heed_timeout(struct call *call, struct end end, int option);

static inline bool is_awaited(struct end end)
{
    return end.pair->awaited_ends >> end.side & 1;
}

bool anyone_waits(const struct call *call);

__attribute__((format(printf, 2, 3))) void describe(struct call *call, const char *format, ...);
void digest(struct call *call, const void *bytes, size_t size);
void digest_number(struct call *call, long number);

void call_enter(struct call *call, bool may_block);
long call_return(struct call *call, long result);

/* Makes the call under test, and records its result. With the first it may block for ever. */
#define MAY_BLOCK(call, expression) (call_enter(call, true), call_return(call, (long)(expression)))
#define RETURNS(call, expression) (call_enter(call, false), call_return(call, (long)(expression)))

/* Each draws its arguments and makes one call, or makes none if that would be a race. */
typedef void call_maker(struct call *call);

call_maker make_read, make_write, make_receive, make_send, make_splice, make_bulk_transfer;
call_maker make_poll, make_select, make_epoll_wait;
call_maker make_accept, make_connect, make_shutdown, make_mode_change, make_option_change,
    make_close, make_duplicate, make_new_pair, make_fill, make_drain, make_file_call;
call_maker make_sleep, make_signal_wait, make_child_wait, make_mutex_calls, make_rwlock_calls,
    make_semaphore_calls;
