/* The deque by itself, from two slots upwards: each item is taken exactly once, through growth. */
#include "stress.h"

#include "base/deque.h"

#include <pthread.h>

enum { ITEMS = 20000, MOST_THIEVES = 8 };

static struct deque deque;
static atomic_bool owner_is_done;
/* Not atomic: the deque has to order the owner's write before the taker's. */
static int takes[ITEMS];

static void take(int *item)
{
    if (item)
        ++*item;
}

static void *thief(void *unused)
{
    while (!owner_is_done || deque_length(&deque))
        take(cogo_deque_steal(&deque));
    return unused;
}

void stress_round(uint64_t *random)
{
    CHECK(cogo_deque_init(&deque, 2));
    owner_is_done = false;
    pthread_t thieves[MOST_THIEVES];
    int count = co_worker_count() < MOST_THIEVES ? co_worker_count() : MOST_THIEVES;
    for (int i = 0; i < count; i++)
        CHECK_EQUAL(pthread_create(&thieves[i], NULL, thief, NULL), 0);
    for (int pushed = 0; pushed < ITEMS;) {
        /* Mostly near empty, where pop and steal meet, with bursts that outgrow the ring. */
        uint64_t burst = 1 + random_below(random, random_below(random, 200) ? 3 : 600);
        for (uint64_t i = 0; i < burst && pushed < ITEMS; i++) {
            takes[pushed] = 0;
            CHECK(deque_push(&deque, &takes[pushed++]));
        }
        for (uint64_t pops = random_below(random, 2 * burst + 1); pops; pops--)
            take(deque_pop(&deque));
    }
    owner_is_done = true;
    for (int i = 0; i < count; i++)
        pthread_join(thieves[i], NULL);
    for (int i = 0; i < ITEMS; i++)
        CHECK_EQUAL(takes[i], 1);
    cogo_deque_destroy(&deque);
}
