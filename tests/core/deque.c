/* A deque that has been large, without thieves in flight; the model and the stress test have those.
 */
#include "support.h"

#include "base/deque.h"

#include <sys/mman.h>
#include <unistd.h>

enum { MANY = 4 * DEQUE_KEPT_SLOTS };

static struct deque deque;

static void fill(uintptr_t count)
{
    for (uintptr_t i = 1; i <= count; i++)
        CHECK(deque_push(&deque, (void *)i));
}

static bool middle_is_resident(struct deque_ring *ring)
{
    uintptr_t page = (uintptr_t)getpagesize();
    unsigned char resident;
    CHECK(!mincore((void *)((uintptr_t)&ring->slots[ring->mask / 2] & -page), page, &resident));
    return resident & 1;
}

Test(deque, gives_its_pages_back_when_emptied_and_grows_again)
{
    cr_assert(cogo_deque_init(&deque, 4));
    for (int round = 0; round < 4; round++) {
        fill(MANY);
        struct deque_ring *large = deque.ring;
        CHECK(middle_is_resident(large));
        if (round % 2) {
            for (uintptr_t i = 1; i <= MANY; i++)
                CHECK_EQUAL((uintptr_t)cogo_deque_steal(&deque), i);
            deque_trim(&deque);
        } else {
            for (uintptr_t i = MANY; i > 0; i--)
                CHECK_EQUAL((uintptr_t)deque_pop(&deque), i);
        }
        CHECK(!deque_pop(&deque));
        CHECK(deque.ring == deque.first && !middle_is_resident(large));
    }
    cogo_deque_destroy(&deque);
}

Test(deque, keeps_a_ring_of_modest_size)
{
    cr_assert(cogo_deque_init(&deque, 4));
    fill(DEQUE_KEPT_SLOTS);
    struct deque_ring *ring = deque.ring;
    while (deque_pop(&deque))
        continue;
    CHECK(deque.ring == ring);
    cogo_deque_destroy(&deque);
}
