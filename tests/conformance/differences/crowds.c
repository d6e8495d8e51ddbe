/* What one event costs must not grow with the number of tasks that wait for it. */
#include "../harness.h"
#include <cogo.h>

#include <dirent.h>
#include <semaphore.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/wait.h>

enum { CROWD = 200, EVENTS = 50 };

#ifdef COGO_CHAOS
#define HAS_SPURIOUS_EVENTS true
#else
#define HAS_SPURIOUS_EVENTS false
#endif

static task *crowd[CROWD];
static co_waitgroup served;
static int shared_fd;

static co_stats read_stats(void)
{
    co_stats stats;
    CHECK(co_stats_read(CO_ALL_WORKERS, &stats) == 0);
    return stats;
}

/* Returns the number of times that it has slept. */
static uint64_t await_parked(int count)
{
    uint64_t naps = 0;
    for (; read_stats().waiting < (uint64_t)count; naps++)
        co_sleep(CO_US(200));
    return naps;
}

static void gather(task_fn fn, int count)
{
    for (int i = 0; i < count; i++)
        crowd[i] = spawn(fn, AS_ARG(i));
    await_parked(count);
}

static void disperse(int count)
{
    for (int i = 0; i < count; i++)
        join(crowd[i]);
}

/* Each member of the crowd takes one event. They come singly at first, and then all at once. */
static void serve_crowd(task_fn take_one, void (*give_one)(void))
{
    gather(take_one, CROWD);
    uint64_t before = read_stats().wakeups, naps = 0;
    for (int i = 0; i < EVENTS; i++) {
        co_waitgroup_add(&served, 1);
        give_one();
        co_waitgroup_wait(&served, CO_FOREVER);
        naps += await_parked(CROWD - i - 1);
    }
    /* Waking all would make about 9,000. Each worker may have a group, and each task may check its
     * registration once. */
    CHECK(HAS_SPURIOUS_EVENTS || read_stats().wakeups - before <=
                                     naps + CROWD + EVENTS * (6 + 2 * (uint64_t)co_worker_count()));
    co_waitgroup_add(&served, CROWD - EVENTS);
    for (int i = EVENTS; i < CROWD; i++)
        give_one();
    disperse(CROWD);
}

static struct sockaddr_in address;

static void accept_one(void *unused)
{
    CHECK(close(accept(shared_fd, NULL, NULL)) == 0);
    co_waitgroup_done(&served);
}

static void connect_one(void)
{
    int fd = socket(AF_INET, SOCK_STREAM, 0);
    CHECK(connect(fd, (struct sockaddr *)&address, sizeof address) == 0 && close(fd) == 0);
}

SCENARIO(a_connection_wakes_few_acceptors)
{
    shared_fd = tcp_listener(&address);
    CHECK(listen(shared_fd, CROWD) == 0);
    serve_crowd(accept_one, connect_one);
}

static void read_one(void *unused)
{
    eventfd_t value;
    CHECK(eventfd_read(shared_fd, &value) == 0);
    co_waitgroup_done(&served);
}

static void write_one(void)
{
    CHECK(eventfd_write(shared_fd, 1) == 0);
}

SCENARIO(a_write_wakes_few_readers)
{
    shared_fd = eventfd(0, EFD_SEMAPHORE);
    serve_crowd(read_one, write_one);
}

static void collect_one(void *unused)
{
    struct epoll_event event;
    CHECK(epoll_wait(shared_fd, &event, 1, -1) == 1);
    co_waitgroup_done(&served);
}

static void add_one(void)
{
    struct epoll_event event = {.events = EPOLLIN | EPOLLONESHOT};
    CHECK(epoll_ctl(shared_fd, EPOLL_CTL_ADD, eventfd(1, 0), &event) == 0);
}

SCENARIO(an_event_wakes_few_of_an_epolls_waiters)
{
    shared_fd = epoll_create1(0);
    serve_crowd(collect_one, add_one);
}

static co_timer *timer;

static void take_tick(void *index)
{
    if (AS_INT(index) % 2)
        CHECK(co_timer_wait(timer, NULL, CO_FOREVER) == 0);
    else
        CHECK(co_select(&(co_case){.kind = CO_CASE_TIMER, .object = timer}, 1, CO_FOREVER) == 0);
    co_waitgroup_done(&served);
}

static void tick_soon(void)
{
    static int ticks;
    if (ticks++ < EVENTS)
        co_timer_reset(timer, co_after(CO_US(100)));
    else
        co_ticker_reset(timer, CO_US(100));
}

