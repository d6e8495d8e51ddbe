/* A trace's events, and their text in the Trace Event Format, the JSON that Perfetto opens. */
#pragma once

#include "inspect/libdw.h"
#include "sched/task.h"

#include <stdio.h>

enum trace_kind {
    TRACE_SPAWN = 1,
    TRACE_WAKE,
    TRACE_STEAL,
    TRACE_START,
    TRACE_RESUME,
    TRACE_SUSPEND,
    TRACE_END,
};

struct trace_event {
    _Atomic uint16_t kind; /* 0 until the rest has been written */
    uint16_t track;        /* a worker's index plus 1, or 0 for any other thread */
    int32_t detail;        /* a co_wait_reason, or the worker that was stolen from */
    int64_t time;
    uint64_t id; /* the task's, or the number stolen */
    co_fn fn;
    char name[96];
};

enum { TIMELINE_TRACKS = 8193, TIMELINE_LABELS = 251 };

/* Valid when zeroed but for its first three fields. */
struct timeline {
    struct debug_info *info;
    int64_t began;
    int process;
    uint64_t flows; /* so far */
    void *causes;   /* a tsearch tree of the flows whose turn has not begun */
    bool named[TIMELINE_TRACKS], in_turn[TIMELINE_TRACKS];
    struct label {
        co_fn fn;
        char *text;
    } labels[TIMELINE_LABELS];
};

/* The text is valid JSON whenever TIMELINE_END follows it. */
#define TIMELINE_END "\n]}\n"

void cogo_timeline_begin(struct timeline *timeline, FILE *out);
void cogo_timeline_add(struct timeline *timeline, FILE *out, const struct trace_event *event);
/* Marks the place where the limit was reached. */
void cogo_timeline_cut(struct timeline *timeline, FILE *out, int64_t time);
void cogo_timeline_close(struct timeline *timeline);
