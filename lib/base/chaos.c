/* Only faults that the kernel could really give are injected, since the runtime may rely on the
 * rest: a short read has emptied a TCP socket, and a small write to a pipe is whole. */
#include "base/chaos.h"

#include "base/clock.h"
#include "base/environment.h"
#include "base/log.h"
#include "base/sys.h"

#include <limits.h>
#include <linux/futex.h>
#include <netinet/in.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/epoll.h>
#include <sys/uio.h>

enum kind { DELAYS, INTERRUPTS, SHORT_COUNTS, SPURIOUS, GUARDS, SHORTAGES, KINDS };

/* Programs may take a message up to this size to cross a local socket in one piece. */
enum { SMALL_MESSAGE = 64, REMEMBERED = 64 };

/* No chaos in the chaos. */
#define raw(...) SYS_PADDED(arch_syscall, __VA_ARGS__, 0, 0, 0, 0, 0, 0, 0)

/* Set before main. */
static unsigned enabled;
static uint64_t seed;

/* Some of the runtime's registrations: the epoll descriptor, plus one, above the watched one. */
static _Atomic uint64_t registrations[REMEMBERED];

static uint64_t draw_below(uint64_t bound)
{
    static THREAD_LOCAL uint64_t state;
    static _Atomic uint64_t threads;
    if (!state)
        state = seed + (atomic_fetch_add_explicit(&threads, 1, memory_order_relaxed) + 1) *
                           UINT64_C(0x9e3779b97f4a7c15);
    state = state * 6364136223846793005U + 1442695040888963407U;
    return (state >> 32) * bound >> 32;
}

static bool strikes(enum kind kind, unsigned one_in)
{
    return enabled >> kind & 1 && !draw_below(one_in);
}

/* Now and then the delay is long enough for the monitor to take the worker for stuck. */
void cogo_chaos_point(void)
{
    if (!strikes(DELAYS, 32))
        return;
    uint64_t choice = draw_below(4096);
    if (choice < 64) {
        struct timespec nap =
            to_timespec(choice ? (int64_t)draw_below(100 * MICROSECOND) : 8 * MILLISECOND);
        raw(SYS_nanosleep, &nap);
    } else if (choice < 192) {
        raw(SYS_sched_yield);
    } else {
        for (uint64_t spins = draw_below(UINT64_C(1) << choice % 10); spins; spins--)
            cpu_relax();
    }
}

bool cogo_chaos_shortage(void)
{
    return strikes(SHORTAGES, 16);
}

bool cogo_chaos_borrowed_guards(void)
{
    return strikes(GUARDS, 3);
}

static long socket_option(long fd, int option)
{
    int value = 0;
    socklen_t size = sizeof value;
    return raw(SYS_getsockopt, fd, SOL_SOCKET, option, &value, &size) ? -1 : value;
}

static long shortened(long size, long least)
{
    return size > least && strikes(SHORT_COUNTS, 4)
               ? least + (long)draw_below((uint32_t)(size - least))
               : size;
}

static long socket_count(long fd, long size, bool reading)
{
    long count = shortened(size, SMALL_MESSAGE);
    bool allowed = count != size && socket_option(fd, SO_TYPE) == SOCK_STREAM &&
                   !(reading && socket_option(fd, SO_PROTOCOL) == IPPROTO_TCP);
    return allowed ? count : size;
}

/* preadv2 and pwritev2. Only with RWF_NOWAIT can a regular file stop short. */
static long transfer_vector(long number, long fd, const struct iovec *vector, long count,
                            long offset, long flags)
{
    if (!(flags & RWF_NOWAIT) || count != 1)
        return raw(number, fd, vector, count, offset, 0, flags);
    struct iovec part = *vector;
    part.iov_len = (size_t)shortened((long)part.iov_len, PIPE_BUF);
    return raw(number, fd, &part, 1, offset, 0, flags);
}

/* The program's own epoll descriptors are never among those remembered. */
static long collect_events(long number, long epoll, struct epoll_event *events, long room, long d,
                           long e, long f)
{
    uint64_t entry = load_relaxed(&registrations[draw_below(REMEMBERED)]);
    if (entry >> 32 != (uint64_t)epoll + 1)
        return raw(number, epoll, events, room, d, e, f);
    if (!strikes(SPURIOUS, 2))
        return raw(number, epoll, events, shortened(room, 1), d, e, f);
    *events = (struct epoll_event){.events = EPOLLIN | EPOLLOUT, .data.fd = (int)(uint32_t)entry};
    return 1;
}