SCENARIO(a_tick_wakes_few_waiters)
{
    timer = co_timer_new(CO_FOREVER);
    serve_crowd(take_tick, tick_soon);
}

static void give_up_on_tick(void *unused)
{
    CHECK(co_timer_wait(timer, NULL, CO_FOREVER) == -ECANCELED);
}

static void expect_tick(void *unused)
{
    CHECK(co_timer_wait(timer, NULL, CO_FOREVER) == 0);
}

SCENARIO(a_timer_fires_after_its_first_waiter_has_left)
{
    timer = co_timer_new(co_after(CO_SEC(1000)));
    task *first = spawn(give_up_on_tick, NULL);
    nap();
    task *second = spawn(expect_tick, NULL);
    nap();
    co_cancel((co_task *)first);
    co_timer_reset(timer, co_after(CO_MS(20)));
    join(first);
    join(second);
}

static _Atomic bool is_accepted;

static void *accept_pinned(void *unused)
{
    is_accepted |= accept(shared_fd, NULL, NULL) >= 0;
    return unused;
}

static void *connect_and_hog(void *unused)
{
    int fd = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK, 0);
    CHECK(connect(fd, (struct sockaddr *)&address, sizeof address) == 0 || errno == EINPROGRESS);
    while (!is_accepted)
        ;
    return unused;
}

SCENARIO(the_oldest_acceptor_may_be_pinned_behind_a_hog)
{
    if (co_worker_count() < 2)
        skip();
    shared_fd = tcp_listener(&address);
    co_task *tasks[3];
    for (int i = 0; i < 3; i++) {
        co_attr attr = {.worker = CO_WORKER(i % 2)};
        CHECK(co_spawn(&tasks[i], &attr, i < 2 ? accept_pinned : connect_and_hog, NULL) == 0);
        nap();
    }
    for (int i = 2; i >= 0; i--) {
        join((task *)tasks[i]);
        co_cancel(tasks[0]);
    }
}

static struct sockaddr_un receiver;
static socklen_t receiver_size;

static void *send_until_cancelled(void *unused)
{
    while (sendto(shared_fd, "x", 1, 0, (struct sockaddr *)&receiver, receiver_size) == 1)
        continue;
    CHECK(errno == ECANCELED);
    return unused;
}

/* The kernel has no event for room at a receiver to which the sender is not connected. */
SCENARIO(senders_that_poll_share_a_bounded_rate)
{
    /* It is too slow with so many tasks. */
    skip_under_thread_sanitizer();
    enum { SENDERS = 2000, MOST_TRIES_IN_A_MS = 20 };
    static co_task *senders[SENDERS];
    unix_bound(SOCK_DGRAM, &receiver, &receiver_size);
    shared_fd = socket(AF_UNIX, SOCK_DGRAM, 0);
    while (sendto(shared_fd, "x", 1, MSG_DONTWAIT, (struct sockaddr *)&receiver, receiver_size) ==
           1)
        continue;
    /* Where the receiver takes many, the sender's own buffer fills first, and that has an event. */
    if (poll(&(struct pollfd){shared_fd, POLLOUT, 0}, 1, 0) == 0)
        skip();
    for (int i = 0; i < SENDERS; i++)
        CHECK(co_spawn(&senders[i], NULL, send_until_cancelled, NULL) == 0);
    await_parked(SENDERS / 2);
    double began = now_ms();
    uint64_t before = read_stats().wakeups;
    co_sleep(CO_MS(150));
    double tries = (double)(read_stats().wakeups - before);
    CHECK(HAS_SPURIOUS_EVENTS || tries <= SENDERS + 2 * MOST_TRIES_IN_A_MS * (now_ms() - began));
    for (int i = 0; i < SENDERS; i++)
        co_cancel(senders[i]);
    for (int i = 0; i < SENDERS; i++)
        join((task *)senders[i]);
}

/* Waits that no descriptor stands for must not take a thread each. */
enum { WAITERS = 40, FEW_THREADS = 12 };

static int count_threads(void)
{
    DIR *folder = opendir("/proc/self/task");
    CHECK(folder);
    int count = 0;
    while (readdir(folder))
        count++;
    closedir(folder);
    return count;
}

static void gather_on_few_threads(task_fn fn)
{
    int before = count_threads();
    gather(fn, WAITERS);
    CHECK(count_threads() - before <= FEW_THREADS);
}

