/* co_release and co_reset, wherever they find a coroutine. */
#include "driving.h"

#include "native.h"

TestSuite(endings, .timeout = 60);

enum way { YIELDS, AWAITS_SIGNAL, POLLS, READS, SLEEPS, GIVES_WAY, WAYS };

static stCoCond_t *cond;
static int ends[2];

static void *get_stuck(void *way)
{
    co_enable_hook_sys();
    if (AS_NUMBER(way) == YIELDS)
        co_yield_ct();
    else if (AS_NUMBER(way) == AWAITS_SIGNAL)
        co_cond_timedwait(cond, 2);
    else if (AS_NUMBER(way) == POLLS)
        co_poll(co_get_epoll_ct(), &(struct pollfd){.fd = ends[0], .events = POLLIN}, 1, 2);
    else if (AS_NUMBER(way) == READS)
        CHECK(read(ends[0], &(char){0}, 1));
    else if (AS_NUMBER(way) == SLEEPS)
        usleep(2000);
    else
        poll(&(struct pollfd){.fd = ends[1], .events = POLLOUT}, 1, 2);
    tell('!');
    return NULL;
}

Test(endings, a_release_withdraws_any_wait_and_runs_nothing)
{
    cond = co_cond_alloc();
    cr_assert_eq(pipe(ends), 0);
    stShareStack_t *stacks[] = {NULL, co_alloc_sharestack(1, 128 << 10)};
    stCoRoutine_t *all[2 * WAYS];
    int ended = 0;
    for (int i = 0; i < 2 * WAYS; i++) {
        int way = i / 2;
        int64_t began = now_ms();
        all[i] = start_on(stacks[i % 2], get_stuck, AS_POINTER(way));
        if (!*story)
            continue;
        /* On a slow machine a timeout can pass before its wait has begun. */
        cr_assert(way != YIELDS && way != READS && now_ms() - began >= 2, "way %d", way);
        *story = 0;
        ended++;
    }
    cr_assert_eq(native_task_count(), 2 * WAYS - ended);
    for (int i = 0; i < 2 * WAYS; i++)
        co_release(all[i]);
    cr_assert_eq(native_task_count(), 0);
    co_cond_broadcast(cond);
    cr_assert_eq(write(ends[1], "x", 1), 1);
    run_for(10);
    cr_assert_str_eq(story, "");
    cr_assert_eq(read(ends[0], &(char){0}, 1), 1);
}

static void *await_signal(void *step)
{
    co_cond_timedwait(cond, 0);
    tell((char)AS_NUMBER(step));
    return NULL;
}

Test(endings, a_signal_is_not_lost_with_its_waiter)
{
    cond = co_cond_alloc();
    stCoRoutine_t *first = start(await_signal, AS_POINTER('!'));
    start(await_signal, AS_POINTER('b'));
    co_cond_signal(cond);
    co_release(first);
    run_until("b");
}

static void *two_steps(void *unused)
{
    tell('a');
    co_yield_ct();
    tell('b');
    return unused;
}

Test(endings, a_reset_starts_afresh)
{
    stShareStack_t *stacks[] = {NULL, co_alloc_sharestack(1, 128 << 10)};
    for (int i = 0; i < 2; i++) {
        stCoRoutine_t *co = start_on(stacks[i], two_steps, NULL);
        co_reset(co);
        co_resume(co);
        co_resume(co);
        co_reset(co);
        co_reset(co);
        co_resume(co);
        co_release(co);
        co_create(&co, NULL, two_steps, NULL);
        co_release(co);
    }
    cr_assert_str_eq(story, "aabaaaba");
    cr_assert_eq(native_task_count(), 0);
}

static void *release_self(void *yields)
{
    co_release(co_self());
    tell('a');
    if (yields) {
        co_yield_ct();
        tell('!');
    }
    return NULL;
}

Test(endings, a_coroutine_may_release_itself)
{
    start(release_self, NULL);
    start(release_self, story);
    cr_assert_str_eq(story, "aa");
    cr_assert_eq(native_task_count(), 0);
}

static void *receive(void *chan)
{
    int item;
    co_chan_recv(chan, &item, CO_FOREVER);
    tell((char)item);
    return NULL;
}

Test(endings, a_released_receiver_takes_no_item)
{
    co_chan *chan = co_chan_new(sizeof(int), 0);
    stCoRoutine_t *first = start(receive, chan);
    start(receive, chan);
    co_release(first);
    cr_assert_eq(co_chan_send(chan, &(int){'b'}, CO_FOREVER), 0);
    run_until("b");
}

static void *leave_one_behind(void *unused)
{
    (void)unused;
    return start(two_steps, NULL);
}

static void *leave_none_behind(void *unused)
{
    co_release(start(two_steps, NULL));
    return unused;
}

Test(endings, threads_come_and_go)
{
    int descriptor = 0;
    for (int i = 0; i < 20; i++) {
        pthread_t thread;
        void *left;
        pthread_create(&thread, NULL, i ? leave_none_behind : leave_one_behind, NULL);
        pthread_join(thread, &left);
        co_release(left);
        int lowest = dup(STDERR_FILENO);
        close(lowest);
        cr_assert(i < 2 || lowest == descriptor);
        descriptor = lowest;
    }
}
