/* The tasks of a dump, grouped by where they are. */
#pragma once

#include "inspect/backtrace.h"

#include <stdio.h>

enum { LONGEST_NAME = 320, GROUP_LISTS = 4093 };

/* What the tasks of a group have in common. It has no padding, and is compared as bytes. */
struct whereabouts {
    uintptr_t state; /* TASK_WAITING stands for both kinds */
    uintptr_t reason;
    uintptr_t kind;
    uintptr_t fn, spawn_site;
    struct backtrace trace;
};

/* What sets one apart from the others. */
struct sighting {
    uint64_t id; /* a plain thread's is the kernel's */
    const void *awaited;
    const co_task *blocker;
    uint32_t age; /* of its wait, or of its hold on a stuck worker, in stamps */
    int worker;   /* -1 if it has none */
    bool cancelled, stuck;
};

/* Valid when zeroed. */
struct groups {
    bool list_all;
    struct group **all;
    size_t count;
    struct group *lists[GROUP_LISTS];
};

/* Returns false if memory is short. */
bool cogo_groups_add(struct groups *groups, const struct whereabouts *where,
                     const struct sighting *sighting, const char *name);
/* Prints the groups, running tasks first and then the largest, and frees them. */
void cogo_groups_finish(struct groups *groups, FILE *out, struct debug_info *info);
