#include "sched/thread_end.h"

#include <threads.h>

/* One of C11's keys, which the hooks do not see. */
static tss_t key;
static bool has_key;

static void finish_thread(void *record)
{
    co_task *self = record;
    while (self->attachments)
        self->attachments->kind->finish(self, self->attachments);
}

/* Ahead of the constructors of a program that is linked statically. */
__attribute__((constructor(101))) static void make_key(void)
{
    has_key = tss_create(&key, finish_thread) == thrd_success;
}

bool cogo_thread_watch_end(co_task *self)
{
    int saved = errno;
    bool watched = has_key && tss_set(key, self) == thrd_success;
    errno = saved;
    return watched;
}
