/* The runtime's own threads and descriptors. */
#pragma once

#include "base/futex.h"

#include <pthread.h>
#include <stdbool.h>

/* Starts a thread with every signal blocked. Returns 0 or a negative errno value. */
int cogo_thread_start(pthread_t *thread, void *(*main)(void *), void *arg);

/* The same, with a stack of `size` bytes. 0 gives libc's default. */
int cogo_thread_start_with_stack(pthread_t *thread, void *(*main)(void *), void *arg, size_t size);

/* Threads that end by themselves. Each joins the one that ended before it, so that nobody else has
 * to wait for their destructors, and at most one is left unjoined. Valid when zeroed. */
struct departures {
    struct thread_lock lock;

    struct departure {
        bool exists;
        bool has_children; /* the caller, which nobody joins and which joins nobody */
        pthread_t thread;
    } last;
};

/* For a thread that is about to end. It passes the result to the second call, as its last act.
 * `unawaited` says that the process may well exit without a call of cogo_departures_join. Such a
 * thread stays in the second call for as long as it has children. */
struct departure cogo_departure_begin(struct departures *departures, bool unawaited);
void cogo_departure_end(struct departure before);
/* Returns once all threads have ended that have begun to depart. */
void cogo_departures_join(struct departures *departures);

/* The kernel's clock for the processor time of a thread of this process. It is the number that
 * pthread_getcpuclockid makes, for a thread that is known only by its id. */
static inline int thread_cpu_clock(int thread_id)
{
    enum { OF_ONE_THREAD = 4, SCHEDULED_TIME = 2 };
    return (int)(~(unsigned)thread_id << 3) | OF_ONE_THREAD | SCHEDULED_TIME;
}

/* The CPU time of the thread with this kernel id, or 0 if it cannot be read. */
int64_t cogo_thread_cpu_time(int thread);

enum thread_state { THREAD_STATE_UNKNOWN, THREAD_IS_RUNNABLE, THREAD_SLEEPS };

struct internal_fd;

/* Opens the file that tells a thread's state, if it can. See text_file.h. */
void cogo_thread_state_open(struct internal_fd *file, pthread_t thread);
/* Unless that file is open, this takes a descriptor for a moment. */
enum thread_state cogo_thread_state(struct internal_fd *kept, int thread);

/* Names the calling thread, for top and debuggers. */
void cogo_thread_name(const char *name);

/* Whether the calling thread has started a process that has not been reaped. Such a thread must not
 * end, as the child may have asked for a signal at its parent's death (PR_SET_PDEATHSIG). */
bool cogo_thread_has_children(void);

/* Takes the result of a system call that made a close-on-exec descriptor, and moves it off the
 * numbers 0 to 2, which a daemon may have closed and may yet reopen. Errors pass through. */
int cogo_move_off_stdio(long fd);
/* That also moves a descriptor up to this number, if there is room. It is set before a start. */
extern __attribute__((visibility("hidden"))) int cogo_lowest_own_descriptor;
