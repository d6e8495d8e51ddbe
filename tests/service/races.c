/* Races, a task's end as a case of select, and giving back while cancelled. */
#include "simulated.h"

struct attempt {
    int ms, error;
    int started_at, result; /* started_at is -1 if it never ran */
};

static int64_t start;

static int run_attempt(void *arg)
{
    struct attempt *attempt = arg;
    attempt->started_at = (int)ms_since(start);
    int error = co_sleep(CO_MS(attempt->ms));
    return attempt->result = error ? error : attempt->error;
}

/* Returns the index of the winner, or the error. */
static int run_race(size_t cap, int stagger_ms, struct attempt *attempts, int count)
{
    for (int i = 0; i < count; i++)
        attempts[i].started_at = -1;
    start = co_now();
    co_scope *race = co_race_begin(cap, CO_MS(stagger_ms));
    for (int i = 0; i < count && !co_scope_go(race, run_attempt, &attempts[i]); i++)
        continue;
    void *winner = attempts;
    int error = co_race_end(race, &winner);
    CHECK(!error == !!winner && !co_cancelled());
    return error ? error : (int)((struct attempt *)winner - attempts);
}

TEST_SIMULATED(race, the_first_success_wins_and_cancels_the_rest)
{
    struct attempt attempts[] = {{.ms = 30}, {.ms = 5, .error = -EIO}, {.ms = 10}};
    CHECK_EQUAL(run_race(0, 0, attempts, 3), 2);
    CHECK(ms_since(start) == 10 && attempts[0].result == -ECANCELED);
}

TEST_SIMULATED(race, without_a_winner_it_gives_the_first_error)
{
    struct attempt attempts[] = {{.ms = 9, .error = -EIO}, {.ms = 5, .error = -EPIPE}};
    CHECK_EQUAL(run_race(0, 0, attempts, 2), -EPIPE);
    CHECK_EQUAL(attempts[0].result, -EIO);
    CHECK_EQUAL(run_race(0, 0, attempts, 0), -ECHILD);
    CHECK_EQUAL(co_race_end(NULL, NULL), -ENOMEM);
}

TEST_SIMULATED(race, a_stagger_starts_another_only_when_the_answer_is_late)
{
    struct attempt attempts[] = {{.ms = 100}, {.ms = 15}, {.ms = 1}};
    CHECK_EQUAL(run_race(0, 20, attempts, 3), 1);
    CHECK(attempts[1].started_at == 20 && attempts[2].started_at == -1 && ms_since(start) == 35);
}

TEST_SIMULATED(race, a_failure_starts_the_next_at_once)
{
    struct attempt attempts[] = {{.ms = 3, .error = -EIO}, {.ms = 100}, {.ms = 1}};
    CHECK_EQUAL(run_race(0, 20, attempts, 3), 2);
    CHECK(attempts[1].started_at == 3 && attempts[2].started_at == 23);
}

TEST_SIMULATED(race, keeps_to_its_cap_and_its_limit)
{
    struct attempt attempts[] = {{.ms = 50, .error = -EIO}, {.ms = 100}, {.ms = 1}};
    co_deadline outer = co_limit_begin(co_after(CO_MS(70)));
    CHECK_EQUAL(run_race(1, 20, attempts, 2), -EIO);
    co_limit_end(outer);
    CHECK(attempts[1].started_at == 50 && attempts[1].result == -ETIMEDOUT);
}

static void *race_for_an_hour(void *unused)
{
    (void)unused;
    static struct attempt slow = {.ms = 3600000};
    co_scope *race = co_race_begin(0, CO_SEC(3600));
    CHECK_EQUAL(co_scope_go(race, run_attempt, &slow), 0);
    CHECK_EQUAL(co_scope_go(race, run_attempt, &slow), -ECANCELED);
    return AS_POINTER(co_scope_end(race));
}

TEST_EVERYWHERE(race, is_cancelled_with_its_owner)
{
    co_task *owner = spawn(race_for_an_hour, NULL);
    await_parked(owner);
    co_cancel(owner);
    CHECK_EQUAL(join(owner), -ECANCELED);
}

static void *receive_one(void *chan)
{
    int item;
    int error = co_chan_recv(chan, &item, CO_FOREVER);
    return AS_POINTER(error ? error : item);
}

static void *send_soon(void *chan)
{
    co_sleep(CO_US(200));
    return AS_POINTER(co_chan_send(chan, &(int){7}, CO_FOREVER));
}

TEST_EVERYWHERE(ended, is_a_case_of_select_and_stays_ready)
{
    co_chan *chan = co_chan_new(sizeof(int), 0);
    co_task *task = spawn(receive_one, chan);
    void *result = NULL;
    co_case cases[] = {co_case_ended(NULL, NULL), co_case_ended(task, &result),
                       co_case_ended(task, &result)};
    CHECK_EQUAL(co_select(cases, 3, co_after(CO_US(100))), -ETIMEDOUT);
    co_task *sender = spawn(send_soon, chan);
    CHECK(co_select(cases, 3, CO_FOREVER) > 0 && AS_NUMBER(result) == 7);
    result = NULL;
    CHECK(co_select(cases, 2, CO_NOWAIT) == 1 && !cases[1].result && AS_NUMBER(result) == 7);
    CHECK(join(task) == 7 && !join(sender));
    co_chan_release(chan);

    co_case own = co_case_ended(co_self(), NULL);
    CHECK(!co_self() || (co_select(&own, 1, CO_FOREVER) == 0 && own.result == -EDEADLK));
}

static void *try_while_cancelled(void *chan)
{
    int item = 1;
    co_cancel(co_self());
    CHECK_EQUAL(co_chan_send(chan, &item, CO_NOWAIT), -ECANCELED);
    for (; item <= 3; item++) /* to the receiver, to the buffer, and nowhere */
        CHECK_EQUAL(co_chan_trysend(chan, &item), item < 3 ? 0 : -EBUSY);
    CHECK(!co_chan_tryrecv(chan, &item) && item == 2);
    CHECK_EQUAL(co_chan_tryrecv(chan, &item), -EBUSY);
    CHECK_EQUAL(co_chan_trysend(chan, NULL), -EINVAL);
    co_chan_close(chan);
    CHECK(co_chan_trysend(chan, &item) == -EPIPE && co_chan_tryrecv(chan, &item) == -EPIPE);
    return NULL;
}

TEST_IN_TASKS(trysend, works_in_a_cancelled_task)
{
    co_chan *chan = co_chan_new(sizeof(int), 1);
    co_task *receiver = spawn(receive_one, chan);
    await_parked(receiver);
    join(spawn(try_while_cancelled, chan));
    CHECK_EQUAL(join(receiver), 1);
    co_chan_release(chan);
}
