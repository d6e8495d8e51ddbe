/* Channels and mutexes that one worker has made its own still serve everybody else. */
#include "support.h"

#include "refuse.h"

#include "base/asymmetric_lock.h"
#include "sync/chan.h"
#include "sync/mutex_bias.h"

#include <signal.h>

static co_mutex mutex;
static co_chan *chan;

static bool mutex_is_biased(void)
{
    return mutex_bias_holder(load_relaxed((_Atomic uint64_t *)&mutex.word));
}

static void *earn_biases(void *keeps_mutex)
{
    while (!load_relaxed(&chan->lock.holder))
        CHECK_EQUAL(co_chan_length(chan), 0);
    while (!mutex_is_biased()) {
        co_mutex_lock(&mutex);
        co_mutex_unlock(&mutex);
    }
    if (keeps_mutex)
        co_mutex_lock(&mutex);
    return NULL;
}

static void set_up(bool keeps_mutex)
{
    start_runtime(1, CO_NO_SPARES);
    if (!cogo_can_fence_all_threads())
        cr_skip_test("there is no membarrier");
    chan = co_chan_new(sizeof(int), 1);
    join(spawn(earn_biases, AS_POINTER(keeps_mutex)));
    cr_assert(mutex_is_biased());
}

static void use_both(void)
{
    CHECK_EQUAL(co_mutex_trylock(&mutex), 0);
    CHECK_EQUAL(co_mutex_trylock(&mutex), -EBUSY);
    co_mutex_unlock(&mutex);
    int item = 7;
    CHECK_EQUAL(co_select((co_case[]){co_case_send(chan, &item)}, 1, CO_NOWAIT), 0);
    item = 0;
    CHECK(!co_chan_tryrecv(chan, &item) && item == 7);
    CHECK(!mutex.word && !load_relaxed(&chan->lock.holder));
}

Test(bias, a_thread_revokes_it)
{
    set_up(false);
    use_both();
}

Test(bias, also_after_a_stop)
{
    set_up(false);
    stop_runtime();
    use_both();
}

Test(bias, and_in_a_child_of_fork)
{
    set_up(false);
    run_in_child(use_both, 0);
}

#if !EMULATED /* qemu has no seccomp */
static void *use_for_long(void *unused)
{
    for (int i = 0; i < 4 * STREAK_FOR_BIAS; i++)
        CHECK_EQUAL(co_chan_length(chan), 0);
    return unused;
}

Test(bias, is_granted_no_more_once_a_sandbox_has_refused_the_fence)
{
    set_up(false);
    refuse(SYS_membarrier, 0, ANY, EPERM);
    use_both();
    join(spawn(use_for_long, NULL));
    cr_assert(!load_relaxed(&chan->lock.holder));
}
#endif

static void *lock_once(void *unused)
{
    co_mutex_lock(&mutex);
    co_mutex_unlock(&mutex);
    return unused;
}

Test(bias, a_locked_mutex_stays_locked_and_anyone_may_unlock_it)
{
    set_up(true);
    cr_assert_eq(co_mutex_trylock(&mutex), -EBUSY);
    co_task *waiter = spawn(lock_once, NULL);
    await_parked(waiter);
    cr_assert_eq(co_mutex_timedlock(&mutex, co_after(CO_MS(1))), -ETIMEDOUT);
    co_mutex_unlock(&mutex);
    join(waiter);
    use_both();
}

static void unlock_mutex(void)
{
    co_mutex_unlock(&mutex);
}

Test(bias, unlocking_a_free_mutex_is_still_fatal)
{
    set_up(false);
    cr_assert(strstr(run_in_child(unlock_mutex, SIGABRT), "not locked"));
}
