/* Calls that need memory, descriptors or threads, each tried again for as long as it reports a
 * shortage. A failed call must have lost and kept nothing: every byte and item arrives once and in
 * order, and no descriptor is left. Only a build with -Dchaos=true makes them fail. */
#include "stress.h"

#include <fcntl.h>
#include <netinet/in.h>
#include <poll.h>
#include <unistd.h>

enum { STREAM_BYTES = 300000, PIECE = 20000, ITEMS = 100, CROWD = 600, CHILDREN = 10 };

static bool is_shortage(long result)
{
    if (result != -ENOMEM && result != -EAGAIN)
        return false;
    co_gosched();
    return true;
}

#define INSIST(call)                          \
    ({                                        \
        long result_;                         \
        while (is_shortage(result_ = (call))) \
            continue;                         \
        result_;                              \
    })

#define INSIST_ON(call)           \
    ({                            \
        __typeof__(call) made_;   \
        while (!(made_ = (call))) \
            co_gosched();         \
        made_;                    \
    })

static co_task *start(uint64_t *random, co_fn fn, void *arg)
{
    co_task *task;
    co_attr attr = {.name = random_below(random, 2) ? "named" : NULL,
                    .shared_stack = random_below(random, 2)};
    CHECK_EQUAL(INSIST(co_spawn(&task, &attr, fn, arg)), 0);
    return task;
}

static long from_libc(long result)
{
    return result < 0 ? -errno : result;
}

static void *write_stream(void *arg)
{
    int fd = (int)AS_NUMBER(arg);
    unsigned char bytes[PIECE];
    for (size_t sent = 0, taken; sent < STREAM_BYTES; sent += taken) {
        size_t size = STREAM_BYTES - sent < PIECE ? STREAM_BYTES - sent : PIECE;
        for (size_t i = 0; i < size; i++)
            bytes[i] = (unsigned char)((sent + i) % 251);
        long result;
        if (sent % 3) {
            result = co_write(fd, bytes, size, &taken, CO_FOREVER);
        } else {
            result = from_libc(write(fd, bytes, size));
            taken = result > 0 ? (size_t)result : 0;
        }
        CHECK(result >= 0 || is_shortage(result));
    }
    CHECK_EQUAL(co_close(fd), 0);
    return NULL;
}

static void connect_by_tcp(int fds[2])
{
    co_address address;
    char text[CO_ADDRESS_TEXT_SIZE];
    int listener = (int)INSIST(co_listen("tcp", "127.0.0.1:0", CO_FOREVER));
    CHECK(!co_local_address(listener, &address) &&
          co_address_text(&address, text, sizeof text) >= 0);
    fds[1] = (int)INSIST(co_dial("tcp", text, CO_FOREVER));
    co_address mine;
    CHECK_EQUAL(co_local_address(fds[1], &mine), 0);
    /* A dial that failed may have reached the listener first. */
    for (;; CHECK_EQUAL(co_close(fds[0]), 0)) {
        struct sockaddr_in peer;
        fds[0] = (int)INSIST(
            co_accept(listener, (struct sockaddr *)&peer, &(socklen_t){sizeof peer}, CO_FOREVER));
        CHECK(fds[0] >= 0);
        if (peer.sin_port == ((struct sockaddr_in *)&mine.storage)->sin_port)
            break;
    }
    CHECK_EQUAL(co_close(listener), 0);
}

static long read_somehow(uint64_t *random, int fd, unsigned char *bytes, size_t size)
{
    switch (random_below(random, 4)) {
    case 0:
        return from_libc(read(fd, bytes, size));
    case 1:
        CHECK_EQUAL(INSIST(from_libc(poll(&(struct pollfd){fd, POLLIN, 0}, 1, -1))), 1);
        return co_read(fd, bytes, size, CO_FOREVER);
    case 2:
        CHECK_EQUAL(INSIST(co_select((co_case[]){co_case_readable(fd)}, 1, CO_FOREVER)), 0);
        return co_readv(fd, &(struct iovec){bytes, size}, 1, CO_FOREVER);
    default:
        return co_read(fd, bytes, size, random_deadline(random));
    }
}

static void *move_stream(void *seed)
{
    uint64_t random = (uint64_t)AS_NUMBER(seed);
    int fds[2];
    uint64_t kind = random_below(&random, 3);
    if (kind == 2)
        connect_by_tcp(fds);
    else
        CHECK_EQUAL(kind ? pipe(fds) : socketpair(AF_UNIX, SOCK_STREAM, 0, fds), 0);
    co_task *writer = start(&random, write_stream, AS_POINTER(fds[1]));
    unsigned char bytes[PIECE];
    long total = 0;
    for (long got; (got = INSIST(read_somehow(&random, fds[0], bytes, sizeof bytes)));) {
        CHECK(got > 0 || got == -ETIMEDOUT);
        for (long i = 0; i < got; i++)
            CHECK_EQUAL(bytes[i], total++ % 251);
    }
    CHECK_EQUAL(total, STREAM_BYTES);
    stress_join(writer);
    return AS_POINTER(co_close(fds[0]));
}

