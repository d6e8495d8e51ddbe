#include "io/poll_threads.h"

#include "base/futex.h"
#include "base/internal_fd.h"
#include "base/memory.h"
#include "base/sys.h"
#include "base/thread.h"
#include "io/reactor.h"
#include "offload/inheritance.h"
#include "sched/operations.h"

#include <poll.h>
#include <sys/eventfd.h>

/* Each change makes a thread poll all of its descriptors again, which this keeps cheap. */
enum { MOST_DESCRIPTORS = 128 };

#define IDLE_LIFE SECOND

/* Under the lock, but for the doorbell. */
struct poll_thread {
    struct poll_thread *next;
    struct internal_fd doorbell;
    bool is_ending;
    int count;
    struct descriptor *entries[MOST_DESCRIPTORS];
};

/* It is taken before an entry's lock, and guards each entry's `poll_thread` too. */
static struct thread_lock lock;
static struct poll_thread *threads;
static struct departures departures;

_Atomic bool cogo_events_were_consumed;

static void drop(struct descriptor *entry)
{
    struct poll_thread *thread = entry->poll_thread;
    int slot = 0;
    while (thread->entries[slot] != entry)
        slot++;
    thread->entries[slot] = thread->entries[--thread->count];
    entry->poll_thread = NULL;
}

/* What a thread polls in one go. The doorbell comes last. */
struct round {
    int count;
    struct descriptor *entries[MOST_DESCRIPTORS];
    uint32_t generations[MOST_DESCRIPTORS];
    struct pollfd polled[MOST_DESCRIPTORS + 1];
};

/* Returns false if the thread is to end. */
static bool begin_round(struct poll_thread *thread, struct round *round, bool was_idle)
{
    thread_lock(&lock);
    thread->is_ending |= was_idle && !thread->count;
    bool goes_on = !thread->is_ending;
    round->count = thread->count;
    for (int i = 0; i < thread->count; i++) {
        struct descriptor *entry = round->entries[i] = thread->entries[i];
        bool is_file = load_relaxed(&entry->kind) == KIND_FILE;
        round->generations[i] = descriptor_generation(entry);
        round->polled[i] = (struct pollfd){entry->fd, is_file ? POLLPRI : POLLIN, 0};
    }
    thread_unlock(&lock);
    return goes_on;
}

static void report(struct poll_thread *thread, struct descriptor *entry, uint32_t events)
{
    thread_lock(&lock);
    if (entry->poll_thread == thread)
        drop(entry);
    thread_unlock(&lock);
    struct poll_batch batch;
    batch.count = 1;
    batch.events[0] = (struct poll_event){entry->fd, events};
    cogo_descriptor_events.dispatch(&batch);
}

static void end_round(struct poll_thread *thread, const struct round *round, bool has_failed)
{
    for (int i = 0; i < round->count; i++) {
        struct descriptor *entry = round->entries[i];
        int events = round->polled[i].revents;
        if (events & POLLPRI && descriptor_generation(entry) == round->generations[i]) {
            /* The edge that is counted next publishes these. */
            store_relaxed(&cogo_events_were_consumed, true);
            store_relaxed(&entry->consumed_events, (uint8_t)(events & (POLLPRI | POLLERR)));
        }
        if (events || has_failed)
            report(thread, entry, has_failed || events & POLLNVAL ? POLLERR : (uint32_t)events);
    }
}

static void depart(struct poll_thread *thread)
{
    thread_lock(&lock);
    struct poll_thread **link = &threads;
    while (*link != thread)
        link = &(*link)->next;
    *link = thread->next;
    cogo_internal_fd_close(&thread->doorbell);
    struct departure before = cogo_departure_begin(&departures, true);
    thread_unlock(&lock);
    cogo_free(thread);
    cogo_departure_end(before);
}

