/* Generators: functions on a stack of their own that hand values to whoever resumes them.
 *
 * A generator runs as part of its resumer, as a called function does, and needs no runtime. When it
 * waits, the resuming task or thread waits, under its own cancellation and limit. Task-local
 * values, errno and the floating-point modes are the resumer's too. A pin, shield or limit that a
 * generator begins should therefore end before it yields. */
#ifndef COGO_GENERATOR_H
#define COGO_GENERATOR_H

#include <cogo/base.h>

/** Any task or thread may resume a generator, one at a time. One that uses addresses in a shared
 * stack is for that stack's task alone. */
typedef struct co_generator co_generator;

/** Makes a generator that calls fn(arg) when first resumed. fn returns 0 or a negative error, and
 * no C++ exception may leave it. `stack_size` is as in co_attr; 0 gives a task's default in a task,
 * and 256 KiB on a plain thread. An overflow hits a guard, and in a task is also reported. Returns
 * NULL when there is no memory or an argument is bad. */
CO_API co_generator *co_generator_new(int (*fn)(void *arg), void *arg, size_t stack_size);

/** Runs the generator until it yields, stores that value in `value` (which may be NULL) and returns
 * 1. `reply` goes to the yield from which it goes on, so the first is unused. Once fn has returned,
 * this and each later call give its result: 0 or its error. A generator that is running gives
 * -EBUSY, and NULL gives -EINVAL. */
CO_API int co_generator_resume(co_generator *generator, void *reply, void **value);

/** From any depth of calls in the innermost running generator: hands `value` to the resumer. When
 * resumed, stores the reply in `reply` (which may be NULL) and returns 0. Returns -ECANCELED when
 * the generator is being freed, and -EPERM outside any generator. */
CO_API int co_generator_yield(void *value, void **reply);

/** Frees a generator. One that is half-way runs a last time, in the caller, with -ECANCELED from
 * its yield, to release what it holds and return; if it yields again instead, it ends there without
 * unwinding. NULL is ignored, and freeing a running generator aborts. */
CO_API void co_generator_free(co_generator *generator);

#endif
