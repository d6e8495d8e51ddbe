/* Scopes: caps, limits, shields and the owner. The model holds the rules of errors. */
#include "support.h"

#include <pthread.h>
#include <signal.h>
#include <string.h>

static atomic_int running, finished;
static co_scope *shared_scope;

static int sleep_for(void *ns)
{
    return co_sleep(AS_NUMBER(ns));
}

#define AN_HOUR AS_POINTER(CO_SEC(3600))

static int fail_soon(void *error)
{
    co_sleep(CO_US(100));
    return (int)AS_NUMBER(error);
}

static void count_finish(void *unused)
{
    (void)unused;
    co_sleep(CO_US(50));
    running--;
    finished++;
}

static int run_under_cap(void *unused)
{
    static co_local ending = {count_finish};
    (void)unused;
    CHECK(++running <= 3);
    return co_local_set(&ending, &running);
}

TEST_EVERYWHERE(scope, keeps_to_its_cap_and_waits_even_for_destructors)
{
    finished = 0;
    co_scope *scope = co_scope_begin(3);
    CHECK_EQUAL(co_scope_go(scope, NULL, NULL), -EINVAL);
    for (int i = 0; i < 20; i++) {
        CHECK_EQUAL(co_scope_spawn(scope, &(co_attr){.worker = -1}, sleep_for, 0, CO_FOREVER),
                    -EINVAL);
        CHECK_EQUAL(co_scope_go(scope, run_under_cap, NULL), 0);
    }
    CHECK_EQUAL(co_scope_end(scope), 0);
    CHECK_EQUAL(finished, 20);
    CHECK(co_scope_go(NULL, sleep_for, NULL) == -ENOMEM && co_scope_end(NULL) == -ENOMEM);
}

TEST_EVERYWHERE(scope, a_failure_cancels_the_owner_until_the_end)
{
    co_scope *outer = co_scope_begin(0);
    co_scope *inner = co_scope_begin(1);
    CHECK_EQUAL(co_scope_go(inner, sleep_for, AN_HOUR), 0);
    CHECK_EQUAL(co_scope_spawn(inner, NULL, sleep_for, 0, co_after(CO_US(100))), -ETIMEDOUT);
    CHECK_EQUAL(co_scope_go(outer, fail_soon, AS_POINTER(-EIO)), 0);
    CHECK_EQUAL(co_scope_go(inner, sleep_for, 0), -ECANCELED);
    CHECK_EQUAL(co_scope_end(inner), -ECANCELED);
    CHECK_EQUAL(sleep_for(AN_HOUR), -ECANCELED);
    CHECK_EQUAL(co_scope_end(co_scope_begin(0)), -ECANCELED);
    CHECK_EQUAL(co_scope_end(outer), -EIO);
    CHECK(!co_cancelled() && !co_sleep(1));
}

TEST_EVERYWHERE(scope, an_inner_failure_stays_inside)
{
    int fds[2];
    unix_pair(fds);
    co_scope *outer = co_scope_begin(0);
    co_scope *inner = co_scope_begin(0);
    CHECK_EQUAL(co_scope_go(outer, sleep_for, AS_POINTER(CO_MS(1))), 0);
    CHECK_EQUAL(co_scope_go(inner, fail_soon, AS_POINTER(7)), 0);
    CHECK_EQUAL(co_read(fds[0], &(char){0}, 1, CO_FOREVER), -ECANCELED);
    CHECK_EQUAL(co_scope_end(inner), 7);
    CHECK_EQUAL(co_scope_end(outer), 0);
    CHECK(!co_close(fds[0]) && !co_close(fds[1]));
}

TEST_IN_TASKS(scope, a_real_cancellation_outlasts_it_and_a_shield_keeps_it_out)
{
    co_scope *scope = co_scope_begin(0);
    co_scope_fail(scope, -EIO);
    co_shield_begin();
    co_scope *clean_up = co_scope_begin(0);
    CHECK_EQUAL(co_scope_go(clean_up, sleep_for, AS_POINTER(CO_US(300))), 0);
    co_cancel(co_self());
    CHECK_EQUAL(co_scope_end(clean_up), 0);
    co_shield_end();
    CHECK_EQUAL(co_scope_end(scope), -EIO);
    CHECK(co_cancelled());
}

