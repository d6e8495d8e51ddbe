/* Keeping the descriptor table true to the program's descriptors. This happens on plain threads
 * and in tasks that have switched the hooks off too, since any task may be using the number. */
#pragma once

#include "hooks/hook.h"

#include "io/lifetime.h"

/* These take and return the result of the call that made the descriptor. */
static inline int note_created_as(int fd, enum descriptor_kind kind)
{
    if (fd >= 0 && descriptors_are_in_use() && hook_may_enter_runtime())
        cogo_descriptor_created(fd, kind);
    return fd;
}

static inline int note_created(int fd)
{
    return note_created_as(fd, KIND_UNKNOWN);
}

/* The number's entry, if it has one that may be touched now. It allocates nothing, as the caller
 * may be the allocator. */
static inline struct descriptor *tracked_entry(int fd)
{
    return descriptors_are_in_use() && hook_may_enter_runtime() ? cogo_descriptor_find(fd) : NULL;
}

/* For a close inside libc, which may block and so must not keep the number marked. */
static inline void forget_before_close(int fd)
{
    struct descriptor *entry = tracked_entry(fd);
    cogo_descriptor_begin_close(entry);
    cogo_descriptor_end_close(entry);
}
