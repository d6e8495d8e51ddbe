#include "base/bias.h"

#include "base/asymmetric_lock.h"
#include "base/clock.h"

#define BETWEEN_GRANTS (CHAOS_BUILD ? 0 : 4 * MILLISECOND)

struct bias_holder cogo_bias_holders[MOST_HOLDERS + 1];
static _Atomic int64_t last_grant;

struct bias_holder *cogo_bias_holder_for(int worker_index)
{
    if (worker_index >= MOST_HOLDERS || !cogo_can_fence_all_threads())
        return NO_HOLDER;
    struct bias_holder *holder = &cogo_bias_holders[worker_index + 1];
    holder->number = (uint8_t)(worker_index + 1);
    return holder;
}

bool cogo_bias_may_grant(void)
{
    int64_t last = load_relaxed(&last_grant);
    int64_t now = clock_now();
    return now - last > BETWEEN_GRANTS && cogo_can_fence_all_threads() &&
           atomic_compare_exchange_strong_explicit(&last_grant, &last, now, memory_order_relaxed,
                                                   memory_order_relaxed);
}

void cogo_bias_wait_out(struct bias_holder *holder, const void *object)
{
    cogo_fence_all_threads();
    /* Acquire: pairs with the releases in bias_enter and bias_leave. */
    for (unsigned attempts = 0;
         atomic_load_explicit(&holder->inside, memory_order_acquire) == object;)
        cogo_backoff(&attempts);
}

void cogo_bias_forget(void)
{
    for (struct bias_holder *each = cogo_bias_holders; each <= cogo_bias_holders + MOST_HOLDERS;
         each++)
        if (load_relaxed(&each->inside) || load_relaxed(&each->lock.held))
            *each = (struct bias_holder){0};
}
