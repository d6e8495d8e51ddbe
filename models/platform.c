/* What the checked code gets in place of the kernel, the clock and the allocator. */
#include "explorer.h"

#include "arch/thread_pointer.h"
#include "base/memory.h"
#include "base/sys.h"

#include <limits.h>

long (*model_kernel)(long number, long a, long b, long c);
bool model_has_begun, model_lacks_membarrier;
long model_nanoseconds;

long arch_syscall(long number, long a, long b, long c, long d, long e, long f)
{
    (void)d, (void)e, (void)f;
    if (!model_has_begun)
        return -ENOSYS;
    if (number == SYS_membarrier) {
        if (model_lacks_membarrier)
            return -ENOSYS;
        model_fence_all();
        return 0;
    }
    if (!model_kernel)
        model_give_up("a system call has no stand-in");
    return model_kernel(number, a, b, c);
}

/* Time stands still, unless the check moves it. */
int clock_gettime(clockid_t clock, struct timespec *now)
{
    (void)clock;
    *now = (struct timespec){1, model_nanoseconds};
    return 0;
}

/* A loop with a bound gives up after its first attempt; a later one is a first one delayed. */
void cogo_backoff(unsigned *attempts)
{
    *attempts = INT_MAX;
    model_spin();
}

void *cogo_alloc(size_t size)
{
    static uint64_t arena[64];
    static size_t used;
    void *memory = &arena[used];
    used += (size + sizeof *arena - 1) / sizeof *arena;
    if (used > ARRAY_LENGTH(arena))
        model_give_up("the arena is full");
    return memory;
}

void *cogo_alloc_apart(size_t size)
{
    return cogo_alloc(size);
}

void cogo_fatal(const co_task *task, const char *cause)
{
    (void)task;
    model_fail(cause);
}

__attribute__((weak)) char *thread_pointer_get(void)
{
    return NULL;
}

__attribute__((weak)) void thread_pointer_set(const char *pointer, bool by_instruction)
{
    (void)pointer, (void)by_instruction;
    model_give_up("the thread pointer has no stand-in");
}