struct item {
    long number, padding[5];
};

static void *send_items(void *chan)
{
    for (struct item item = {0}; item.number < ITEMS; item.number++)
        CHECK_EQUAL(INSIST(co_chan_send(chan, &item, co_after(CO_SEC(600)))), 0);
    return AS_POINTER(co_chan_close(chan));
}

static void *move_items(void *seed)
{
    uint64_t random = (uint64_t)AS_NUMBER(seed);
    co_chan *chan = INSIST_ON(co_chan_new(sizeof(struct item), random_below(&random, 3)));
    co_timer *ticker = INSIST_ON(co_ticker_new(CO_MS(1)));
    co_task *sender = start(&random, send_items, chan);
    struct item item;
    co_case cases[] = {co_case_recv(chan, &item), co_case_timer(ticker, NULL)};
    long count = 0;
    while (cases[0].result != -EPIPE) {
        long chosen = INSIST(co_select(cases, 2, random_deadline(&random)));
        CHECK(chosen >= 0 || chosen == -ETIMEDOUT);
        if (chosen == 0 && !cases[0].result)
            CHECK_EQUAL(item.number, count++);
    }
    CHECK_EQUAL(count, ITEMS);
    stress_join(sender);
    co_timer_free(ticker);
    co_chan_release(chan);
    return NULL;
}

static atomic_int arrivals;

static void *nap(void *unused)
{
    CHECK_EQUAL(INSIST(co_sleep(CO_US(50))), 0);
    arrivals++;
    return unused;
}

/* More than a deque or a timer heap holds at first. */
static void *gather_crowd(void *seed)
{
    uint64_t random = (uint64_t)AS_NUMBER(seed);
    co_task *crowd[CROWD];
    arrivals = 0;
    for (int i = 0; i < CROWD; i++) {
        co_attr attr = {.shared_stack = !random_below(&random, 8)};
        while (co_spawn(&crowd[i], &attr, nap, NULL) == -ENOMEM)
            continue;
    }
    for (int i = 0; i < CROWD; i++)
        stress_join(crowd[i]);
    CHECK_EQUAL(arrivals, CROWD);
    return NULL;
}

static void count_call(void *counter)
{
    ++*(atomic_int *)counter;
}

static void *count_on_pool(void *counter)
{
    count_call(counter);
    return NULL;
}

static int count_and_yield(void *counter)
{
    count_call(counter);
    return co_generator_yield(NULL, NULL);
}

static int count_three_ways(void *counter)
{
    static const co_local key = {.destructor = count_call};
    CHECK_EQUAL(INSIST(co_local_set(&key, counter)), 0);
    CHECK_EQUAL(INSIST(co_blocking_call(count_on_pool, counter, NULL)), 0);
    co_generator *generator = INSIST_ON(co_generator_new(count_and_yield, counter, 0));
    CHECK_EQUAL(co_generator_resume(generator, NULL, NULL), 1);
    co_generator_free(generator);
    return 0;
}

static void *fill_scope(void *seed)
{
    static atomic_int counter;
    uint64_t random = (uint64_t)AS_NUMBER(seed);
    counter = 0;
    co_scope *scope = INSIST_ON(co_scope_begin(random_below(&random, 4)));
    for (int i = 0; i < CHILDREN; i++)
        CHECK_EQUAL(INSIST(co_scope_go(scope, count_three_ways, &counter)), 0);
    CHECK_EQUAL(co_scope_end(scope), 0);
    CHECK_EQUAL(counter, 3 * CHILDREN);
    return NULL;
}

static int count_descriptors(void)
{
    int count = 0;
    for (int fd = 0; fd < 1024; fd++)
        count += fcntl(fd, F_GETFD) >= 0;
    return count;
}

void stress_round(uint64_t *random)
{
    static const co_fn parts[] = {move_stream, move_stream, move_items, gather_crowd, fill_scope};
    enum { PARTS = sizeof parts / sizeof *parts };
    CHECK_EQUAL(co_stop(CO_FOREVER), 0);
    int descriptors = count_descriptors();
    stress_start();
    co_task *tasks[PARTS];
    for (int i = 0; i < PARTS; i++)
        tasks[i] = start(random, parts[i], random_seed(random));
    move_items(random_seed(random));
    for (int i = 0; i < PARTS; i++)
        CHECK_EQUAL(stress_join(tasks[i]), 0);
    CHECK_EQUAL(co_stop(CO_FOREVER), 0);
    CHECK_EQUAL(count_descriptors(), descriptors);
}
