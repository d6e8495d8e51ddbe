/* Nobody starves. Each stream of work goes on until its victim has finished, on one worker without
 * spares, so starvation is a hang. */
#include "support.h"

#include <unistd.h>

enum { OLD_TASKS = 3000, HANDLERS = 256 };

static atomic_int victims_left;
static atomic_long stream_steps;
static co_chan *there, *back;
static int fds[2];

static void *stream_of_spawns(void *unused)
{
    stream_steps++;
    if (victims_left)
        CHECK_EQUAL(co_go(stream_of_spawns, NULL), 0);
    return unused;
}

static void *echo(void *unused)
{
    while (!co_chan_recv(there, NULL, CO_FOREVER))
        co_chan_send(back, NULL, CO_FOREVER);
    return unused;
}

static void *ping_pong(void *unused)
{
    there = co_chan_new(0, 0);
    back = co_chan_new(0, 0);
    co_task *partner = spawn(echo, NULL);
    for (; victims_left; stream_steps++)
        CHECK(!co_chan_send(there, NULL, CO_FOREVER) && !co_chan_recv(back, NULL, CO_FOREVER));
    co_chan_close(there);
    join(partner);
    co_chan_release(there);
    co_chan_release(back);
    return unused;
}

static void *pinned_yields(void *unused)
{
    co_pin_begin();
    for (; victims_left; stream_steps++)
        co_gosched();
    co_pin_end();
    return unused;
}

static void *always_ready_socket(void *unused)
{
    int own[2];
    unix_pair(own);
    for (char byte = 0; victims_left; stream_steps++)
        CHECK(!co_write(own[0], &byte, 1, NULL, CO_FOREVER) &&
              co_read(own[1], &byte, 1, CO_FOREVER) == 1);
    CHECK(!co_close(own[0]) && !co_close(own[1]));
    return unused;
}

static void *free_mutex(void *unused)
{
    static co_mutex mutex;
    for (; victims_left; stream_steps++) {
        co_mutex_lock(&mutex);
        co_mutex_unlock(&mutex);
    }
    return unused;
}

static void *old_work(void *unused)
{
    victims_left--;
    return unused;
}

static void *every_kind_of_turn(void *unused)
{
    while (!stream_steps)
        co_gosched();
    for (int i = 0; i < 3; i++) {
        co_gosched();
        CHECK_EQUAL(co_sleep(CO_US(100)), 0);
        join(spawn(old_work, NULL));
    }
    char byte;
    CHECK_EQUAL(co_read(fds[0], &byte, 1, CO_FOREVER), 1);
    return old_work(unused);
}

static void *start_victims(void *stream)
{
    for (int i = 0; i < OLD_TASKS; i++)
        CHECK_EQUAL(co_go(old_work, NULL), 0);
    CHECK_EQUAL(co_go(every_kind_of_turn, NULL), 0);
    CHECK_EQUAL(co_spawn(NULL, &(co_attr){.shared_stack = true}, every_kind_of_turn, NULL), 0);
    return spawn(*(co_fn *)stream, NULL);
}

static void outlast(co_fn stream)
{
    start_runtime(1, CO_NO_SPARES);
    unix_pair(fds);
    victims_left = OLD_TASKS + 2 * 4 + 1;
    co_task *streamer = AS_POINTER(join(spawn(start_victims, &stream)));
    while (victims_left > 3)
        co_sleep(CO_MS(1));
    join(spawn(old_work, NULL));
    cr_assert_eq(co_write(fds[1], "12", 2, NULL, CO_FOREVER), 0);
    join(streamer);
    while (victims_left)
        co_sleep(CO_MS(1));
    cr_assert_gt(stream_steps, 0);
}

Test(fairness, beside_a_stream_of_new_tasks)
{
    outlast(stream_of_spawns);
}

Test(fairness, beside_a_ping_pong_pair)
{
    outlast(ping_pong);
}

Test(fairness, beside_a_pinned_task)
{
    outlast(pinned_yields);
}

Test(fairness, beside_a_socket_that_is_always_ready)
{
    outlast(always_ready_socket);
}

Test(fairness, beside_a_mutex_that_is_always_free)
{
    outlast(free_mutex);
}

static atomic_int started;
static int listener;

