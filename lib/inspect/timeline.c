/* A turn of a task is a slice on its worker's track, and a wait is an asynchronous slice whose id
 * is the task's. A flow leads from a spawn or a wake-up to the turn that it causes. Each flow has
 * an id of its own, as Perfetto would draw all that share one from the first one's source. */
#include "inspect/timeline.h"

#include "base/memory.h"
#include "inspect/report.h"
#include "inspect/symbols.h"

#include <cogo/stats.h>

#include <inttypes.h>
#include <search.h>

/* JSON has no way to write a byte that is not UTF-8, so it gets the text that a dump would show. */
static void print_string(FILE *out, const char *text)
{
    putc_unlocked('"', out);
    while (*text) {
        size_t length = cogo_utf8_length(text);
        unsigned char byte = (unsigned char)*text;
        if (!length)
            fprintf(out, "\\\\x%02x", byte);
        else if (byte < ' ' || byte == '"' || byte == '\\' || byte == 0x7f)
            fprintf(out, "\\u%04x", byte);
        else
            fwrite_unlocked(text, 1, length, out);
        text += length + !length;
    }
    putc_unlocked('"', out);
}

static const char *label_of(struct timeline *timeline, const struct trace_event *event)
{
    if (*event->name)
        return event->name;
    struct label *label = &timeline->labels[(uintptr_t)event->fn % TIMELINE_LABELS];
    if (label->fn != event->fn) {
        cogo_free(label->text);
        struct text text = {0};
        FILE *out = cogo_text_open(&text);
        if (out)
            cogo_print_function(out, timeline->info, (uintptr_t)event->fn);
        cogo_text_close(out);
        *label = (struct label){event->fn, text.bytes};
    }
    return label->text ? label->text : "task";
}

/* Leaves the object open. Thread 0 would be taken for the kernel's idle thread. */
static void open_event(const struct timeline *timeline, FILE *out, char phase, const char *name,
                       const struct trace_event *event)
{
    int64_t time = event->time > timeline->began ? event->time - timeline->began : 0;
    fprintf(out, ",\n{\"ph\":\"%c\",\"pid\":%d,\"tid\":%d,\"ts\":%" PRId64 ".%03d", phase,
            timeline->process, event->track + 1, time / 1000, (int)(time % 1000));
    if (name) {
        fputs(",\"name\":", out);
        print_string(out, name);
    }
}

static void name_track(struct timeline *timeline, FILE *out, const struct trace_event *event)
{
    timeline->named[event->track] = true;
    open_event(timeline, out, 'M', "thread_name", event);
    if (event->track)
        fprintf(out, ",\"args\":{\"name\":\"worker %d\"}}", event->track - 1);
    else
        fputs(",\"args\":{\"name\":\"other threads\"}}", out);
}

static void add_wait(struct timeline *timeline, FILE *out, char phase,
                     const struct trace_event *event)
{
    open_event(timeline, out, phase, co_wait_reason_name(event->detail), event);
    fprintf(out, ",\"cat\":\"wait\",\"id\":%" PRIu64, event->id);
    if (phase == 'b') {
        fprintf(out, ",\"args\":{\"task\":%" PRIu64 ",\"name\":", event->id);
        print_string(out, label_of(timeline, event));
        fputc('}', out);
    }
    fputc('}', out);
}

struct cause {
    uint64_t task, flow;
};

static int compare_causes(const void *a, const void *b)
{
    uint64_t left = ((const struct cause *)a)->task;
    uint64_t right = ((const struct cause *)b)->task;
    return (left > right) - (left < right);
}

/* The id of the flow that leads to the task's next turn, or 0. */
static uint64_t take_flow(struct timeline *timeline, uint64_t task)
{
    struct cause **found = tfind(&(struct cause){.task = task}, &timeline->causes, compare_causes);
    if (!found)
        return 0;
    struct cause *cause = *found;
    uint64_t flow = cause->flow;
    tdelete(cause, &timeline->causes, compare_causes);
    cogo_free(cause);
    return flow;
}

