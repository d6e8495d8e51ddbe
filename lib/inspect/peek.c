#include "inspect/peek.h"

#include "base/sys.h"

#include <sys/uio.h>

/* The thread's id serves even after the main thread has ended, when the process's does not. */
static THREAD_LOCAL struct {
    long id;
    uint8_t epoch;
} this_thread;

size_t cogo_peek(void *copy, uintptr_t address, size_t size)
{
    if (!this_thread.id || this_thread.epoch != cogo_fork_epoch) {
        this_thread.id = sys(SYS_gettid);
        this_thread.epoch = cogo_fork_epoch;
    }
    struct iovec to = {copy, size};
    struct iovec from = {(void *)address, size};
    long got = sys(SYS_process_vm_readv, this_thread.id, &to, 1, &from, 1, 0);
    return got > 0 ? (size_t)got : 0;
}

UNCHECKED void cogo_glance(void *copy, const void *original, size_t size)
{
    typedef uintptr_t word __attribute__((may_alias));
    for (size_t i = 0; i < size / sizeof(word); i++)
        ((word *)copy)[i] = ((const volatile word *)original)[i];
}
