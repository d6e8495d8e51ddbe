/* Scenarios in which tasks wait in hooks, each on a thread identity of its own. */
#include "subject.h"

#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <unistd.h>

enum { WORKING_TASKS = 8, TURNS = 10 };

_Thread_local volatile int request = -1;
static void (*set_module_local)(int value);
static int silent_pipe[2];

static __attribute__((noinline)) void read_request(void)
{
    char byte;
    CHECK_EQUAL(read(silent_pipe[0], &byte, 1), 1);
}

static void *reading_task(void *number)
{
    request = (int)AS_NUMBER(number);
    set_module_local(100 * request);
    errno = 10 * request;
    read_request();
    __asm__ volatile("" ::: "memory");
    return NULL;
}

static __attribute__((noinline)) void trap(void)
{
    __builtin_trap();
}

static void *trapping_task(void *unused)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    CHECK_EQUAL(pthread_mutex_lock(&lock), 0);
    request = 3;
    CHECK_EQUAL(usleep(1000), 0);
    trap();
    return unused;
}

void trap_among_hooks(void)
{
    void *module = dlopen(getenv("LOCALS_MODULE"), RTLD_NOW);
    CHECK(module && (set_module_local = (void (*)(int))dlsym(module, "set_module_local")));
    CHECK_EQUAL(pipe(silent_pipe), 0);
    spawn_named("first", reading_task, AS_POINTER(1));
    spawn_named("second", reading_task, AS_POINTER(2));
    await_waiting(2);
    /* A reader may wake once, on a timer, to check its descriptor. */
    for (co_stats stats; !co_stats_read(CO_ALL_WORKERS, &stats) && stats.timers;)
        co_sleep(CO_MS(10));
    await_waiting(2);
    co_join(spawn_named("trapping", trapping_task, NULL), NULL, CO_FOREVER);
}

static __attribute__((noinline)) void compute(void)
{
    for (volatile int i = 0; i < 300000; i++)
        continue;
}

static void *working_task(void *mixed)
{
    for (int i = 0; i < TURNS; i++) {
        int mine = request = (int)co_task_id(co_self());
        char *volatile block = malloc(100);
        CHECK_EQUAL(usleep(100), 0);
        *(volatile bool *)mixed |= request != mine;
        free(block);
        compute();
    }
    return NULL;
}

void work_between_hooks(void)
{
    static bool mixed[WORKING_TASKS];
    co_task *tasks[WORKING_TASKS];
    for (int i = 0; i < WORKING_TASKS; i++)
        tasks[i] = spawn_named(NULL, working_task, &mixed[i]);
    bool any = false;
    for (int i = 0; i < WORKING_TASKS; i++) {
        CHECK_EQUAL(co_join(tasks[i], NULL, CO_FOREVER), 0);
        any |= mixed[i];
    }
    co_stats stats;
    CHECK_EQUAL(co_stats_read(CO_ALL_WORKERS, &stats), 0);
    CHECK_EQUAL(co_stop(CO_FOREVER), 0);
    puts(!stats.identities_made ? "no identities" : any ? "mixed up" : "kept apart");
}
