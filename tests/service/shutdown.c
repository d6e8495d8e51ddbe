/* Draining, forced cancellation, and scopes that are nested deeply. */
#include "support.h"

static co_waitgroup shielded;
static atomic_int finished;

/* Only force ends it. Each level has a scope that began inside its shield. */
static int hold_out(void *depth)
{
    co_shield_begin();
    co_scope *scope = co_scope_begin(0);
    if (depth)
        CHECK_EQUAL(co_scope_go(scope, hold_out, AS_POINTER(AS_NUMBER(depth) - 1)), 0);
    co_waitgroup_done(&shielded);
    CHECK(co_sleep(CO_SEC(3600)) == -ECANCELED && co_cancelled());
    CHECK_EQUAL(co_sleep(CO_SEC(3600)), -ECANCELED);
    CHECK_EQUAL(co_scope_end(scope), -ECANCELED);
    co_shield_end();
    finished++;
    return 0;
}

static void *hold_out_as_task(void *depth)
{
    return AS_POINTER(hold_out(depth));
}

static void expect_holders(int count)
{
    finished = 0;
    co_waitgroup_add(&shielded, count);
}

TEST_EVERYWHERE(force, goes_through_the_shields_of_a_task_and_its_descendants)
{
    expect_holders(3);
    co_task *task = spawn(hold_out_as_task, AS_POINTER(2));
    co_waitgroup_wait(&shielded, CO_FOREVER);
    co_cancel(task);
    CHECK(co_join(task, NULL, co_after(CO_MS(1))) == -ETIMEDOUT && !finished);
    co_force_cancel(task);
    CHECK(!join(task) && finished == 3);
    co_force_cancel(NULL);
}

static int sleep_briefly(void *unused)
{
    (void)unused;
    finished += !co_sleep(CO_US(300));
    return 0;
}

static void *drain_as_a_stranger(void *scope)
{
    return AS_POINTER(co_scope_drain(scope, CO_FOREVER));
}

TEST_EVERYWHERE(force, follows_a_scopes_drain_and_its_gentle_cancellation)
{
    expect_holders(2);
    co_scope *scope = co_scope_begin(0);
    CHECK(!co_scope_go(scope, sleep_briefly, NULL) && !co_scope_drain(scope, CO_FOREVER));
    CHECK(finished == 1 && join(spawn(drain_as_a_stranger, scope)) == -EPERM);
    CHECK_EQUAL(co_scope_go(scope, hold_out, AS_POINTER(1)), 0);
    co_waitgroup_wait(&shielded, CO_FOREVER);
    co_scope_fail(scope, -EIO);
    CHECK(co_scope_drain(scope, co_after(CO_MS(1))) == -ETIMEDOUT && finished == 1);
    co_scope_force_cancel(scope);
    co_shield_begin();
    CHECK(!co_cancelled());
    co_shield_end();
    CHECK(co_scope_end(scope) == -EIO && finished == 3 && !co_cancelled());
}

static void *pass_the_baton(void *left)
{
    CHECK(co_drain(CO_NOWAIT) == -EDEADLK && !co_sleep(CO_US(50)));
    finished++;
    CHECK(!left || !co_go(pass_the_baton, AS_POINTER(AS_NUMBER(left) - 1)));
    return NULL;
}

Test(force, stops_a_runtime_that_neither_drains_nor_stops)
{
    CHECK_EQUAL(co_drain(CO_FOREVER), 0);
    const int workers[] = {1, 2, 8};
    for (int i = 0; i < 3; i++) {
        start_runtime(workers[i], CO_NO_SPARES);
        expect_holders(2);
        CHECK(!co_go(pass_the_baton, AS_POINTER(19)) && !co_drain(CO_FOREVER) && finished == 20);
        CHECK_EQUAL(co_go(hold_out_as_task, AS_POINTER(1)), 0);
        co_waitgroup_wait(&shielded, CO_FOREVER);
        CHECK_EQUAL(co_drain(co_after(CO_MS(1))), -ETIMEDOUT);
        CHECK(co_stop(co_after(CO_MS(1))) == -ETIMEDOUT && finished == 20);
        CHECK(!co_force_stop(CO_FOREVER) && finished == 22);
    }
}

static co_waitgroup at_work;

static int give_up_quietly(void *unused)
{
    (void)unused;
    co_waitgroup_done(&at_work);
    CHECK_EQUAL(co_sleep(CO_SEC(3600)), -ECANCELED);
    return 0;
}

static void *end_quietly(void *unused)
{
    return unused;
}

static int give_up_without_a_stack(void *unused)
{
    co_waitgroup_done(&at_work);
    co_suspend_sleep(CO_FOREVER, end_quietly, unused);
    return 0;
}

static int succeed(void *unused)
{
    (void)unused;
    return 0;
}

static int give_up_with_an_error(void *unused)
{
    give_up_quietly(unused);
    return -EIO;
}

enum { IS_RACE = 1, IS_SHIELDED = 2, IS_STACKLESS = 4, VARIANTS = 8 };

