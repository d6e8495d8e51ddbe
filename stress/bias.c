/* One task uses a mutex and a channel in bursts that are long enough to earn their biases, and
 * others drop in from any worker and from a plain thread. No increment is lost. */
#include "stress.h"

enum { VISITORS = 3, VISITS = 4, BURST = 20000 };

static co_mutex *mutex;
static long count;
static co_chan *counter; /* holds one number */
static atomic_int visitors;

static void add_under_mutex(uint64_t choice)
{
    if (choice == 0 || co_mutex_trylock(mutex))
        co_mutex_lock(mutex);
    count++;
    co_mutex_unlock(mutex);
}

static void add_in_channel(uint64_t choice)
{
    long number;
    if (choice == 0) {
        CHECK_EQUAL(co_chan_recv(counter, &number, CO_FOREVER), 0);
    } else {
        co_case cases[] = {co_case_recv(counter, &number), co_case_recv(counter, &number)};
        CHECK(co_select(cases, 2, CO_FOREVER) >= 0);
    }
    number++;
    CHECK_EQUAL(co_chan_trysend(counter, &number), 0);
}

static void *reside(void *seed)
{
    uint64_t random = (uint64_t)AS_NUMBER(seed);
    long added = 0;
    for (int bursts = 0; visitors && bursts < 100; bursts++, random_pause(&random)) {
        for (int i = 0; i < BURST && visitors; i++, added++) {
            add_under_mutex(0);
            add_in_channel(0);
        }
    }
    return AS_POINTER(added);
}

static void *visit(void *seed)
{
    uint64_t random = (uint64_t)AS_NUMBER(seed);
    for (int i = 0; i < VISITS; i++) {
        co_sleep((int64_t)random_below(&random, CO_MS(8)));
        add_under_mutex(random_below(&random, 2));
        add_in_channel(random_below(&random, 2));
    }
    visitors--;
    return AS_POINTER(VISITS);
}

void stress_round(uint64_t *random)
{
    long number = count = 0;
    mutex = calloc(1, sizeof *mutex);
    counter = co_chan_new(sizeof number, 1);
    CHECK(mutex && counter && !co_chan_trysend(counter, &number));
    visitors = VISITORS + 1;
    co_task *tasks[VISITORS + 1];
    for (int i = 0; i <= VISITORS; i++)
        tasks[i] = stress_spawn(random, i ? visit : reside, random_seed(random));
    long total = AS_NUMBER(visit(random_seed(random)));
    for (int i = 0; i <= VISITORS; i++)
        total += stress_join(tasks[i]);
    CHECK_EQUAL(count, total);
    CHECK_EQUAL(co_chan_tryrecv(counter, &number), 0);
    CHECK_EQUAL(number, total);
    co_chan_release(counter);
    free(mutex);
}
