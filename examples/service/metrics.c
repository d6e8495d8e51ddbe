/* Counters, and their page in Prometheus's text format. They order nothing, so they are relaxed. */
#include "service.h"

#include <inttypes.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/time.h>
#include <unistd.h>

enum { STATUSES = 600 };

static atomic_long answers[STATUSES], events[EVENTS], cpu_ns[TASK_KINDS];
static struct {
    const char *name;
    co_pool *pool;
} pools[1 + MOST_UPSTREAMS];
static int pool_count;

static void add(atomic_long *counter, long amount)
{
    atomic_fetch_add_explicit(counter, amount, memory_order_relaxed);
}

static long value_of(atomic_long *counter)
{
    return atomic_load_explicit(counter, memory_order_relaxed);
}

void metrics_add_pool(const char *name, co_pool *pool)
{
    pools[pool_count].name = name;
    pools[pool_count++].pool = pool;
}

void metrics_count_answer(int status)
{
    add(&answers[status], 1);
}

void metrics_count(enum event event)
{
    add(&events[event], 1);
}

int64_t metrics_charge(enum task_kind kind, int64_t charged)
{
    int64_t total = co_task_cpu_time(co_self());
    add(&cpu_ns[kind], total - charged);
    return total;
}

static void print_pools(FILE *out)
{
    static const char *const names[] = {"idle", "in_use", "waiters", "created_total"};
    for (size_t field = 0; field < sizeof names / sizeof *names; field++) {
        for (int i = 0; i < pool_count; i++) {
            co_pool_stats stats;
            co_pool_stats_read(pools[i].pool, &stats);
            uint64_t values[] = {stats.idle, stats.in_use, stats.waiters, stats.created};
            fprintf(out, "service_pool_%s{pool=\"%s\"} %" PRIu64 "\n", names[field], pools[i].name,
                    values[field]);
        }
    }
}

static void print_metrics(FILE *out)
{
    static const char *const event_names[] = {"hedges", "refused_connections", "dropped_log_lines"};
    static const char *const kind_names[] = {"connection", "database", "upstream"};
    for (int status = 0; status < STATUSES; status++)
        if (value_of(&answers[status]))
            fprintf(out, "service_answers_total{status=\"%d\"} %ld\n", status,
                    value_of(&answers[status]));
    for (int i = 0; i < EVENTS; i++)
        fprintf(out, "service_%s_total %ld\n", event_names[i], value_of(&events[i]));
    for (int i = 0; i < TASK_KINDS; i++)
        fprintf(out, "service_cpu_seconds_total{task=\"%s\"} %.6f\n", kind_names[i],
                (double)value_of(&cpu_ns[i]) / CO_SEC(1));
    print_pools(out);
    co_stats_print(out);
}

/* Returns whether a whole head of moderate size came. */
static bool skip_head(FILE *in)
{
    char line[512];
    for (int i = 0; i < 100 && fgets(line, sizeof line, in); i++)
        if (!strcmp(line, "\r\n"))
            return true;
    return false;
}

/* Every request gets the one page. The socket's own timeouts drop a client that stalls. */
int metrics_serve(void *descriptor)
{
    int fd = (int)(long)descriptor;
    struct timeval timeout = {settings.client_ms / 1000, settings.client_ms % 1000 * 1000};
    setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof timeout);
    setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof timeout);
    FILE *in, *out;
    if (co_fdopen(&in, fd, "r")) {
        co_close(fd);
        return 0;
    }
    int copy = skip_head(in) ? dup(fd) : -1;
    fclose(in);
    if (copy < 0)
        return 0;
    if (co_fdopen(&out, copy, "w")) {
        co_close(copy);
        return 0;
    }
    fputs("HTTP/1.0 200 OK\r\nContent-Type: text/plain; version=0.0.4\r\n\r\n", out);
    print_metrics(out);
    fclose(out);
    return 0;
}
