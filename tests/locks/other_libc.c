/* Stands in front of libc, as a later release with other layouts would. OTHER_LAYOUT names the
 * change: conditions keep their clock in another place, or read-write locks use their padding. */
#include <dlfcn.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

static bool changes(const char *what)
{
    const char *wanted = getenv("OTHER_LAYOUT");
    return wanted && !strcmp(wanted, what);
}

int pthread_cond_init(pthread_cond_t *condition, const pthread_condattr_t *attributes)
{
    clockid_t clock = CLOCK_REALTIME;
    if (attributes && changes("conditions"))
        pthread_condattr_getclock(attributes, &clock);
    __typeof__(&pthread_cond_init) real = (__typeof__(real))dlsym(RTLD_NEXT, __func__);
    int error = real(condition, clock == CLOCK_MONOTONIC ? NULL : attributes);
    if (clock == CLOCK_MONOTONIC)
        condition->__size[sizeof(pthread_cond_t) - 1] = 0x40;
    return error;
}

int pthread_rwlock_init(pthread_rwlock_t *lock, const pthread_rwlockattr_t *attributes)
{
    __typeof__(&pthread_rwlock_init) real = (__typeof__(real))dlsym(RTLD_NEXT, __func__);
    int error = real(lock, attributes);
    lock->__data.__pad2 = changes("rwlocks");
    return error;
}
