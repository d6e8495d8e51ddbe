/* Trees of scopes with caps and limits race errors and cancellation. Every child that was accepted
 * runs once and ends before its scope does, no error is lost, and a child that waits for ever is
 * always reached. What the children use is freed as soon as the scope has ended. */
#include "crowd.h"

enum { WIDTH = 3 };

struct child {
    uint64_t random;
    int depth;
    bool accepted;
    int runs, result;
};

static int run_scope(uint64_t *random, int depth);

static int run_child(void *arg)
{
    struct child *child = arg;
    child->runs++;
    random_pause(&child->random);
    if (child->depth < 0)
        child->result = co_sleep(INT64_MAX);
    else if (child->depth && random_below(&child->random, 2))
        child->result = run_scope(&child->random, child->depth - 1);
    else
        child->result = random_below(&child->random, 8) ? 0 : -EIO;
    return child->result;
}

static int run_scope(uint64_t *random, int depth)
{
    bool doomed = !random_below(random, 4);
    co_deadline outer =
        co_limit_begin(random_below(random, 4) ? CO_FOREVER : random_deadline(random));
    co_scope *scope = co_scope_begin(doomed ? 0 : random_below(random, WIDTH));
    struct child *children = calloc(WIDTH, sizeof *children);
    for (struct child *child = children; child < children + WIDTH; child++) {
        child->random = random_below(random, INT32_MAX);
        child->depth = doomed && child == children ? -1 : depth;
        co_attr attr = {.shared_stack = random_below(random, 2)};
        child->accepted =
            succeeded(co_scope_spawn(scope, &attr, run_child, child, random_deadline(random)));
    }
    random_pause(random);
    if (doomed)
        co_scope_cancel(scope);
    int error = co_scope_end(scope);
    co_limit_end(outer);
    bool explained = !error || error == -ECANCELED;
    for (struct child *child = children; child < children + WIDTH; child++) {
        CHECK(child->runs == child->accepted && (error || !child->result));
        explained |= child->result == error;
    }
    CHECK(explained && (error || !doomed));
    free(children);
    return error;
}

static int fail_at_once(void *unused)
{
    (void)unused;
    return -EIO;
}

static int sleep_for_ever(void *unused)
{
    (void)unused;
    return co_sleep(INT64_MAX);
}

static void *run_tree(void *seed)
{
    uint64_t random = (uint64_t)AS_NUMBER(seed);
    run_scope(&random, 2);
    co_scope *scope = co_scope_begin(0);
    succeeded(co_scope_go(scope, fail_at_once, NULL));
    /* The failure may come in the middle of any of these spawns. */
    for (int i = 0; i < 8 && succeeded(co_scope_go(scope, sleep_for_ever, NULL)); i++)
        if (!random_below(&random, 4))
            random_pause(&random);
    CHECK_EQUAL(co_sleep(INT64_MAX), -ECANCELED);
    CHECK(co_scope_end(scope) < 0);
    CHECK(co_self() || !co_cancelled());
    return NULL;
}

void stress_round(uint64_t *random)
{
    run_crowd(random, run_tree);
}
