/* Nothing is stopped for a dump, so a stuck worker cannot delay it and a busy server does not
 * notice it. Each task is looked at, its stack is read, and it is looked at again. If it has moved
 * meanwhile, that is repeated a few times, and in the end it is shown without a backtrace. */
#include "inspect/dump.h"

#include "base/futex.h"
#include "base/memory.h"
#include "inspect/cycles.h"
#include "inspect/groups.h"
#include "inspect/peek.h"
#include "inspect/report.h"
#include "inspect/symbols.h"
#include "inspect/threads.h"
#include "sched/executor.h"
#include "sched/observer.h"
#include "sched/shared_stack.h"
#include "sched/view.h"

#include <cogo/dump.h>

#include <inttypes.h>
#include <string.h>

enum { ATTEMPTS = 12, KNOWN_SITES = 256 };

struct dump {
    struct unwinder unwinder;
    struct groups groups;
    struct wait_graph graph;
    uint64_t counts[TASK_WAITING + 1];
    size_t site_count;
    struct site {
        co_fn fn;
        uintptr_t address, first_on_line;
    } sites[KNOWN_SITES];
    uint32_t now; /* a stamp */
    bool short_of_memory;
};

/* What has to stay the same while a task's stack is read. */
struct look {
    co_task task;
    int worker; /* or -1 */
    bool copied_out;
    uint64_t ticks;
};

static struct thread_lock one_at_a_time;

static enum task_state state_of(const co_task *task)
{
    return (enum task_state)earlier(load_relaxed(&task->state), TASK_WAITING);
}

static void take_look(const co_task *record, struct look *look)
{
    GLANCE(&look->task, record);
    enum task_state state = state_of(&look->task);
    look->worker =
        state == TASK_FREE || state == TASK_DONE ? -1 : cogo_worker_index_of(&look->task);
    look->copied_out = false;
    look->ticks =
        look->worker >= 0 && state == TASK_RUNNING ? cogo_worker_view(look->worker).turn : 0;
    if (look->worker >= 0 && look->task.kind == TASK_SHARED) {
        const co_task *occupant;
        GLANCE(&occupant, cogo_worker_shared_occupant(look->worker));
        look->copied_out = occupant != record;
    } else if (look->task.kind == TASK_SHARED && look->task.saved) {
        /* A local executor's: see cogo_executor_run. */
        struct saved_stack saved;
        look->copied_out = PEEK(&saved, look->task.saved) && saved.size;
    }
    /* Keeps the reads of the stack between those of the two looks. */
    __asm__ volatile("" : : : "memory");
}

static bool is_unchanged(const struct look *before, const struct look *after)
{
    const co_task *a = &before->task;
    const co_task *b = &after->task;
    return a->id == b->id && state_of(a) == state_of(b) && a->context == b->context &&
           a->saved == b->saved && load_relaxed(&a->on_stack) == load_relaxed(&b->on_stack) &&
           load_relaxed(&a->since) == load_relaxed(&b->since) &&
           before->copied_out == after->copied_out && before->ticks == after->ticks;
}

static bool holds_up_worker(const struct look *look)
{
    return state_of(&look->task) == TASK_RUNNING && look->worker >= 0 &&
           cogo_worker_view(look->worker).stuck;
}

/* Returns false if the task is on the move. */
static bool trace_task(struct dump *dump, const co_task *record, struct look *look,
                       struct backtrace *trace)
{
    take_look(record, look);
    enum task_state state = state_of(&look->task);
    if (holds_up_worker(look))
        cogo_backtrace_worker(&dump->unwinder, look->worker, trace);
    else if (state == TASK_FREE || state == TASK_NEW || state == TASK_DONE)
        return true;
    else if (state == TASK_RUNNING || load_relaxed(&look->task.on_stack))
        return false;
    else if (look->task.kind != TASK_STACKLESS)
        cogo_backtrace_task(&dump->unwinder, &look->task, look->copied_out, trace);
    struct look again;
    take_look(record, &again);
    return is_unchanged(look, &again);
}

static uint32_t age_of(const struct dump *dump, uint32_t since)
{
    int32_t age = (int32_t)(dump->now - since);
    return age > 0 ? (uint32_t)age : 0;
}

/* A compiler may make several calls of one spawn, and its tasks are still one group. */
static uintptr_t spawn_site_of(struct dump *dump, const co_task *task)
{
    struct site site = {task->fn, (uintptr_t)task->spawn_site, (uintptr_t)task->spawn_site};
    const struct site *end = dump->sites + dump->site_count;
    for (const struct site *known = dump->sites; known < end; known++)
        if (known->address == site.address)
            return known->first_on_line;
    if (dump->site_count == KNOWN_SITES)
        return site.address;
    for (const struct site *known = dump->sites; known < end; known++)
        if (known->fn == site.fn && known->address == known->first_on_line &&
            cogo_is_same_line(dump->unwinder.info, known->address - 1, site.address - 1))
            site.first_on_line = known->address;
    dump->sites[dump->site_count++] = site;
    return site.first_on_line;
}

