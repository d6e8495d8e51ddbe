#include "inspect/stack_use.h"

#include "base/futex.h"
#include "base/sandbox.h"
#include "base/sanitizer.h"
#include "inspect/events.h"
#include "inspect/peek.h"
#include "inspect/report.h"
#include "inspect/symbols.h"
#include "sched/executor.h"
#include "sched/operations.h"
#include "sched/shared_stack.h"
#include "sched/view.h"

#include <cogo/dump.h>

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

struct kind {
    co_fn fn;
    size_t size; /* of its stack */
    bool shared;
    size_t deepest;
    uint64_t tasks;
    char name[96]; /* of the one that went deepest */
};

/* The buffers are here because a task's stack may have no room for them. */
struct tally {
    struct kind *kinds;
    size_t count;
    unsigned char resident[4096];
    uintptr_t words[512];
};

static struct stack_use {
    _Atomic bool ever_on, on;
    size_t page;
    struct thread_lock lock;
    struct tally tally;
} stack_use;

void cogo_stack_use_enable(bool on)
{
    if (on && !load_relaxed(&stack_use.ever_on)) {
        stack_use.page = (size_t)getpagesize();
        store_relaxed(&stack_use.ever_on, true);
    }
    store_relaxed(&stack_use.on, on);
    cogo_listener_set(LISTENER_STACKS, on);
}

static size_t shared_size(void)
{
    return cogo_shared_region.stride - STACK_GUARD;
}

static UNCHECKED void wipe(char *bottom, const char *end)
{
    size_t pages = (size_t)(end - bottom) & ~(stack_use.page - 1);
    sys(SYS_madvise, bottom, pages, MADV_DONTNEED);
    for (volatile char *byte = bottom + pages; byte < end; byte++)
        *byte = 0;
}

/* A new task takes the vacated stack if that has its size. */
static void wipe_next_stack(struct executor *executor, unsigned size_class)
{
    stack_id stack = cogo_executor_next_stack(executor, size_class);
    if (stack)
        wipe(stack_bottom(stack), stack_bottom(stack) + stack_extent(stack));
}

void cogo_stack_use_prepare(struct executor *executor, co_task *task)
{
    bool first = load_relaxed(&task->state) == TASK_NEW;
    if (task->kind == TASK_SHARED) {
        char *top = shared_stack_top(executor);
        wipe(shared_stack_bottom(executor),
             first ? top : shared_stack_live_bytes(task, task->context));
    } else if (first) {
        wipe_next_stack(executor, task->stack_class);
    }
}

/* The address of the first word of the page that is not zero, or 0. */
static uintptr_t first_mark(struct tally *tally, uintptr_t page)
{
    for (uintptr_t start = page; start < page + stack_use.page; start += sizeof tally->words) {
        size_t count = cogo_peek(tally->words, start, sizeof tally->words) / sizeof(uintptr_t);
        for (size_t i = 0; i < count; i++)
            if (tally->words[i])
                return start + i * sizeof(uintptr_t);
    }
    return 0;
}

static size_t depth_of(struct tally *tally, uintptr_t bottom, size_t size)
{
    size_t pages = size / stack_use.page;
    bool read_all = is_sandboxed(); /* systemd's @system-service lacks mincore */
    for (size_t page = 0; page < pages; page++) {
        uintptr_t address = bottom + page * stack_use.page;
        size_t index = page % sizeof tally->resident;
        size_t batch = (size_t)earlier((int64_t)(pages - page), sizeof tally->resident);
        if (!read_all && !index &&
            sys(SYS_mincore, address, batch * stack_use.page, tally->resident))
            return 0;
        uintptr_t mark = read_all || tally->resident[index] & 1 ? first_mark(tally, address) : 0;
        if (mark)
            return bottom + size - mark;
    }
    return 0;
}

/* The caller keeps `name` from being freed. */
static void note(struct tally *tally, struct kind seen, const char *name)
{
    struct kind *kind = tally->kinds;
    size_t i = 0;
    while (i < tally->count &&
           (kind[i].fn != seen.fn || kind[i].size != seen.size || kind[i].shared != seen.shared))
        i++;
    if (i == tally->count) {
        if (!ARRAY_GROW(tally->kinds, tally->count))
            return;
        tally->kinds[tally->count++] = (struct kind){0};
    }
    kind = &tally->kinds[i];
    seen.tasks += kind->tasks;
    kind->tasks = seen.tasks;
    if (seen.deepest > kind->deepest || !kind->fn) {
        *kind = seen;
        memcpy(kind->name, name ? name : "", name ? strnlen(name, sizeof kind->name - 1) : 0);
    }
}

static struct kind kind_of(const co_task *task)
{
    bool shared = task->kind == TASK_SHARED;
    return (struct kind){.fn = task->fn,
                         .shared = shared,
                         .size = shared ? shared_size() : stack_class_size(task->stack_class)};
}

