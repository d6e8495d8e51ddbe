/* Channels, locks, select and generators. */
#include "workloads.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>

static co_chan *there, *back;
static uint64_t rounds;
static _Alignas(64) atomic_uint_fast64_t sum;

static void *return_each(void *unused)
{
    for (uint64_t i = 0; i < rounds; i++)
        send_word(back, receive_word(there) + 1);
    return unused;
}

static void open_channels(int count, size_t capacity)
{
    rounds = (uint64_t)count;
    there = new_word_chan(capacity);
    back = new_word_chan(capacity);
}

void bench_pingpong(int trips)
{
    open_channels(trips, 0);
    uint64_t value = 0;
    int64_t start = now();
    must(co_go(return_each, NULL), "co_go");
    for (int i = 0; i < trips; i++) {
        send_word(there, value);
        value = receive_word(back);
    }
    check(value, rounds);
    report("pingpong", ns_per(start, rounds), "ns");
}

static void send_or_receive(int id)
{
    uint64_t total = 0;
    for (uint64_t i = 0, count = rounds; i < count; i++) {
        if (id < 4)
            send_word(there, i);
        else
            total += receive_word(there);
    }
    sum += total;
}

void bench_mpmc(int each)
{
    open_channels(each, 128);
    int64_t start = now();
    fan_out(8, NULL, send_or_receive);
    check(sum, 4 * rounds * (rounds - 1) / 2);
    report("mpmc", ns_per(start, 4 * rounds), "ns");
}

static _Alignas(64) struct {
    co_mutex mutex;
    uint64_t count;
} guarded;

static void increment(int id)
{
    (void)id;
    for (uint64_t i = 0, count = rounds; i < count; i++) {
        co_mutex_lock(&guarded.mutex);
        guarded.count++;
        co_mutex_unlock(&guarded.mutex);
    }
}

void bench_mutex(int each)
{
    rounds = (uint64_t)each;
    int64_t start = now();
    fan_out(64, NULL, increment);
    check(guarded.count, 64 * rounds);
    report("mutex", ns_per(start, 64 * rounds), "ns");
}

static void *send_all(void *chan)
{
    for (uint64_t i = 0, count = rounds; i < count; i++)
        send_word(chan, i);
    return NULL;
}

void bench_select(int each)
{
    co_case cases[4];
    uint64_t value, total = 0;
    rounds = (uint64_t)each;
    int64_t start = now();
    for (int i = 0; i < 4; i++) {
        co_chan *chan = new_word_chan(0);
        cases[i] = co_case_recv(chan, &value);
        must(co_go(send_all, chan), "co_go");
    }
    for (uint64_t i = 0; i < 4 * rounds; i++) {
        must(co_select(cases, 4, CO_FOREVER), "co_select");
        total += value;
    }
    check(total, 4 * rounds * (rounds - 1) / 2);
    report("select", ns_per(start, 4 * rounds), "ns");
}

static int count_up(void *unused)
{
    (void)unused;
    for (uintptr_t i = 0; !co_generator_yield((void *)i, NULL); i++)
        continue;
    return 0;
}

/* An item takes two switches, and the figure is for one. */
void bench_generator(int items)
{
    co_generator *generator = co_generator_new(count_up, NULL, 0);
    if (!generator)
        die("co_generator_new: out of memory");
    uint64_t count = (uint64_t)items, total = 0;
    int64_t start = now();
    for (uint64_t i = 0; i < count; i++) {
        void *value;
        must(co_generator_resume(generator, NULL, &value), "co_generator_resume");
        total += (uintptr_t)value;
    }
    check(total, count * (count - 1) / 2);
    report("generator", ns_per(start, 2 * count), "ns");
    co_generator_free(generator);
}

/* Pauses before each send, so that the workers have gone to sleep. */
static void *send_the_time(void *unused)
{
    for (uint64_t i = 0; i < rounds; i++) {
        nanosleep(&(struct timespec){.tv_nsec = 100000}, NULL);
        send_word(there, (uint64_t)now());
        check(receive_word(back), i);
    }
    return unused;
}

/* From a plain thread's send until the parked receiver runs. */
void bench_wake(int count)
{
    pthread_t thread;
    int64_t *delays = allocate((size_t)count, sizeof *delays);
    open_channels(count, 0);
    must(-pthread_create(&thread, NULL, send_the_time, NULL), "pthread_create");
    for (uint64_t i = 0; i < rounds; i++) {
        int64_t sent = (int64_t)receive_word(there);
        delays[i] = now() - sent;
        send_word(back, i);
    }
    pthread_join(thread, NULL);
    report_percentiles("wake", delays, rounds);
    free(delays);
}