static pid_t children[WAITERS];
static int lifeline[2];

static void start_children(void)
{
    CHECK(pipe(lifeline) == 0);
    for (int i = 0; i < WAITERS; i++) {
        children[i] = fork();
        char byte;
        if (!children[i])
            _exit(close(lifeline[1]) || read(lifeline[0], &byte, 1) ? 1 : 7);
    }
}

static void reap_own_child(void *index)
{
    expect_exit(children[AS_INT(index)], 7);
}

static void reap_any_child(void *unused)
{
    int status;
    CHECK(wait(&status) > 0 && status == W_EXITCODE(7, 0));
}

SCENARIO(waits_for_a_child_each_need_few_threads)
{
    skip_if_emulated();
    start_children();
    gather_on_few_threads(reap_own_child);
    CHECK(close(lifeline[1]) == 0);
    disperse(WAITERS);
}

SCENARIO(waits_for_any_child_need_few_threads)
{
    start_children();
    gather_on_few_threads(reap_any_child);
    CHECK(close(lifeline[1]) == 0);
    disperse(WAITERS);
}

static void run_command(void *unused)
{
    CHECK(system("read line; exit 7") == W_EXITCODE(7, 0)); // NOLINT(cert-env33-c)
}

SCENARIO(commands_need_few_threads)
{
    skip_if_emulated();
    CHECK(pipe2(lifeline, O_CLOEXEC) == 0);
    CHECK(dup2(lifeline[0], STDIN_FILENO) == STDIN_FILENO);
    gather_on_few_threads(run_command);
    CHECK(close(lifeline[1]) == 0);
    disperse(WAITERS);
}

static void lock_file(void *unused)
{
    char path[64];
    CHECK(snprintf(path, sizeof path, "/proc/self/fd/%d", shared_fd) > 0);
    int fd = open(path, O_RDONLY);
    CHECK(flock(fd, LOCK_EX) == 0 && close(fd) == 0);
}

SCENARIO(waits_for_one_file_lock_need_few_threads)
{
    shared_fd = open(scratch_path("lock"), O_RDWR | O_CREAT, 0600);
    CHECK(flock(shared_fd, LOCK_EX) == 0);
    gather_on_few_threads(lock_file);
    CHECK(flock(shared_fd, LOCK_UN) == 0);
    disperse(WAITERS);
}

static sem_t *semaphore;

static void take_post(void *index)
{
    struct timespec tomorrow = {.tv_sec = time(NULL) + 86400};
    CHECK((AS_INT(index) % 2 ? sem_wait(semaphore) : sem_timedwait(semaphore, &tomorrow)) == 0);
}

SCENARIO(waits_for_a_shared_semaphore_need_few_threads)
{
    semaphore =
        mmap(NULL, sizeof *semaphore, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    CHECK(semaphore != MAP_FAILED && sem_init(semaphore, 1, 0) == 0);
    gather_on_few_threads(take_post);
    /* One that waits its turn keeps its own timeout. */
    for (clockid_t clock = CLOCK_REALTIME; clock <= CLOCK_MONOTONIC; clock++) {
        struct timespec until;
        CHECK(clock_gettime(clock, &until) == 0);
        until.tv_nsec = until.tv_nsec < 990000000 ? until.tv_nsec + 5000000 : until.tv_nsec;
        CHECK_FAILS(sem_clockwait(semaphore, clock, &until), ETIMEDOUT);
    }
    pid_t poster = fork();
    for (int i = 0; !poster && i < WAITERS; i++)
        sem_post(semaphore);
    if (!poster)
        _exit(0);
    disperse(WAITERS);
    expect_exit(poster, 0);
    CHECK_FAILS(sem_trywait(semaphore), EAGAIN);
}

static void sleep_until_tomorrow(void *unused)
{
    struct timespec tomorrow = {.tv_sec = time(NULL) + 86400};
    CHECK(clock_nanosleep(CLOCK_REALTIME, TIMER_ABSTIME, &tomorrow, NULL) == ECANCELED);
}

static void pause_until_cancelled(void *unused)
{
    CHECK_FAILS(pause(), ECANCELED);
}

SCENARIO(long_sleeps_and_pauses_need_few_threads)
{
    for (int round = 0; round < 2; round++) {
        gather_on_few_threads(round ? pause_until_cancelled : sleep_until_tomorrow);
        for (int i = 0; i < WAITERS; i++)
            co_cancel((co_task *)crowd[i]);
        disperse(WAITERS);
    }
}
