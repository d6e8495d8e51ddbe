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

/** Begins a race: a scope in which the first child to return 0 wins, and the others are cancelled.
 * A child's error cancels nobody, and a win does not cancel the owner. co_scope_end gives 0 if a
 * child has won. If not, it gives the error with which the scope was failed or cancelled, or else
 * the first error of a child, or else -ECHILD, as there was none.
 *
 * With `stagger` above 0, co_scope_go waits until that many nanoseconds have passed since the last
 * child started, or until a child fails. Once a child has won it gives -ECANCELED. So this asks
 * another server only when the answer is late:
 *
 *     co_scope *race = co_race_begin(0, CO_MS(20));
 *     for (int i = 0; i < count && !co_scope_go(race, ask, &attempts[i]); i++)
 *         continue;
 *     int error = co_race_end(race, &winner);
 */
CO_API co_scope *co_race_begin(size_t max_running, int64_t stagger);

/** As co_scope_end. `winner`, unless NULL, receives the argument of the child that won, or NULL.
 * Other children may have succeeded too before they saw their cancellation, so free what each of
 * them has made. */
CO_API int co_race_end(co_scope *race, void **winner);

/** Runs fn(arg) in a new child. A result other than 0 goes to co_scope_fail. The child has the
 * caller's limit, or the one under which the scope began if that is earlier.
 *
 * The call switches only under a cap or a stagger. At the cap it waits for a child to end, so
 * children that spawn into their own full scope can deadlock. Returns 0, and then fn is sure to
 * run; -ECANCELED if the caller or the scope is cancelled; -ETIMEDOUT at the caller's limit; or an
 * error of co_go. */
CO_API int co_scope_go(co_scope *scope, int (*fn)(void *arg), void *arg);

/** As co_scope_go, with attributes (NULL: defaults) and a deadline for its wait. */
CO_API int co_scope_spawn(co_scope *scope, const co_attr *attr, int (*fn)(void *arg), void *arg,
                          co_deadline deadline);

/** Makes `error` the scope's result and cancels the scope, unless the error is 0 or not the first.
 * That cancels the children. The owner counts as cancelled too, but only until co_scope_end, so it
 * is not left waiting for a child that has given up; a shield masks that. Never switches. */
CO_API void co_scope_fail(co_scope *scope, int error);

/** co_scope_fail with -ECANCELED. */
CO_API void co_scope_cancel(co_scope *scope);

/** As co_scope_cancel, and also cancels the children by force, as co_force_cancel does, even if the
 * scope has failed before. The owner's shields still hold. */
CO_API void co_scope_force_cancel(co_scope *scope);

/** Waits until no child is running, up to the deadline and whatever cancellation and limits say.
 * The scope stays open. Returns 0, -ETIMEDOUT, -ENOMEM, or -EPERM if the caller is not the owner.
 * A shutdown in two stages is:
 *
 *     if (co_scope_drain(scope, co_after(CO_SEC(20))))
 *         co_scope_force_cancel(scope);
 *     co_scope_end(scope);
 */
CO_API int co_scope_drain(co_scope *scope, co_deadline deadline);

/** Waits for every child, whatever cancellation and limits say, and frees the scope. Returns its
 * first error, which is -ECANCELED if it was cancelled before any, or else 0. The owner must call
 * this before it ends, and nobody else may: either mistake aborts. */
CO_API int co_scope_end(co_scope *scope);

#endif
