#include "support.h"

#include <string.h>

enum { PLAYERS = 8, ROUNDS = 200 };
enum stage { UNBORN, PARKED, RUNNING, ENDED };

static struct history {
    _Atomic int stage;
    int worker;
    int sleeps, yields;
} histories[PLAYERS];

static co_mutex mutex;

/* A player's name is its index. */
static struct history *advance(co_task *task, void *context, enum stage from, enum stage to)
{
    static _Thread_local struct history unnamed;
    if (!*co_task_name(task))
        return &unnamed;
    struct history *history = (struct history *)context + (*co_task_name(task) - '0');
    CHECK_EQUAL(atomic_exchange(&history->stage, to), from);
    if (from == RUNNING)
        CHECK_EQUAL(history->worker, co_worker_index());
    history->worker = co_worker_index();
    errno = EBADMSG;
    return history;
}

static void on_spawn(co_task *task, void *context)
{
    advance(task, context, UNBORN, PARKED);
}

static void on_resume(co_task *task, void *context)
{
    advance(task, context, PARKED, RUNNING);
}

static void on_suspend(co_task *task, co_wait_reason reason, void *context)
{
    struct history *history = advance(task, context, RUNNING, PARKED);
    history->sleeps += reason == CO_WAIT_SLEEP;
    history->yields += reason == CO_WAIT_NONE;
}

static void on_end(co_task *task, void *context)
{
    advance(task, context, RUNNING, ENDED);
}

static const co_observer observer = {.spawn = on_spawn,
                                     .resume = on_resume,
                                     .suspend = on_suspend,
                                     .exit = on_end,
                                     .context = histories};

static void *play(void *arg)
{
    struct history *history = arg;
    for (int round = 0; round < ROUNDS; round++) {
        errno = round;
        co_mutex_lock(&mutex);
        co_gosched();
        co_mutex_unlock(&mutex);
        CHECK(errno == round && (!history || history->stage == RUNNING));
    }
    co_sleep(CO_MS(1));
    return NULL;
}

static void play_all(bool observed)
{
    memset(histories, 0, sizeof histories);
    co_task *tasks[PLAYERS];
    for (int i = 0; i < PLAYERS; i++) {
        co_attr attr = {.name = (char[]){(char)('0' + i), 0}, .shared_stack = i % 2};
        tasks[i] = spawn_with(&attr, play, observed ? &histories[i] : NULL);
    }
    for (int i = 0; i < PLAYERS; i++) {
        join(tasks[i]);
        CHECK_EQUAL(histories[i].stage, observed ? ENDED : UNBORN);
        CHECK_EQUAL(histories[i].sleeps, observed);
        CHECK(!observed || histories[i].yields >= ROUNDS);
    }
}

static void play_observed(void)
{
    play_all(true);
}

static void play_unobserved(void)
{
    play_all(false);
}

Test(callbacks, see_every_turn_in_order_until_removed)
{
    CHECK_EQUAL(co_observe(&(co_observer){.reserved[3] = 1}), -EINVAL);
    CHECK_EQUAL(co_observe(&observer), 0);
    run_everywhere(play_observed);
    CHECK_EQUAL(co_observe(NULL), 0);
    run_everywhere(play_unobserved);
}

static void count(co_task *task, void *counter)
{
    (void)task;
    ++*(atomic_int *)counter;
}

static void *nothing(void *unused)
{
    return unused;
}

TEST_ON_ONE_WORKER(callbacks, can_be_set_from_a_task_and_be_partial)
{
    static atomic_int calls;
    static const co_observer partial = {.spawn = count, .exit = count, .context = &calls};
    CHECK_EQUAL(co_observe(&partial), 0);
    for (int i = 0; i < 100; i++)
        join(spawn(nothing, NULL));
    CHECK_EQUAL(co_observe(NULL), 0);
    CHECK_EQUAL(calls, 200);
}
