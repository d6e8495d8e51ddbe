/* Tasks that allocate from Boehm's collector. It stops each registered thread with a signal and
 * scans that thread's stack, so each such task has a thread of its own. */
#define GC_THREADS
#include <cogo.h>

#include <gc.h>
#include <stdio.h>

enum { TASKS = 8, ROUNDS = 40, LENGTH = 2000 };

struct node {
    struct node *next;
    long value;
};

/* The list is reachable only from this task's stack, also while the task waits. */
static bool list_survives(long value)
{
    struct node *list = NULL;
    for (int i = 0; i < LENGTH; i++) {
        struct node *node = GC_MALLOC(sizeof *node);
        if (!node)
            return false;
        *node = (struct node){list, value};
        list = node;
    }
    GC_gcollect();
    co_sleep(CO_MS(1));
    int whole = 0;
    for (; list && list->value == value; list = list->next)
        whole++;
    return whole == LENGTH;
}

static int build_lists(void *number)
{
    struct GC_stack_base stack;
    if (GC_get_stack_base(&stack) != GC_SUCCESS || GC_register_my_thread(&stack) != GC_SUCCESS)
        return -EINVAL;
    int error = 0;
    for (long round = 0; round < ROUNDS && !error; round++)
        error = list_survives((long)number * ROUNDS + round) ? 0 : -EFAULT;
    GC_unregister_my_thread();
    return error;
}

int main(void)
{
    GC_INIT();
    GC_allow_register_threads();
    co_scope *scope = co_scope_begin(0);
    if (!scope)
        return 1;
    for (long i = 0; i < TASKS; i++) {
        int error = co_scope_spawn(scope, &(co_attr){.own_thread = true}, build_lists, (void *)i,
                                   CO_FOREVER);
        if (error)
            co_scope_fail(scope, error);
    }
    int error = co_scope_end(scope);
    printf("%d lists %s %lu collections\n", TASKS * ROUNDS, error ? "did not survive" : "survived",
           (unsigned long)GC_get_gc_no());
    return error != 0;
}
