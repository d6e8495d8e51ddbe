/* An allocator that yields and sleeps inside itself, as one does that spins on a lock. */
#include <sched.h>
#include <stdbool.h>
#include <stdlib.h>
#include <unistd.h>

void *__libc_malloc(size_t size);

const bool malloc_yields = true;

void *malloc(size_t size)
{
    static __thread volatile bool inside __attribute__((tls_model("initial-exec")));
    if (inside)
        abort();
    inside = true;
    sched_yield();
    usleep(1);
    inside = false;
    return __libc_malloc(size);
}