static NOINLINE void note_own(const co_task *task, size_t depth, bool ending)
{
    struct kind seen = kind_of(task);
    seen.deepest = depth;
    seen.tasks = ending;
    note(&stack_use.tally, seen, task->name);
}

void cogo_stack_use_measure(struct executor *executor, co_task *task, bool ending)
{
    bool shared = task->kind == TASK_SHARED;
    size_t size = shared ? shared_stack_size(executor) : stack_extent(task->stack);
    char *bottom = shared ? shared_stack_bottom(executor) : stack_bottom(task->stack);
    switching_disable();
    thread_lock(&stack_use.lock);
    size_t depth = depth_of(&stack_use.tally, (uintptr_t)bottom, size);
    sanitizer_hide_begin();
    note_own(task, depth, ending);
    sanitizer_hide_end();
    thread_unlock(&stack_use.lock);
    switching_enable();
}

static void note_living(co_task *record, void *arg)
{
    struct tally *tally = arg;
    co_task task;
    GLANCE(&task, record);
    uint8_t state = load_relaxed(&task.state);
    if (state == TASK_FREE || state == TASK_NEW || state == TASK_DONE)
        return;
    struct kind seen = kind_of(&task);
    seen.tasks = 1;
    struct slab slab;
    if (!seen.shared && PEEK(&slab, stack_slab(task.stack))) {
        uintptr_t bottom =
            (uintptr_t)slab.base + task.stack % SLAB_STACKS * slab.stride + slab.guard_size;
        seen.deepest = depth_of(tally, bottom, slab.stride - slab.guard_size);
    }
    char name[sizeof seen.name] = "";
    if (task.name)
        cogo_peek(name, (uintptr_t)task.name, sizeof name - 1);
    co_task again;
    GLANCE(&again, record);
    state = load_relaxed(&again.state);
    if (again.id == task.id && state != TASK_FREE && state != TASK_DONE)
        note(tally, seen, name);
}

static int by_depth(const void *left, const void *right)
{
    size_t a = ((const struct kind *)left)->deepest;
    size_t b = ((const struct kind *)right)->deepest;
    return (a < b) - (a > b);
}

static void print_kinds(FILE *out, struct tally *tally)
{
    if (tally->count)
        qsort(tally->kinds, tally->count, sizeof *tally->kinds, by_depth);
    struct debug_info *info = cogo_debug_open();
    fprintf(out, "cogo: stack use, in KiB\n%9s %9s %9s %9s  %s\n", "deepest", "size", "suggested",
            "tasks", "function");
    for (size_t i = 0; i < tally->count; i++) {
        const struct kind *kind = &tally->kinds[i];
        size_t tenths = (kind->deepest * 10 + 1023) / 1024;
        size_t wanted = (size_t)earlier((int64_t)(2 * kind->deepest), STACK_LARGEST);
        fprintf(out, "%7zu.%zu %9zu %9zu %9" PRIu64 "  ", tenths / 10, tenths % 10,
                kind->size >> 10, stack_class_size(stack_class_for(wanted)) >> 10, kind->tasks);
        cogo_print_function(out, info, (uintptr_t)kind->fn);
        if (*kind->name) {
            fputc(' ', out);
            cogo_print_quoted(out, kind->name);
        }
        fputs(kind->shared ? " (shared stack)\n" : "\n", out);
    }
    cogo_debug_close(info);
}

static int write_report(FILE *out, unsigned unused)
{
    (void)unused;
    struct tally *tally = cogo_alloc_aligned(sizeof *tally);
    if (!tally)
        return -ENOMEM;
    thread_lock(&stack_use.lock);
    for (size_t i = 0; i < stack_use.tally.count; i++)
        note(tally, stack_use.tally.kinds[i], stack_use.tally.kinds[i].name);
    thread_unlock(&stack_use.lock);
    if (phase_has_workers(external_enter()) && load_relaxed(&stack_use.on))
        cogo_records_visit(note_living, tally);
    external_leave();
    print_kinds(out, tally);
    cogo_free(tally->kinds);
    cogo_free(tally);
    return 0;
}

int co_stack_report(FILE *stream)
{
    return load_relaxed(&stack_use.ever_on) ? cogo_report(stream, write_report, 0) : -ENODATA;
}

void cogo_stack_use_forget(void)
{
    if (load_relaxed(&stack_use.ever_on))
        stack_use = (struct stack_use){0};
}

static void *print_report(void *unused)
{
    cogo_report_here(write_report, 0);
    return unused;
}

__attribute__((destructor)) static void report_at_exit(void)
{
    if (load_relaxed(&stack_use.ever_on))
        cogo_run_aside_at_exit(print_report);
}
