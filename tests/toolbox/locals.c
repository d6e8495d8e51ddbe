/* Task-local values. */
#include "support.h"

#include <pthread.h>
#include <string.h>

enum { KEYS = 40 };

static char trail[8];
static void note(void *letter);
static co_local first = {note}, second = {note}, late = {note}, plain[KEYS];

static void note(void *letter)
{
    CHECK_EQUAL(co_sleep(CO_US(10)), 0);
    trail[strlen(trail)] = *(char *)letter;
    if (*(char *)letter == 'b') {
        CHECK(!co_local_get(&second) && co_local_get(&first));
        CHECK_EQUAL(co_local_set(&late, "c"), 0);
    }
}

static void *set_values(void *unused)
{
    CHECK(!co_local_get(&first));
    CHECK(!co_local_set(&late, "x") && !co_local_set(&first, "y") && !co_local_set(&second, "b"));
    CHECK(!co_local_set(&first, "a") && !co_local_set(&late, NULL));
    return unused;
}

TEST_EVERYWHERE(local, destructors_run_newest_first_before_the_join)
{
    CHECK_EQUAL(co_local_set(&first, "mine"), 0);
    memset(trail, 0, sizeof trail);
    join(spawn(set_values, NULL));
    CHECK(!strcmp(trail, "bca") && !strcmp(co_local_get(&first), "mine"));
    CHECK(!co_local_set(&first, NULL) && co_local_set(NULL, trail) == -EINVAL);
}

Test(local, a_plain_thread_has_them_too)
{
    pthread_t thread;
    cr_assert(!pthread_create(&thread, NULL, set_values, NULL) && !pthread_join(thread, NULL));
    cr_assert_str_eq(trail, "bca");
}

static void *keep_own_values(void *base)
{
    for (int i = 0; i < KEYS; i++)
        CHECK_EQUAL(co_local_set(&plain[i], AS_POINTER(AS_NUMBER(base) + i)), 0);
    for (int i = 0; i < KEYS; i++) {
        co_gosched();
        CHECK_EQUAL(AS_NUMBER(co_local_get(&plain[i])), AS_NUMBER(base) + i);
    }
    return NULL;
}

TEST_IN_TASKS(local, values_follow_their_task)
{
    co_task *tasks[16];
    for (int i = 0; i < 16; i++)
        tasks[i] = spawn(keep_own_values, AS_POINTER(1000 * i));
    for (int i = 0; i < 16; i++)
        join(tasks[i]);
}
