/* Events that fall into the few instructions between a check and a park, put there by hand. A miss
 * is a hang. */
#include "support.h"

#include "io/retry.h"

TEST_IN_TASKS(windows, a_cancellation_after_the_gate_ends_the_wait)
{
    co_task *self = wait_self();
    CHECK(wait_gate());
    co_cancel(self);
    wait_begin(self, WAIT_SLEEP, NULL, true);
    CHECK_EQUAL(cogo_wait_park(self, NEVER), -ECANCELED);
}

TEST_IN_TASKS(windows, an_edge_after_the_try_ends_the_wait)
{
    int fds[2];
    char byte;
    unix_pair(fds);
    while (!cogo_descriptor_find(fds[0]) || !cogo_descriptor_find(fds[0])->reactor)
        CHECK_EQUAL(co_read(fds[0], &byte, 1, co_after(CO_MS(1))), -ETIMEDOUT);
    /* Moving to another reactor would report the data afresh. */
    co_pin_begin();
    CHECK_EQUAL(co_read(fds[0], &byte, 1, co_after(CO_MS(1))), -ETIMEDOUT);
    struct io_call call;
    CHECK_EQUAL(cogo_io_begin(&call, fds[0], READING, CO_FOREVER), 0);
    watch_sample(&call.watch);
    CHECK_EQUAL(co_write(fds[1], "x", 1, NULL, CO_FOREVER), 0);
    while (watch_edges(&call.watch) == call.watch.sample)
        co_sleep(CO_US(100));
    CHECK_EQUAL(cogo_io_wait(&call), 0);
    co_pin_end();
    CHECK(!co_close(fds[0]) && !co_close(fds[1]));
}
