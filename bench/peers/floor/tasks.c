#include "tasks.h"

#include "../../common/measure.h"

#include <pthread.h>
#include <stdbool.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <unistd.h>

/* Boost.Context's bare switch of stacks. */
struct transfer {
    void *context, *data;
};

struct transfer jump_fcontext(void *to, void *data);
void *make_fcontext(void *top, size_t size, void (*fn)(struct transfer from));

/* Stacks lie as far apart as cogo's, and their tops are staggered in the same way. */
enum { STACK = 256 << 10, GUARD = 64 << 10, STACKS_A_MAPPING = 64, MOST_DESCRIPTORS = 1 << 16 };

static struct {
    struct task *waiter;
    bool has_event;
} descriptors[MOST_DESCRIPTORS];

struct task *running;
static struct task *ready, *ended;
static void *loop;
static int poller;

void wake(struct task *task)
{
    task->next = ready;
    ready = task;
}

void park(void)
{
    loop = jump_fcontext(loop, NULL).context;
}

/* A task that has ended waits on its stack for the next spawn. */
static void run_bodies(struct transfer from)
{
    for (loop = from.context;; park()) {
        running->body(running->argument);
        running->next = ended;
        ended = running;
    }
}

static struct task *new_task(void)
{
    static char *top;
    static size_t made;
    if (made++ % STACKS_A_MAPPING == 0) {
        top = mmap(NULL, (size_t)STACKS_A_MAPPING * (GUARD + STACK), PROT_READ | PROT_WRITE,
                   MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK | MAP_NORESERVE, -1, 0);
        if (top == MAP_FAILED)
            die("no stack can be mapped");
    }
    top += GUARD + STACK;
    struct task *task = (struct task *)(top - made % 16 * 64) - 1;
    task->context = make_fcontext(task, STACK, run_bodies);
    return task;
}

void spawn(void (*body)(long argument), long argument)
{
    struct task *task = ended;
    if (task)
        ended = task->next;
    else
        task = new_task();
    task->body = body;
    task->argument = argument;
    wake(task);
}

void watch(int fd)
{
    if (fd >= MOST_DESCRIPTORS)
        die("too many connections");
    struct epoll_event event = {EPOLLIN | EPOLLET, {.fd = fd}};
    sys(epoll_ctl(poller, EPOLL_CTL_ADD, fd, &event), "epoll_ctl");
}

void await_input(int fd)
{
    if (!descriptors[fd].has_event) {
        descriptors[fd].waiter = running;
        park();
    }
    descriptors[fd].waiter = NULL;
    descriptors[fd].has_event = false;
}

static void run_ready(void)
{
    while ((running = ready)) {
        ready = running->next;
        running->context = jump_fcontext(running->context, NULL).context;
    }
}

static void *do_nothing(void *unused)
{
    pause();
    return unused;
}

/* With a second thread the kernel counts references to a socket in each call, as it does for any
 * runtime that can use a second core. */
void run_tasks(void (*first)(long argument))
{
    pthread_t thread;
    if (pthread_create(&thread, NULL, do_nothing, NULL))
        die("no thread can be started");
    poller = (int)sys(epoll_create1(0), "epoll_create1");
    spawn(first, 0);
    for (run_ready();;) {
        struct epoll_event events[512];
        for (int i = 0, count = epoll_wait(poller, events, 512, -1); i < count; i++) {
            int fd = events[i].data.fd;
            descriptors[fd].has_event = true;
            if (descriptors[fd].waiter)
                wake(descriptors[fd].waiter);
            run_ready();
        }
    }
}
