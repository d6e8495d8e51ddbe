/* Grows a random tree of tasks, each the owner of a scope, and makes them fail, leave and be
 * cancelled one at a time. A recursive model says which of them then end, and with what. */
#include "model.h"

enum { NODES = 24, STEPS = 50 };

enum phase { SERVING, LEAVING, ENDED };

struct order {
    struct node *child; /* to spawn; NULL means to leave */
    int error;          /* then to return, if the scope gives none */
};

static struct node {
    struct node *parent;
    size_t cap;
    bool absorbs; /* returns 0 whatever happened */
    bool shared_stack;

    /* The model. */
    enum phase phase;
    size_t running;
    int error, own_error;

    /* The real thing. */
    co_chan *orders;
    co_task *task;
    co_scope *scope;
    int result;
} nodes[NODES];

static int count;
static co_chan *answers;

static void answer(int number)
{
    CHECK_EQUAL(co_chan_send(answers, &number, CO_FOREVER), 0);
}

static int await_answer(void)
{
    int number;
    CHECK_EQUAL(co_chan_recv(answers, &number, CO_FOREVER), 0);
    return number;
}

static int serve(void *arg)
{
    struct node *node = arg;
    node->task = co_task_retain(co_self());
    node->scope = co_scope_begin(node->cap);
    answer(0);
    struct order order = {0};
    while (!co_chan_recv(node->orders, &order, CO_FOREVER) && order.child) {
        co_attr attr = {.shared_stack = order.child->shared_stack};
        answer(co_scope_spawn(node->scope, &attr, serve, order.child, CO_NOWAIT));
    }
    node->result = co_scope_end(node->scope);
    return node->absorbs ? 0 : node->result ? node->result : order.error;
}

static void *serve_root(void *node)
{
    return AS_POINTER(serve(node));
}

static void model_fail(struct node *node, int error);

static void model_settle(struct node *node)
{
    if (node->phase != LEAVING || node->running)
        return;
    node->phase = ENDED;
    if (!node->parent)
        return;
    if (!node->absorbs)
        model_fail(node->parent, node->error ? node->error : node->own_error);
    node->parent->running--;
    model_settle(node->parent);
}

static void model_fail(struct node *node, int error)
{
    if (!error || node->error || node->phase == ENDED)
        return;
    node->error = error;
    node->phase = LEAVING;
    for (struct node *child = nodes; child < nodes + count; child++)
        if (child->parent == node)
            model_fail(child, -ECANCELED);
    model_settle(node);
}

static struct node *draft(struct node *parent)
{
    struct node *node = &nodes[count];
    *node = (struct node){.parent = parent, .cap = (size_t)pick(4), .absorbs = pick(3)};
    node->shared_stack = pick(2);
    node->orders = co_chan_new(sizeof(struct order), 0);
    return node;
}

static void give_order(struct node *node, struct order order)
{
    CHECK_EQUAL(co_chan_send(node->orders, &order, CO_FOREVER), 0);
}

static void grow(struct node *node)
{
    struct node *child = draft(node);
    give_order(node, (struct order){.child = child});
    if (node->cap && node->running == node->cap) {
        CHECK_EQUAL(await_answer(), -ETIMEDOUT);
        co_chan_release(child->orders);
        return;
    }
    CHECK_EQUAL(await_answer(), 0);
    CHECK_EQUAL(await_answer(), 0);
    node->running++;
    count++;
}

static void act_on(struct node *node)
{
    int action = node->parent ? pick(10) : 9;
    int error = -1000 - pick(1000);
    if (action == 0) {
        co_cancel(node->task);
        model_fail(node, -ECANCELED);
    } else if (action == 1) {
        co_scope_fail(node->scope, error);
        model_fail(node, error);
    } else if (node->phase == SERVING && action < 4) {
        node->own_error = action == 2 ? error : 0;
        give_order(node, (struct order){.error = node->own_error});
        node->phase = LEAVING;
        model_settle(node);
    } else if (node->phase == SERVING && count < NODES) {
        grow(node);
    }
}

static void compare(void)
{
    for (struct node *node = nodes; node < nodes + count; node++) {
        if (node->phase != ENDED || !node->task)
            continue;
        join(node->task);
        node->task = NULL;
        co_chan_release(node->orders);
        CHECK_EQUAL(node->result, node->error);
    }
    for (struct node *node = nodes; node < nodes + count; node++)
        CHECK(!node->task || co_join(node->task, NULL, CO_NOWAIT) == -ETIMEDOUT);
}

static void trial(void)
{
    answers = co_chan_new(sizeof(int), 2);
    count = 0;
    struct node *root = draft(NULL);
    count++;
    co_task *handle = spawn(serve_root, root);
    await_answer();
    for (int step = 0; step < STEPS && root->phase != ENDED; step++) {
        struct node *node = &nodes[pick(count)];
        while (node->phase == ENDED)
            node = node->parent;
        act_on(node);
        compare();
    }
    co_cancel(handle);
    model_fail(root, -ECANCELED);
    compare();
    CHECK_EQUAL(join(handle), root->absorbs ? 0 : root->error);
    co_chan_release(answers);
}

TEST_EVERYWHERE(model, scopes)
{
    for_seeds(20, trial);
}
