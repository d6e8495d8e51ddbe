/* Exits with 0 if a task's wait on a condition is timed by the condition's own clock. */
#include "check.h"

#include <cogo.h>

#include <errno.h>
#include <pthread.h>

static void *wait_a_while(void *unused)
{
    static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
    static pthread_cond_t condition;
    pthread_condattr_t attributes;
    pthread_condattr_init(&attributes);
    pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
    pthread_cond_init(&condition, &attributes);
    int64_t until = co_after(CO_MS(50)).ns;
    struct timespec time = {until / CO_SEC(1), until % CO_SEC(1)};
    pthread_mutex_lock(&mutex);
    CHECK_EQUAL(pthread_cond_timedwait(&condition, &mutex, &time), ETIMEDOUT);
    CHECK(co_now() >= until);
    pthread_mutex_unlock(&mutex);
    return unused;
}

int main(void)
{
    co_task *task;
    CHECK_EQUAL(co_spawn(&task, NULL, wait_a_while, NULL), 0);
    return co_join(task, NULL, CO_FOREVER);
}
