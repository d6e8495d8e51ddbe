/* Channels: typed by item size, with Go's rules and errors in place of panics. */
#ifndef COGO_CHAN_H
#define COGO_CHAN_H

#include <cogo/deadline.h>

/** A counted reference to a channel. */
typedef struct co_chan co_chan;

/** Makes a channel that buffers `capacity` items of `item_size` bytes; either may be 0. Returns
 * NULL when there is no memory. */
CO_API co_chan *co_chan_new(size_t item_size, size_t capacity);

/** Copies an item in, waiting for room or for a receiver. Returns 0, -EPIPE if the channel is
 * closed, -ETIMEDOUT, -ECANCELED, -ENOMEM or -EINVAL. After an error the item was not sent. */
CO_API int co_chan_send(co_chan *chan, const void *item, co_deadline deadline);

/** Copies the oldest item out, waiting for one; a NULL `item` drops it. Returns 0, -EPIPE once the
 * channel is closed and drained, -ETIMEDOUT, -ECANCELED, -ENOMEM or -EINVAL. */
CO_API int co_chan_recv(co_chan *chan, void *item, co_deadline deadline);

/** Sends an item if that needs no wait. It works whether or not the caller is cancelled, and never
 * switches, so it is the way to give something back. Returns 0, -EBUSY if there is neither room nor
 * a waiting receiver, -EPIPE or -EINVAL. */
CO_API int co_chan_trysend(co_chan *chan, const void *item);

/** Receives an item if that needs no wait, in the manner of co_chan_trysend. Returns 0, -EBUSY if
 * there is none, -EPIPE once the channel is closed and drained, or -EINVAL. */
CO_API int co_chan_tryrecv(co_chan *chan, void *item);

/** Closes a channel: waiting and later sends fail, and receives drain what is buffered. Returns 0,
 * or -EPIPE if it was closed already. */
CO_API int co_chan_close(co_chan *chan);

/** The number of buffered items; 0 for NULL. */
CO_API size_t co_chan_length(co_chan *chan);

/** The most items that the channel buffers; 0 for NULL. */
CO_API size_t co_chan_capacity(const co_chan *chan);

/** Adds a reference, and returns the channel. */
CO_API co_chan *co_chan_retain(co_chan *chan);

/** Drops a reference. The last one frees the channel and its items. NULL is ignored. */
CO_API void co_chan_release(co_chan *chan);

#endif
