/* What a binding to another language, such as <cogo.hpp>, needs to pass its own objects between
 * tasks. */
#ifndef COGO_BINDING_H
#define COGO_BINDING_H

#include <cogo/chan.h>

/** Allocates `size` bytes, aligned as by malloc. Each worker keeps some small blocks that were
 * freed on it, so this suits what lives briefly, such as a task's argument. Returns NULL when there
 * is no memory. */
CO_API void *co_block_new(size_t size);

/** Frees a block, in any task or thread. `size` is the one that it was allocated with. NULL is
 * ignored. */
CO_API void co_block_free(void *block, size_t size);

/** As co_chan_release, for items that own something. If the reference is the last, drop(item) is
 * first called for each item that is still buffered, oldest first. */
CO_API void co_chan_release_with(co_chan *chan, void (*drop)(void *item));

/** Whether the caller is a task that runs on a shared stack. */
CO_API bool co_on_shared_stack(void);

/** Aborts if `address` lies in a shared stack, where no other task could use it. `what` names it in
 * the message, as in "a queue". */
CO_API void co_check_shareable(const void *address, const char *what);

#endif
