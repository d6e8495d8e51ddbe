#include "support.h"

#include <string.h>

enum { ITEMS = 300, LARGEST = 100 };

static size_t item_size;

static void *produce(void *chan)
{
    for (int i = 0; i < ITEMS; i++) {
        char item[LARGEST];
        memset(item, i, sizeof item);
        CHECK_EQUAL(co_chan_send(chan, item, CO_FOREVER), 0);
    }
    return AS_POINTER(co_chan_close(chan));
}

static void pass_items(size_t capacity)
{
    co_chan *chan = co_chan_new(item_size, capacity);
    co_task *producer = spawn(produce, chan);
    char item[LARGEST + 1] = {0};
    for (int i = 0; i < ITEMS; i++) {
        CHECK_EQUAL(co_chan_recv(chan, item, CO_FOREVER), 0);
        for (size_t j = 0; j <= LARGEST; j++)
            CHECK_EQUAL(item[j], j < item_size ? (char)i : 0);
    }
    CHECK_EQUAL(co_chan_recv(chan, item, CO_FOREVER), -EPIPE);
    CHECK_EQUAL(join(producer), 0);
    co_chan_release(chan);
}

TEST_EVERYWHERE(channels, items_of_any_size_arrive_whole_and_in_order)
{
    static const size_t sizes[] = {0, 1, 4, 8, 9, LARGEST};
    for (size_t i = 0; i < sizeof sizes / sizeof *sizes; i++) {
        item_size = sizes[i];
        pass_items(0);
        pass_items(7);
    }
}

TEST_EVERYWHERE(channels, a_passed_deadline_tries_once)
{
    co_chan *chan = co_chan_new(1, 2);
    char item = '-';
    CHECK_EQUAL(co_chan_recv(chan, &item, CO_NOWAIT), -ETIMEDOUT);
    CHECK_EQUAL(co_chan_recv(chan, &item, co_after(CO_US(200))), -ETIMEDOUT);
    CHECK_EQUAL(item, '-');
    CHECK(!co_chan_send(chan, "a", CO_NOWAIT) && !co_chan_send(chan, "b", CO_NOWAIT));
    CHECK_EQUAL(co_chan_send(chan, "c", CO_NOWAIT), -ETIMEDOUT);
    CHECK_EQUAL(co_chan_send(chan, "d", co_after(CO_US(200))), -ETIMEDOUT);
    CHECK(co_chan_length(chan) == 2 && co_chan_capacity(chan) == 2);
    CHECK(!co_chan_recv(chan, &item, CO_NOWAIT) && item == 'a');
    CHECK_EQUAL(co_chan_length(chan), 1);
    co_chan_release(chan);
}

static void *send_letter(void *chan)
{
    return AS_POINTER(co_chan_send(chan, "z", CO_FOREVER));
}

static void *receive_letter(void *chan)
{
    char item;
    int error = co_chan_recv(chan, &item, CO_FOREVER);
    return AS_POINTER(error ? error : item);
}

TEST_EVERYWHERE(channels, closing_fails_the_waiters_and_keeps_the_buffer)
{
    co_chan *full = co_chan_new(1, 1);
    co_chan *empty = co_chan_new(1, 1);
    CHECK_EQUAL(co_chan_send(full, "a", CO_FOREVER), 0);
    co_task *sender = spawn(send_letter, full);
    co_task *receiver = spawn(receive_letter, empty);
    await_parked(sender);
    await_parked(receiver);
    CHECK(!co_chan_close(full) && !co_chan_close(empty));
    CHECK(join(sender) == -EPIPE && join(receiver) == -EPIPE);
    CHECK_EQUAL(co_chan_close(full), -EPIPE);
    CHECK_EQUAL(send_letter(full), -EPIPE);
    CHECK_EQUAL(receive_letter(full), 'a');
    CHECK_EQUAL(receive_letter(full), -EPIPE);
    co_chan_release(co_chan_retain(full));
    co_chan_release(full);
    co_chan_release(empty);
}

TEST_EVERYWHERE(channels, waiters_are_served_oldest_first_past_a_cancelled_one)
{
    co_chan *chan = co_chan_new(1, 0);
    co_task *receivers[3];
    for (int i = 0; i < 3; i++)
        await_parked(receivers[i] = spawn(receive_letter, chan));
    co_cancel(receivers[0]);
    CHECK(!co_chan_send(chan, "a", CO_NOWAIT) && !co_chan_send(chan, "b", CO_NOWAIT));
    CHECK_EQUAL(join(receivers[0]), -ECANCELED);
    CHECK_EQUAL(join(receivers[1]), 'a');
    CHECK_EQUAL(join(receivers[2]), 'b');
    co_chan_release(chan);
}

Test(channels, bad_arguments_are_refused)
{
    cr_assert_null(co_chan_new(SIZE_MAX / 2, 3));
    cr_assert_null(co_chan_new(1, SIZE_MAX));
    co_chan *chan = co_chan_new(4, 1);
    cr_assert_eq(co_chan_send(chan, NULL, CO_FOREVER), -EINVAL);
    cr_assert_eq(co_chan_send(NULL, "item", CO_FOREVER), -EINVAL);
    cr_assert_eq(co_chan_recv(NULL, NULL, CO_FOREVER), -EINVAL);
    cr_assert_eq(co_chan_close(NULL), -EINVAL);
    co_chan_release(chan);
}
