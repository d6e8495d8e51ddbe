/* Scopes: tasks that end before the code that started them goes on, and that fail together.
 *
 *     co_scope *scope = co_scope_begin(8);
 *     for (int i = 0; i < count; i++)
 *         co_scope_fail(scope, co_scope_go(scope, fetch, urls[i]));
 *     return co_scope_end(scope);
 */
#ifndef COGO_SCOPE_H
#define COGO_SCOPE_H

#include <cogo/task.h>

/** Belongs to the task or plain thread that began it, its owner. Others may use it until the owner
 * ends it, and its children for as long as they run. */
typedef struct co_scope co_scope;

/** Begins a scope in which at most `max_running` children run at once; 0 sets no cap. Cancelling
 * the owner cancels the scope, and so on down through the children's own scopes, unless it was
 * begun inside a shield. Returns NULL when there is no memory; the other calls then give -ENOMEM,
 * so it is enough to check those. */
CO_API co_scope *co_scope_begin(size_t max_running);

/** Runs fn(arg) in a new child. A result other than 0 goes to co_scope_fail. The child has the
 * caller's limit, or the one under which the scope began if that is earlier.
 *
 * Only under a cap does the call ever switch: it waits for a child to end, so children that spawn
 * into their own full scope can deadlock. Returns 0, and then fn is sure to run; -ECANCELED if the
 * caller or the scope is cancelled; -ETIMEDOUT at the caller's limit; or an error of co_go. */
CO_API int co_scope_go(co_scope *scope, int (*fn)(void *arg), void *arg);

/** As co_scope_go, with attributes (NULL: defaults) and a deadline for the wait under a cap. */
CO_API int co_scope_spawn(co_scope *scope, const co_attr *attr, int (*fn)(void *arg), void *arg,
                          co_deadline deadline);

/** Makes `error` the scope's result and cancels the scope, unless the error is 0 or not the first.
 * That cancels the children. The owner counts as cancelled too, but only until co_scope_end, so it
 * is not left waiting for a child that has given up; a shield masks that. Never switches. */
CO_API void co_scope_fail(co_scope *scope, int error);

/** co_scope_fail with -ECANCELED. */
CO_API void co_scope_cancel(co_scope *scope);

/** Waits for every child, whatever cancellation and limits say, and frees the scope. Returns its
 * first error, which is -ECANCELED if it was cancelled before any, or else 0. The owner must call
 * this before it ends, and nobody else may: either mistake aborts. */
CO_API int co_scope_end(co_scope *scope);

#endif
