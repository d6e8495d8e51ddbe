/* Trying many seeds, and naming the one that fails even if that ends the process. */
#include "base/environment.h"
#include "inspect/simulation.h"

enum { DEFAULT_SEEDS = 1000 };

static const int fatal_signals[] = {SIGABRT, SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP};

/* Belongs to the thread whose simulation is running. */
static struct {
    _Atomic bool under_way;
    uint64_t seed;
    struct sigaction previous[ARRAY_LENGTH(fatal_signals)];
} attempt;

static THREAD_LOCAL uint64_t next_seed;

static void name_seed(uint64_t seed, const char *cause)
{
    struct log_buffer line;
    cogo_log_begin(&line);
    cogo_log_add(&line, "seed ");
    cogo_log_add_number(&line, seed);
    cogo_log_add(&line, " fails: ");
    cogo_log_add(&line, cause);
    cogo_log_add(&line, "; replay it with COGO_SEED=");
    cogo_log_add_number(&line, seed);
    cogo_log_print(&line);
}

/* Returns false if no attempt was under way. */
static bool end_attempt(void)
{
    /* Acquire: pairs with the store in watch. */
    if (!atomic_exchange_explicit(&attempt.under_way, false, memory_order_acquire))
        return false;
    for (size_t i = 0; i < ARRAY_LENGTH(fatal_signals); i++)
        sigaction(fatal_signals[i], &attempt.previous[i], NULL);
    return true;
}

static void on_crash(int signal, siginfo_t *info, void *interrupted)
{
    (void)interrupted;
    if (end_attempt())
        name_seed(attempt.seed, signal == SIGABRT ? "it aborts" : "it crashes");
    /* A fault happens again on return, for whoever handled it before. */
    if (info->si_code <= 0 || signal == SIGTRAP)
        (void)raise(signal);
}

static void watch(bool on)
{
    if (!on) {
        end_attempt();
        return;
    }
    attempt.seed = next_seed;
    struct sigaction action = {.sa_sigaction = on_crash, .sa_flags = SA_SIGINFO | SA_ONSTACK};
    for (size_t i = 0; i < ARRAY_LENGTH(fatal_signals); i++)
        sigaction(fatal_signals[i], &action, &attempt.previous[i]);
    /* Release: pairs with end_attempt. */
    atomic_store_explicit(&attempt.under_way, true, memory_order_release);
}

__attribute__((destructor)) static void on_exit_during_attempt(void)
{
    if (end_attempt())
        name_seed(attempt.seed, "it exits");
}

void cogo_explore_forget(void)
{
    end_attempt();
}

/* Returns false after naming a bad setting. */
static bool resolve_seeds(co_simulation *options)
{
    uint64_t zero = 0;
    uint64_t one = 1;
    if (!cogo_environment_number("COGO_SEED", 0, UINT64_MAX, &zero) ||
        !cogo_environment_number("COGO_SEED", 0, UINT64_MAX, &one))
        return false;
    /* An unset variable leaves both as they were. */
    if (zero == one) {
        options->seed = zero;
        options->seeds = 1;
    }
    if (options->seeds)
        return true;
    options->seeds = DEFAULT_SEEDS;
    return cogo_environment_number("COGO_SEEDS", 1, UINT64_MAX, &options->seeds);
}

int co_explore(const co_simulation *options, co_fn fn, void *arg, uint64_t *failed_seed)
{
    co_simulation each = options ? *options : (co_simulation){0};
    if (!resolve_seeds(&each))
        return -EINVAL;
    for (; each.seeds; each.seeds--, each.seed++) {
        void *result = NULL;
        next_seed = each.seed;
        int error = cogo_simulate(&each, fn, arg, &result, watch);
        if (error && error != -EDEADLK && error != -ETIMEDOUT)
            return error;
        if (!error && !result)
            continue;
        if (error)
            name_seed(each.seed, error == -EDEADLK ? "it deadlocks" : "it does not end");
        else
            name_seed(each.seed, "its function does not return NULL");
        if (failed_seed)
            *failed_seed = each.seed;
        return 1;
    }
    return 0;
}
