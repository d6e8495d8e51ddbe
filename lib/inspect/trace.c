/* Workers only put events in an array, each in the slot that its ticket names. The watcher turns
 * them into text. The file is whole after each of its writes, so a killed program leaves a trace.
 */
#include "inspect/trace.h"

#include "base/futex.h"
#include "base/internal_fd.h"
#include "base/memory.h"
#include "base/sanitizer.h"
#include "inspect/events.h"
#include "inspect/report.h"
#include "inspect/watcher.h"
#include "offload/offload.h"
#include "sched/operations.h"

#include <cogo/trace.h>

#include <stdio_ext.h>
#include <string.h>
#include <sys/mman.h>

enum {
    DEFAULT_LIMIT = 64 << 20,
    SHORTEST_TEXT = 64, /* of an event, so the file is full before the array is */
    LONGEST_TEXT = 2048,
    EVENTS_PER_WRITE = 4096,
};

static struct trace {
    /* Counts the free slots down. Whoever draws a positive ticket may use the next two fields, as
     * closing waits for that slot to be filled. */
    CACHE_ALIGNED _Atomic int64_t tickets;
    struct trace_event *events;
    int64_t capacity;

    CACHE_ALIGNED struct thread_lock lock; /* guards the rest */
    _Atomic(struct timeline *) timeline;   /* NULL without a trace; anyone may glance */
    struct internal_fd file;
    int error;
    bool full;
    int64_t written;      /* events */
    int64_t drawn;        /* tickets, once no more are given out; else -1 */
    uint64_t size, limit; /* of the file, without its end */
} trace;

static struct trace_event *reserve(void)
{
    /* Acquire: pairs with the store in open_locked. */
    int64_t ticket = atomic_fetch_sub_explicit(&trace.tickets, 1, memory_order_acquire);
    if (ticket <= 0)
        return NULL;
    struct trace_event *event = &trace.events[trace.capacity - ticket];
    struct executor *executor = current_executor();
    event->track = (uint16_t)(executor ? executor_index(executor) + 1 : 0);
    event->time = cogo_clock_real();
    return event;
}

static void publish(struct trace_event *event, enum trace_kind kind)
{
    /* Release: pairs with is_filled. */
    atomic_store_explicit(&event->kind, (uint16_t)kind, memory_order_release);
}

static bool is_filled(int64_t index)
{
    /* Acquire: pairs with publish. */
    return atomic_load_explicit(&trace.events[index].kind, memory_order_acquire);
}

void cogo_trace_add(enum trace_kind kind, const co_task *task, int detail)
{
    struct trace_event *event = reserve();
    if (!event)
        return;
    event->id = task->id;
    event->fn = task->fn;
    event->detail = detail;
    if (task->name && kind != TRACE_WAKE) {
        /* A long name is cut between two characters. The slot is all zeros. */
        sanitizer_hide_begin();
        size_t length = strnlen(task->name, sizeof event->name - 1);
        for (int i = 0; i < 3 && length && (task->name[length] & 0xc0) == 0x80; i++)
            length--;
        memcpy(event->name, task->name, length);
        sanitizer_hide_end();
    }
    publish(event, kind);
}

void cogo_trace_add_steal(int victim, int count)
{
    struct trace_event *event = reserve();
    if (!event)
        return;
    event->id = (uint64_t)count;
    event->detail = victim;
    publish(event, TRACE_STEAL);
}

static void stop_recording(void)
{
    if (trace.drawn >= 0)
        return;
    cogo_listener_set(LISTENER_TRACE, false);
    int64_t left = atomic_exchange_explicit(&trace.tickets, 0, memory_order_relaxed);
    trace.drawn = trace.capacity - (left > 0 ? left : 0);
    for (int64_t index = trace.written; index < trace.drawn; index++)
        for (unsigned attempts = 0; !is_filled(index);)
            cogo_backoff(&attempts);
}

static int write_at_end(const char *text, size_t size)
{
    for (size_t done = 0; done < size;) {
        struct held_number file = internal_fd_hold(&trace.file);
        long written = sys(SYS_pwrite64, file.fd, text + done, size - done, trace.size + done);
        internal_fd_release(&trace.file, file);
        if (written < 0 && written != -EINTR)
            return (int)written;
        done += written > 0 ? (size_t)written : 0;
    }
    trace.size += size - strlen(TIMELINE_END);
    return 0;
}

static bool has_events(void)
{
    return !trace.full && trace.written < trace.capacity && is_filled(trace.written);
}

static void write_some(void)
{
    struct timeline *timeline = load_relaxed(&trace.timeline);
    struct text text = {0};
    FILE *out = cogo_text_open(&text);
    if (out && !trace.size)
        cogo_timeline_begin(timeline, out);
    for (int i = 0; out && i < EVENTS_PER_WRITE && has_events(); i++) {
        const struct trace_event *event = &trace.events[trace.written++];
        cogo_timeline_add(timeline, out, event);
        trace.full = trace.size + text.size + __fpending(out) + LONGEST_TEXT > trace.limit ||
                     trace.written == trace.capacity;
        if (trace.full)
            cogo_timeline_cut(timeline, out, event->time);
    }
    if (out)
        fputs(TIMELINE_END, out);
    trace.error = cogo_text_close(out) ? write_at_end(text.bytes, text.size) : -ENOMEM;
    trace.full |= trace.error != 0;
    cogo_free(text.bytes);
}