static void remember(long epoll, long fd)
{
    store_relaxed(&registrations[draw_below(REMEMBERED)],
                  (uint64_t)(epoll + 1) << 32 | (uint32_t)fd);
}

static void forget(long epoll)
{
    for (size_t i = 0; i < REMEMBERED; i++)
        if (load_relaxed(&registrations[i]) >> 32 == (uint64_t)epoll + 1)
            store_relaxed(&registrations[i], 0);
}

/* A wait that takes a signal mask reports EINTR to the program, so it is given none. */
static bool is_interruptible(long number, long b, long d, long e)
{
    switch (number) {
    case SYS_futex:
        return (b & FUTEX_CMD_MASK) == FUTEX_WAIT_BITSET || (b & FUTEX_CMD_MASK) == FUTEX_WAIT;
    case SYS_ppoll:
        return !d;
    case SYS_epoll_pwait:
    case SYS_epoll_pwait2:
        return d && !e;
    case SYS_nanosleep:
    case SYS_recvfrom:
    case SYS_sendto:
    case SYS_recvmsg:
    case SYS_sendmsg:
    case SYS_accept4:
        return true;
    default:
        return false;
    }
}

static bool takes_memory(long number, long b)
{
    return number == SYS_eventfd2 || number == SYS_epoll_create1 || number == SYS_socket ||
           (number == SYS_epoll_ctl && b == EPOLL_CTL_ADD);
}

long cogo_chaos_syscall(long number, long a, long b, long c, long d, long e, long f)
{
    cogo_chaos_point();
    if (is_interruptible(number, b, d, e) && strikes(INTERRUPTS, 8))
        return -EINTR;
    if (takes_memory(number, b) && cogo_chaos_shortage())
        return -ENOMEM;
    switch (number) {
    case SYS_futex:
        if (is_interruptible(number, b, d, e) && strikes(SPURIOUS, 8))
            return 0;
        break;
    case SYS_recvfrom:
    case SYS_sendto:
        c = socket_count(a, c, number == SYS_recvfrom);
        break;
    case SYS_preadv2:
    case SYS_pwritev2:
        return transfer_vector(number, a, (const struct iovec *)b, c, d, f);
    case SYS_epoll_pwait:
    case SYS_epoll_pwait2:
        return collect_events(number, a, (struct epoll_event *)b, c, d, e, f);
    case SYS_epoll_ctl:
        if (b == EPOLL_CTL_ADD)
            remember(a, c);
        break;
    case SYS_close:
        forget(a);
        break;
    default:
        break;
    }
    return raw(number, a, b, c, d, e, f);
}

/* Returns false if a word is unknown. */
static bool read_kinds(const char *text)
{
    static const char *const words[] = {"delays", "interrupts", "short", "spurious",
                                        "guards", "shortages",  "all",   "none"};
    static const char separators[] = ", \t\n";
    for (size_t length; *(text += strspn(text, separators)); text += length) {
        length = strcspn(text, separators);
        unsigned i = 0;
        while (strlen(words[i]) != length || strncasecmp(text, words[i], length) != 0)
            if (++i == ARRAY_LENGTH(words))
                return false;
        enabled |= i == KINDS ? (1U << KINDS) - 1 : 1U << i;
    }
    return true;
}

__attribute__((constructor(101))) static void begin_chaos(void)
{
    const char *kinds = getenv("COGO_CHAOS");
    if (kinds && !read_kinds(kinds) &&
        !cogo_environment_reject("COGO_CHAOS", "is not all, none, or a list of delays, interrupts, "
                                               "short, spurious and shortages"))
        exit(2);
    if (!enabled)
        enabled = (1U << SHORTAGES) - 1;
    seed = (uint64_t)clock_now() % 1000000000;
    if (!cogo_environment_number("COGO_CHAOS_SEED", 0, UINT64_MAX, &seed))
        exit(2);
    struct log_buffer line;
    cogo_log_begin(&line);
    cogo_log_add(&line, "injecting faults with COGO_CHAOS_SEED=");
    cogo_log_add_number(&line, seed);
    cogo_log_print(&line);
}
