/* A task waits with its thread identity and is resumed by the other worker, lets go of the identity
 * there, and moves back without it. Meanwhile workers trade identities through the pool. No two
 * workers ever use one identity, a task that holds one is resumed on it, and no other task runs on
 * it.
 *
 * The switch and the run queue are stand-ins, as two_workers.h says. So is the thread pointer. */
#include "two_workers.h"

#include "identity/slab.h"
#include "sched/run_queue.h"
#include "sched/switch.h"
#include "sched/task_identity.h"
#include "sched/wait.h"

#include <cogo/chan.h>

enum { IDENTITIES = 12, ENOUGH_TO_SPILL = 9 };

/* A block holds only the word in which current_executor looks. */
static struct executor *blocks[IDENTITIES + 2];
static struct identity identities[IDENTITIES];
static int made;
/* Atomic, so that each change of a thread pointer is a step of its own. */
static _Atomic(const char *) in_use[2];

static co_task successor;
static const char *held; /* by `task` */
static co_chan *chan;
static int waits_ended, sent;

char *thread_pointer_get(void)
{
    return (char *)&cogo_thread_executor;
}

void thread_pointer_set(const char *pointer, bool by_instruction)
{
    (void)by_instruction;
    int index = current_executor()->index;
    atomic_exchange_explicit(&in_use[index], pointer, memory_order_relaxed);
    model_assert(load_relaxed(&in_use[!index]) != pointer, "two workers use one identity");
}

bool cogo_identities_are_possible(void)
{
    return true;
}

struct identity *cogo_identity_make(void)
{
    if (made == IDENTITIES)
        model_give_up("there are too few identities");
    identities[made] = (struct identity){.thread_pointer = (char *)&blocks[made],
                                         .errno_location = &error_number,
                                         .exceptions = &no_exceptions};
    return &identities[made++];
}

static long not_the_main_thread(long number, long a, long b, long c)
{
    (void)a, (void)b, (void)c;
    return number;
}

/* The pool's constructor asks the kernel whether it runs on the main thread. */
__attribute__((constructor(101))) static void answer_constructors(void)
{
    model_kernel = not_the_main_thread;
}

static void set_up(void)
{
    model_kernel = NULL;
    set_up_workers();
    cogo_task_identities_start(true);
    for (int i = 0; i < 2; i++) {
        struct executor *executor = &workers[i].executor;
        cogo_executor_identities_open(executor);
        in_use[i] = executor->identities.home.thread_pointer = (char *)&blocks[IDENTITIES + i];
    }
    chan = co_chan_new(sizeof(int), 0);
}

static void set_up_with_successor(void)
{
    set_up();
    successor = (co_task){.executor = &workers->executor, .state = TASK_READY, .limit = NEVER};
    queue_push(&workers[0].executor, &successor);
}

static void set_up_with_full_cache(void)
{
    set_up();
    for (int i = 0; i < ENOUGH_TO_SPILL; i++) {
        struct identity *identity = cogo_identity_make();
        identity->next = workers[0].executor.identities.free;
        workers[0].executor.identities.free = identity;
        workers[0].executor.identities.free_count++;
    }
}

int cogo_context_switch(context *save, context to, int value, _Atomic bool *on_stack)
{
    (void)to, (void)value;
    struct executor *executor = current_executor();
    if (save != &task.context) {
        atomic_store_explicit(&resumed, executor->index + 1, memory_order_release);
        return 0;
    }
    if (running_task(executor))
        model_assert(in_use[executor->index] != held, "another task runs on a held identity");
    atomic_store_explicit(on_stack, false, memory_order_release);
    model_become(&workers[model_take(&resumed) - 1].executor);
    return 0;
}

static void wait_in_a_hook(void)
{
    model_become(&workers[0].executor);
    identity_prepare_for(&workers[0].executor, &task);
    task_enter_hook(&task);
    held = in_use[0];
    co_chan_recv(chan, &(int){0}, CO_FOREVER);
    model_assert(in_use[current_executor()->index] == held, "the task has lost its identity");
    task_step_out_of_hook(&task);
    held = NULL;
    waits_ended++;
}

static void wait_with_and_without(void)
{
    wait_in_a_hook();
    co_chan_recv(chan, &(int){0}, CO_FOREVER);
    waits_ended++;
}

static void offer(void)
{
    sent += !co_chan_send(chan, &(int){0}, CO_NOWAIT);
}

static void offer_twice(void)
{
    offer();
    offer();
}

/* As for a task that holds no identity. The first has too many free ones, and the second none. */
static void spill_some(void)
{
    model_become(&workers[0].executor);
    identity_prepare_for(&workers[0].executor, &successor);
}

static void take_one(void)
{
    model_become(&workers[1].executor);
    identity_prepare_for(&workers[1].executor, &successor);
}

static void at_rest(void)
{
    model_assert(waits_ended == sent, "a task is not resumed");
    for (const struct identity *one = workers[0].executor.identities.free; one; one = one->next)
        for (const struct identity *other = workers[1].executor.identities.free; other;
             other = other->next)
            model_assert(one != other, "an identity is free on two workers");
}

const struct scenario model_scenarios[] = {
    {"there-and-back", set_up, {wait_with_and_without, offer_twice}, at_rest},
    {"successor", set_up_with_successor, {wait_in_a_hook, offer}, at_rest},
    {"pool", set_up_with_full_cache, {spill_some, take_one}, at_rest},
    {0},
};
