/* Readers and writers of every form race cancellation. No reader sees half a write, no write is
 * lost, and the last user frees the lock the moment that it has unlocked it. */
#include "crowd.h"

static struct ledger {
    co_rwlock lock;
    long debit, credit;
    int users;
} * ledger;

static long closing_balance;

static bool enter(bool writing, uint64_t *random)
{
    co_rwlock *lock = &ledger->lock;
    switch (random_below(random, 4)) {
    case 0:
        (writing ? co_rwlock_wrlock : co_rwlock_rdlock)(lock);
        return true;
    case 1:
        return succeeded((writing ? co_rwlock_trywrlock : co_rwlock_tryrdlock)(lock));
    default:
        return succeeded((writing ? co_rwlock_timedwrlock
                                  : co_rwlock_timedrdlock)(lock, random_deadline(random)));
    }
}

static void *use_ledger(void *seed)
{
    uint64_t random = (uint64_t)AS_NUMBER(seed);
    long writes = 0;
    for (uint64_t left = random_below(&random, 60); left; left--) {
        bool writing = !random_below(&random, 3);
        if (!enter(writing, &random))
            continue;
        long debit = writing ? ++ledger->debit : ledger->debit;
        random_pause(&random);
        CHECK_EQUAL(writing ? ++ledger->credit : ledger->credit, debit);
        writes += writing;
        (writing ? co_rwlock_wrunlock : co_rwlock_rdunlock)(&ledger->lock);
    }
    co_rwlock_wrlock(&ledger->lock);
    closing_balance = ledger->credit;
    struct ledger *unused = --ledger->users ? NULL : ledger;
    co_rwlock_wrunlock(&ledger->lock);
    free(unused);
    return AS_POINTER(writes);
}

void stress_round(uint64_t *random)
{
    ledger = calloc(1, sizeof *ledger);
    ledger->users = CROWD;
    long writes = run_crowd(random, use_ledger);
    CHECK_EQUAL(closing_balance, writes);
}