/* Without memory the flow leads nowhere. */
static uint64_t begin_flow(struct timeline *timeline, uint64_t task)
{
    take_flow(timeline, task);
    timeline->flows++;
    struct cause *cause = cogo_alloc(sizeof *cause);
    if (cause)
        *cause = (struct cause){task, timeline->flows};
    if (cause && !tsearch(cause, &timeline->causes, compare_causes))
        cogo_free(cause);
    return timeline->flows;
}

static void add_cause(struct timeline *timeline, FILE *out, const char *name,
                      const struct trace_event *event)
{
    open_event(timeline, out, 'X', name, event);
    fprintf(out,
            ",\"dur\":0,\"bind_id\":%" PRIu64 ",\"flow_out\":true,\"args\":{\"task\":%" PRIu64 "}}",
            begin_flow(timeline, event->id), event->id);
}

static void begin_turn(struct timeline *timeline, FILE *out, const struct trace_event *event)
{
    if (event->detail != CO_WAIT_NONE)
        add_wait(timeline, out, 'e', event);
    timeline->in_turn[event->track] = true;
    open_event(timeline, out, 'B', label_of(timeline, event), event);
    uint64_t flow = take_flow(timeline, event->id);
    if (flow)
        fprintf(out, ",\"bind_id\":%" PRIu64 ",\"flow_in\":true", flow);
    fprintf(out, ",\"args\":{\"task\":%" PRIu64 "}}", event->id);
}

static void end_turn(struct timeline *timeline, FILE *out, const struct trace_event *event,
                     const char *then)
{
    if (!timeline->in_turn[event->track])
        return;
    timeline->in_turn[event->track] = false;
    open_event(timeline, out, 'E', NULL, event);
    fprintf(out, ",\"args\":{\"then\":\"%s\"}}", then);
}

void cogo_timeline_begin(struct timeline *timeline, FILE *out)
{
    fprintf(out,
            "{\"displayTimeUnit\":\"ns\",\"traceEvents\":[\n"
            "{\"ph\":\"M\",\"pid\":%d,\"name\":\"process_name\",\"args\":{\"name\":",
            timeline->process);
    print_string(out, program_invocation_short_name);
    fputs("}}", out);
}

void cogo_timeline_add(struct timeline *timeline, FILE *out, const struct trace_event *event)
{
    if (!timeline->named[event->track])
        name_track(timeline, out, event);
    enum trace_kind kind = (enum trace_kind)load_relaxed(&event->kind);
    switch (kind) {
    case TRACE_SPAWN:
    case TRACE_WAKE:
        add_cause(timeline, out, kind == TRACE_SPAWN ? "spawn" : "wake", event);
        break;
    case TRACE_STEAL:
        open_event(timeline, out, 'i', "steal", event);
        fprintf(out, ",\"s\":\"t\",\"args\":{\"from_worker\":%d,\"tasks\":%" PRIu64 "}}",
                event->detail, event->id);
        break;
    case TRACE_START:
    case TRACE_RESUME:
        begin_turn(timeline, out, event);
        break;
    case TRACE_SUSPEND:
        end_turn(timeline, out, event, co_wait_reason_name(event->detail));
        if (event->detail != CO_WAIT_NONE)
            add_wait(timeline, out, 'b', event);
        break;
    case TRACE_END:
        end_turn(timeline, out, event, "exit");
        break;
    }
}

void cogo_timeline_cut(struct timeline *timeline, FILE *out, int64_t time)
{
    open_event(timeline, out, 'i', "the trace has reached its limit",
               &(struct trace_event){.time = time});
    fputs(",\"s\":\"g\"}", out);
}

void cogo_timeline_close(struct timeline *timeline)
{
    for (size_t i = 0; i < TIMELINE_LABELS; i++)
        cogo_free(timeline->labels[i].text);
    tdestroy(timeline->causes, cogo_free);
    cogo_debug_close(timeline->info);
}
