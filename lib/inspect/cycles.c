#include "inspect/cycles.h"

#include "base/memory.h"
#include "inspect/peek.h"
#include "inspect/reasons.h"
#include "inspect/report.h"
#include "sync/mutex.h"
#include "sync/mutex_note.h"
#include "sync/rwlock.h"

#include <stdlib.h>

enum { CYCLES_SHOWN = 8, STEPS_SHOWN = 32 };

/* Each waiter has one edge, so a walk from any ends, joins an earlier walk, or meets itself. */
struct wait_edge {
    const co_task *waiter, *blocker;
    const void *awaited;
    uint32_t since;
    uint8_t reason;
    size_t walk; /* that reached it first, from 1 */
};

/* The object may be of another kind, but then it has no record's address next to that one's id. */
static const co_task *pthread_mutex_holder(const void *object)
{
    pthread_mutex_t mutex;
    co_task holder;
    if (cogo_peek(&mutex, (uintptr_t)object, sizeof mutex) != sizeof mutex)
        return NULL;
    const struct note *note = note_of(&mutex);
    const co_task *record = (const co_task *)(uintptr_t)(load_relaxed(&note->place) >> WORKER_BITS);
    return record && PEEK(&holder, record) && holder.id && holder.id == load_relaxed(&note->owner)
               ? record
               : NULL;
}

const co_task *cogo_blocker_of(const co_task *task)
{
    const void *awaited = load_relaxed(&task->awaited);
    co_mutex mutex;
    uint64_t word;
    co_task caller;
    if (load_relaxed(&task->state) < TASK_WAITING)
        return NULL;
    switch (load_relaxed(&task->reason)) {
    case WAIT_JOIN:
        return awaited;
    case WAIT_MUTEX:
        return PEEK(&mutex, awaited) ? mutex_holder(&mutex) : NULL;
    case WAIT_RWLOCK:
        return PEEK(&word, awaited) ? rwlock_writer(word) : NULL;
    case WAIT_ONCE:
        /* pthread_once waits for the same reason, but on a word that is no address. */
        return PEEK(&word, awaited) && PEEK(&caller, word & -_Alignof(co_task))
                   ? (const co_task *)(word & -_Alignof(co_task))
                   : NULL;
    case WAIT_THREAD_LOCK:
        return pthread_mutex_holder(awaited);
    default:
        return NULL;
    }
}

void cogo_print_record(FILE *out, const co_task *record)
{
    co_task task;
    char name[320] = "";
    if (!PEEK(&task, record) || load_relaxed(&task.state) == TASK_FREE) {
        fputs("a task or thread that has ended", out);
        return;
    }
    if (task.name)
        cogo_peek(name, (uintptr_t)task.name, sizeof name - 1);
    task.name = *name ? name : NULL;
    struct log_buffer line = {0};
    cogo_log_add_task(&line, &task);
    fwrite(line.text, 1, line.length, out);
    if (load_relaxed(&task.state) == TASK_DONE)
        fputs(", which has ended", out);
}

bool cogo_graph_add(struct wait_graph *graph, const co_task *record, const co_task *copy,
                    const co_task *blocker)
{
    if (!ARRAY_GROW(graph->edges, graph->count))
        return false;
    graph->edges[graph->count++] = (struct wait_edge){
        .waiter = record,
        .blocker = blocker,
        .awaited = load_relaxed(&copy->awaited),
        .since = load_relaxed(&copy->since),
        .reason = load_relaxed(&copy->reason),
    };
    return true;
}

static int by_waiter(const void *left, const void *right)
{
    uintptr_t a = (uintptr_t)((const struct wait_edge *)left)->waiter;
    uintptr_t b = (uintptr_t)((const struct wait_edge *)right)->waiter;
    return (a > b) - (a < b);
}

static struct wait_edge *next_edge(const struct wait_graph *graph, const struct wait_edge *edge)
{
    return bsearch(&(struct wait_edge){.waiter = edge->blocker}, graph->edges, graph->count,
                   sizeof *edge, by_waiter);
}

/* The edges were seen at different times. If each still holds, they all held at once. */
static bool is_confirmed(const struct wait_graph *graph, const struct wait_edge *first, bool *timed)
{
    const struct wait_edge *edge = first;
    do {
        co_task now;
        if (!PEEK(&now, edge->waiter) || load_relaxed(&now.since) != edge->since ||
            load_relaxed(&now.awaited) != edge->awaited || cogo_blocker_of(&now) != edge->blocker)
            return false;
        *timed |= load_relaxed(&now.timer_worker) != 0;
    } while ((edge = next_edge(graph, edge)) != first);
    return true;
}

static void print_cycle(FILE *out, const struct wait_graph *graph, const struct wait_edge *first,
                        bool timed)
{
    fprintf(out, "\ndeadlock: a cycle of waits%s\n", timed ? ", until a deadline passes" : "");
    size_t steps = 0;
    const struct wait_edge *edge = first;
    do {
        if (++steps > STEPS_SHOWN)
            continue;
        fputs("  ", out);
        cogo_print_record(out, edge->waiter);
        if (edge->reason == WAIT_JOIN)
            fputs(" waits to join ", out);
        else
            fprintf(out, " waits %s at %p, held by ",
                    edge->reason == WAIT_THREAD_LOCK ? "for a pthread mutex"
                                                     : cogo_reason(edge->reason)->phrase,
                    edge->awaited);
        cogo_print_record(out, edge->blocker);
        fputc('\n', out);
    } while ((edge = next_edge(graph, edge)) != first);
    if (steps > STEPS_SHOWN)
        fprintf(out, "  and %zu more in the cycle\n", steps - STEPS_SHOWN);
}

void cogo_graph_finish(struct wait_graph *graph, FILE *out)
{
    size_t cycles = 0;
    if (graph->count)
        qsort(graph->edges, graph->count, sizeof *graph->edges, by_waiter);
    for (size_t walk = 1; walk <= graph->count; walk++) {
        struct wait_edge *edge = &graph->edges[walk - 1];
        for (; edge && !edge->walk; edge = next_edge(graph, edge))
            edge->walk = walk;
        bool timed = false;
        if (edge && edge->walk == walk && is_confirmed(graph, edge, &timed) &&
            ++cycles <= CYCLES_SHOWN)
            print_cycle(out, graph, edge, timed);
    }
    if (cycles > CYCLES_SHOWN)
        fprintf(out, "\ndeadlock: %zu more cycles of waits\n", cycles - CYCLES_SHOWN);
    cogo_free(graph->edges);
    *graph = (struct wait_graph){0};
}
