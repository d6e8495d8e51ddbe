/* The kinds of wait whose cost is measured in crowds. */
#ifndef BENCH_WAITS_H
#define BENCH_WAITS_H

#include "../cogo/workloads.h"

#include <pthread.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <stdio.h>

struct object {
    int waiters;
    int signals;      /* for a condition: those that no waiter has taken yet */
    int writing_end;  /* for a stream on a pipe */
    pthread_t thread; /* that ends when the semaphore is posted */

    union {
        co_mutex mutex;
        co_rwlock rwlock;
        co_semaphore semaphore;
        co_waitgroup group;
        co_once once;
        co_chan *chan;
        co_timer *timer;
        co_task *task;
        co_cond cond;
        co_pool *pool;
        co_rate *rate;
        co_scope *scope;
        co_signals *subscription;
        pid_t child;
        pthread_mutex_t libc_mutex;
        pthread_rwlock_t libc_rwlock;
        pthread_cond_t libc_cond;
        pthread_barrier_t barrier;
        pthread_spinlock_t spinlock;
        pthread_once_t libc_once;
        sem_t libc_semaphore;
        atomic_int word;
        FILE *stream;
        int fd, ends[2];
    };
};

typedef void step(struct object *object);

struct kind {
    const char *name;
    step *prepare; /* a zeroed object, so that a wait on it parks; or NULL */
    step *wait;
    step *release; /* ends one wait, or leads to the end of all */
    bool ends_one;
    step *discard;   /* or NULL */
    int descriptors; /* for each object */
};

/* Each ends with a zeroed entry. */
extern const struct kind native_kinds[], native_outside_kinds[];
extern const struct kind hooked_kinds[], hooked_outside_kinds[];

/* Before any thread is started. */
void prepare_signals(void);

/* For calls that return 0 or a positive error. */
#define OK(call) must(-(long)(call), #call)

/* An initialiser that waits to be ended, and what starts and ends a task that runs it. */
void initialise_slowly(void);
void start_initialiser(co_fn fn, struct object *object);
void end_initialiser(struct object *object);

step open_semaphore, post;
step open_counter, count_up, open_listener, connect_to, close_descriptor;

/* A pipe that is full with one page. */
enum { PAGE = 4096 };
extern char page[PAGE];
step open_full_pipe, read_page, close_ends;

#endif
