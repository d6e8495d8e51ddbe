/* What every cogo header needs: linkage, and an errno that follows a task between threads. */
#ifndef COGO_BASE_H
#define COGO_BASE_H

#include <errno.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Calls skip the lazy binder, which costs a jump each time and kilobytes of stack the first. */
#if defined(__clang__)
#define COGO_VISIBLE __attribute__((visibility("default")))
#else
#define COGO_VISIBLE __attribute__((visibility("default"), noplt))
#endif

#ifdef __cplusplus
#define CO_API extern "C" COGO_VISIBLE
#else
#define CO_API extern COGO_VISIBLE
#endif

/* glibc declares __errno_location const, so a compiler would keep one thread's address across a
 * call that moves the task to another. Hiding which function is called prevents that. */
static inline int *cogo_errno_location(void)
{
    int *(*locate)(void) = __errno_location;
    __asm__ __volatile__("" : "+r"(locate));
    return locate();
}

#undef errno
#define errno (*cogo_errno_location())

struct cogo_waiter;

#endif
