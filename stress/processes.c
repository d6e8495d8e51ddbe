/* Signals arrive and children end while the waits for them time out and are cancelled. Each signal
 * must be taken once and each child reaped once. A subscription is closed as soon as its wait has
 * returned, while the handler may still be running on another thread. */
#include "stress.h"

#include <signal.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

enum { LANES = 4, SIGNALS = 20 };

struct event {
    co_signals *signals; /* or else a child */
    pid_t pid;
    int number;
    uint64_t random;
};

/* Each lane has a signal to itself. */
static atomic_int lanes_begun;

/* Returns the signal's number, the child's exit status, or an error. */
static int await_once(struct event *event, co_deadline deadline)
{
    if (event->signals)
        return co_signals_wait(event->signals, deadline);
    int status;
    int error = co_child_wait(event->pid, &status, deadline);
    return error ? error : WEXITSTATUS(status);
}

static void *await_event(void *arg)
{
    struct event *event = arg;
    return AS_POINTER(await_once(event, random_deadline(&event->random)));
}

static void take(struct event *event, uint64_t *random)
{
    intptr_t result;
    do {
        if (random_below(random, 2)) {
            result = AS_NUMBER(await_event(event));
            continue;
        }
        co_task *waiter = stress_spawn(random, await_event, event);
        random_pause(random);
        if (random_below(random, 2))
            co_cancel(waiter);
        result = stress_join(waiter);
    } while (result == -ETIMEDOUT || result == -ECANCELED);
    CHECK_EQUAL(result, event->number);
    CHECK_EQUAL(await_once(event, CO_NOWAIT), event->signals ? -ETIMEDOUT : -ECHILD);
}

/* To the process, or to the thread that this runs on. */
static void *send_signal(void *seed)
{
    uint64_t random = (uint64_t)AS_NUMBER(seed);
    int number = (int)(random % NSIG);
    random_pause(&random);
    CHECK_EQUAL(random_below(&random, 2) ? kill(getpid(), number) : raise(number), 0);
    return NULL;
}

static void start_child(struct event *event)
{
    char command[32];
    snprintf(command, sizeof command, "exit %d", event->number);
    char *arguments[] = {"sh", "-c", command, NULL};
    CHECK_EQUAL(posix_spawn(&event->pid, "/bin/sh", NULL, NULL, arguments, environ), 0);
}

static void *run_lane(void *seed)
{
    uint64_t random = (uint64_t)AS_NUMBER(seed);
    struct event *event = malloc(sizeof *event);
    *event = (struct event){.number = SIGRTMIN + lanes_begun++, .random = random + 1};
    for (int i = 0; i < SIGNALS; i++) {
        CHECK_EQUAL(co_signals_open(&event->signals, &event->number, 1), 0);
        uint64_t order = random_below(&random, 1 << 20) * NSIG + (uint64_t)event->number;
        co_task *sender = stress_spawn(&random, send_signal, AS_POINTER(order));
        take(event, &random);
        co_signals_close(event->signals);
        stress_join(sender);
    }
    event->signals = NULL;
    start_child(event);
    take(event, &random);
    free(event);
    return NULL;
}

void stress_round(uint64_t *random)
{
    lanes_begun = 0;
    stress_lanes(random, LANES, run_lane);
}
