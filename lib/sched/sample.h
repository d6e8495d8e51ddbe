/* What the monitor makes of a worker that does not get on.
 *
 * It may be blocked in the kernel, computing, or descheduled: ready to run, on a machine that has
 * no core for it. Its work is moved in all three cases, but a further thread helps only in the
 * first two. The thread's CPU time tells computing from the others. Its state in /proc tells those
 * apart, and is read only when something depends on it, as that takes a descriptor for a moment. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct worker;

enum hindrance { UNHINDERED, COMPUTING, BLOCKED };

/* The monitor's, for each worker. Valid when zeroed. */
struct worker_sample {
    uint64_t ticks;
    int64_t turn_seen_at; /* when the present turn was first seen */
    int64_t turn_cpu;     /* the thread's CPU time at the first look in that turn, or 0 */
    int64_t cpu, cpu_at;  /* at the last look, and when that was; 0 after a rest */
    int64_t next_look;
    int times_asleep; /* looks in a row that found it so */
    enum hindrance hindrance;
    bool in_same_turn; /* as at the sample before */
    bool counted_as_hog;
};

/* What the monitor knows of the other workers. */
struct circumstances {
    int64_t now;
    bool short_of_workers; /* work may be waiting, and a spare could be hired for it */
    bool others_block, others_compute;
};

/* Updates the worker's sample, and its `stuck` and `hogged` flags. Returns true if the worker has
 * been awake since the last sample. */
bool cogo_sample_take(struct worker *worker, const struct circumstances *around);
