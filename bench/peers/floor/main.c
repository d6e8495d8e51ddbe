/* Usage: bench-floor http 1, or bench-floor pipeline 2 MICROSECONDS. The least that any runtime of
 * cogo's kind has to do for a row, with none of its scheduling, timers or checks. */
#include "../../common/http.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/socket.h>

/* Boost.Context's bare switch of stacks. */
struct transfer {
    void *context, *data;
};

struct transfer jump_fcontext(void *to, void *data);
void *make_fcontext(void *top, size_t size, void (*fn)(struct transfer from));

/* Stacks lie as far apart as cogo's, and their tops are staggered in the same way. */
enum { STACK = 256 << 10, GUARD = 64 << 10, MOST_DESCRIPTORS = 1 << 16 };

static void *loop, *parked[MOST_DESCRIPTORS];

/* The last read has drained the socket, so this waits first. */
static ssize_t receive(int fd, void *buffer, size_t size)
{
    ssize_t got;
    do {
        loop = jump_fcontext(loop, NULL).context;
        got = recv(fd, buffer, size, 0);
    } while (got < 0 && errno == EAGAIN);
    return got;
}

static ssize_t transmit(int fd, const void *buffer, size_t size)
{
    return send(fd, buffer, size, MSG_NOSIGNAL);
}

static void serve(struct transfer from)
{
    int fd = (int)(long)from.data;
    loop = from.context;
    answer_requests(fd, receive, transmit);
    close(fd);
    jump_fcontext(loop, NULL);
}

static void watch(int poller, int fd)
{
    struct epoll_event event = {EPOLLIN | EPOLLET, {.fd = fd}};
    sys(epoll_ctl(poller, EPOLL_CTL_ADD, fd, &event), "epoll_ctl");
}

/* No stack is ever freed, so this is only for loads that keep their connections. */
static void accept_all(int poller)
{
    for (long fd; (fd = accept4(LISTENER, NULL, NULL, SOCK_NONBLOCK)) >= 0;) {
        char *stack = mmap(NULL, GUARD + STACK, PROT_READ | PROT_WRITE,
                           MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK, -1, 0);
        if (stack == MAP_FAILED || fd >= MOST_DESCRIPTORS)
            die("too many connections");
        char *top = stack + GUARD + STACK - fd % 16 * 64;
        parked[fd] = jump_fcontext(make_fcontext(top, STACK, serve), (void *)fd).context;
        watch(poller, (int)fd);
    }
}

static void *do_nothing(void *unused)
{
    pause();
    return unused;
}

/* An epoll loop with a stack for each connection. It also has a second thread, because the kernel
 * then counts references to a socket in each call. */
static void http(void)
{
    pthread_t thread;
    if (pthread_create(&thread, NULL, do_nothing, NULL))
        die("no thread can be started");
    int poller = (int)sys(epoll_create1(0), "epoll_create1");
    sys(fcntl(LISTENER, F_SETFL, O_NONBLOCK), "the inherited listener");
    watch(poller, LISTENER);
    for (;;) {
        struct epoll_event events[512];
        for (int i = 0, ready = epoll_wait(poller, events, 512, -1); i < ready; i++) {
            int fd = events[i].data.fd;
            if (fd == LISTENER)
                accept_all(poller);
            else
                parked[fd] = jump_fcontext(parked[fd], NULL).context;
        }
    }
}

enum { STAGES = 4, WORK_US = 50000 };

static int steps_an_item;
static uint64_t items;
static _Atomic uint64_t items_taken;

static void *compute_items(void *unused)
{
    uint64_t at_once = 1 + items / 500;
    for (uint64_t first; (first = atomic_fetch_add(&items_taken, at_once)) < items;)
        for (uint64_t item = first; item < first + at_once && item < items; item++)
            for (int stage = 0; stage < STAGES; stage++)
                check(compute_steps(item + (uint64_t)stage, steps_an_item), 1);
    return unused;
}

/* Two threads share the stages' computing evenly, and pass no item to each other. */
static void pipeline(int microseconds)
{
    pthread_t thread;
    steps_an_item = 500 * microseconds;
    items = (uint64_t)(WORK_US / microseconds);
    int64_t start = now();
    if (pthread_create(&thread, NULL, compute_items, NULL))
        die("no thread can be started");
    compute_items(NULL);
    pthread_join(thread, NULL);
    report("pipeline", ns_per(start, 1000 * items), "us");
}

int main(int argc, char **argv)
{
    int microseconds = argc == 4 ? parse_count(argv[3], "MICROSECONDS") : 0;
    if (argc == 3 && !strcmp(argv[1], "http"))
        http();
    else if (microseconds && microseconds <= WORK_US && !strcmp(argv[1], "pipeline"))
        pipeline(microseconds);
    else
        die("usage: %s http 1 | pipeline 2 MICROSECONDS", argv[0]);
    return 0;
}