static int nest(void *depth)
{
    if (!depth) {
        running = 1;
        return sleep_for(AN_HOUR);
    }
    co_scope *scope = co_scope_begin(0);
    co_scope_fail(scope, co_scope_go(scope, nest, AS_POINTER(AS_NUMBER(depth) - 1)));
    return co_scope_end(scope);
}

TEST_EVERYWHERE(scope, a_limit_flows_down)
{
    co_deadline outer = co_limit_begin(co_after(CO_MS(1)));
    CHECK_EQUAL(nest(AS_POINTER(3)), -ETIMEDOUT);
    co_limit_end(outer);
}

static void *cancel_shared_scope(void *unused)
{
    while (!running)
        co_sleep(CO_US(200));
    co_scope_cancel(shared_scope);
    return unused;
}

TEST_ON_ONE_WORKER(scope, cancelling_a_deep_nest_needs_no_deep_stack)
{
    shared_scope = co_scope_begin(0);
    CHECK_EQUAL(co_scope_go(shared_scope, nest, AS_POINTER(300)), 0);
    co_task *canceller = spawn_with(&(co_attr){.stack_size = 32 << 10}, cancel_shared_scope, NULL);
    CHECK_EQUAL(co_scope_end(shared_scope), -ECANCELED);
    join(canceller);
}

static void *cancel_after(void *task)
{
    join(task);
    co_scope_cancel(shared_scope);
    return NULL;
}

/* Its end gives the owner a place, and then wakes a canceller, which runs first. */
static int end_before_a_canceller(void *owner)
{
    co_task *canceller = spawn(cancel_after, co_task_retain(co_self()));
    await_parked(canceller);
    await_parked(owner);
    co_detach(canceller);
    return 0;
}

static int note_cancellation(void *unused)
{
    (void)unused;
    finished = co_cancelled();
    return 0;
}

TEST_ON_ONE_WORKER(scope, a_child_whose_spawn_straddles_the_failure_is_cancelled)
{
    shared_scope = co_scope_begin(1);
    CHECK_EQUAL(co_scope_go(shared_scope, end_before_a_canceller, co_self()), 0);
    CHECK_EQUAL(co_scope_go(shared_scope, note_cancellation, NULL), 0);
    bool straddled = co_cancelled();
    CHECK_EQUAL(co_scope_end(shared_scope), -ECANCELED);
    CHECK(finished || !straddled);
}

static int spawn_siblings(void *depth)
{
    finished++;
    for (int i = 0; depth && i < 2; i++)
        CHECK_EQUAL(co_scope_go(shared_scope, spawn_siblings, AS_POINTER(AS_NUMBER(depth) - 1)), 0);
    return 0;
}

TEST_EVERYWHERE(scope, children_may_spawn_into_it_while_it_ends)
{
    finished = 0;
    shared_scope = co_scope_begin(0);
    spawn_siblings(AS_POINTER(5));
    CHECK(!co_scope_end(shared_scope) && finished == 63);
}

static void *begin_only(void *unused)
{
    (void)unused;
    return co_scope_begin(0);
}

static void forget_the_end(void)
{
    join(spawn(begin_only, NULL));
}

static void forget_it_on_a_thread(void)
{
    pthread_t thread;
    CHECK(!pthread_create(&thread, NULL, begin_only, NULL) && !pthread_join(thread, NULL));
}

Test(scope, forgetting_to_end_it_aborts)
{
    cr_assert(strstr(run_in_child(forget_the_end, SIGABRT), "without co_scope_end"));
    cr_assert(strstr(run_in_child(forget_it_on_a_thread, SIGABRT), "a plain thread: it ended"));
}
