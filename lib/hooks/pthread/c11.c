/* <threads.h>. glibc's types are those of pthreads, but its functions reach no hook. */
#include "hooks/hook.h"

#include <threads.h>

HOOK_FILE(c11);

static int status(int error)
{
    switch (error) {
    case 0:
        return thrd_success;
    case EBUSY:
        return thrd_busy;
    case ETIMEDOUT:
        return thrd_timedout;
    case ENOMEM:
        return thrd_nomem;
    default:
        return thrd_error;
    }
}

HOOK int mtx_lock(mtx_t *mutex)
{
    return status(pthread_mutex_lock((pthread_mutex_t *)mutex));
}

HOOK int mtx_trylock(mtx_t *mutex)
{
    return status(pthread_mutex_trylock((pthread_mutex_t *)mutex));
}

HOOK int mtx_unlock(mtx_t *mutex)
{
    return status(pthread_mutex_unlock((pthread_mutex_t *)mutex));
}

HOOK int mtx_timedlock(mtx_t *mutex, const struct timespec *time)
{
    return status(pthread_mutex_timedlock((pthread_mutex_t *)mutex, time));
}

HOOK int cnd_wait(cnd_t *condition, mtx_t *mutex)
{
    return status(pthread_cond_wait((pthread_cond_t *)condition, (pthread_mutex_t *)mutex));
}

HOOK int cnd_timedwait(cnd_t *condition, mtx_t *mutex, const struct timespec *time)
{
    return status(
        pthread_cond_timedwait((pthread_cond_t *)condition, (pthread_mutex_t *)mutex, time));
}

HOOK int cnd_signal(cnd_t *condition)
{
    return status(pthread_cond_signal((pthread_cond_t *)condition));
}

HOOK int cnd_broadcast(cnd_t *condition)
{
    return status(pthread_cond_broadcast((pthread_cond_t *)condition));
}

HOOK int tss_create(tss_t *key, tss_dtor_t destructor)
{
    return status(pthread_key_create(key, destructor));
}

HOOK int tss_set(tss_t key, void *value)
{
    return status(pthread_setspecific(key, value));
}

HOOK void *tss_get(tss_t key)
{
    return pthread_getspecific(key);
}

HOOK void tss_delete(tss_t key)
{
    pthread_key_delete(key);
}

HOOK void call_once(once_flag *flag, void (*routine)(void))
{
    pthread_once(&flag->__data, routine);
}

HOOK int thrd_join(thrd_t thread, int *result)
{
    void *value;
    int error = pthread_join(thread, &value);
    if (!error && result)
        *result = (int)(intptr_t)value;
    return status(error);
}

HOOK void thrd_exit(int result)
{
    pthread_exit((void *)(intptr_t)result);
}
