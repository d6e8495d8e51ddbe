#include "run/thread.h"

#include "base/thread.h"

enum { READ_ATTEMPTS = 64 };

static int64_t reading(const struct cpu_clock *clock)
{
    return clock->is_exact ? cogo_thread_cpu_time(clock->thread_id) : clock_now();
}

void cogo_cpu_clock_turn(struct cpu_clock *clock, bool begins)
{
    spin_lock(&clock->lock);
    clock->in_turn = begins;
    if (begins) {
        clock->thread_id = current_own_signals()->thread_id;
        clock->began = reading(clock);
    } else {
        clock->total += reading(clock) - clock->began;
    }
    spin_unlock(&clock->lock);
}

int64_t cogo_cpu_clock_read(struct cpu_clock *clock)
{
    /* A handler may have interrupted the holder. */
    unsigned attempts = 0;
    for (int tries = 0; !spin_trylock(&clock->lock); cogo_backoff(&attempts))
        if (++tries == READ_ATTEMPTS)
            return load_relaxed(&clock->reported);
    if (clock->in_turn) {
        int64_t now = cogo_thread_cpu_time(clock->thread_id);
        clock->total +=
            clock->is_exact ? now - clock->began : earlier(clock_now() - clock->began, now);
        clock->began = now;
    }
    clock->is_exact = true;
    int64_t total = clock->total;
    store_relaxed(&clock->reported, total);
    spin_unlock(&clock->lock);
    return total;
}

/* NULL unless the clock is that of one of our threads. */
static struct thread *owner_of(clockid_t clock)
{
    if (clock == CLOCK_THREAD_CPUTIME_ID)
        return current_thread();
    int id = ~(clock >> 3);
    return clock < 0 && clock == thread_cpu_clock(id) ? cogo_thread_with_id(id) : NULL;
}

HOOK int clock_gettime(clockid_t clock, struct timespec *time)
{
    struct thread *thread = owner_of(clock);
    if (likely(!thread))
        return REAL(clock_gettime)(clock, time);
    *time = to_timespec(cogo_cpu_clock_read(&thread->clock));
    return 0;
}

HOOK int clock_getres(clockid_t clock, struct timespec *resolution)
{
    return REAL(clock_getres)(owner_of(clock) ? CLOCK_THREAD_CPUTIME_ID : clock, resolution);
}

HOOK int pthread_getcpuclockid(pthread_t handle, clockid_t *clock)
{
    struct thread *thread = thread_of(handle);
    if (!thread)
        return cogo_identity_of(handle) ? ESRCH : REAL(pthread_getcpuclockid)(handle, clock);
    *clock = thread_cpu_clock(thread->id);
    return 0;
}
