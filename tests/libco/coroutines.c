/* Switching, stacks, and what each coroutine has its own of. */
#include "driving.h"

TestSuite(coroutines, .timeout = 60);

static void *inner(void *outer)
{
    volatile char mark[512];
    mark[0] = mark[511] = 'b';
    tell(mark[0]);
    co_yield (outer);
    tell((char)(mark[511] + 2));
    return NULL;
}

static void *outer(void *stacks)
{
    volatile char mark[512];
    mark[0] = mark[511] = 'a';
    tell(mark[0]);
    stCoRoutine_t *self = co_self();
    stCoRoutine_t *co = start_on(stacks, inner, self);
    CHECK(co_self() == self);
    tell((char)(mark[511] + 2));
    co_resume(co);
    co_release(co);
    co_yield_ct();
    tell('f');
    return NULL;
}

static void check_nesting(stShareStack_t *stacks)
{
    stCoRoutine_t *co = start_on(stacks, outer, stacks);
    tell('e');
    run_for(5);
    cr_assert_str_eq(story, "abcde");
    co_resume(co);
    co_resume(co);
    cr_assert_str_eq(story, "abcdef");
    co_release(co);
}

Test(coroutines, a_yield_returns_to_the_resumer)
{
    cr_assert_null(co_self());
    check_nesting(NULL);
    cr_assert_not_null(co_self());
}

Test(coroutines, resumes_nest_on_one_shared_stack)
{
    check_nesting(co_alloc_sharestack(1, 128 << 10));
}

static void *descend(void *depth)
{
    if (depth)
        co_release(start(descend, AS_POINTER(AS_NUMBER(depth) - 1)));
    else
        tell('x');
    return NULL;
}

Test(coroutines, resumes_nest_to_any_depth)
{
    descend(AS_POINTER(200));
    cr_assert_str_eq(story, "x");
}

static void *frames[7];

static void *keep_a_pattern(void *index)
{
    volatile char pattern[3000];
    frames[AS_NUMBER(index)] = __builtin_frame_address(0);
    for (size_t i = 0; i < sizeof pattern; i++)
        pattern[i] = (char)(i + AS_NUMBER(index));
    CHECK_EQUAL(co_poll(co_get_epoll_ct(), NULL, 0, 2), 0);
    for (size_t i = 0; i < sizeof pattern; i++)
        CHECK_EQUAL(pattern[i], (char)(i + AS_NUMBER(index)));
    tell('k');
    return NULL;
}

Test(coroutines, shared_stacks_are_dealt_out_in_turn)
{
    cr_assert_null(co_alloc_sharestack(0, 4096));
    stShareStack_t *stacks = co_alloc_sharestack(3, 64 << 10);
    for (int i = 0; i < 7; i++)
        start_on(stacks, keep_a_pattern, AS_POINTER(i));
    run_until("kkkkkkk");
    for (int i = 0; i < 7; i++)
        for (int j = 0; j < 7; j++)
            cr_assert_eq(frames[i] == frames[j], i % 3 == j % 3);
}

static void *recurse(void *depth)
{
    volatile char frame[512] = {1};
    void *result = AS_NUMBER(depth) < 10000 ? recurse(AS_POINTER(AS_NUMBER(depth) + 1)) : NULL;
    return AS_POINTER(AS_NUMBER(result) + frame[0]);
}

static void overflow_private(void)
{
    start(recurse, NULL);
}

static void overflow_shared(void)
{
    start_on(co_alloc_sharestack(2, 64 << 10), recurse, NULL);
}

Test(coroutines, an_overflow_is_reported)
{
    char output[8192];
    cr_assert_neq(run_in_child(overflow_private, output, sizeof output), 0);
    cr_assert(strstr(output, "beyond 128 KiB; raise stCoRoutineAttr_t.stack_size"), "%s", output);
    cr_assert_neq(run_in_child(overflow_shared, output, sizeof output), 0);
    cr_assert(strstr(output, "beyond 64 KiB; raise the size given"), "%s", output);
}

static pthread_key_t key, thread_key;

static void *use_own_values(void *name)
{
    CHECK(!co_is_enable_sys_hook());
    CHECK(!strcmp(getenv("OWN"), "process"));
    co_enable_hook_sys();
    CHECK(!co_getspecific(key) && !getenv("OWN"));
    CHECK_EQUAL(co_setspecific(key, name), 0);
    CHECK_EQUAL(setenv("OWN", name, 0) | setenv("OWN", "ignored", 0) | setenv("COMMON", name, 1),
                0);
    CHECK_EQUAL(pthread_setspecific(thread_key, name), 0);
    co_yield_ct();
    CHECK(!strcmp(pthread_getspecific(thread_key), "two"));
    CHECK(co_is_enable_sys_hook() && co_getspecific(key) == name);
    CHECK(!strcmp(getenv("OWN"), name) && !strcmp(getenv("COMMON"), "two"));
    CHECK(!unsetenv("OWN") && !getenv("OWN"));
    tell('v');
    return NULL;
}

Test(coroutines, each_has_its_own_values_and_variables)
{
    co_set_env_list((const char *[]){"Z", "OWN", NULL, "", "OWN", "A"}, 6);
    setenv("OWN", "process", 1);
    pthread_key_create(&key, NULL);
    pthread_key_create(&thread_key, NULL);
    co_setspecific(key, story);
    stCoRoutine_t *both[] = {start(use_own_values, "one"), start(use_own_values, "two")};
    for (int i = 0; i < 2; i++) {
        co_resume(both[i]);
        co_release(both[i]);
    }
    cr_assert_str_eq(story, "vv");
    cr_assert_eq(pthread_getspecific(key), story);
    cr_assert_str_eq(getenv("OWN"), "process");
    cr_assert_null(getenv("OW"));
}

static void *nap(void *step)
{
    co_poll(co_get_epoll_ct(), NULL, 0, 1);
    tell((char)AS_NUMBER(step));
    return NULL;
}

static stCoRoutine_t *unstarted;

static void serve_in_child(void)
{
    co_resume(unstarted);
    start(nap, AS_POINTER('c'));
    run_until("uc");
}

Test(coroutines, a_child_of_fork_runs_only_its_own)
{
#ifdef __SANITIZE_THREAD__
    cr_skip_test("ThreadSanitizer allows no new thread after a fork with threads");
#endif
    char output[4096];
    start(nap, AS_POINTER('p'));
    co_create(&unstarted, NULL, nap, AS_POINTER('u'));
    cr_assert_eq(run_in_child(serve_in_child, output, sizeof output), 0, "%s", output);
    run_until("p");
}

static void *resume_self(void *unused)
{
    co_resume(co_self());
    return unused;
}

static void resume_the_running_one(void)
{
    start(resume_self, NULL);
}

Test(coroutines, misuse_is_named)
{
    char output[4096];
    cr_assert_neq(run_in_child(co_yield_ct, output, sizeof output), 0);
    cr_assert(strstr(output, "co_yield outside a coroutine"), "%s", output);
    cr_assert_neq(run_in_child(resume_the_running_one, output, sizeof output), 0);
    cr_assert(strstr(output, "co_resume of a coroutine that is running"), "%s", output);
}
