/* Who waits for whom, and the cycles in that. Records are named by address and read with peeks,
 * since that of a plain thread, or the one that a lock still names, may be gone. */
#pragma once

#include "sched/task.h"

#include <stdio.h>

/* Valid when zeroed. */
struct wait_graph {
    struct wait_edge *edges;
    size_t count;
};

/* The one task or thread that has to act for a wait to end, or NULL if there is none or it is not
 * known. `task` is a copy of a record. */
const co_task *cogo_blocker_of(const co_task *task);

/* Prints `task "name" (id 7)`, or what else has become of a record. */
void cogo_print_record(FILE *out, const co_task *record);

/* Notes a task or thread that waits. Returns false if memory is short. */
bool cogo_graph_add(struct wait_graph *graph, const co_task *record, const co_task *copy,
                    const co_task *blocker);
/* Prints the cycles that a second look confirms, and frees the graph. */
void cogo_graph_finish(struct wait_graph *graph, FILE *out);