static void add(struct dump *dump, const co_task *record, const co_task *task,
                struct whereabouts *where, struct sighting *sighting, const char *name)
{
    where->state = state_of(task);
    where->reason = where->state == TASK_WAITING ? load_relaxed(&task->reason) : 0;
    where->kind = task->kind;
    where->fn = (uintptr_t)task->fn;
    where->spawn_site = spawn_site_of(dump, task);
    sighting->cancelled = load_relaxed(&task->cancelled);
    if (where->state == TASK_WAITING) {
        sighting->awaited = load_relaxed(&task->awaited);
        sighting->blocker = cogo_blocker_of(task);
        sighting->age = age_of(dump, load_relaxed(&task->since));
    }
    if (!cogo_groups_add(&dump->groups, where, sighting, name) ||
        (sighting->blocker && !cogo_graph_add(&dump->graph, record, task, sighting->blocker)))
        dump->short_of_memory = true;
}

static void copy_name(co_task *record, char *name)
{
    spin_lock(&record->lock);
    size_t length = record->name ? strnlen(record->name, LONGEST_NAME) : 0;
    if (length)
        memcpy(name, record->name, length);
    spin_unlock(&record->lock);
    name[length] = 0;
}

static void add_task(co_task *record, void *arg)
{
    if (load_relaxed(&record->state) == TASK_FREE)
        return;
    struct dump *dump = arg;
    struct look look;
    struct whereabouts where;
    where.trace.count = 0;
    for (unsigned attempts = 0; !trace_task(dump, record, &look, &where.trace);) {
        where.trace.count = 0;
        if (attempts == ATTEMPTS)
            break;
        cogo_backoff(&attempts);
    }
    if (state_of(&look.task) == TASK_FREE)
        return;
    struct sighting sighting = {
        .id = look.task.id, .worker = look.worker, .stuck = holds_up_worker(&look)};
    if (sighting.stuck) {
        int64_t last_seen;
        GLANCE(&last_seen, cogo_worker_recent_time(look.worker));
        sighting.age = age_of(dump, to_stamp(last_seen));
    }
    char name[LONGEST_NAME + 1];
    copy_name(record, name);
    dump->counts[state_of(&look.task)]++;
    add(dump, record, &look.task, &where, &sighting, name);
}

static void add_thread(const struct thread_view *thread, void *arg)
{
    struct dump *dump = arg;
    co_task copy;
    const co_task *record = cogo_thread_record(thread, &copy);
    if (!record)
        return;
    struct whereabouts where = {0};
    cogo_backtrace_thread(&dump->unwinder, &thread->registers, STACK_IN_PLACE, &where.trace);
    add(dump, record, &copy, &where, &(struct sighting){.id = (uint64_t)thread->id}, "");
}

static void print_summary(FILE *out, const struct dump *dump)
{
    const uint64_t *counts = dump->counts;
    uint64_t runnable = counts[TASK_NEW] + counts[TASK_READY];
    uint64_t total = counts[TASK_RUNNING] + runnable + counts[TASK_WAITING];
    fprintf(out,
            "cogo: %" PRIu64 " task%s: %" PRIu64 " running, %" PRIu64 " runnable, %" PRIu64
            " waiting\n",
            total, total == 1 ? "" : "s", counts[TASK_RUNNING], runnable, counts[TASK_WAITING]);
    if (!dump->unwinder.info)
        fputs("There are no backtraces: they need libdw, when cogo is built and now, and memory.\n",
              out);
    if (dump->short_of_memory)
        fputs("Some tasks are left out: memory is short.\n", out);
}

int cogo_dump_write(FILE *out, unsigned flags)
{
    struct dump *dump = cogo_alloc_aligned(sizeof *dump);
    if (!dump)
        return -ENOMEM;
    dump->groups.list_all = flags & CO_DUMP_EVERY_TASK;
    dump->unwinder.info = cogo_debug_open();
    thread_lock(&one_at_a_time);
    bool running = phase_has_workers(external_enter());
    if (running) {
        dump->now = cogo_driver ? load_relaxed(&cogo_clock_stamp) : to_stamp(clock_now());
        cogo_records_visit(add_task, dump);
        cogo_threads_visit(add_thread, dump);
    }
    external_leave();
    thread_unlock(&one_at_a_time);
    print_summary(out, dump);
    cogo_graph_finish(&dump->graph, out);
    cogo_groups_finish(&dump->groups, out, dump->unwinder.info);
    cogo_unwinder_close(&dump->unwinder);
    cogo_free(dump);
    return running ? 0 : -ESRCH;
}

int co_dump(FILE *stream, unsigned flags)
{
    return flags & ~CO_DUMP_EVERY_TASK ? -EINVAL : cogo_report(stream, cogo_dump_write, flags);
}

void cogo_dump_forget(void)
{
    one_at_a_time = (struct thread_lock){0};
}