static void write_all(void)
{
    struct timeline *timeline = load_relaxed(&trace.timeline);
    if (!timeline->info && has_events())
        timeline->info = cogo_debug_open();
    while (has_events())
        write_some();
    if (trace.full)
        stop_recording();
    /* Whole pages of any size, which nobody will look at again. */
    size_t done = (size_t)(trace.full ? trace.capacity : trace.written) * sizeof *trace.events;
    sys(SYS_madvise, trace.events, done & ~(size_t)UINT16_MAX, MADV_DONTNEED);
}

bool cogo_trace_flush(void)
{
    thread_lock(&trace.lock);
    bool recording = load_relaxed(&trace.timeline) && !trace.full;
    if (recording)
        write_all();
    thread_unlock(&trace.lock);
    return recording;
}

static void release(void)
{
    struct timeline *timeline = load_relaxed(&trace.timeline);
    if (timeline)
        cogo_timeline_close(timeline);
    cogo_free(timeline);
    store_relaxed(&trace.timeline, NULL);
    if (trace.events)
        cogo_unmap(trace.events, (size_t)trace.capacity * sizeof *trace.events);
    cogo_internal_fd_close(&trace.file);
}

int cogo_trace_close(void)
{
    thread_lock(&trace.lock);
    int error = -ESRCH;
    if (load_relaxed(&trace.timeline)) {
        sanitizer_hide_begin();
        stop_recording();
        write_all();
        release();
        sanitizer_hide_end();
        error = trace.error;
    }
    thread_unlock(&trace.lock);
    return error;
}

static int open_locked(const char *path, uint64_t limit)
{
    int error = cogo_internal_fd_open(&trace.file, cogo_output_open(path), NULL);
    if (error)
        return error;
    trace.limit = limit;
    trace.size = 0;
    trace.written = 0;
    trace.drawn = -1;
    trace.full = false;
    trace.error = -ENOMEM;
    trace.capacity = (int64_t)(limit / SHORTEST_TEXT);
    trace.events = cogo_map_stacks((size_t)trace.capacity * sizeof *trace.events);
    struct timeline *timeline = cogo_alloc_aligned(sizeof *timeline);
    store_relaxed(&trace.timeline, timeline);
    if (timeline && trace.events) {
        timeline->began = cogo_clock_real();
        timeline->process = (int)sys(SYS_getpid);
        write_some();
    }
    if (trace.error) {
        release();
        return trace.error;
    }
    /* Release: pairs with reserve. */
    atomic_store_explicit(&trace.tickets, trace.capacity, memory_order_release);
    cogo_listener_set(LISTENER_TRACE, true);
    return 0;
}

int cogo_trace_open(const char *path, uint64_t limit)
{
    if (load_relaxed(&trace.timeline))
        return -EALREADY;
    thread_lock(&trace.lock);
    sanitizer_hide_begin();
    int error = load_relaxed(&trace.timeline) ? -EALREADY
                                              : open_locked(path, limit ? limit : DEFAULT_LIMIT);
    sanitizer_hide_end();
    thread_unlock(&trace.lock);
    return error;
}

void cogo_trace_forget(void)
{
    /* The watcher may have been changing it, so it is kept where a leak checker finds it. */
    static struct timeline *volatile abandoned;
    if (load_relaxed(&trace.timeline)) {
        abandoned = load_relaxed(&trace.timeline);
        (void)abandoned;
        cogo_internal_fd_close(&trace.file);
    }
    trace = (struct trace){0};
}

int co_trace_start(const char *path, size_t limit)
{
    if (!path || (limit && (limit < TRACE_LEAST_LIMIT || limit > TRACE_MOST_LIMIT)))
        return -EINVAL;
    int error = co_worker_count() ? 0 : co_start(NULL);
    if (error && error != -EALREADY)
        return error;
    int saved = errno;
    switching_disable();
    error = phase_has_workers(external_enter()) ? cogo_watcher_need() : -ESHUTDOWN;
    error = error ? error : cogo_trace_open(path, limit);
    error = error ? error : cogo_watcher_need();
    external_leave();
    switching_enable();
    errno = saved;
    return error;
}

static long close_trace(void *unused)
{
    (void)unused;
    return cogo_trace_close();
}

int co_trace_stop(void)
{
    return (int)cogo_offload_run(wait_self(), &(struct job){JOB_REPORT, .run = close_trace});
}

__attribute__((destructor)) static void close_at_exit(void)
{
    if (load_relaxed(&trace.timeline))
        cogo_offload_run(cogo_thread_task(), &(struct job){JOB_REPORT, .run = close_trace});
}
