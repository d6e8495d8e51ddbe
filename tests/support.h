/* What the Criterion tests share. */
#pragma once

#include "check.h"

#include <cogo.h>

#include <criterion/criterion.h>
#include <netinet/in.h>
#include <stdatomic.h>

/* Runs `body` with 1, 2 and 8 workers, as a private task, a shared-stack task and a plain thread,
 * each time in a fresh runtime without spares. What it shares with other tasks must be static or
 * on the heap, and set up anew each time. */
void run_everywhere(void (*body)(void));
/* The same, but only as tasks. */
void run_in_tasks(void (*body)(void));
/* Once, as a private task on the only worker, where the order of tasks is certain. */
void run_on_one_worker(void (*body)(void));

#define TEST_WITH(runner, suite, name)       \
    static void suite##_##name##_body(void); \
    Test(suite, name)                        \
    {                                        \
        runner(suite##_##name##_body);       \
    }                                        \
    static void suite##_##name##_body(void)

#define TEST_EVERYWHERE(suite, name) TEST_WITH(run_everywhere, suite, name)
#define TEST_IN_TASKS(suite, name) TEST_WITH(run_in_tasks, suite, name)
#define TEST_ON_ONE_WORKER(suite, name) TEST_WITH(run_on_one_worker, suite, name)

void start_runtime(int workers, int spares);
void stop_runtime(void);

/* On the kind of stack that the runner is trying. */
co_task *spawn(co_fn fn, void *arg);
co_task *spawn_with(const co_attr *attr, co_fn fn, void *arg);
intptr_t join(co_task *task);
/* Returns once the task is in a wait. */
void await_parked(co_task *task);

/* Runs `body` in a child process. Checks that it dies by `signal` (0: that it exits with 0), and
 * returns its standard error, which lasts until the next call. */
const char *run_in_child(void (*body)(void), int signal);

int tcp_listener(struct sockaddr_in *address);
void tcp_pair(int fds[2]);
void unix_pair(int fds[2]);
/* The entries of a directory such as /proc/self/fd. */
int count_entries(const char *path);
