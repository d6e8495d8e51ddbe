/* A generator is a nested stack of whichever task or thread is resuming it.
 *
 * Each side does all its work, and stores the value that it hands over, before it jumps. The jump
 * is thus a tail call, and lands directly in the other side's caller. */
#include "arch/jump.h"
#include "base/fiber.h"
#include "base/memory.h"
#include "sched/operations.h"
#include "sched/wait.h"

#include <cogo/generator.h>

#include <stdlib.h>

enum { THREAD_DEFAULT_STACK = 256 << 10, RELEASES_PER_TRIM = 256 };

enum generator_state { GENERATOR_SUSPENDED, GENERATOR_RUNNING, GENERATOR_ENDED };

struct co_generator {
    struct nested_stack nested;
    context suspended;
    void **inbox; /* where the side that is not running wants the other's value; may be NULL */
    /* That side's, too. */
    struct exception_state exceptions;
    struct fiber *fiber; /* under a sanitizer */
    /* Set while either of those is in use, and if the stack borrows its guard. It is a word so that
     * one branch can test it together with the thread's exceptions. */
    uintptr_t needs_care;

    enum generator_state state;
    bool started;
    uint8_t epoch;
    int result;
    int (*fn)(void *arg);
    void *arg;
};

/* Present when the program uses C++. */
extern struct exception_state *__cxa_get_globals(void) __attribute__((weak)); // NOLINT

/* Straight from the pool, since a plain thread has no cache. 0 if memory is short. */
static stack_id take_stack(unsigned size_class)
{
    struct stack_shelf shelf = {0};
    if (!cogo_stack_reserve_more(&shelf, size_class))
        return 0;
    shelf.reserved--;
    cogo_stack_return_reservations(&shelf, size_class, 0);
    return cogo_stack_take_from_pool(size_class);
}

static void release_stack(stack_id stack)
{
    static _Atomic unsigned releases;
    cogo_stack_spill(&(struct stack_shelf){.count = 1, .stacks = {stack}}, 0);
    /* Without a runtime there is no monitor to give memory back. */
    if (load_relaxed(&cogo_scheduler.phase) == PHASE_STOPPED &&
        !((atomic_fetch_add_explicit(&releases, 1, memory_order_relaxed) + 1) %
          RELEASES_PER_TRIM)) {
        cogo_stacks_age();
        cogo_stacks_trim(NEVER);
    }
}

/* What a worker has at hand, for a plain thread. Only functions that are not inlined use it, since
 * a generator may go on in another thread. */
static THREAD_LOCAL struct {
    co_task *self;
    struct exception_state *exceptions;
    struct guard_holder guards;
} this_thread;

static int jump(co_generator *generator, context *save, context to, int result)
{
    if (!sanitizer_active())
        return cogo_jump(save, to, result);
    struct fiber *other = generator->fiber;
    generator->fiber = cogo_fiber_current();
    return cogo_fiber_jump(save, other, to, result);
}

static bool always_needs_care(const co_generator *generator)
{
    return sanitizer_active() || stack_borrows_guard(generator->nested.stack);
}

/* `self->nested` already names the stack that the jump goes to. The first three arguments are
 * cogo_jump's, so that both calls find them in the same registers. */
static NOINLINE int cross_carefully(context *save, context to, int result, co_generator *generator,
                                    co_task *self, struct exception_state *exceptions)
{
    struct exception_state mine = *exceptions;
    *exceptions = generator->exceptions;
    generator->exceptions = mine;
    generator->needs_care = mine.words[0] | mine.words[1] | always_needs_care(generator);
    if (!self->borrows_guard && !stack_borrows_guard(generator->nested.stack))
        return jump(generator, save, to, result);
    task_set_borrows_guard(self, true);
    bool on_thread = self->kind == TASK_THREAD;
    struct guard_holder *guards =
        on_thread ? &this_thread.guards : executor_guards(current_executor());
    cogo_guard_hold(guards, task_innermost_stack(self));
    bool leaves_threads_stack =
        on_thread && self->nested && save == &self->nested->resumer && !self->nested->outer;
    result = jump(generator, save, to, result);
    if (leaves_threads_stack) {
        cogo_guard_holder_release(guards);
        task_set_borrows_guard(self, false);
    }
    return result;
}

/* What both directions have in common. `exceptions` is the thread's. */
ALWAYS_INLINE int cross(co_generator *generator, co_task *self, struct exception_state *exceptions,
                        context *save, context to, int result)
{
    if (unlikely(exceptions->words[0] | exceptions->words[1] | generator->needs_care) ||
        unlikely(self->borrows_guard))
        return cross_carefully(save, to, result, generator, self, exceptions);
    return cogo_jump(save, to, result);
}

ALWAYS_INLINE void hand_over(co_generator *generator, void *value, void **inbox)
{
    if (generator->inbox)
        *generator->inbox = value;
    generator->inbox = inbox;
}

