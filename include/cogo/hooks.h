/* Asking about the hooks, which make libc's blocking calls park only their task, and switching
 * them off. */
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

#endif
