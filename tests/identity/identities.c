#include "identities.h"

co_stats total_stats(void)
{
    co_stats stats;
    CHECK_EQUAL(co_stats_read(CO_ALL_WORKERS, &stats), 0);
    return stats;
}

static void *do_nothing(void *unused)
{
    return unused;
}

void start_with_identities(int workers)
{
    co_config config = {
        .workers = workers, .spares = CO_NO_SPARES, .thread_identity = CO_IDENTITY_TASK};
    CHECK_EQUAL(co_start(&config), 0);
    join(spawn_with(&(co_attr){.own_identity = true}, do_nothing, NULL));
    if (!WITH_IDENTITIES) {
        CHECK_EQUAL(total_stats().identity_fallbacks, 1);
        stop_runtime();
        cr_skip_test("this build has no thread identities");
    }
    CHECK_EQUAL(total_stats().identity_fallbacks, 0);
}

static void *call(void *body)
{
    ((void (*)(void))body)();
    return NULL;
}

void run_with_identities(void (*body)(void))
{
    static const int counts[] = {1, 2, 8};
    for (size_t i = 0; i < sizeof counts / sizeof *counts; i++) {
        start_with_identities(counts[i]);
        join(spawn_with(NULL, call, (void *)body));
        stop_runtime();
    }
}

intptr_t run_many(const co_attr *attr, int count, co_fn fn)
{
    co_task **tasks = calloc((size_t)count, sizeof(co_task *));
    CHECK(tasks);
    for (int i = 0; i < count; i++)
        tasks[i] = spawn_with(attr, fn, AS_POINTER(i));
    intptr_t sum = 0;
    for (int i = 0; i < count; i++)
        sum += join(tasks[i]);
    free((void *)tasks);
    return sum;
}
