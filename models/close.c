/* A task reads from a TCP socket while data and the end of the stream arrive, and while the
 * descriptor is closed and its number reused. The read always ends, and no system call that it
 * makes reaches the number's next file.
 *
 * The kernel, the descriptor table and the park are stand-ins. No timer fires, so the second look
 * that a wait takes within a second cannot hide a lost event. */
#include "explorer.h"

#include "base/sys.h"
#include "io/lifetime.h"
#include "io/poll_threads.h"
#include "io/reactor.h"
#include "io/transfer.h"
#include "offload/offload.h"

#include <cogo/io.h>

enum { FD = 3, PENDING = -4096 };
enum { FIRST_FILE, NO_FILE, NEXT_FILE };

static struct worker worker;
static uint64_t reactor[64]; /* its type is private to the poller */
static co_task task;
static struct descriptor entry = {.fd = FD, .kind = KIND_TCP};
static struct io_call call;
static long result = PENDING;
static _Atomic int woken;

/* The kernel's side, where every access is a full fence. */
static _Atomic int file, unread, hung_up, registered;

static int look_at(_Atomic int *word)
{
    return atomic_fetch_add(word, 0);
}

static long kernel(long number, long a, long b, long c)
{
    (void)a, (void)c;
    model_assert(look_at(&file) == FIRST_FILE, "a system call is made after the close");
    switch (number) {
    case SYS_close:
        atomic_exchange(&file, NO_FILE);
        return 0;
    case SYS_epoll_ctl:
        return atomic_exchange(&registered, b != EPOLL_CTL_DEL) && b == EPOLL_CTL_ADD ? -EEXIST : 0;
    case SYS_recvfrom: {
        bool ended = look_at(&hung_up);
        int bytes = atomic_exchange(&unread, 0);
        return bytes || ended ? bytes : -EAGAIN;
    }
    default:
        model_give_up("a system call has no stand-in");
    }
}

enum descriptor_kind cogo_io_classify(struct descriptor *unknown)
{
    (void)unknown;
    return KIND_TCP;
}

struct descriptor *cogo_descriptor_find(int fd)
{
    (void)fd;
    return &entry;
}

int cogo_descriptor_get(int fd, struct descriptor **found)
{
    *found = cogo_descriptor_find(fd);
    return 0;
}

void cogo_budget_spent(struct executor *spender)
{
    (void)spender;
}

int cogo_wait_park(co_task *self, int64_t deadline)
{
    (void)deadline;
    model_take(&woken);
    task_move(self, TASK_READY, TASK_RUNNING);
    return self->outcome;
}

void cogo_wait_wake_all(struct task_list tasks)
{
    model_assert(!tasks.first || !atomic_exchange(&woken, 1), "the task is woken twice");
}

void cogo_wait_wake_after_events(struct task_list tasks)
{
    cogo_wait_wake_all(tasks);
}

int cogo_poll_threads_update(struct descriptor *polled)
{
    (void)polled;
    model_give_up("a socket needs no poll thread");
}

long cogo_offload_run(co_task *self, const struct job *job)
{
    (void)self, (void)job;
    model_give_up("a socket needs no other thread");
}

/* The call has begun before anything else happens: a later one would mean the next file. */
static void set_up(void)
{
    model_kernel = kernel;
    cogo_descriptors_are_tracked = true;
    cogo_scheduler.workers = &worker;
    cogo_scheduler.regular = 1;
    worker.executor.reactor = (struct reactor *)reactor;
    worker.executor.current = &task;
    task = (co_task){.state = TASK_RUNNING, .limit = NEVER};
    model_become(&worker.executor);
    cogo_io_begin(&call, FD, READING, CO_FOREVER);
}

static void set_up_registered(void)
{
    set_up();
    cogo_reactor_register(worker.executor.reactor, &entry, REGISTER_NEW,
                          EPOLLIN | EPOLLRDHUP | EPOLLPRI);
    size_t used = ARRAY_LENGTH(reactor);
    while (used && !reactor[used - 1])
        used--;
    if (!used || used > ARRAY_LENGTH(reactor) / 2)
        model_give_up("the reactor has outgrown the room that the check gives it");
}

static void read_to_the_end(void)
{
    char buffer[8];
    model_become(&worker.executor);
    long bytes = io_transfer_buffer(&call, READING, (struct iovec){buffer, sizeof buffer}, 0);
    while (bytes > 0 && !cogo_io_begin(&call, FD, READING, CO_FOREVER))
        bytes = io_transfer_buffer(&call, READING, (struct iovec){buffer, sizeof buffer}, 0);
    result = bytes;
}

static void read_once(void)
{
    char byte;
    model_become(&worker.executor);
    result = io_transfer_buffer(&call, READING, (struct iovec){&byte, 1}, 0);
}

static void close_and_reuse(void)
{
    cogo_descriptor_close(FD);
    atomic_exchange(&file, NEXT_FILE);
}

static void report(uint32_t events)
{
    struct poll_batch batch = {.count = 1, .events[0] = {.events = events, .fd = FD}};
    cogo_descriptor_events.dispatch(&batch);
}

static void deliver(void)
{
    atomic_fetch_add(&unread, 1);
    report(EPOLLIN);
}

static void deliver_and_hang_up(void)
{
    deliver();
    atomic_fetch_add(&unread, 1);
    atomic_exchange(&hung_up, 1);
    report(EPOLLIN | EPOLLRDHUP);
}

static void ends_closed(void)
{
    model_assert(result != PENDING, "the read waits for ever");
    model_assert(result == -EBADF || result == 1, "the read gives a wrong result");
    model_assert(!load_relaxed(&registered), "a registration outlasts the close");
}

static void ends_with_the_stream(void)
{
    model_assert(result != PENDING, "the read waits for ever");
    model_assert(!result && !load_relaxed(&unread), "the stream ends early");
}

const struct scenario model_scenarios[] = {
    {"close", set_up, {read_once, close_and_reuse}, ends_closed},
    {"close-event", set_up_registered, {read_once, close_and_reuse, deliver}, ends_closed},
    {"short-reads",
     set_up_registered,
     {read_to_the_end, deliver_and_hang_up},
     ends_with_the_stream},
    {0},
};
