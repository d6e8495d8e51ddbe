#include "inspect/groups.h"

#include "base/clock.h"
#include "base/memory.h"
#include "inspect/cycles.h"
#include "inspect/peek.h"
#include "inspect/reasons.h"
#include "inspect/report.h"
#include "inspect/symbols.h"
#include "io/descriptor.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

/* The first few tasks of a group are listed, and after them the first of each other name. */
enum { FIRST_LISTED = 3, MOST_LISTED = 12 };

struct member {
    struct sighting sighting;
    char *name;
    uint64_t namesakes; /* that are not listed */
};

struct group {
    struct group *next;
    uint64_t size, strangers;
    uint32_t youngest, oldest;
    struct member *members;
    size_t listed;
    struct whereabouts where;
};

static size_t size_of(const struct whereabouts *where)
{
    return offsetof(struct whereabouts, trace.pcs) + where->trace.count * sizeof(uintptr_t);
}

static struct group *find_group(struct groups *groups, const struct whereabouts *where)
{
    uintptr_t hash = where->state + where->fn + where->spawn_site;
    for (size_t i = 0; i < where->trace.count; i++)
        hash = hash * 31 + where->trace.pcs[i];
    struct group **list = &groups->lists[hash % GROUP_LISTS];
    for (struct group *group = *list; group; group = group->next)
        if (!memcmp(&group->where, where, size_of(where)))
            return group;
    struct group *group = ARRAY_GROW(groups->all, groups->count) ? cogo_alloc(sizeof *group) : NULL;
    if (!group)
        return NULL;
    *group = (struct group){.next = *list, .youngest = UINT32_MAX, .where = *where};
    return *list = groups->all[groups->count++] = group;
}

static bool count_as_unlisted(struct group *group, const char *name)
{
    if (group->listed < FIRST_LISTED)
        return false;
    for (size_t i = group->listed; i--;) {
        if (!strcmp(group->members[i].name, name)) {
            group->members[i].namesakes++;
            return true;
        }
    }
    group->strangers += group->listed == MOST_LISTED;
    return group->listed == MOST_LISTED;
}

bool cogo_groups_add(struct groups *groups, const struct whereabouts *where,
                     const struct sighting *sighting, const char *name)
{
    struct group *group = find_group(groups, where);
    if (!group)
        return false;
    group->size++;
    group->youngest = sighting->age < group->youngest ? sighting->age : group->youngest;
    group->oldest = sighting->age > group->oldest ? sighting->age : group->oldest;
    if (!groups->list_all && where->state != TASK_RUNNING && count_as_unlisted(group, name))
        return true;
    char *copy = ARRAY_GROW(group->members, group->listed) ? strdup(name) : NULL;
    if (copy)
        group->members[group->listed++] = (struct member){.sighting = *sighting, .name = copy};
    return copy != NULL;
}

static void print_age(FILE *out, uint32_t stamps)
{
    int64_t tenths = (((int64_t)stamps << STAMP_SHIFT) + SECOND / 20) / (SECOND / 10);
    int64_t seconds = tenths / 10;
    if (seconds < 60)
        fprintf(out, "%" PRId64 ".%" PRId64 " s", seconds, tenths % 10);
    else if (seconds < 3600)
        fprintf(out, "%" PRId64 " min %" PRId64 " s", seconds / 60, seconds % 60);
    else
        fprintf(out, "%" PRId64 " h %" PRId64 " min", seconds / 3600, seconds / 60 % 60);
}

static void print_heading(FILE *out, const struct group *group)
{
    static const char *const states[] = {[TASK_NEW] = "yet to start",
                                         [TASK_READY] = "runnable",
                                         [TASK_RUNNING] = "running",
                                         [TASK_DONE] = "ended but not joined",
                                         [TASK_WAITING] = "waiting"};
    static const char *const kinds[] = {[TASK_PRIVATE] = "task",
                                        [TASK_SHARED] = "shared-stack task",
                                        [TASK_THREAD] = "plain thread",
                                        [TASK_STACKLESS] = "stackless task"};
    const struct whereabouts *where = &group->where;
    fprintf(out, "\n%" PRIu64 " %s%s %s", group->size, kinds[where->kind],
            group->size == 1 ? "" : "s", states[where->state]);
    if (where->state == TASK_WAITING)
        fprintf(out, " %s", cogo_reason((unsigned)where->reason)->phrase);
    if (where->state == TASK_WAITING && group->size > 1) {
        fputs(", for ", out);
        print_age(out, group->youngest);
        fputs(" to ", out);
        print_age(out, group->oldest);
    }
    fputc('\n', out);
}

