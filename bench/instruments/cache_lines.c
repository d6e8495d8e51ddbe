/* The library is compiled with -fsanitize=thread, which puts a call before each of its memory
 * accesses, and this file answers those calls in place of ThreadSanitizer.
 *
 * Few cores would run each worker alone for milliseconds, and hide most sharing. So all threads
 * take turns on one core, each yields after a few accesses, and the clock advances with those
 * accesses. That imitates a core for each worker. */
#include "cache_lines.h"

#include "../common/measure.h"
#include "imitated_time.h"

#include <sched.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/mman.h>

enum { LINE_SHIFT = 6, ADDRESS_BITS = 48, ACCESSES_A_TURN = 48, NS_AN_ACCESS = 2, SITES = 1 << 20 };

/* For each line, the number of the thread that used it last, and SHARED if that one only read what
 * another had used. */
enum { SHARED = 1 << 15 };
static _Atomic uint16_t *last_users;

static _Atomic uint16_t threads;
static _Thread_local uint16_t self;
static _Thread_local int accesses;

/* By distance from the start of the program's code. */
extern const char __executable_start[];
static _Atomic uint32_t writes_at[SITES];
static _Atomic uint64_t writes;

void cache_lines_start(void)
{
    void *shadow = mmap(NULL, sizeof *last_users << (ADDRESS_BITS - LINE_SHIFT),
                        PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (shadow == MAP_FAILED)
        skip("counting cache lines needs 8 TiB of address space");
    last_users = shadow;
    cpu_set_t core;
    CPU_ZERO(&core);
    CPU_SET(sched_getcpu(), &core);
    sys(sched_setaffinity(0, sizeof core, &core), "sched_setaffinity");
}

void cache_lines_reset(void)
{
    for (size_t site = 0; site < SITES; site++)
        atomic_store_explicit(&writes_at[site], 0, memory_order_relaxed);
    writes = 0;
}

uint64_t contended_writes(void)
{
    return writes;
}

void print_contended_sites(uint64_t operations)
{
    for (size_t site = 0; site < SITES; site++) {
        double each = (double)writes_at[site] / (double)operations;
        if (each >= 0.002)
            fprintf(stderr, "%#zx %.3f\n", site, each);
    }
}

static void note(const volatile void *address, size_t size, bool writing, const char *caller)
{
    if (!last_users || !size)
        return;
    if (!self)
        self = ++threads;
    if (++accesses == ACCESSES_A_TURN) {
        accesses = 0;
        imitated_time_spend((int64_t)ACCESSES_A_TURN * NS_AN_ACCESS);
        sched_yield();
    }
    uintptr_t first = (uintptr_t)address;
    for (uintptr_t line = first >> LINE_SHIFT; line <= (first + size - 1) >> LINE_SHIFT; line++) {
        uint16_t last = last_users[line];
        if (last == self)
            continue;
        last_users[line] = writing || !last ? self : self | SHARED;
        if (writing && last) {
            writes++;
            writes_at[(size_t)(caller - 1 - __executable_start) % SITES]++;
        }
    }
}

#define NOTE(address, size, writing) note(address, size, writing, __builtin_return_address(0))

#define PLAIN(name, size, writing)    \
    void __tsan_##name(void *address) \
    {                                 \
        NOTE(address, size, writing); \
    }
#define PLAIN_OF_SIZE(size)                  \
    PLAIN(read##size, size, false)           \
    PLAIN(write##size, size, true)           \
    PLAIN(unaligned_read##size, size, false) \
    PLAIN(unaligned_write##size, size, true)

/* The orderings that follow these arguments are ignored, as the strongest serves for all. */
#define UPDATE(bits, name)                                                                        \
    uint##bits##_t __tsan_atomic##bits##_##name(_Atomic uint##bits##_t *at, uint##bits##_t value) \
    {                                                                                             \
        NOTE(at, sizeof value, true);                                                             \
        return atomic_##name(at, value);                                                          \
    }
#define COMPARE(bits, name)                                                                \
    int __tsan_atomic##bits##_##name(_Atomic uint##bits##_t *at, uint##bits##_t *expected, \
                                     uint##bits##_t value)                                 \
    {                                                                                      \
        NOTE(at, sizeof value, true);                                                      \
        return atomic_##name(at, expected, value);                                         \
    }
#define ATOMICS_OF_WIDTH(bits)                                                         \
    uint##bits##_t __tsan_atomic##bits##_load(_Atomic uint##bits##_t *at)              \
    {                                                                                  \
        NOTE(at, sizeof *at, false);                                                   \
        return *at;                                                                    \
    }                                                                                  \
    void __tsan_atomic##bits##_store(_Atomic uint##bits##_t *at, uint##bits##_t value) \
    {                                                                                  \
        NOTE(at, sizeof value, true);                                                  \
        *at = value;                                                                   \
    }                                                                                  \
    UPDATE(bits, exchange)                                                             \
    UPDATE(bits, fetch_add)                                                            \
    UPDATE(bits, fetch_sub)                                                            \
    UPDATE(bits, fetch_and)                                                            \
    UPDATE(bits, fetch_or)                                                             \
    UPDATE(bits, fetch_xor)                                                            \
    COMPARE(bits, compare_exchange_strong)                                             \
    COMPARE(bits, compare_exchange_weak)

PLAIN_OF_SIZE(1)
PLAIN_OF_SIZE(2)
PLAIN_OF_SIZE(4)
PLAIN_OF_SIZE(8)
PLAIN_OF_SIZE(16)
ATOMICS_OF_WIDTH(8)
ATOMICS_OF_WIDTH(16)
ATOMICS_OF_WIDTH(32)
ATOMICS_OF_WIDTH(64)

void __tsan_read_range(void *address, size_t size)
{
    NOTE(address, size, false);
}

void __tsan_write_range(void *address, size_t size)
{
    NOTE(address, size, true);
}

void __tsan_atomic_thread_fence(void)
{
    atomic_thread_fence(memory_order_seq_cst);
}

void __tsan_atomic_signal_fence(void)
{
}

void __tsan_init(void)
{
}
