/* The parking lot: queues of waiters for objects that have no room for one, found by address.
 *
 * libc's objects stay libc's. A task only ever tries them, and between tries it waits here. Whoever
 * releases one, on any thread, does so through libc and then looks here:
 *
 *   waiter:    count itself into the bucket; lock it; try the object; queue up and unlock
 *   releaser:  release the object, by an atomic read-modify-write; read the count; wake
 *
 * The count is seq_cst on both sides, so the try succeeds or the releaser finds the waiter. The lot
 * never reads an object, which may therefore be freed as soon as it has been released. */
#pragma once

#include "hooks/hook.h"

#include <limits.h>

enum { LOT_BUCKET_BITS = 12, EVERYONE = INT_MAX };

/* A waiter's flags. */
enum {
    LOT_RETRIES = 1,  /* it looks at its object again, so a needless wake-up does no harm */
    LOT_STARVING = 2, /* when it is woken, other tasks leave the object alone until it has tried */
    LOT_COMPETES = 4, /* it is woken only to try, and any other waiter would do as well */
};

struct bucket {
    _Alignas(32) _Atomic uint32_t lock;
    _Atomic uint32_t waiters; /* those in a queue, and those between enter and leave */
    /* The oldest waiter of each address, chained through `data`. */
    struct cogo_waiter *queues;
    /* An address whose starving waiter is on its way. Changed under the lock. */
    _Atomic(const void *) reserved;
    const struct worker *reserved_on; /* that waiter's; under the lock */
};

extern HIDDEN struct bucket cogo_lot[1 << LOT_BUCKET_BITS];

/* The addresses within an aligned word of 32 bits share a bucket. */
static inline struct bucket *lot_bucket(const void *address)
{
    uint64_t word = (uintptr_t)address >> 2;
    return &cogo_lot[word * UINT64_C(0x9e3779b97f4a7c15) >> (64 - LOT_BUCKET_BITS)];
}

static inline bool lot_may_hold(const void *address)
{
    return unlikely(atomic_load(&lot_bucket(address)->waiters));
}

/* Wakes the oldest waiters, and returns how many. Safe in a signal handler. */
int cogo_lot_wake(const void *address, int most);

static inline int lot_wake(const void *address, int most)
{
    return lot_may_hold(address) ? cogo_lot_wake(address, most) : 0;
}

/* A time on CLOCK_MONOTONIC or CLOCK_REALTIME. */
struct moment {
    clockid_t clock;
    int64_t ns;
};

#define NO_TIMEOUT ((struct moment){CLOCK_MONOTONIC, NEVER})

static inline bool moment_is_valid(clockid_t clock, const struct timespec *time)
{
    return (clock == CLOCK_MONOTONIC || clock == CLOCK_REALTIME) && time->tv_nsec >= 0 &&
           time->tv_nsec < SECOND;
}

static inline struct moment to_moment(clockid_t clock, const struct timespec *time)
{
    return (struct moment){clock, time->tv_sec < 0 ? 0 : timespec_ns(time)};
}

bool cogo_moment_has_passed(struct moment moment);

struct lot_wait {
    const void *address;
    enum wait_reason reason;
    struct moment until;
    int flags;
    /* Above 0 if a release may go unseen: the wait then ends after so many nanoseconds. */
    int64_t look_again;
};

/* Lengthens `look_again` for one more round of polling. */
static inline void lot_poll(struct lot_wait *wait)
{
    wait->look_again = earlier(2 * wait->look_again + 50 * MICROSECOND, 10 * MILLISECOND);
}

/* Each enter is followed by one of the next three. */
struct bucket *cogo_lot_enter(const void *address);
void cogo_lot_leave(struct bucket *bucket);
/* Wakes everybody who waits for the address, before anyone else can join them. */
void cogo_lot_release_all(struct bucket *bucket, const void *address);
/* Begins the wait, for cogo_lot_park. `self` is a pinned task, or a thread's record. */
void cogo_lot_queue(struct bucket *bucket, co_task *self, const struct lot_wait *wait);

/* Whether the oldest waiter for the address is a parked task. Between enter and leave. */
bool cogo_lot_has_task(struct bucket *bucket, const void *address);

enum lot_outcome {
    LOT_WOKEN,
    LOT_RESERVED, /* woken, and to clear the bucket's `reserved` with its next try */
    LOT_TIMED_OUT,
};

enum lot_outcome cogo_lot_park(co_task *self, const struct lot_wait *wait);

/* Repeats `attempt`, under the bucket's lock, while it gives EBUSY. Returns what else it gives, or
 * ETIMEDOUT. With `polls`, it does not rely on being woken. */
int cogo_lot_await(co_task *self, struct lot_wait wait, bool polls, int (*attempt)(void *object),
                   void *object);
