#include "hooks/pthread/stand_in.h"

#include "base/memory.h"
#include "base/thread.h"
#include "hooks/pthread/cancel_state.h"
#include "hooks/pthread/mutex.h"

#include <semaphore.h>

/* It waits with a mutex of its own, which comes free once it counts as a waiter. */
struct stand_in {
    pthread_cond_t *condition;
    struct moment until;
    pthread_mutex_t mutex;
    sem_t locked;
    int result; /* EINTR until libc's wait returns */
    pthread_t thread;
    pthread_mutex_t *released;       /* the caller's */
    const struct own_signals *own;   /* the caller's, if it may be cancelled */
    const struct identity *identity; /* likewise */
    struct stand_in *next, **link;
    pthread_t listed_thread; /* `thread` may not have been stored yet */
};

/* Those that may be cancelled. Each lists itself, so its thread has not been joined. */
static struct stand_ins {
    struct thread_lock lock;
    struct stand_in *first;
} listed;

static void forget_listed(void)
{
    listed = (struct stand_ins){0};
}

__attribute__((constructor)) static void watch_forks(void)
{
    pthread_atfork(NULL, NULL, forget_listed);
}

void cogo_stand_in_cancel(const struct identity *identity)
{
    uint64_t mask = masked_lock(&listed.lock);
    switching_disable();
    for (const struct stand_in *each = listed.first; each; each = each->next)
        if (each->identity == identity)
            pthread_cancel(each->listed_thread);
    switching_enable();
    masked_unlock(&listed.lock, mask);
}

static void list(struct stand_in *stand_in)
{
    if (!stand_in->own)
        return;
    thread_lock(&listed.lock);
    stand_in->listed_thread = pthread_self();
    stand_in->link = &listed.first;
    stand_in->next = listed.first;
    if (listed.first)
        listed.first->link = &stand_in->next;
    listed.first = stand_in;
    thread_unlock(&listed.lock);
    if (atomic_load(&stand_in->own->cancellation) & CANCEL_REQUESTED)
        pthread_cancel(pthread_self());
}

static void end_wait(void *arg)
{
    struct stand_in *stand_in = arg;
    pthread_mutex_unlock(&stand_in->mutex);
    if (!stand_in->own)
        return;
    thread_lock(&listed.lock);
    *stand_in->link = stand_in->next;
    if (stand_in->next)
        stand_in->next->link = stand_in->link;
    thread_unlock(&listed.lock);
}

static void *stand_in_main(void *arg)
{
    struct stand_in *stand_in = arg;
    cogo_thread_name("cogo-condition");
    list(stand_in);
    pthread_mutex_lock(&stand_in->mutex);
    sem_post(&stand_in->locked);
    struct timespec time = to_timespec(stand_in->until.ns);
    pthread_cleanup_push(end_wait, stand_in);
    stand_in->result =
        pthread_cond_clockwait(stand_in->condition, &stand_in->mutex, stand_in->until.clock, &time);
    pthread_cleanup_pop(true);
    return NULL;
}

/* For a caller that cannot use a wake-up. Whom else that was meant for is not known. */
static void dismiss(struct stand_in *stand_in)
{
    pthread_cancel(stand_in->thread);
    pthread_join(stand_in->thread, NULL);
    if (!stand_in->result)
        pthread_cond_broadcast(stand_in->condition);
}

/* A signal handler has called pthread_exit. Clean-up handlers are to find the mutex locked. */
static void abandon(void *arg)
{
    struct stand_in *stand_in = arg;
    dismiss(stand_in);
    cogo_mutex_relock(current_task(), stand_in->released);
    cogo_free(stand_in);
}

static int await(co_task *self, struct stand_in *stand_in)
{
    while (sem_wait(&stand_in->locked))
        ;
    pthread_mutex_lock(&stand_in->mutex);
    pthread_mutex_unlock(&stand_in->mutex);
    int error = cogo_mutex_unlock(self, stand_in->released);
    if (error) {
        dismiss(stand_in);
        return error;
    }
    pthread_cleanup_push(abandon, stand_in);
    pthread_join(stand_in->thread, NULL);
    pthread_cleanup_pop(false);
    return stand_in->result;
}

int cogo_wait_by_stand_in(co_task *self, pthread_cond_t *condition, pthread_mutex_t *mutex,
                          struct moment until)
{
    struct stand_in *stand_in = cogo_alloc(sizeof *stand_in);
    if (!stand_in)
        return EAGAIN;
    struct own_signals *own = cancellation_suspend();
    *stand_in =
        (struct stand_in){condition,         until,      PTHREAD_MUTEX_INITIALIZER, .result = EINTR,
                          .released = mutex, .own = own, .identity = self->identity};
    sem_init(&stand_in->locked, 0, 0);
    switching_disable();
    int error = cogo_thread_start(&stand_in->thread, stand_in_main, stand_in);
    switching_enable();
    int result = error ? EAGAIN : await(self, stand_in);
    cancellation_resume(own);
    cogo_free(stand_in);
    return result;
}