static void *poll_main(void *arg)
{
    struct poll_thread *thread = arg;
    cogo_thread_name("cogo-poll");
    cogo_unbind_thread();
    struct round round;
    for (long ready = 1; begin_round(thread, &round, !ready);) {
        struct timespec life = to_timespec(IDLE_LIFE);
        struct held_number doorbell = internal_fd_hold(&thread->doorbell);
        round.polled[round.count] = (struct pollfd){doorbell.fd, POLLIN, 0};
        ready = sys(SYS_ppoll, round.polled, round.count + 1, round.count ? NULL : &life, NULL);
        internal_fd_release(&thread->doorbell, doorbell);
        uint64_t rings;
        cogo_internal_fd_read(&thread->doorbell, &rings, sizeof rings);
        end_round(thread, &round, ready < 0 && ready != -EINTR);
    }
    depart(thread);
    return NULL;
}

static int start_thread(void)
{
    struct poll_thread *thread = cogo_alloc_aligned(sizeof *thread);
    if (!thread)
        return -ENOMEM;
    int error = cogo_internal_fd_open(
        &thread->doorbell, sys(SYS_eventfd2, 0, EFD_CLOEXEC | EFD_NONBLOCK), &thread->doorbell);
    pthread_t id;
    if (!error)
        error = cogo_offload_thread_start(&id, poll_main, thread);
    if (error) {
        cogo_internal_fd_close(&thread->doorbell);
        cogo_free(thread);
        return -ENOMEM;
    }
    thread->next = threads;
    threads = thread;
    return 0;
}

static int add(struct descriptor *entry)
{
    struct poll_thread *thread = threads;
    while (thread && (thread->is_ending || thread->count == MOST_DESCRIPTORS))
        thread = thread->next;
    int error = thread ? 0 : start_thread();
    if (error)
        return error;
    thread = entry->poll_thread = thread ? thread : threads;
    thread->entries[thread->count++] = entry;
    return 0;
}

int cogo_poll_threads_update(struct descriptor *entry)
{
    /* The caller may be in the middle of a wait, and malloc may take a mutex. */
    switching_disable();
    thread_lock(&lock);
    spin_lock(&entry->lock);
    bool is_wanted = entry->needs_poll_thread && descriptor_has_waiters(entry);
    spin_unlock(&entry->lock);
    int error = is_wanted && !entry->poll_thread ? add(entry) : 0;
    /* Even if it has the entry already, the thread may be asleep on the number's last file. */
    if (entry->poll_thread)
        cogo_internal_fd_ring(&entry->poll_thread->doorbell);
    if (entry->poll_thread && !is_wanted)
        drop(entry);
    thread_unlock(&lock);
    switching_enable();
    return error;
}

bool cogo_poll_threads_take_over(struct descriptor *entry)
{
    struct task_list claimed = {0};
    spin_lock(&entry->lock);
    bool was_nested = entry->reactor != NULL;
    cogo_reactor_unregister(entry);
    entry->needs_poll_thread = true;
    descriptor_claim_all(entry, &claimed);
    spin_unlock(&entry->lock);
    cogo_wait_wake_all(claimed);
    return was_nested;
}

int cogo_consumed_events_take(int fd)
{
    struct descriptor *entry = fd < 0 ? NULL : cogo_descriptor_find(fd);
    return entry && load_relaxed(&entry->consumed_events)
               ? atomic_exchange_explicit(&entry->consumed_events, 0, memory_order_relaxed)
               : 0;
}

/* A thread that still has descriptors is serving libco coroutines, which outlive the runtime. */
void cogo_poll_threads_stop(void)
{
    unsigned attempts = 0;
    for (bool any = true; any; cogo_backoff(&attempts)) {
        any = false;
        thread_lock(&lock);
        for (struct poll_thread *thread = threads; thread; thread = thread->next) {
            if (!thread->count && !thread->is_ending)
                cogo_internal_fd_ring(&thread->doorbell);
            any |= thread->is_ending = !thread->count;
        }
        thread_unlock(&lock);
    }
    cogo_departures_join(&departures);
}

void cogo_poll_threads_forget(void)
{
    for (struct poll_thread *thread = threads; thread; thread = thread->next)
        cogo_internal_fd_close(&thread->doorbell);
    lock = (struct thread_lock){0};
    departures = (struct departures){0};
    threads = NULL;
}
