/* A request's context: inherited values and the present limit. */
#include "support.h"

#include <pthread.h>

static atomic_int ends[3];

static void count_end(void *value)
{
    co_sleep(CO_US(100));
    ++*(atomic_int *)value;
}

static co_inherited request = {.destructor = count_end};
static co_inherited user;
static co_semaphore go_on;

static void *get_request(void *unused)
{
    (void)unused;
    return co_inherited_get(&request);
}

static void *ask_a_child_later(void *unused)
{
    CHECK_EQUAL(co_semaphore_acquire(&go_on, 1, CO_FOREVER), 0);
    CHECK(co_inherited_get(&user) == &user);
    return AS_POINTER(join(spawn(get_request, unused)));
}

TEST_EVERYWHERE(inherited, a_task_keeps_the_values_of_its_spawn_until_it_ends)
{
    ends[0] = ends[1] = 0;
    CHECK(!co_inherited_set(&request, &ends[0]) && !co_inherited_set(&user, &user));
    CHECK(!co_inherited_set(&request, &ends[0]) && !ends[0]);
    co_task *early = spawn(ask_a_child_later, NULL);
    CHECK(!co_inherited_set(&request, &ends[1]) && !co_inherited_set(&user, NULL));
    CHECK(join(spawn(get_request, NULL)) == AS_NUMBER(&ends[1]) && !ends[0] && !ends[1]);
    co_semaphore_release(&go_on, 1);
    CHECK(join(early) == AS_NUMBER(&ends[0]) && ends[0] == 1);
    CHECK(!co_inherited_set(&request, NULL) && ends[1] == 1 && !join(spawn(get_request, NULL)));
    CHECK_EQUAL(co_inherited_set(NULL, &user), -EINVAL);
}

static int replace_request(void *expected)
{
    CHECK(co_inherited_get(&request) == expected);
    return co_inherited_set(&request, &ends[2]);
}

TEST_EVERYWHERE(inherited, a_childs_value_is_its_own_and_ends_before_its_scope)
{
    ends[0] = ends[2] = 0;
    CHECK_EQUAL(co_inherited_set(&request, &ends[0]), 0);
    co_scope *scope = co_scope_begin(0);
    CHECK_EQUAL(co_scope_go(scope, replace_request, &ends[0]), 0);
    CHECK(!co_scope_end(scope) && ends[2] == 1 && co_inherited_get(&request) == &ends[0]);
    CHECK(!co_inherited_set(&request, NULL) && ends[0] == 1);
}

static void expect_request(void *expected)
{
    CHECK(co_inherited_get(&request) == expected);
    ends[1]++;
}

static co_local session = {expect_request};
static co_inherited span = {.destructor = expect_request};

static void *set_values(void *local_first)
{
    CHECK(!local_first || !co_local_set(&session, &ends[0]));
    CHECK(!co_inherited_set(&request, &ends[0]) && !co_inherited_set(&span, &ends[0]));
    CHECK_EQUAL(co_local_set(&session, &ends[0]), 0);
    return NULL;
}

TEST_EVERYWHERE(inherited, values_outlast_the_local_ones_and_the_newer_ones)
{
    for (int local_first = 0; local_first < 2; local_first++) {
        ends[0] = ends[1] = 0;
        join(spawn(set_values, AS_POINTER(local_first)));
        CHECK(ends[0] == 1 && ends[1] == 2);
        pthread_t thread;
        CHECK_EQUAL(pthread_create(&thread, NULL, set_values, AS_POINTER(local_first)), 0);
        CHECK(!pthread_join(thread, NULL) && ends[0] == 2 && ends[1] == 4);
    }
}

TEST_EVERYWHERE(limit, begin_returns_the_limit_that_held_inside_shields_too)
{
    enum { DEPTH = 4 };
    const int64_t base = co_after(CO_SEC(3600)).ns;
    co_deadline outer[DEPTH];
    for (int i = 0; i < DEPTH; i++) {
        CHECK_EQUAL(co_limit_get().ns, CO_FOREVER.ns);
        outer[i] = co_limit_begin((co_deadline){base + i});
        CHECK_EQUAL(outer[i].ns, CO_FOREVER.ns);
        co_deadline looser = co_limit_begin(CO_FOREVER);
        co_deadline tighter = co_limit_begin((co_deadline){base - 1});
        CHECK(looser.ns == base + i && tighter.ns == base + i && co_limit_get().ns == base - 1);
        co_limit_end(tighter);
        co_limit_end(looser);
        co_shield_begin();
        co_limit_end(co_limit_begin(CO_FOREVER));
    }
    for (int i = DEPTH; i--;) {
        CHECK_EQUAL(co_limit_get().ns, CO_FOREVER.ns);
        co_shield_end();
        CHECK_EQUAL(co_limit_get().ns, base + i);
        co_limit_end(outer[i]);
    }
    CHECK_EQUAL(co_limit_get().ns, CO_FOREVER.ns);
}

TEST_IN_TASKS(limit, a_checkpoint_reports_one_that_has_passed)
{
    CHECK_EQUAL(co_limit_checkpoint(), 0);
    co_deadline limit = co_after(CO_US(300));
    co_deadline outer = co_limit_begin(limit);
    int error;
    while (!(error = co_limit_checkpoint()))
        continue;
    CHECK(error == -ETIMEDOUT && co_now() >= limit.ns && !co_checkpoint());
    co_cancel(co_self());
    CHECK_EQUAL(co_limit_checkpoint(), -ECANCELED);
    co_shield_begin();
    CHECK_EQUAL(co_limit_checkpoint(), 0);
    co_shield_end();
    co_limit_end(outer);
}
