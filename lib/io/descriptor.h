/* What the runtime knows of each descriptor number: its waiters, its reactor and its kind.
 *
 * An entry belongs to a number for the life of the process; the table that leads to it is read
 * under RCU and replaced as it grows. A generation tells the successive files behind a number
 * apart. A call takes the generation when it begins, and makes each system call between
 * descriptor_enter and descriptor_leave. Closing advances the generation, wakes the waiters, and
 * waits out the system calls in flight, so that none of them can reach the number's next file. */
#pragma once

#include "sync/grouped_queue.h"

enum descriptor_kind {
    KIND_UNKNOWN, /* tried as a socket first */
    KIND_SOCKET,
    KIND_TCP,
    KIND_STREAM, /* a pipe, terminal, eventfd or the like: it can be polled */
    KIND_FILE,   /* always ready, but may wait for the disk */
};

/* Which KIND_STREAM. */
enum device { DEVICE_OTHER, DEVICE_PIPE, DEVICE_TERMINAL, DEVICE_PTY_SLAVE, DEVICE_PTY_MASTER };

enum direction { READING, WRITING };

#define USE_CLOSING (UINT64_C(1) << 31)
#define USE_GENERATION (UINT64_C(1) << 32)

struct descriptor {
    int fd;
    _Atomic uint64_t use; /* the generation, USE_CLOSING, and the system calls in flight */

    /* Hints, forgotten with each generation. */
    _Atomic uint8_t kind;
    _Atomic uint8_t device;
    _Atomic bool lacks_nowait[2]; /* by direction: RWF_NOWAIT is refused */
    _Atomic bool eventful;        /* has hung up, failed or had urgent data */
    _Atomic uint64_t drained_at;  /* edges[READING] + 1 when a read last emptied a TCP socket */
    struct spinlock turns[2];     /* by direction: held from a poll to the call that relies on it */

    struct spinlock lock; /* guards the rest */
    uint8_t strays;       /* waits in a row on a worker other than the reactor's */
    uint32_t interest;
    struct reactor *reactor;   /* where it is registered, or NULL */
    _Atomic uint64_t edges[2]; /* events so far, by direction; anyone may glance */
    /* The flags of either kind of waiter hold the epoll events that it wants. */
    struct cogo_waiter *waiters;           /* an event wakes all of these */
    struct cogo_waiter *exclusive_waiters; /* and one in each group of these */
    bool needs_poll_thread;                /* in place of a reactor */

    /* For the hooks: see hooks/call.c. */
    bool has_one_number; /* a TCP socket that was seen being made, and has not been duplicated */
    uint32_t mode_changes;
    _Atomic int64_t timeouts[2]; /* by direction; 0 if unknown; anyone may glance */
    /* For hooks/breaking.c, and forgotten with each generation. */
    _Atomic bool written;          /* a hook has begun to write to it */
    _Atomic uint32_t broken_inode; /* stands for the file that has been broken, or is 0 */

    /* What a transfer needs ends here, within two cache lines. */

    /* For io/poll_threads.c and hooks/epolls.c. */
    _Atomic uint8_t consumed_events;
    _Atomic bool cannot_be_polled;
    struct poll_thread *poll_thread;

    struct descriptor *older; /* in the list of all entries */
};

/* Set by the hooks if they see the program's descriptors come and go. */
extern HIDDEN _Atomic bool cogo_descriptors_are_tracked;
/* No number from this one on has an entry. */
extern HIDDEN _Atomic size_t cogo_descriptors_end;

static inline bool descriptors_are_in_use(void)
{
    return load_relaxed(&cogo_descriptors_end);
}

/* NULL if the number has no entry yet. */
struct descriptor *cogo_descriptor_find(int fd);
/* Finds or makes the entry. Returns 0, -EBADF or -ENOMEM. */
int cogo_descriptor_get(int fd, struct descriptor **entry);
/* Calls `visit` on every entry. It takes no lock. */
void cogo_descriptors_visit(void (*visit)(struct descriptor *entry, void *arg), void *arg);

/* Freeing the tables that growth has replaced takes two steps. The first is made while there are no
 * workers. The second waits for liburcu's readers, so its caller must hold no lock. */
struct descriptor_table *cogo_descriptor_tables_detach(void);
void cogo_descriptor_tables_free(struct descriptor_table *replaced);

/* After a fork, in the parent. The child shares the descriptors' modes, and is most likely to
 * change one as it starts. */
void cogo_descriptors_share(void);
/* In a child of fork, which starts with an empty table. */
void cogo_descriptors_forget(void);

/* These three are called under the entry's lock. */
static inline bool descriptor_has_waiters(const struct descriptor *entry)
{
    return entry->waiters || entry->exclusive_waiters;
}

static inline void descriptor_claim_all(struct descriptor *entry, struct task_list *claimed)
{
    waitq_claim_all(&entry->waiters, claimed);
    groupq_claim_all(&entry->exclusive_waiters, claimed);
}

static inline void descriptor_forget_mode(struct descriptor *entry)
{
    store_relaxed(&entry->timeouts[READING], 0);
    store_relaxed(&entry->timeouts[WRITING], 0);
    entry->mode_changes++;
}

static inline uint32_t descriptor_generation(struct descriptor *entry)
{
    return (uint32_t)(load_relaxed(&entry->use) / USE_GENERATION);
}

/* The generation for a call that begins now. A close under way is waited for, since the number may
 * already be another file's. */
static inline uint32_t descriptor_begin_call(struct descriptor *entry)
{
    for (unsigned attempts = 0;; cogo_backoff(&attempts)) {
        /* Acquire: pairs with the release in cogo_descriptor_end_close. */
        uint64_t use = atomic_load_explicit(&entry->use, memory_order_acquire);
        if (likely(!(use & USE_CLOSING)))
            return (uint32_t)(use / USE_GENERATION);
    }
}

static inline void descriptor_leave(struct descriptor *entry)
{
    /* Release: pairs with the closer's load of the count. */
    atomic_fetch_sub_explicit(&entry->use, 1, memory_order_release);
}

/* Returns false if the file has been closed. Nobody switches tasks before descriptor_leave. */
static inline bool descriptor_enter(struct descriptor *entry, uint32_t generation)
{
    chaos_point();
    /* Acquire: keeps the system call after it. Being on one word orders it against the closer. */
    uint64_t use = atomic_fetch_add_explicit(&entry->use, 1, memory_order_acquire);
    if (likely(use / USE_GENERATION == generation))
        return true;
    descriptor_leave(entry);
    return false;
}