/* The generator's yield returns `result`. */
ALWAYS_INLINE int enter(co_generator *generator, co_task *self, struct exception_state *exceptions,
                        int result)
{
    cpu_probe_stack();
    generator->state = GENERATOR_RUNNING;
    generator->nested.outer = self->nested;
    task_set_nested_stack(self, &generator->nested);
    return cross(generator, self, exceptions, &generator->nested.resumer, generator->suspended,
                 result);
}

/* The resume returns `result`. */
ALWAYS_INLINE int leave(co_generator *generator, co_task *self, struct exception_state *exceptions,
                        enum generator_state state, int result)
{
    cpu_probe_stack();
    generator->state = state;
    task_set_nested_stack(self, generator->nested.outer);
    return cross(generator, self, exceptions, &generator->suspended, generator->nested.resumer,
                 result);
}

static NOINLINE struct exception_state *thread_exceptions(void)
{
    static THREAD_LOCAL struct exception_state without_cxx;
    return __cxa_get_globals ? __cxa_get_globals() : &without_cxx;
}

static void run(void *arg)
{
    co_generator *generator = arg;
    generator->started = true;
    int result = generator->fn(generator->arg);
    generator->result = result < 0 ? result : 0;
    leave(generator, wait_self(), thread_exceptions(), GENERATOR_ENDED, generator->result);
    abort();
}

co_generator *co_generator_new(int (*fn)(void *arg), void *arg, size_t stack_size)
{
    if (!fn || stack_size > STACK_LARGEST)
        return NULL;
    if (!stack_size)
        stack_size = current_executor() ? cogo_scheduler.config.stack_size : THREAD_DEFAULT_STACK;
    co_generator *generator = cogo_alloc(sizeof *generator);
    stack_id stack = generator ? take_stack(stack_class_for(stack_size)) : 0;
    if (!stack) {
        cogo_free(generator);
        return NULL;
    }
    *generator =
        (co_generator){.nested.stack = stack, .epoch = cogo_fork_epoch, .fn = fn, .arg = arg};
    generator->needs_care = always_needs_care(generator);
    if (sanitizer_active()) {
        generator->fiber = cogo_fiber_open(stack_bottom(stack), stack_top(stack), "generator");
        generator->suspended = cogo_fiber_prepare(generator->fiber, run, generator);
    } else {
        generator->suspended = cogo_jump_prepare(stack_top(stack), run, generator);
    }
    return generator;
}

static COLD void meet_thread(void)
{
    this_thread.self = cogo_thread_task();
    this_thread.exceptions = thread_exceptions();
}

static NOINLINE int enter_on_thread(co_generator *generator)
{
    if (unlikely(!this_thread.self))
        meet_thread();
    return enter(generator, this_thread.self, this_thread.exceptions, 0);
}

int co_generator_resume(co_generator *generator, void *reply, void **value)
{
    if (unlikely(!generator))
        return -EINVAL;
    if (unlikely(generator->state != GENERATOR_SUSPENDED))
        return generator->state == GENERATOR_ENDED ? generator->result : -EBUSY;
    hand_over(generator, reply, value);
    struct executor *executor = current_executor();
    if (unlikely(!executor))
        return enter_on_thread(generator);
    return enter(generator, running_task(executor), executor_exceptions(executor), 0);
}

ALWAYS_INLINE int yield_as(co_task *self, struct exception_state *exceptions, void *value,
                           void **reply)
{
    if (unlikely(!self->nested))
        return -EPERM;
    co_generator *generator = container_of(self->nested, co_generator, nested);
    hand_over(generator, value, reply);
    return leave(generator, self, exceptions, GENERATOR_SUSPENDED, 1);
}

static NOINLINE int yield_on_thread(void *value, void **reply)
{
    if (unlikely(!this_thread.self))
        meet_thread();
    return yield_as(this_thread.self, this_thread.exceptions, value, reply);
}

int co_generator_yield(void *value, void **reply)
{
    struct executor *executor = current_executor();
    if (unlikely(!executor))
        return yield_on_thread(value, reply);
    return yield_as(running_task(executor), executor_exceptions(executor), value, reply);
}

void co_generator_free(co_generator *generator)
{
    if (!generator)
        return;
    if (generator->state == GENERATOR_RUNNING)
        cogo_fatal(wait_self(), "a generator was freed while it runs");
    if (generator->state == GENERATOR_SUSPENDED && generator->started) {
        generator->inbox = NULL;
        enter(generator, wait_self(), thread_exceptions(), -ECANCELED);
    }
    if (sanitizer_active())
        cogo_fiber_close(generator->fiber);
    /* A child of fork has abandoned its parent's pool. */
    if (generator->epoch == cogo_fork_epoch)
        release_stack(generator->nested.stack);
    cogo_free(generator);
}
