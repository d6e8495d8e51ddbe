/* NAME_trials COUNT SEED: interrupts that many requests, half by a limit and half by cancellation.
 *
 * Several lanes run at once, each with a handle of its own. After each trial the handle gets a
 * request that nothing interrupts. That one must succeed unless the library has shown the handle to
 * be dead, and no request may ever get a wrong answer. The seed decides each request, and when it
 * is interrupted as a share of the time that a request takes. */
#include "harness.h"

#include <cogo.h>

#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { LANES = 8, SMALL = 40, LARGE = 100000, REPORTS = 64, REPORT_SIZE = 120 };

static int trial_count;
static uint64_t seed;
static atomic_int next_trial;

struct lane {
    struct client *client; /* NULL between one handle and the next */
    uint64_t random;
    int64_t latency; /* the least that a recent request took */
    /* The present trial. */
    struct request request;
    int64_t delay;
    bool by_limit;
    bool frees; /* the interrupted task also frees the handle */
};

static struct {
    co_mutex lock;
    int interrupted, failed, died;
    struct report {
        char text[REPORT_SIZE];
        int count;
    } reports[REPORTS];
} tally;

/* SplitMix64. */
static unsigned random_below(struct lane *lane, unsigned bound)
{
    uint64_t bits = lane->random += UINT64_C(0x9e3779b97f4a7c15);
    bits = (bits ^ bits >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
    bits = (bits ^ bits >> 27) * UINT64_C(0x94d049bb133111eb);
    return (unsigned)((bits ^ bits >> 31) % bound);
}

static void count_report(const char *report)
{
    char text[REPORT_SIZE];
    snprintf(text, sizeof text, "%.*s", (int)strcspn(report, "\n"), report);
    struct report *entry = tally.reports;
    while (entry < tally.reports + REPORTS - 1 && entry->count && strcmp(entry->text, text))
        entry++;
    memcpy(entry->text, text, sizeof text);
    entry->count++;
    tally.failed++;
}

static void *ask_until_interrupted(void *arg)
{
    struct lane *lane = arg;
    if (!lane->by_limit && !lane->delay)
        co_cancel(co_self());
    co_deadline outer = co_limit_begin(lane->by_limit ? co_after(lane->delay) : CO_FOREVER);
    const char *report = client_ask(lane->client, &lane->request);
    bool interrupted = is_interrupted();
    expect(!report || interrupted || lane->request.kind == UNANSWERED,
           "a request that was not yet interrupted", report);

    co_mutex_lock(&tally.lock);
    tally.interrupted += interrupted;
    tally.died += client_is_dead(lane->client);
    if (report)
        count_report(report);
    co_mutex_unlock(&tally.lock);

    if (lane->frees) {
        client_free(lane->client);
        lane->client = NULL;
    }
    co_limit_end(outer);
    return NULL;
}

static void *ask_undisturbed(void *arg)
{
    struct lane *lane = arg;
    if (client_is_dead(lane->client)) {
        /* Even a program that ignores the report must not get the answer that came too late. */
        struct request request = request_new(ANSWERED, SMALL);
        client_ask(lane->client, &request);
        request_free(request);
        client_free(lane->client);
        lane->client = NULL;
        return NULL;
    }
    int64_t began = co_now();
    ask_for_certain(lane->client, ANSWERED, SMALL);
    int64_t took = co_now() - began;
    lane->latency += lane->latency / 8;
    if (!lane->latency || took < lane->latency)
        lane->latency = took;
    return NULL;
}

/* Runs a step in a task of its own, which is cancelled after `delay` unless that is negative. */
static void run_step(co_fn step, struct lane *lane, int64_t delay)
{
    co_task *task;
    expect(!co_spawn(&task, NULL, step, lane), "co_spawn", NULL);
    if (delay > 0) {
        co_sleep(delay);
        co_cancel(task);
    }
    expect(!co_join(task, NULL, co_after(CO_SEC(60))), "co_join",
           "a request never ended: an endless loop, or a lost wake-up");
}

static void run_trial(struct lane *lane, int number)
{
    lane->random = seed << 32 | (uint64_t)number;
    bool connects = random_below(lane, 8) == 0;
    unsigned sort = random_below(lane, 32);
    unsigned percent = random_below(lane, 4) ? random_below(lane, 100) : 0;
    lane->by_limit = number % 2;
    lane->frees = random_below(lane, 32) == 0;
    /* A request that connects, or is large, takes several times as long. */
    int64_t stretch = sort >= 30 ? 4 : 1;
    if (!lane->client) {
        lane->client = client_new();
        if (connects)
            stretch = 16;
        else
            run_step(ask_undisturbed, lane, -1);
    }
    lane->delay = lane->latency * stretch * percent / 100;
    lane->request = request_new(sort ? ANSWERED : UNANSWERED, sort >= 30 ? LARGE : SMALL);
    run_step(ask_until_interrupted, lane, lane->by_limit ? -1 : lane->delay);
    if (lane->client)
        run_step(ask_undisturbed, lane, -1);
    request_free(lane->request);
}

static void *run_lane(void *arg)
{
    struct lane *lane = arg;
    for (int number; (number = next_trial++) < trial_count;)
        run_trial(lane, number);
    if (lane->client)
        client_free(lane->client);
    return NULL;
}

static int by_count(const void *left, const void *right)
{
    return ((const struct report *)right)->count - ((const struct report *)left)->count;
}

int main(int argc, char **argv)
{
    expect(argc == 3, "usage", "COUNT SEED");
    trial_count = atoi(argv[1]);
    seed = strtoull(argv[2], NULL, 10);
    signal(SIGPIPE, SIG_IGN);
    prepare();
    static struct lane lanes[LANES];
    co_task *tasks[LANES];
    for (int i = 0; i < LANES; i++)
        expect(!co_spawn(&tasks[i], NULL, run_lane, &lanes[i]), "co_spawn", NULL);
    for (int i = 0; i < LANES; i++)
        co_join(tasks[i], NULL, CO_FOREVER);

    printf("%d trials: %d interrupted in time, %d requests failed, %d handles died\n", trial_count,
           tally.interrupted, tally.failed, tally.died);
    qsort(tally.reports, REPORTS, sizeof *tally.reports, by_count);
    for (int i = 0; i < REPORTS && tally.reports[i].count; i++)
        printf("%16d  %s\n", tally.reports[i].count, tally.reports[i].text);
    fflush(stdout);
    expect(tally.interrupted >= trial_count / 4, "the trials", "too few were interrupted in time");
    /* The libraries' own threads are still running, so their handlers for exit must not. */
    _exit(0);
}
