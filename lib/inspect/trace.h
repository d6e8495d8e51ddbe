/* Recording a trace, and keeping its file up to date. */
#pragma once

#include "inspect/timeline.h"

#define TRACE_LEAST_LIMIT 4096
#define TRACE_MOST_LIMIT (UINT64_C(64) << 30)

/* `limit` is in that range, or 0. The caller then needs the watcher. Returns 0 or an error. */
int cogo_trace_open(const char *path, uint64_t limit);
/* These two need a thread's stack. Flushing returns whether there may be more to come. */
bool cogo_trace_flush(void);
int cogo_trace_close(void);
/* In a child of fork. */
void cogo_trace_forget(void);

/* These take no lock, and are safe in a signal handler. */
void cogo_trace_add(enum trace_kind kind, const co_task *task, int detail);
void cogo_trace_add_steal(int victim, int count);