static co_scope *begin_work(intptr_t variant)
{
    co_scope *scope = variant & IS_RACE ? co_race_begin(0, 0) : co_scope_begin(0);
    int (*child)(void *) = variant & IS_STACKLESS ? give_up_without_a_stack : give_up_quietly;
    CHECK_EQUAL(co_scope_go(scope, child, &at_work), 0);
    return scope;
}

static void expect_end(co_scope *scope, bool cancelled)
{
    void *winner;
    CHECK_EQUAL(co_race_end(scope, &winner), cancelled ? -ECANCELED : 0);
    CHECK(!winner);
}

static bool is_forced;

static void *own_work(void *variant)
{
    co_shield_begin();
    if (!(AS_NUMBER(variant) & IS_SHIELDED))
        co_shield_end();
    expect_end(begin_work(AS_NUMBER(variant)),
               is_forced || (AS_NUMBER(variant) & (IS_RACE | IS_SHIELDED)) != IS_SHIELDED);
    return NULL;
}

Test(stop, fails_every_race_and_the_scopes_whose_owners_it_reaches)
{
    const int workers[] = {1, 2, 8};
    for (int i = 0; i < 6; i++) {
        start_runtime(workers[i / 2], CO_NO_SPARES);
        is_forced = i % 2;
        co_scope *complete = co_scope_begin(0);
        CHECK(!co_scope_go(complete, succeed, NULL) && !co_scope_drain(complete, CO_FOREVER));
        co_waitgroup_add(&at_work, 2 * VARIANTS);
        co_task *owners[VARIANTS];
        co_scope *scopes[VARIANTS];
        for (int variant = 0; variant < VARIANTS; variant++) {
            owners[variant] = spawn(own_work, AS_POINTER(variant));
            scopes[variant] = begin_work(variant);
        }
        CHECK_EQUAL(co_waitgroup_wait(&at_work, CO_FOREVER), 0);
        for (int variant = 0; variant < VARIANTS; variant++) {
            await_parked(owners[variant]);
            co_detach(owners[variant]);
        }
        CHECK_EQUAL(is_forced ? co_force_stop(CO_FOREVER) : co_stop(CO_FOREVER), 0);
        CHECK(!co_cancelled());
        for (int variant = VARIANTS; variant--;)
            expect_end(scopes[variant], variant & IS_RACE);
        CHECK_EQUAL(co_scope_end(complete), 0);
    }
}

Test(stop, leaves_a_scope_the_error_of_a_child)
{
    co_scope *scope = co_scope_begin(0);
    co_waitgroup_add(&at_work, 3);
    for (int i = 0; i < 3; i++)
        CHECK_EQUAL(co_scope_go(scope, i == 1 ? give_up_with_an_error : give_up_quietly, NULL), 0);
    CHECK(!co_stop(CO_FOREVER) && co_cancelled());
    CHECK_EQUAL(co_scope_end(scope), -EIO);
}

/* At a cost that grew with the depth, each pass would take some 10^11 steps, and never end. */
/* Any walk over the scopes for each operation would take far longer than the test is given. */
TEST_ON_ONE_WORKER(scopes, half_a_million_can_be_nested)
{
    enum { DEPTH = 500000 };
    static co_scope *scopes[DEPTH];
    static co_local key;
    CHECK_EQUAL(co_local_set(&key, scopes), 0);
    for (int pass = 0; pass < 3; pass++) {
        for (int i = 0; i < DEPTH; i++)
            CHECK((scopes[i] = co_scope_begin(0)) && co_local_get(&key) == scopes);
        for (int i = 0; i < DEPTH; i++) {
            if (pass < 2)
                co_scope_cancel(scopes[pass ? i : DEPTH - 1 - i]);
            else
                co_cancel(co_self());
        }
        for (int i = 0; i < DEPTH; i++)
            CHECK_EQUAL(co_scope_end(scopes[pass ? DEPTH - 1 - i : i]), -ECANCELED);
        CHECK_EQUAL(co_cancelled(), pass == 2);
    }
}

TEST_ON_ONE_WORKER(scopes, half_a_million_can_fail_in_turn_inside_a_shield)
{
    enum { DEPTH = 500000 };
    static co_scope *scopes[DEPTH];
    co_shield_begin();
    for (int i = 0; i < DEPTH; i++)
        CHECK((scopes[i] = co_scope_begin(0)));
    co_scope_fail(scopes[DEPTH - 1], -EIO);
    co_scope *later = co_scope_begin(0);
    co_shield_begin();
    co_scope *spared = co_scope_begin(0);
    for (int i = DEPTH; i--;)
        co_scope_fail(scopes[i], -EIO);
    CHECK_EQUAL(co_scope_end(spared), 0);
    co_shield_end();
    CHECK_EQUAL(co_scope_end(later), -ECANCELED);
    for (int i = DEPTH; i--;)
        CHECK_EQUAL(co_scope_end(scopes[i]), -EIO);
    co_shield_end();
    CHECK(!co_cancelled());
}
