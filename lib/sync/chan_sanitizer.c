/* Channels under a sanitizer. They order tasks as Go's do: a send precedes the end of its receive,
 * a close precedes the -EPIPE that it causes, and the nth receive precedes the end of the send that
 * takes its place in the buffer. Each slot is the token for the items that pass through it. */
#include "sync/chan.h"

static const void *next_slot_token(co_chan *chan, bool sending)
{
    if (!chan->item_size)
        return &chan->length;
    return chan_slot(chan, chan->head + (sending ? chan->length : 0));
}

struct chan_attempt cogo_chan_try_sanitized(co_chan *chan, bool sending, void *item)
{
    const void *slot = chan->capacity ? next_slot_token(chan, sending) : NULL;
    struct chan_attempt attempt = {0};
    sanitizer_hide_begin();
    attempt.error =
        sending ? chan_put(chan, item, &attempt.woken) : chan_take(chan, item, &attempt.woken);
    sanitizer_hide_end();

    if (attempt.error == -EPIPE) {
        happens_after(&chan->closed);
        return attempt;
    }
    if (attempt.woken)
        happens_after(progress_token(attempt.woken));
    if (!attempt.error && slot)
        happens_after(slot);
    /* A caller that is about to wait has its item moved by its partner, unseen. */
    sanitizer_access(item, chan->item_size, !sending);
    if (attempt.error) {
        happens_before(progress_token(wait_self()));
    } else if (slot) {
        happens_before(slot);
        /* An item that is handed straight over uses up a slot too, to keep the count. */
        if (sending && attempt.woken)
            chan->head = (chan->head + 1) % chan->capacity;
    }
    return attempt;
}
