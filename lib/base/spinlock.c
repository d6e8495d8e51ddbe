#include "base/spinlock.h"

#include "arch/cpu.h"
#include "base/clock.h"
#include "base/sys.h"

enum { FIRST_PAUSES = 8, SPINS = 7, YIELDS = 200 };

void cogo_backoff(unsigned *attempts)
{
    if (*attempts < SPINS) {
        /* Long pauses let the holder keep the cache line for a run of operations. */
        for (unsigned i = 0; i < (unsigned)FIRST_PAUSES << *attempts; i++)
            cpu_relax();
    } else if (*attempts < SPINS + YIELDS) {
        sys(SYS_sched_yield);
    } else {
        struct timespec nap = to_timespec(50 * MICROSECOND);
        sys(SYS_nanosleep, &nap);
        return;
    }
    ++*attempts;
}

void cogo_spin_lock_contended(struct spinlock *lock)
{
    unsigned attempts = 0;
    do
        cogo_backoff(&attempts);
    while (load_relaxed(&lock->held) || !spin_trylock(lock));
}

uint64_t cogo_word_lock(_Atomic uint64_t *word)
{
    chaos_point();
    for (unsigned attempts = 0;; cogo_backoff(&attempts)) {
        uint64_t state = load_relaxed(word);
        if (word_trylock(word, state))
            return state;
    }
}
