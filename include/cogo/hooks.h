/* Asking about the hooks, which make libc's blocking calls park only their task, switching them
 * off, and choosing how they are interrupted. */
#ifndef COGO_HOOKS_H
#define COGO_HOOKS_H

#include <cogo/base.h>

/** Whether the program's calls to libc reach the hooks. They do not with cogo-core, nor when the
 * dynamic linker finds libc first: if cogo was loaded by dlopen, or only another library links it.
 * Then such calls block their worker, and the co_* calls work as ever. */
CO_API bool co_hooks_available(void);

/** Switches the hooks on or off for the calling task, and returns the setting that held before.
 * While they are off its calls are plain libc: they block the worker, and ignore cancellation and
 * limits. Every task starts with them on. On a plain thread this does nothing and returns false. */
CO_API bool co_hooks_enable(bool enabled);

/** What an interruption, which is a cancellation or a passed limit, does to a hooked call. */
typedef enum co_interrupt_mode {
    /** CO_INTERRUPT_FAIL for the program's own calls, and CO_INTERRUPT_BREAK for those of a shared
     * library that does not link cogo. Every task starts with this. */
    CO_INTERRUPT_DEFAULT,
    /** The call fails with ECANCELED or ETIMEDOUT, and its descriptor stays as it is. */
    CO_INTERRUPT_FAIL,
    /** A call that has to wait breaks its connection, so that no late answer can be read from it.
     * An epoll wait, or a wait for wake-ups alone, gives EINTR. Choose this around a library that
     * is linked statically. */
    CO_INTERRUPT_BREAK,
    /** The interruption waits until the stretch is over. The stretch is a shield, so this holds
     * for co_* calls too, and a limit that begins inside it applies. */
    CO_INTERRUPT_DEFER
} co_interrupt_mode;

/** Begins a stretch of code in which the caller's hooked calls are interrupted as `mode` says.
 * Stretches nest, and new tasks do not inherit them. Returns the mode that held before, for
 * co_interrupt_end. */
CO_API co_interrupt_mode co_interrupt_begin(co_interrupt_mode mode);

/** Ends the innermost stretch. `outer` is what the matching co_interrupt_begin returned. */
CO_API void co_interrupt_end(co_interrupt_mode outer);

#endif
