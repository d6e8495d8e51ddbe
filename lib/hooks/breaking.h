/* Breaking the connection on which a library's wait was interrupted, so that no late answer can be
 * read from it. A socket is shut down. A pipe or a device cannot be, and is only marked. Either way
 * every later transfer through a hook gives ECONNRESET, until the descriptor is closed. */
#pragma once

#include "hooks/tracking.h"

#include "io/watch_set.h"

#include <sys/socket.h>

/* What an interruption has made of a library's wait. */
enum breakage {
    BROKE_SOMETHING,
    BROKE_NOTHING, /* it is for listeners, standard streams, or what was broken already */
    ONLY_WAKE_UPS, /* nothing is broken, as it is for other threads, timers and the like */
};

/* For a call that waits to read or write. */
COLD enum breakage cogo_break_transfer(const struct watch *watch);

/* For a poll or a select, on the first `count` descriptors of the set. */
COLD enum breakage cogo_break_polled(const struct watch_set *set, size_t count);

COLD int cogo_refuse_reconnection(co_task *self, const struct sockaddr *peer, socklen_t size);

/* Some libraries, such as libcurl, answer a broken connection by sending the request again on a new
 * one, and the server would then act on it twice. So while the interruption lasts, a library cannot
 * connect to the same port again. Returns 0, or the error for this connect. */
static inline int admit_connection(co_task *self, const struct sockaddr *peer, socklen_t size)
{
    return unlikely(hooks_of(self)->broken_port) ? cogo_refuse_reconnection(self, peer, size) : 0;
}

COLD bool cogo_is_still_broken(struct descriptor *entry);

static inline bool is_broken(struct descriptor *entry)
{
    return unlikely(load_relaxed(&entry->broken_inode)) && cogo_is_still_broken(entry);
}

extern HIDDEN _Atomic bool cogo_anything_was_broken;

bool cogo_number_is_broken(int fd);

/* The value of a transfer of libc's, outside a task. A handle may go on to be used there. */
#define UNLESS_BROKEN(fd, transfer)                                                 \
    (unlikely(load_relaxed(&cogo_anything_was_broken)) && cogo_number_is_broken(fd) \
         ? libc_result(-ECONNRESET)                                                 \
         : (transfer))