static void print_wait(FILE *out, uintptr_t reason, const struct sighting *sighting)
{
    int fd;
    fputs(", for ", out);
    print_age(out, sighting->age);
    if (!sighting->awaited || reason == WAIT_POOL || reason == WAIT_SELECT)
        return;
    if (reason == WAIT_READABLE || reason == WAIT_WRITABLE) {
        if (PEEK(&fd, (uintptr_t)sighting->awaited + offsetof(struct descriptor, fd)))
            fprintf(out, ", on descriptor %d", fd);
    } else if (reason != WAIT_JOIN) {
        fprintf(out, ", on %p", sighting->awaited);
    }
    if (sighting->blocker) {
        fputs(reason == WAIT_JOIN ? ", on " : " held by ", out);
        cogo_print_record(out, sighting->blocker);
    }
}

static void print_member(FILE *out, const struct whereabouts *where, const struct member *member)
{
    const struct sighting *sighting = &member->sighting;
    fputs(where->kind == TASK_THREAD ? "  thread " : "  task ", out);
    if (*member->name) {
        cogo_print_quoted(out, member->name);
        fputc(' ', out);
    }
    fprintf(out, "(id %" PRIu64 ")", sighting->id);
    if (sighting->cancelled)
        fputs(", cancelled", out);
    if (where->state == TASK_WAITING)
        print_wait(out, where->reason, sighting);
    else if (sighting->worker >= 0)
        fprintf(out, ", %s worker %d", sighting->stuck ? "holding up" : "on", sighting->worker);
    if (sighting->stuck) {
        fputs(" for ", out);
        print_age(out, sighting->age);
    }
    fputc('\n', out);
    if (member->namesakes)
        fprintf(out, "  and %" PRIu64 " more %s\n", member->namesakes,
                *member->name ? "of that name" : "without a name");
}

static void print_group(FILE *out, struct debug_info *info, const struct group *group)
{
    const struct whereabouts *where = &group->where;
    print_heading(out, group);
    for (size_t i = 0; i < group->listed; i++)
        print_member(out, where, &group->members[i]);
    if (group->strangers)
        fprintf(out, "  and %" PRIu64 " more with other names\n", group->strangers);
    for (size_t i = 0; i < where->trace.count; i++) {
        if (where->trace.pcs[i] == MORE_FRAMES)
            fputs("    ...\n", out);
        else
            cogo_print_frame(out, info, where->trace.pcs[i]);
    }
    if (where->kind == TASK_THREAD)
        return;
    fputs("  spawned to run ", out);
    cogo_print_function(out, info, where->fn);
    if (where->spawn_site) {
        fputs(" by ", out);
        cogo_print_site(out, info, where->spawn_site - 1);
    }
    fputc('\n', out);
}

static int by_interest(const void *left, const void *right)
{
    const struct group *a = *(struct group *const *)left;
    const struct group *b = *(struct group *const *)right;
    int running = (b->where.state == TASK_RUNNING) - (a->where.state == TASK_RUNNING);
    if (running)
        return running;
    if (a->size != b->size)
        return a->size > b->size ? -1 : 1;
    return (b->oldest > a->oldest) - (b->oldest < a->oldest);
}

void cogo_groups_finish(struct groups *groups, FILE *out, struct debug_info *info)
{
    if (groups->count)
        qsort(groups->all, groups->count, sizeof *groups->all, by_interest);
    for (size_t i = 0; i < groups->count; i++) {
        struct group *group = groups->all[i];
        print_group(out, info, group);
        while (group->listed)
            cogo_free(group->members[--group->listed].name);
        cogo_free(group->members);
        cogo_free(group);
    }
    cogo_free(groups->all);
}
