/* Each way in which one task can order another, for a program built with ThreadSanitizer.
 *
 * A giver writes a variable and gives; a taker takes and writes it too. That must go unreported. If
 * the giver writes only after it has given, it must be reported. */
#pragma once

#include "check.h"

#include <cogo.h>

#include <stdatomic.h>

struct ordering {
    const char *name;
    void (*give)(void);
    void (*take)(void);
    /* The rest are optional. */
    void (*set_up)(void);    /* on the main thread */
    void (*tear_down)(void); /* likewise */
    void (*prepare)(void);   /* in the giver, before the taker takes */
    bool orders_nothing;     /* so both writes are reported */
    bool only_in_tasks;
};

/* Each ends with a NULL name. */
extern const struct ordering sync_orderings[], io_orderings[], hooked_orderings[],
    pthread_orderings[];

#define OK(call) CHECK_EQUAL(call, 0)

/* Relaxed, so that ThreadSanitizer sees no ordering in them. A take empties the box. */
void post(_Atomic(void *) *box, void *value);
void *collect(_Atomic(void *) *box);

/* NULL where it is a plain thread. */
co_task *taker(void);

extern int fds[2];
void open_pipe(void);
void open_sockets(void);
void open_datagrams(void);
void open_listener(void);
void close_both(void);
void native_write(void);
void native_read(void);
