/* Conditions, polls and the event loop. */
#include "driving.h"

TestSuite(waits, .timeout = 60);

static stCoCond_t *cond;
static int ends[2];

static void *await_signal(void *step)
{
    CHECK_EQUAL(co_cond_timedwait(cond, AS_NUMBER(step) % 2 ? 0 : -1), 0);
    tell((char)AS_NUMBER(step));
    return NULL;
}

Test(waits, signals_go_to_the_oldest_and_never_switch)
{
    cond = co_cond_alloc();
    co_cond_signal(cond);
    for (int step = 'a'; step <= 'd'; step++)
        start(await_signal, AS_POINTER(step));
    co_cond_signal(cond);
    tell('1');
    run_for(5);
    co_cond_broadcast(cond);
    tell('2');
    co_cond_free(cond);
    run_until("1a2bcd");
}

static void *time_out(void *unused)
{
    int64_t began = now_ms();
    CHECK_EQUAL(co_cond_timedwait(cond, 20), 0);
    CHECK(now_ms() - began >= 20);
    tell('t');
    return unused;
}

Test(waits, a_timeout_gives_0_and_outlasts_the_condition)
{
    cond = co_cond_alloc();
    start(time_out, NULL);
    co_cond_free(cond);
    run_until("t");
}

static void *await_input(void *step)
{
    struct pollfd input = {.fd = ends[0], .events = POLLIN};
    CHECK_EQUAL(co_poll(co_get_epoll_ct(), &input, 1, -1), 1);
    CHECK_EQUAL(input.revents, POLLIN);
    tell((char)AS_NUMBER(step));
    return NULL;
}

Test(waits, several_poll_one_descriptor)
{
    cr_assert_eq(pipe(ends), 0);
    start(await_input, AS_POINTER('a'));
    start(await_input, AS_POINTER('b'));
    cr_assert_eq(write(ends[1], "x", 1), 1);
    run_until("ab");
    start(await_input, AS_POINTER('d'));
    tell('c');
    run_until("abcd");
}

static void *wait_in_every_way(void *unused)
{
    char byte;
    co_enable_hook_sys();
    CHECK_EQUAL(co_cond_timedwait(cond, 100000), 0);
    tell('a');
    CHECK_EQUAL(poll(NULL, 0, 100000), 0);
    tell('b');
    CHECK(read(ends[0], &byte, 1) == -1 && errno == EAGAIN);
    tell('c');
    CHECK_EQUAL(co_cond_timedwait(cond, 0), 0);
    tell('d');
    co_yield_ct();
    tell('!');
    return unused;
}

Test(waits, a_resume_ends_a_wait)
{
    cond = co_cond_alloc();
    cr_assert_eq(pipe(ends), 0);
    stCoRoutine_t *co = start(wait_in_every_way, NULL);
    for (size_t steps = 1; steps <= 4; steps++) {
        if (steps == 4)
            co_cond_signal(cond);
        co_resume(co);
        cr_assert_eq(strlen(story), steps);
    }
    run_for(5);
    cr_assert_str_eq(story, "abcd");
}

static void *wake_each_other(void *unused)
{
    while (!*story) {
        co_cond_signal(cond);
        co_cond_timedwait(cond, 0);
    }
    return unused;
}

static int count_down(void *left)
{
    return --*(int *)left ? 0 : -1;
}

Test(waits, the_callback_runs_whether_idle_or_busy)
{
    co_eventloop(co_get_epoll_ct(), count_down, &(int){5});
    cond = co_cond_alloc();
    start(wake_each_other, NULL);
    start(wake_each_other, NULL);
    int left = 5;
    co_eventloop(co_get_epoll_ct(), count_down, &left);
    cr_assert_eq(left, 0);
}

static void *run_the_loop(void *unused)
{
    start(time_out, NULL);
    run_until("t");
    tell('l');
    return unused;
}

Test(waits, a_coroutine_may_run_the_loop)
{
    cond = co_cond_alloc();
    start(run_the_loop, NULL);
    cr_assert_str_eq(story, "tl");
}

static void *write_for_long(void *unused)
{
    co_enable_hook_sys();
    for (int64_t end = now_ms() + 30; now_ms() < end;)
        CHECK(write(ends[1], "x", 1) == 1 && read(ends[0], &(char){0}, 1) == 1);
    tell('a');
    co_disable_hook_sys();
    usleep(1000);
    tell('b');
    return unused;
}

Test(waits, calls_that_need_not_wait_never_switch)
{
    cr_assert_eq(pipe(ends), 0);
    start(write_for_long, NULL);
    cr_assert_str_eq(story, "ab");
}
