/* The parking lot: queues of waiters for objects that have no room for one, found by address.
 *
 * libc's objects stay libc's. A task only ever tries them, and between tries it waits here. Whoever
 * releases one, on any thread, does so through libc and then looks here:
 *
 *   waiter:    count itself into the bucket; lock it; try the object; queue up and unlock
 *   releaser:  release the object, by an atomic read-modify-write; read the count; wake
 *
 * The count is seq_cst on both sides, so the try succeeds or the releaser finds the waiter. The lot
 * touches an object only for a waiter, so the object may be freed as soon as it has been released.
 *
 * A woken waiter competes with running tasks, and goes back to its place if it loses. Once it has
 * waited for a millisecond it is starving. The next release then reserves the lock for it, which
 * keeps others from trying, or takes the semaphore on its behalf. A pinned waiter is only offered
 * these, or its turn to try (sched/offer.h). */
#pragma once

#include "hooks/hook.h"

#include "sched/offer.h"

#include <limits.h>

enum { LOT_BUCKET_BITS = 13, EVERYONE = INT_MAX };

/* A waiter's flags. */
enum {
    LOT_RETRIES = 1,    /* it looks at its object again, so a needless wake-up does no harm */
    LOT_POLLS = 2,      /* a release may go unseen */
    LOT_RESERVES = 4,   /* those who take the object honour a reservation */
    LOT_SHARES = 8,     /* once it has the object, the next waiter can have it too */
    LOT_COMPETES = 16,  /* it is in cogo_lot_await, which also sets the next two */
    LOT_HAS_TRIED = 32, /* it has been in the queue before, and goes back to its place */
    LOT_STARVING = 64,
    LOT_IS_POLLING = 128,  /* set as it queues up */
    LOT_GIVES_EINTR = 256, /* its caller, which is in a hook, sees to signals and jumps */
};

struct bucket {
    _Alignas(32) _Atomic uint32_t lock;
    _Atomic uint32_t waiters; /* those in a queue, and those between enter and leave */
    void *queues;             /* see sync/address_queues.h */
    /* An address whose starving waiter is on its way. Both are changed under the lock. */
    _Atomic(const void *) reserved;
    _Atomic int64_t reserved_until;
};

extern HIDDEN struct bucket cogo_lot[1 << LOT_BUCKET_BITS];

/* The addresses within an aligned word of 32 bits share a bucket. */
static inline struct bucket *lot_bucket(const void *address)
{
    uint64_t word = (uintptr_t)address >> 2;
    return &cogo_lot[word * UINT64_C(0x9e3779b97f4a7c15) >> (64 - LOT_BUCKET_BITS)];
}

/* An object may have a second queue. A reservation in either holds back the wake-ups of both. */
static inline const void *lot_other_queue(const void *address)
{
    return (const void *)((uintptr_t)address ^ 1);
}

static inline bool lot_may_hold(const void *address)
{
    return unlikely(atomic_load(&lot_bucket(address)->waiters));
}

static inline bool lot_is_reserved(const void *address)
{
    struct bucket *bucket = lot_bucket(address);
    return unlikely(load_relaxed(&bucket->reserved) == address) &&
           clock_now() < load_relaxed(&bucket->reserved_until);
}

/* For a caller that is about to block in libc. A plain thread waits for the reservation to end. */
void cogo_lot_give_way(const void *address);

static inline void lot_give_way(const void *address)
{
    if (unlikely(load_relaxed(&lot_bucket(address)->reserved) == address))
        cogo_lot_give_way(address);
}

/* How a release takes its object for a starving waiter, and how that is undone. */
struct lot_handover {
    bool (*take)(void *object);
    offer_recall *give_back;
};

struct lot_release {
    const void *address;
    int most;
    uint32_t bits;                       /* a futex's bit set, or 0 for any waiter */
    const struct lot_handover *handover; /* or NULL */
};

/* Wakes the oldest waiters, and returns how many. Safe in a signal handler. */
int cogo_lot_release(const struct lot_release *release);
int cogo_lot_wake(const void *address, int most);

static inline int lot_wake(const void *address, int most)
{
    return lot_may_hold(address) ? cogo_lot_wake(address, most) : 0;
}

/* From now on any release may go unseen, so every wait polls. Returns false if that was so before.
 */
bool cogo_lot_distrust_releases(void);
bool cogo_lot_trusts_releases(void);

/* Whether the caller is between the handlers that come before a fork and those that come after. */
bool cogo_is_forking(void);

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

static inline int64_t time_to_moment(struct moment moment)
{
    struct timespec now;
    clock_gettime(moment.clock, &now);
    return moment.ns - timespec_ns(&now);
}

static inline bool moment_has_passed(struct moment moment)
{
    return moment.ns != NEVER && time_to_moment(moment) <= 0;
}

struct lot_wait {
    const void *address;
    enum wait_reason reason;
    struct moment until;
    int flags;
    uint32_t bits; /* of a futex wait; cogo_lot_await keeps the time of its arrival here */
    int64_t began; /* for cogo_lot_await: when the caller began to wait, or 0 for now */

    /* The lot's. Above 0 if the wait ends after so many nanoseconds without a wake-up. */
    int64_t look_again;
    bool polls; /* that is so because a release may go unseen */
};

/* Each enter is followed by one of the next three. */
struct bucket *cogo_lot_enter(const void *address);
void cogo_lot_leave(struct bucket *bucket);
/* Wakes everybody who waits for the address, before anyone else can join them. */
void cogo_lot_release_all(struct bucket *bucket, const void *address);
/* Begins the wait, for cogo_lot_park. `self` is a task in a hook, or a thread's record. */
void cogo_lot_queue(struct bucket *bucket, co_task *self, struct lot_wait *wait);

enum lot_outcome {
    LOT_WOKEN,
    LOT_TIMED_OUT,
    LOT_INTERRUPTED, /* by a signal or pthread_cancel: the caller goes on to cogo_hook_divert */
    LOT_RESERVED,    /* only cogo_lot_await sees these two */
    LOT_HANDED_OVER,
};

enum lot_outcome cogo_lot_park(co_task *self, struct lot_wait *wait);
/* For a signal handler that the park has run, and that will not return to it. */
void cogo_lot_withdraw(co_task *self);

/* Whether a task that shares its thread identity has parked, at either end of the queue. */
bool cogo_lot_has_sharing_task(const void *address);

/* From an attempt: as EBUSY, and the holder's release may go unseen. */
enum { LOT_BUSY_UNSEEN = -EBUSY };

/* Repeats `attempt`, under the bucket's lock, while it gives EBUSY. Returns what else it gives, or
 * ETIMEDOUT. With `polls`, the oldest waiter tries again at intervals, on behalf of the others.
 * Without LOT_GIVES_EINTR, the wait goes on after a signal's handlers. */
int cogo_lot_await(co_task *self, struct lot_wait wait, bool polls, int (*attempt)(void *object),
                   void *object);
