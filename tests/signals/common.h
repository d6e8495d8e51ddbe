/* What the tests of signals share. Each test is a process of its own. */
#pragma once

#include "support.h"

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <unistd.h>

static inline void handle(int number, void (*handler)(int), int flags)
{
    CHECK(!sigaction(number, &(struct sigaction){.sa_handler = handler, .sa_flags = flags}, NULL));
}

static inline sigset_t only(int number)
{
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, number);
    return set;
}

static inline void change_mask(int how, int number)
{
    sigset_t set = only(number);
    CHECK(!pthread_sigmask(how, &set, NULL));
}

static inline bool is_blocked(int number)
{
    sigset_t set;
    CHECK(!pthread_sigmask(SIG_BLOCK, NULL, &set));
    return sigismember(&set, number);
}

/* Whether tasks can have thread identities of their own in this build. */
static inline bool identities_work(void)
{
#if defined(COGO_UCONTEXT) || defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
    return false;
#else
    return true;
#endif
}

/* Runs `body` on the main thread with 1, 2 and 8 workers, which admit SIGUSR1 or else block it. The
 * main thread always blocks it. */
static inline void with_each_runtime(void (*body)(void), bool workers_block)
{
    if (!identities_work())
        cr_skip_test("tasks have no thread identities here");
    static const int counts[] = {1, 2, 8};
    for (int i = 0; i < 3; i++) {
        change_mask(workers_block ? SIG_BLOCK : SIG_UNBLOCK, SIGUSR1);
        start_runtime(counts[i], 0);
        change_mask(SIG_BLOCK, SIGUSR1);
        body();
        stop_runtime();
    }
}

#define SIGNAL_TEST(suite, name, workers_block)        \
    static void name##_body(void);                     \
    Test(suite, name)                                  \
    {                                                  \
        with_each_runtime(name##_body, workers_block); \
    }                                                  \
    static void name##_body(void)
