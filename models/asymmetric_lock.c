/* The owner and the remote holder exclude each other, and each sees what the other wrote inside. */
#include "explorer.h"

static struct asymmetric_lock queue_lock;
static _Atomic int guarded;
static int sections;

static void section(void)
{
    store_relaxed(&guarded, load_relaxed(&guarded) + 1);
    sections++;
}

static void own(void)
{
    for (int i = 0; i < 2; i++) {
        owner_lock(&queue_lock);
        section();
        owner_unlock(&queue_lock);
    }
}

static void lock_remotely(void)
{
    if (cogo_remote_trylock(&queue_lock)) {
        section();
        remote_unlock(&queue_lock);
    }
}

static void lock_remotely_twice(void)
{
    lock_remotely();
    lock_remotely();
}

static void no_update_is_lost(void)
{
    model_assert(load_relaxed(&guarded) == sections, "an update under the queue lock is lost");
}

/* As a spawn and co_stop use the queue lock: a section is either refused or seen complete. */
static _Atomic bool stopping;
static int seen_by_stopper;

static void spawn(void)
{
    owner_lock(&queue_lock);
    if (!load_relaxed(&stopping))
        section();
    owner_unlock(&queue_lock);
}

static void stop(void)
{
    atomic_store(&stopping, true);
    cogo_fence_all_threads();
    cogo_wait_for_owner(&queue_lock);
    seen_by_stopper = load_relaxed(&guarded);
}

static void glance(void)
{
    if (cogo_remote_trylock(&queue_lock))
        remote_unlock(&queue_lock);
}

static void no_section_is_missed(void)
{
    model_assert(seen_by_stopper == sections, "the stopper misses a section");
}

static void refuse_membarrier(void)
{
    model_lacks_membarrier = true;
    cogo_asymmetric_lock_setup();
    cogo_asymmetric_lock_init(&queue_lock);
}

const struct scenario model_scenarios[] = {
    {"remotes", NULL, {own, lock_remotely_twice}, no_update_is_lost},
    {"two_remotes", NULL, {own, lock_remotely, lock_remotely}, no_update_is_lost},
    {"stop", NULL, {spawn, stop, glance}, no_section_is_missed},
    {"fenced_remotes", refuse_membarrier, {own, lock_remotely_twice}, no_update_is_lost},
    {"fenced_stop", refuse_membarrier, {spawn, stop, glance}, no_section_is_missed},
    {0},
};
