/* What the hooks rely on in glibc's locks, beyond their documented functions. As the library is
 * loaded, layouts.c tries each of these on objects of its own, and aborts if one does not hold. */
#pragma once

#include "hooks/hook.h"

#include <linux/futex.h>
#include <pthread.h>

/* The bits of a mutex's __kind. glibc sets KIND_SHARED with KIND_ROBUST. */
enum {
    KIND_TYPE = 3,
    KIND_ROBUST = 16,
    KIND_INHERITS_PRIORITY = 32,
    KIND_PROTECTS_PRIORITY = 64,
    KIND_SHARED = 128,
};

static inline int kind_of(const pthread_mutex_t *mutex)
{
    return __atomic_load_n(&mutex->__data.__kind, __ATOMIC_RELAXED);
}

/* The neighbour that a link of the robust list leads to. Links point at `__next`, and bit 0 is a
 * flag. */
static inline __pthread_list_t *robust_neighbour(const __pthread_list_t *link)
{
    return (__pthread_list_t *)(((uintptr_t)link & ~(uintptr_t)1) -
                                offsetof(__pthread_list_t, __next));
}

/* The thread that holds a robust mutex, or 0. `__owner` does not say so while it is inconsistent.
 */
static inline pid_t robust_holder(const pthread_mutex_t *mutex)
{
    return __atomic_load_n(&mutex->__data.__lock, __ATOMIC_RELAXED) & FUTEX_TID_MASK;
}

/* The word before the list, where only a mutex that is not robust counts its spins. */
static inline _Atomic uint32_t *robust_tag(pthread_mutex_t *mutex)
{
    _Static_assert(offsetof(pthread_mutex_t, __data.__spins) + sizeof(uint32_t) ==
                       offsetof(pthread_mutex_t, __data.__list),
                   "the tag lies between the kind and the list");
    return (_Atomic uint32_t *)((char *)mutex + offsetof(pthread_mutex_t, __data.__spins));
}

/* Two words of a read-write lock's padding: the id of the task that writes, and how many wait to.
 */
#define WRITING_TASK(lock) ((_Atomic unsigned long *)&(lock)->__data.__pad2)
#define WAITING_WRITERS(lock) ((_Atomic unsigned *)&(lock)->__data.__pad3)

/* At the end of a barrier, which glibc leaves unused. */
struct __attribute__((may_alias)) meeting {
    unsigned expected; /* 0 if the barrier is left to libc */
    unsigned arrived;  /* under the bucket's lock */
    unsigned seal;     /* shows that the hook made the barrier, and not libc alone */
};

static inline struct meeting *meeting_of(pthread_barrier_t *barrier)
{
    return (struct meeting *)(barrier + 1) - 1;
}

/* Where an object keeps an attribute. That differs between releases of glibc, so it is found by
 * comparing an object that has the attribute with one that has not. */
struct attribute_bit {
    uint8_t offset, mask;
};

struct attribute_bits {
    struct attribute_bit shared_condition, monotonic_condition, shared_semaphore;
};

const struct attribute_bits *cogo_attribute_bits(void);

static inline bool has_attribute(const void *object, struct attribute_bit bit)
{
    return __atomic_load_n((const uint8_t *)object + bit.offset, __ATOMIC_RELAXED) & bit.mask;
}
