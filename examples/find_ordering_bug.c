/* Finding an ordering bug with a seed, and replaying it.
 *
 * Two customers withdraw from one account. Every access is under the lock, so no race detector
 * objects, but the lock is dropped between the check and the withdrawal. Only some orders of the
 * tasks overdraw the account. The audit comes an hour later, which takes no time here. */
#include <cogo.h>

#include <inttypes.h>
#include <stdlib.h>

static co_mutex lock;
static int balance;
static bool verbose;

static void say(const char *what)
{
    if (verbose)
        printf("  %s %s; the balance is %d\n", co_task_name(co_self()), what, balance);
}

static void *withdraw_carelessly(void *unused)
{
    co_mutex_lock(&lock);
    bool covered = balance >= 70;
    say("checks");
    co_mutex_unlock(&lock);
    if (!covered)
        return unused;
    co_mutex_lock(&lock);
    balance -= 70;
    say("withdraws");
    co_mutex_unlock(&lock);
    return unused;
}

static void *withdraw_carefully(void *unused)
{
    co_mutex_lock(&lock);
    if (balance >= 70)
        balance -= 70;
    co_mutex_unlock(&lock);
    return unused;
}

/* The test. It sets up all that it uses, and returns NULL if it passes. */
static void *never_overdrawn(void *arg)
{
    co_fn withdraw = *(co_fn *)arg;
    balance = 100;
    if (co_spawn(NULL, &(co_attr){.name = "first"}, withdraw, NULL) ||
        co_spawn(NULL, &(co_attr){.name = "second"}, withdraw, NULL))
        abort();
    co_sleep(CO_SEC(3600));
    co_mutex_lock(&lock);
    bool overdrawn = balance < 0;
    co_mutex_unlock(&lock);
    return overdrawn ? "overdrawn" : NULL;
}

int main(void)
{
    co_fn withdraw = withdraw_carelessly;
    uint64_t seed;
    if (co_explore(NULL, never_overdrawn, &withdraw, &seed) != 1)
        return EXIT_FAILURE;

    verbose = true;
    for (int replay = 0; replay < 2; replay++) {
        printf("Seed %" PRIu64 " again:\n", seed);
        void *failure;
        if (co_simulate(&(co_simulation){.seed = seed}, never_overdrawn, &withdraw, &failure) ||
            !failure)
            return EXIT_FAILURE;
    }

    withdraw = withdraw_carefully;
    if (co_explore(&(co_simulation){.seeds = 100}, never_overdrawn, &withdraw, NULL))
        return EXIT_FAILURE;
    puts("With the check and the withdrawal under one lock, no seed fails.");
    return EXIT_SUCCESS;
}
