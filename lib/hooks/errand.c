#include "hooks/hook.h"

#include "base/memory.h"
#include "base/sys.h"
#include "base/thread.h"
#include "hooks/errand.h"

#include <string.h>

struct errand {
    errand_fn fn;
    const char *text;
    struct spinlock lock; /* guards the next three */
    struct cogo_waiter *waiters;
    bool done;
    long result;
    _Alignas(max_align_t) char request[];
};

static void *run(void *arg)
{
    struct errand *errand = arg;
    cogo_thread_name("cogo-errand");
    long result = errand->fn(errand->request, errand->text);
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, NULL);

    spin_lock(&errand->lock);
    errand->result = result;
    errand->done = true;
    struct cogo_waiter *waiter = waitq_claim(&errand->waiters);
    spin_unlock(&errand->lock);
    if (waiter)
        cogo_wait_wake_in_turn(waiter->task);
    return NULL;
}

static int await(co_task *self, struct errand *errand, enum wait_reason reason)
{
    spin_lock(&errand->lock);
    if (errand->done) {
        spin_unlock(&errand->lock);
        return 0;
    }
    struct cogo_waiter *waiter = wait_enqueue(self, &errand->waiters, reason, errand, true);
    spin_unlock(&errand->lock);
    int outcome = cogo_wait_park(self, wait_deadline(self, CO_FOREVER));
    spin_lock(&errand->lock);
    waitq_remove(&errand->waiters, waiter);
    spin_unlock(&errand->lock);
    return outcome;
}

long cogo_errand(co_task *self, enum wait_reason reason, errand_fn fn, const void *request,
                 size_t size, const char *text)
{
    if (wait_is_cancelled(self))
        return -ECANCELED;
    size_t text_size = text ? strlen(text) + 1 : 0;
    struct errand *errand = cogo_alloc(sizeof *errand + size + text_size);
    if (!errand)
        return -ENOMEM;
    *errand = (struct errand){.fn = fn};
    memcpy(errand->request, request, size);
    if (text)
        errand->text = memcpy(errand->request + size, text, text_size);

    pthread_t thread;
    struct worker *worker = plain_begin();
    long result = cogo_thread_start(&thread, run, errand);
    plain_end(worker);
    if (result == 0) {
        result = await(self, errand, reason);
        int saved = errno;
        worker = plain_begin();
        if (result < 0)
            pthread_cancel(thread);
        pthread_join(thread, NULL);
        plain_end(worker);
        errno = saved;
    }
    if (errand->done)
        result = errand->result;
    cogo_free(errand);
    return result;
}

long cogo_errand_syscall(long number, long a, long b, long c)
{
    // NOLINTNEXTLINE(cert-pos47-c): only around the system call, as libc does it
    pthread_setcanceltype(PTHREAD_CANCEL_ASYNCHRONOUS, NULL);
    long result = sys(number, a, b, c);
    pthread_setcanceltype(PTHREAD_CANCEL_DEFERRED, NULL);
    return result;
}
