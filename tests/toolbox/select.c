/* Select and typed channels. The model holds the rules of the channel cases. */
#include "support.h"

#include <unistd.h>

CO_CHAN_TYPE(words, long);

static int fds[2];
static words *chan;

TEST_EVERYWHERE(select, ready_cases_of_every_kind_are_equally_likely)
{
    enum { ROUNDS = 2000 };
    unix_pair(fds);
    co_chan *closed = co_chan_new(0, 0);
    co_chan *idle = co_chan_new(0, 0);
    co_chan *roomy = co_chan_new(0, ROUNDS);
    co_timer *timer = co_timer_new(CO_NOWAIT);
    co_chan_close(closed);
    co_case cases[] = {co_case_recv(idle, NULL),   co_case_readable(fds[0]),
                       co_case_send(NULL, NULL),   {0},
                       co_case_recv(closed, NULL), co_case_writable(fds[0]),
                       co_case_send(roomy, NULL),  co_case_timer(timer, NULL)};
    int chosen[8] = {0};
    for (int i = 0; i < ROUNDS; i++) {
        int index = co_select(cases, 8, CO_FOREVER);
        CHECK(index >= 4 && cases[index].result == (index == 4 ? -EPIPE : 0));
        chosen[index]++;
        CHECK_EQUAL(co_timer_reset(timer, CO_NOWAIT), index != 7);
    }
    CHECK_EQUAL(co_chan_length(roomy), chosen[6]);
    /* Seven standard deviations. */
    for (int i = 4; i < 8; i++)
        CHECK(abs(chosen[i] - ROUNDS / 4) < 136);
    co_chan_release(closed);
    co_chan_release(idle);
    co_chan_release(roomy);
    co_timer_free(timer);
    CHECK(!co_close(fds[0]) && !co_close(fds[1]));
}

TEST_EVERYWHERE(select, with_nothing_ready_waits_for_the_deadline_or_the_limit)
{
    co_case never[] = {co_case_recv(NULL, NULL), co_case_timer(NULL, NULL), co_case_readable(-1)};
    co_deadline deadline = co_after(CO_MS(1));
    CHECK_EQUAL(co_select(never, 3, deadline), -ETIMEDOUT);
    CHECK(co_now() >= deadline.ns);
    co_deadline outer = co_limit_begin(co_after(CO_US(200)));
    CHECK_EQUAL(co_select(NULL, 0, CO_FOREVER), -ETIMEDOUT);
    co_limit_end(outer);
}

TEST_EVERYWHERE(select, a_bad_case_loses_nothing)
{
    chan = words_new(1);
    CHECK_EQUAL(words_send(chan, 7, CO_NOWAIT), 0);
    co_case cases[] = {words_case_recv(chan, NULL), words_case_send(chan, NULL)};
    CHECK_EQUAL(co_select(cases, 2, CO_FOREVER), -EINVAL);
    cases[1].kind = (co_case_kind)99;
    CHECK_EQUAL(co_select(cases, 2, CO_FOREVER), -EINVAL);
    CHECK_EQUAL(co_select(NULL, 1, CO_FOREVER), -EINVAL);
    CHECK(words_length(chan) == 1 && words_capacity(chan) == 1);
    for (int fd = 900; fd < INT32_MAX / 100; fd *= 100) {
        co_case unopened = co_case_readable(fd);
        CHECK(co_select(&unopened, 1, CO_FOREVER) == 0 && unopened.result == -EBADF);
    }
    words_release(chan);
}

enum event { WRITE, HANG_UP, CLOSE, SEND, EVENTS };

static void *cause(void *event)
{
    co_sleep(CO_US(300));
    if (AS_NUMBER(event) == SEND)
        return AS_POINTER(words_send(chan, 42, CO_FOREVER));
    if (AS_NUMBER(event) == WRITE)
        return AS_POINTER(co_write(fds[1], "x", 1, NULL, CO_FOREVER));
    return AS_POINTER(AS_NUMBER(event) == CLOSE ? co_close(fds[0]) : shutdown(fds[1], SHUT_WR));
}

TEST_EVERYWHERE(select, wakes_for_a_descriptor_or_a_channel)
{
    int descriptors = count_entries("/proc/self/fd");
    for (enum event event = WRITE; event < EVENTS; event++) {
        unix_pair(fds);
        chan = words_new(0);
        long word = 0;
        co_case cases[] = {co_case_readable(fds[1]), words_case_recv(chan, &word),
                           co_case_readable(fds[0])};
        cases[0].kind = event == CLOSE ? CO_CASE_NEVER : CO_CASE_READABLE;
        CHECK_EQUAL(co_select(cases, 3, co_after(CO_US(100))), -ETIMEDOUT);
        co_task *task = spawn(cause, AS_POINTER(event));
        int index = co_select(cases, 3, CO_FOREVER);
        CHECK_EQUAL(index, event == SEND ? 1 : 2);
        CHECK_EQUAL(cases[index].result, event == CLOSE ? -EBADF : 0);
        CHECK_EQUAL(word, event == SEND ? 42 : 0);
        CHECK_EQUAL(join(task), 0);
        CHECK((event == CLOSE || !co_close(fds[0])) && !co_close(fds[1]));
        words_release(chan);
    }
    CHECK_EQUAL(count_entries("/proc/self/fd"), descriptors);
}

TEST_EVERYWHERE(select, takes_hundreds_of_cases)
{
    enum { MANY = 300 };
    words *channels[MANY];
    long received[MANY] = {0};
    co_case cases[MANY];
    for (int i = 0; i < MANY; i++)
        cases[i] = words_case_recv(channels[i] = words_new(0), &received[i]);
    for (int i = 0; i < MANY; i += 149) {
        chan = channels[i];
        co_task *task = spawn(cause, AS_POINTER(SEND));
        CHECK_EQUAL(co_select(cases, MANY, CO_FOREVER), i);
        CHECK(received[i] == 42 && !join(task));
    }
    for (int i = 0; i < MANY; i++)
        words_release(channels[i]);
}

TEST_IN_TASKS(select, a_cancelled_task_takes_no_ready_case)
{
    chan = words_new(1);
    co_case room = words_case_send(chan, &(long){1});
    co_cancel(co_self());
    CHECK_EQUAL(co_select(&room, 1, CO_FOREVER), -ECANCELED);
    CHECK_EQUAL(words_length(chan), 0);
    words_release(chan);
}
