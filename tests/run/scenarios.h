/* Programs for threads, each run in a process of its own. */
#pragma once

#include "check.h"

#include <errno.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

void add_scenario(const char *name, void (*run)(void));

#define SCENARIO(name)                                        \
    static void name(void);                                   \
    __attribute__((constructor)) static void add_##name(void) \
    {                                                         \
        add_scenario(#name, name);                            \
    }                                                         \
    static void name(void)

/* Whether threads are meant to be tasks in this run, and whether the caller is one. */
extern bool expects_tasks;
bool is_task(void);
int kernel_threads(void);

pthread_t start(void *(*function)(void *), void *argument);
intptr_t finish(pthread_t thread);
/* Returns the child's status. */
int await_child(pid_t child);

void handle(int number, void (*handler)(int), int flags);
void change_mask(int how, int number);
bool is_blocked(int number);
void await_flag(const _Atomic int *flag);
