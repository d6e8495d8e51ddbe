/* Calls on stdio's streams. libc waits for a stream's lock and for its descriptor by system calls
 * that no hook sees. So a hook around each call takes the lock first, parking if need be, and libc
 * is made to read and write through us (jump_tables.c).
 *
 * libc knows the lock's owner by its thread identity. Only a task that has one to itself can
 * therefore park in the middle of a call. */
#pragma once

#include "hooks/hook.h"

#include <stdio.h>

struct stream_call {
    co_task *self; /* NULL if the call is plain libc */
    FILE *stream;  /* NULL if libc takes no lock */
    FILE *outer;   /* what cogo_parking_stream was */
    bool had_error;
};

/* The stream on which the task that has this identity may park, or NULL. A call that libc makes for
 * itself never parks, as it may hold other locks. */
extern HIDDEN THREAD_LOCAL FILE *cogo_parking_stream;

enum stream_locking { STREAM_LOCKED, STREAM_UNLOCKED };

struct stream_call cogo_stream_call_begin(FILE *stream, enum stream_locking locking,
                                          const void *caller);
void cogo_stream_call_end(const struct stream_call *call);

/* Makes the rest of the block a call on the stream. An exception may leave it. */
#define STREAM_CALL_FROM(stream, locking, caller)                                     \
    __attribute__((cleanup(cogo_stream_call_end), unused)) struct stream_call on_it = \
        cogo_stream_call_begin(stream, locking, caller)
#define STREAM_CALL(stream, locking) STREAM_CALL_FROM(stream, locking, __builtin_return_address(0))

/* For a stream that is about to be freed, perhaps by the task that has locked it. */
void cogo_stream_disown(FILE *stream);

/* Makes libc read and write through us from now on, if it allows that. */
void cogo_divert_streams(void);
