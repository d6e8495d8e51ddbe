/* What the scenarios about locks and threads share. */
#pragma once

#include "../harness.h"

#include <sys/mman.h>

/* A pointer, as the calls want one. Valid until the end of the caller's block. */
#define IN_MS(clock, ms) (&(struct timespec[]){time_in(clock, ms)}[0])
#define BAD_TIME (&(struct timespec){.tv_nsec = 1000000000})

static inline struct timespec time_in(clockid_t clock, int ms)
{
    struct timespec time;
    CHECK(clock_gettime(clock, &time) == 0);
    long long ns = time.tv_nsec + ms * 1000000LL;
    return (struct timespec){time.tv_sec + ns / 1000000000, ns % 1000000000};
}

enum { SHORT_MS = 5, LONG_MS = 60000 };

/* Checks that a call with a timeout of SHORT_MS reports it, and not early. */
#define CHECK_TIMES_OUT(condition)                  \
    do {                                            \
        double began = now_ms();                    \
        CHECK(condition);                           \
        CHECK(now_ms() - began >= SHORT_MS * 0.99); \
    } while (0)

/* Zeroed, and shared with children. */
static inline void *shared_memory(size_t size)
{
    void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    CHECK(memory != MAP_FAILED);
    return memory;
}

/* Runs `fn` in `tasks` tasks and two plain threads at once, and waits for them. */
static inline void run_mixed(int tasks, task_fn fn)
{
    pthread_t threads[2];
    for (int i = 0; i < 2; i++)
        threads[i] = soon_on_thread(fn, AS_ARG(tasks + i));
    run_many(tasks, fn);
    for (int i = 0; i < 2; i++)
        CHECK(pthread_join(threads[i], NULL) == 0);
}
