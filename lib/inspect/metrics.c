/* The statistics in Prometheus's text format. Totals and workers have families of their own, so
 * that a sum over a family counts nothing twice. */
#include "base/memory.h"
#include "inspect/report.h"
#include "inspect/stats.h"
#include "sched/executor.h"
#include "sched/view.h"

#include <inttypes.h>
#include <string.h>

#define FIELD(name) offsetof(co_stats, name)

/* A row without help continues the family above it. */
static const struct metric {
    const char *name;
    size_t field;
    const char *help;
    const char *state;
    bool only_total;
} metrics[] = {
    {"spawns_total", FIELD(spawns), .help = "Tasks spawned."},
    {"finishes_total", FIELD(finishes), .help = "Tasks that ended."},
    {"steals_total", FIELD(steals), .help = "Tasks taken from another worker."},
    {"hogs_total", FIELD(hogs), .help = "Times that a task held up its worker."},
    {"wakeups_total", FIELD(wakeups), .help = "Waits of tasks that were ended."},
    {"sleeps_total", FIELD(sleeps), .help = "Times that a worker found nothing to do."},
    {"tasks", FIELD(starting), .help = "Tasks, by state.", .state = "starting"},
    {"tasks", FIELD(runnable), .state = "runnable"},
    {"tasks", FIELD(running), .state = "running"},
    {"tasks", FIELD(waiting), .state = "waiting"},
    {"waiting_tasks", FIELD(waiting_for), .help = "Parked tasks, by what they wait for."},
    {"unjoined_tasks", FIELD(unjoined), .help = "Ended tasks whose handle is still held."},
    {"queued_tasks", FIELD(queued), .help = "Tasks in run queues."},
    {"timers", FIELD(timers), .help = "Deadlines pending."},
    {"stack_bytes", FIELD(stack_bytes), .help = "Sizes of the private stacks in use."},
    {"saved_stack_bytes", FIELD(saved_stack_bytes), .help = "Memory for copies of shared stacks."},
    {"mapped_stack_bytes", FIELD(mapped_stack_bytes), .help = "Address space for stacks.",
     .only_total = true},
    {"pool_threads", FIELD(pool_threads), .help = "Threads for blocking calls.",
     .only_total = true},
    {"identities", FIELD(identities), .help = "Thread identities, in use or free.",
     .only_total = true},
    {"identities_made_total", FIELD(identities_made), .help = "Thread identities made.",
     .only_total = true},
    {"identity_fallbacks_total", FIELD(identity_fallbacks),
     .help = "Times that a task was pinned as no thread identity could be had.",
     .only_total = true},
    {"spare_threads", FIELD(spare_threads), .help = "Threads standing in for stuck workers."},
    {"stuck_workers", FIELD(stuck_workers), .help = "Workers that a task is holding up."},
};

static const char *prefix(int worker)
{
    return worker == CO_ALL_WORKERS ? "cogo_" : "cogo_worker_";
}

static void print_sample(FILE *out, const struct metric *metric, int worker, const char *label,
                         const char *text, uint64_t value)
{
    fprintf(out, "%s%s", prefix(worker), metric->name);
    if (worker != CO_ALL_WORKERS)
        fprintf(out, "{worker=\"%d\"%c", worker, text ? ',' : '}');
    if (text)
        fprintf(out, "%s%s=\"%s\"}", worker == CO_ALL_WORKERS ? "{" : "", label, text);
    fprintf(out, " %" PRIu64 "\n", value);
}

static void print_samples(FILE *out, const struct metric *metric, int worker, const co_stats *stats)
{
    const uint64_t *values = (const uint64_t *)((const char *)stats + metric->field);
    if (values != stats->waiting_for) {
        print_sample(out, metric, worker, "state", metric->state, *values);
        return;
    }
    for (int reason = 0; reason < CO_WAIT_REASONS; reason++)
        if (co_wait_reason_name(reason))
            print_sample(out, metric, worker, "reason", co_wait_reason_name(reason),
                         values[reason]);
}

static void print_families(FILE *out, const co_stats *stats, int first, int count)
{
    for (const struct metric *metric = metrics; metric < metrics + ARRAY_LENGTH(metrics);
         metric++) {
        if (metric->only_total && first != CO_ALL_WORKERS)
            continue;
        if (metric->help)
            fprintf(out, "# HELP %s%s %s\n# TYPE %s%s %s\n", prefix(first), metric->name,
                    metric->help, prefix(first), metric->name,
                    strstr(metric->name, "_total") ? "counter" : "gauge");
        for (int i = 0; i < count; i++)
            print_samples(out, metric, first + i, &stats[i]);
    }
}

static int write_metrics(FILE *out, unsigned unused)
{
    (void)unused;
    int count = phase_has_workers(external_enter()) ? cogo_worker_places() : 0;
    co_stats total;
    co_stats *workers = count ? cogo_alloc((size_t)count * sizeof *workers) : NULL;
    if (workers)
        cogo_stats_collect(&total, workers, 0, count);
    external_leave();
    if (!workers)
        return count ? -ENOMEM : -ESRCH;
    print_families(out, &total, CO_ALL_WORKERS, 1);
    print_families(out, workers, 0, count);
    cogo_free(workers);
    return 0;
}

int co_stats_print(FILE *stream)
{
    return cogo_report(stream, write_metrics, 0);
}
