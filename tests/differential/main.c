/* differential FIRST_SEED COUNT [SECONDS]: compares that many sequences, or as many of them as the
 * time allows, and prints each one that differs. HUNG_AFTER_MS sets how long a sequence may take on
 * tasks before its call counts as hung. */
#include "sequence.h"

#include <signal.h>
#include <sys/resource.h>

enum { MOST_REPORTS = 200, REFERENCE_RUNS = 20, STUCK_AFTER_S = 100 };

static struct sequence on_threads, on_threads_again, on_tasks;

void give_up(const char *file, int line, const char *condition)
{
    (void)fprintf(stderr, "Seed %ju: %s:%d: %s (%s)\n", (uintmax_t)on_threads.seed, basename(file),
                  line, condition, strerror(errno));
    _exit(2);
}

static void print_outcome(const char *where, const struct call *call)
{
    const struct outcome *outcome = &call->outcome;
    printf("%s", where);
    if (call->ended_after == NOT_ENDED) {
        printf("does not return\n");
        return;
    }
    printf("%ld %s, stored %04x", outcome->result,
           outcome->error == UNTOUCHED_ERRNO || !outcome->error ? ""
                                                                : strerrorname_np(outcome->error),
           (unsigned)(outcome->digest % 65521));
    if (call->ended_after != call - call->sequence->calls)
        printf(", after call %d", call->ended_after);
    printf(call->broken_pipes ? ", %d SIGPIPE so far\n" : "\n", call->broken_pipes);
}

static bool share_a_pair(const struct call *one, const struct call *other)
{
    for (int i = 0; i < PAIRS; i++)
        if (one->used_ends[i] && other->used_ends[i])
            return true;
    return one == other;
}

static void report(int index)
{
    const struct call *expected = &on_threads.calls[index];
    printf("Seed %ju differs at call %d: %s\n", (uintmax_t)on_threads.seed, index, expected->text);
    print_outcome("  on a thread: ", expected);
    print_outcome("  on a task:   ", &on_tasks.calls[index]);
    for (int i = 0; i < on_tasks.length; i++) {
        const struct call *call = &on_threads.calls[i];
        if (call->state != PREPARING && share_a_pair(call, expected)) {
            printf("    %2d %s", i, call->text);
            print_outcome(" = ", call);
        }
    }
    (void)fflush(stdout);
}

/* Whether threads always give what they gave the first time. If not, nothing can be asked of tasks.
 */
static bool is_repeatable(void)
{
    for (int i = 0; i < REFERENCE_RUNS; i++) {
        run_on_threads(&on_threads_again, on_threads.seed);
        for (int index = 0; index < on_tasks.length; index++)
            if (!calls_are_equal(&on_threads.calls[index], &on_threads_again.calls[index]))
                return false;
    }
    return true;
}

static void on_signal(int number)
{
    broken_pipes += number == SIGPIPE;
}

static void on_alarm(int number)
{
    (void)number;
    for (int i = 0; i < MOST_CALLS; i++)
        if (*on_threads.calls[i].text)
            dprintf(STDERR_FILENO, "    %2d %s\n", i, on_threads.calls[i].text);
    give_up(__FILE__, __LINE__, "the sequence does not end");
}

int main(int argc, char **argv)
{
    if (argc < 3 || argc > 4) {
        (void)fprintf(stderr, "Usage: %s FIRST_SEED COUNT [SECONDS]\n", argv[0]);
        return 2;
    }
    uint64_t first = strtoull(argv[1], NULL, 10), count = strtoull(argv[2], NULL, 10);
    time_t end = argc > 3 ? time(NULL) + strtol(argv[3], NULL, 10) : 0;
    static char folder[] = "/tmp/cogo-differential-XXXXXX";
    scratch_folder = mkdtemp(folder);
    REQUIRE(scratch_folder);
    struct sigaction action = {.sa_handler = on_signal};
    REQUIRE(sigaction(SIGPIPE, &action, NULL) == 0 && sigaction(SIGUSR1, &action, NULL) == 0);
    REQUIRE(sigaction(SIGALRM, &(struct sigaction){.sa_handler = on_alarm}, NULL) == 0);
    sigset_t awaited;
    REQUIRE(sigemptyset(&awaited) == 0 && sigaddset(&awaited, SIGUSR2) == 0);
    REQUIRE(sigprocmask(SIG_BLOCK, &awaited, NULL) == 0);

    uintmax_t sequences = 0, calls = 0, blocked = 0, racy = 0, different = 0;
    for (; sequences < count && (!end || time(NULL) < end) && different < MOST_REPORTS;
         sequences++) {
        alarm(STUCK_AFTER_S);
        run_on_threads(&on_threads, first + sequences);
        int index = run_on_tasks(&on_tasks, &on_threads);
        for (int i = 0; i < on_tasks.length; i++) {
            calls += on_threads.calls[i].state != PREPARING;
            blocked += on_threads.calls[i].blocked;
        }
        if (index >= 0 && !is_repeatable()) {
            printf("Seed %ju varies on threads\n", (uintmax_t)on_threads.seed);
            racy++;
        } else if (index >= 0) {
            report(index);
            different++;
        }
    }
    REQUIRE(rmdir(folder) == 0);
    printf("%ju sequences from seed %ju, with %ju calls of which %ju blocked: %ju differ, and %ju "
           "vary on threads\n",
           sequences, (uintmax_t)first, calls, blocked, different, racy);
    return different || !blocked || racy > 1 + sequences / 100;
}
