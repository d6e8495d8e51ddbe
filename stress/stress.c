#include "stress.h"

#include <signal.h>
#include <string.h>
#include <unistd.h>

enum { HANG_SECONDS = 60 };

bool stress_is_mixed;
static char failure_note[128];

static void report_failure(int number)
{
    static const char hang[] = "a round has hung\n";
    bool told = number != SIGALRM || write(STDERR_FILENO, hang, sizeof hang - 1) > 0;
    if (!told || write(STDERR_FILENO, failure_note, strlen(failure_note)) < 0 || number == SIGALRM)
        _exit(EXIT_FAILURE);
}

static double setting(const char *argument, const char *variable, double fallback)
{
    const char *text = argument ? argument : getenv(variable);
    if (!text)
        return fallback;
    char *end;
    double value = strtod(text, &end);
    if (end == text || *end || !(value >= 0)) {
        (void)fprintf(stderr, "usage: [SECONDS [SEED]]; \"%s\" is not a number\n", text);
        exit(2);
    }
    return value;
}

void stress_start(void)
{
    int error = -ENOMEM;
    for (int tries = 0; tries < 10000 && (error == -ENOMEM || error == -EAGAIN); tries++)
        error = co_start(NULL);
    CHECK_EQUAL(error, 0);
}

bool stress_has_identities(void)
{
    return WITH_IDENTITIES && !getenv("COGO_SPARES") && !getenv("COGO_THREAD_IDENTITY");
}

co_task *stress_spawn(uint64_t *random, co_fn fn, void *arg)
{
    co_task *task;
    co_attr shared = {.shared_stack = true};
    CHECK_EQUAL(co_spawn(&task, random_below(random, 3) ? NULL : &shared, fn, arg), 0);
    return task;
}

intptr_t stress_join(co_task *task)
{
    void *result;
    CHECK_EQUAL(co_join(task, &result, CO_FOREVER), 0);
    return AS_NUMBER(result);
}

void stress_lanes(uint64_t *random, int count, co_fn lane)
{
    if (count == 1) {
        lane(random_seed(random));
        return;
    }
    co_task *task = stress_spawn(random, lane, random_seed(random));
    stress_lanes(random, count - 1, lane);
    stress_join(task);
}

co_deadline random_deadline(uint64_t *random)
{
    uint64_t choice = random_below(random, 8);
    if (choice < 2)
        return choice ? CO_NOWAIT : CO_FOREVER;
    return co_after((int64_t)random_below(random, UINT64_C(2000) << choice));
}

void random_pause(uint64_t *random)
{
    uint64_t choice = random_below(random, 16);
    co_shield_begin();
    if (choice == 0)
        co_sleep((int64_t)random_below(random, 100000));
    else if (choice < 4)
        co_gosched();
    else if (choice < 8)
        for (int64_t until = co_now() + (int64_t)random_below(random, 5000); co_now() < until;)
            continue;
    co_shield_end();
}

int main(int argc, char **argv)
{
    double seconds = setting(argc > 1 ? argv[1] : NULL, "STRESS_SECONDS", 0.3);
    uint64_t seed = (uint64_t)setting(argc > 2 ? argv[2] : NULL, "STRESS_SEED",
                                      (double)(co_now() % 1000000000));
    (void)snprintf(failure_note, sizeof failure_note, "failed with seed %llu\n",
                   (unsigned long long)seed);
    (void)signal(SIGABRT, report_failure);
    (void)signal(SIGALRM, report_failure);
    /* First, too, for the failures that end the process without a signal. */
    printf("seed %llu\n", (unsigned long long)seed);
    (void)fflush(stdout);

    stress_start();
    int64_t end = co_now() + (int64_t)(seconds * 1e9);
    long rounds = 0;
    do {
        alarm(HANG_SECONDS);
        stress_round(&seed);
        rounds++;
    } while (co_now() < end);
    CHECK_EQUAL(co_stop(CO_FOREVER), 0);
    printf("%ld rounds\n", rounds);
    return 0;
}