static void *handle(void *fd)
{
    char byte;
    started++;
    CHECK_EQUAL(read((int)AS_NUMBER(fd), &byte, 1), 1);
    return AS_POINTER(co_worker_index());
}

static void *accept_all(void *unused)
{
    (void)unused;
    static co_task *handlers[HANDLERS];
    for (int i = 0; i < HANDLERS; i++)
        handlers[i] = spawn(handle, AS_POINTER(accept(listener, NULL, NULL)));
    intptr_t on_second = 0;
    for (int i = 0; i < HANDLERS; i++)
        on_second += join(handlers[i]);
    return AS_POINTER(on_second);
}

static void check_balance(bool one_by_one)
{
    start_runtime(2, CO_NO_SPARES);
    struct sockaddr_in address;
    listener = tcp_listener(&address);
    co_task *acceptor = one_by_one ? spawn(accept_all, NULL) : NULL;
    int clients[HANDLERS];
    for (int i = 0; i < HANDLERS; i++) {
        clients[i] = socket(AF_INET, SOCK_STREAM, 0);
        cr_assert_eq(connect(clients[i], (struct sockaddr *)&address, sizeof address), 0);
        while (one_by_one && started <= i)
            co_sleep(CO_US(50));
    }
    acceptor = acceptor ? acceptor : spawn(accept_all, NULL);
    while (started < HANDLERS)
        co_sleep(CO_US(50));
    for (int i = 0; i < HANDLERS; i++)
        cr_assert_eq(write(clients[i], "x", 1), 1);
    intptr_t on_second = join(acceptor);
    co_stats stats;
    cr_assert_eq(co_stats_read(CO_ALL_WORKERS, &stats), 0);
    if (stats.hogs)
        cr_skip_test("the machine held a worker up, and handlers rightly avoid a stuck one");
    cr_assert(on_second >= HANDLERS * 2 / 5 && on_second <= HANDLERS * 3 / 5,
              "%d of the handlers are on the second worker", (int)on_second);
}

Test(balance, of_handlers_that_arrive_one_by_one)
{
    check_balance(true);
}

Test(balance, of_handlers_that_arrive_at_once)
{
    check_balance(false);
}

static atomic_int workers_seen;

static void *yield_until_all_workers_are_seen(void *unused)
{
    while (workers_seen != (1 << co_worker_count()) - 1) {
        workers_seen |= 1 << co_worker_index();
        co_gosched();
    }
    return unused;
}

static void *wake_sleepers_here(void *unused)
{
    co_sleep(CO_MS(1));
    return yield_until_all_workers_are_seen(unused);
}

TEST_EVERYWHERE(balance, runnable_tasks_reach_every_worker)
{
    workers_seen = 0;
    co_task *tasks[32];
    for (int i = 0; i < 32; i++)
        tasks[i] = spawn_with(NULL, wake_sleepers_here, NULL);
    for (int i = 0; i < 32; i++)
        join(tasks[i]);
    CHECK_EQUAL(workers_seen, (1 << co_worker_count()) - 1);
}

Test(balance, the_kernels_descriptor_table_is_grown_beforehand)
{
    start_runtime(1, 0);
    long size = 0;
    char line[300];
    FILE *status = fopen("/proc/self/status", "r");
    while (fgets(line, sizeof line, status) && sscanf(line, "FDSize: %ld", &size) != 1)
        continue;
    (void)fclose(status);
    cr_assert(size >= sysconf(_SC_OPEN_MAX) || size >= 65536, "it holds %ld", size);
}

static void *end_after_joiner_parks(void *joiner)
{
    await_parked(joiner);
    return NULL;
}

static void *join_task_on_other_worker(void *unused)
{
    (void)unused;
    CHECK_EQUAL(usleep(1), 0);
    int before = co_worker_index();
    join(spawn_with(&(co_attr){.worker = CO_WORKER(!before)}, end_after_joiner_parks, co_self()));
    return AS_POINTER(co_worker_index() == before);
}

Test(balance, a_task_that_uses_hooks_comes_back_to_its_worker_from_a_join)
{
    start_runtime(2, CO_NO_SPARES);
    int stayed = 0;
    for (int i = 0; i < 20; i++)
        stayed += (int)join(spawn(join_task_on_other_worker, NULL));
    /* It is a preference: a rescue may still move the task. */
    cr_assert_geq(stayed, 15);
}
