/* An allocator that is linked into the program, and that waits and wakes inside itself as tcmalloc
 * does when its lock is contended. The hooks that it calls must not call it back, however many
 * timers and ready tasks the worker has. */
#include "check.h"

#include <cogo.h>

#include <linux/futex.h>
#include <sched.h>
#include <stdatomic.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { TASKS = 2000 };

void *__libc_malloc(size_t size);
void *__libc_realloc(void *block, size_t size);

static _Thread_local volatile bool inside;
static _Atomic uint32_t is_open;
static atomic_int arrived;

void *malloc(size_t size)
{
    if (inside)
        abort();
    return __libc_malloc(size);
}

void *realloc(void *block, size_t size)
{
    if (inside)
        abort();
    return __libc_realloc(block, size);
}

/* Each task spawns the next, so that the worker's deque is still small when the last wakes all. */
static void *wait_inside(void *group)
{
    int number = ++arrived;
    if (number < TASKS)
        CHECK(!co_go(wait_inside, group));
    inside = true;
    if (number == TASKS) {
        is_open = true;
        syscall(SYS_futex, &is_open, FUTEX_WAKE_PRIVATE, TASKS);
    }
    while (!is_open)
        syscall(SYS_futex, &is_open, FUTEX_WAIT_PRIVATE, false, &(struct timespec){.tv_sec = 60});
    sched_yield();
    usleep(1);
    inside = false;
    co_waitgroup_done(group);
    return NULL;
}

int main(void)
{
    static co_waitgroup group;
    CHECK(!co_start(&(co_config){.workers = 1}));
    co_waitgroup_add(&group, TASKS);
    CHECK(!co_go(wait_inside, &group));
    CHECK(!co_waitgroup_wait(&group, CO_FOREVER));
    return 0;
}
