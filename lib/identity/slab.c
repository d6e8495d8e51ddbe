#include "identity/slab.h"

#include "base/memory.h"
#include "base/spinlock.h"
#include "base/sys.h"
#include "base/thread.h"
#include "identity/glibc.h"

#include <string.h>
#include <sys/mman.h>

enum { PLACES = 32, LAST_OWNER_ID = (1 << 30) - 1 };

struct identity_slab {
    char *base;
    int first_owner_id;
    uint32_t vacant, dirty; /* a bit for each place */
    struct identity_slab *next_with_room, *older;
};

/* What lies just below each block. */
struct place {
    struct identity identity;
    struct identity_slab *slab;
    unsigned index;
};

static struct slabs {
    struct spinlock lock;
    struct identity_slab *with_room;
    _Atomic(struct identity_slab *) newest;
    struct identity *abandoned;
    _Atomic uint64_t made, live;
} slabs;

static _Atomic int next_owner_id = FIRST_OWNER_ID;

static size_t aligned(size_t size)
{
    return (size + cogo_glibc.alignment - 1) / cogo_glibc.alignment * cogo_glibc.alignment;
}

static size_t thread_pointer_offset(void)
{
    return aligned(sizeof(struct place) + cogo_glibc.below);
}

static size_t stride(void)
{
    return aligned(thread_pointer_offset() + cogo_glibc.above);
}

static size_t slab_size(void)
{
    return PLACES * stride() + cogo_glibc.alignment;
}

static struct identity_slab *new_slab(void)
{
    if (load_relaxed(&next_owner_id) > LAST_OWNER_ID - (1 << 20))
        return NULL;
    struct identity_slab *slab = cogo_alloc(sizeof *slab);
    char *base = slab ? cogo_map_stacks(slab_size()) : NULL;
    if (!base) {
        cogo_free(slab);
        return NULL;
    }
    int first = atomic_fetch_add_explicit(&next_owner_id, PLACES, memory_order_relaxed);
    *slab = (struct identity_slab){base, first, .vacant = UINT32_MAX};
    return slab;
}

static struct place *take_place(void)
{
    spin_lock(&slabs.lock);
    if (!slabs.with_room) {
        spin_unlock(&slabs.lock);
        struct identity_slab *slab = new_slab();
        if (!slab)
            return NULL;
        spin_lock(&slabs.lock);
        slab->next_with_room = slabs.with_room;
        slabs.with_room = slab;
        slab->older = load_relaxed(&slabs.newest);
        /* Release: pairs with is_in_a_slab. */
        atomic_store_explicit(&slabs.newest, slab, memory_order_release);
    }
    struct identity_slab *slab = slabs.with_room;
    unsigned index = (unsigned)__builtin_ctz(slab->vacant);
    bool dirty = slab->dirty >> index & 1;
    slab->vacant &= slab->vacant - 1;
    slab->dirty |= 1U << index;
    if (!slab->vacant)
        slabs.with_room = slab->next_with_room;
    count_up(&slabs.made, 1);
    count_up(&slabs.live, 1);
    spin_unlock(&slabs.lock);

    struct place *place = (struct place *)(aligned((uintptr_t)slab->base) + index * stride());
    if (dirty)
        memset(place, 0, stride());
    place->slab = slab;
    place->index = index;
    return place;
}

static void vacate(const struct place *place)
{
    struct identity_slab *slab = place->slab;
    spin_lock(&slabs.lock);
    if (!slab->vacant) {
        slab->next_with_room = slabs.with_room;
        slabs.with_room = slab;
    }
    slab->vacant |= 1U << place->index;
    if (slab->vacant == UINT32_MAX && !sys(SYS_madvise, slab->base, slab_size(), MADV_DONTNEED))
        slab->dirty = 0;
    count_up(&slabs.live, (uint64_t)-1);
    spin_unlock(&slabs.lock);
}

struct identity *cogo_identity_make(void)
{
    struct place *place = take_place();
    if (!place)
        return NULL;
    struct identity *identity = &place->identity;
    identity->thread_pointer = (char *)place + thread_pointer_offset();
    identity->errno_location = (int *)(identity->thread_pointer + cogo_glibc.error_number);
    if (cogo_glibc_block_open(identity->thread_pointer,
                              place->slab->first_owner_id + (int)place->index))
        return identity;
    cogo_identity_abandon(identity);
    return NULL;
}

void cogo_identity_abandon(struct identity *identity)
{
    cogo_glibc_block_unlist(identity->thread_pointer);
    spin_lock(&slabs.lock);
    identity->next = slabs.abandoned;
    slabs.abandoned = identity;
    spin_unlock(&slabs.lock);
}

static void *do_nothing(void *unused)
{
    return unused;
}

void cogo_identity_slabs_sweep(void)
{
    spin_lock(&slabs.lock);
    struct identity *list = slabs.abandoned;
    slabs.abandoned = NULL;
    spin_unlock(&slabs.lock);
    /* Starting a thread takes the lock that glibc holds while it walks its list. */
    pthread_t thread;
    bool unseen =
        list && !cogo_thread_start(&thread, do_nothing, NULL) && !pthread_join(thread, NULL);
    for (struct identity *next; list; list = next) {
        next = list->next;
        if (unseen) {
            vacate(container_of(list, struct place, identity));
            continue;
        }
        spin_lock(&slabs.lock);
        list->next = slabs.abandoned;
        slabs.abandoned = list;
        spin_unlock(&slabs.lock);
    }
}

UNSANITIZED static int owner_id_at(const char *thread_pointer)
{
    return __atomic_load_n((const int *)(thread_pointer + cogo_glibc.owner_id), __ATOMIC_RELAXED);
}

static struct identity *identity_at(char *thread_pointer)
{
    return &((struct place *)(thread_pointer - thread_pointer_offset()))->identity;
}

static bool is_in_a_slab(const char *address)
{
    /* Acquire: pairs with take_place. */
    for (const struct identity_slab *slab =
             atomic_load_explicit(&slabs.newest, memory_order_acquire);
         slab; slab = slab->older)
        if ((uintptr_t)address - (uintptr_t)slab->base < slab_size())
            return true;
    return false;
}

struct identity *cogo_identity_of(pthread_t thread)
{
    if (!thread || load_relaxed(&next_owner_id) == FIRST_OWNER_ID)
        return NULL;
    char *thread_pointer = (char *)thread - cogo_glibc.descriptor;
    int id = owner_id_at(thread_pointer);
    /* The id is 0 in a thread that has ended, and in a slab whose pages have been given back. */
    return id >= FIRST_OWNER_ID || (!id && is_in_a_slab(thread_pointer))
               ? identity_at(thread_pointer)
               : NULL;
}

UNSANITIZED struct identity *cogo_identity_in_use(void)
{
    if (load_relaxed(&next_owner_id) == FIRST_OWNER_ID)
        return NULL;
    char *thread_pointer = thread_pointer_get();
    return owner_id_at(thread_pointer) >= FIRST_OWNER_ID ? identity_at(thread_pointer) : NULL;
}

int cogo_identity_owner_id(void)
{
    return load_relaxed(&next_owner_id) == FIRST_OWNER_ID ? (int)sys(SYS_gettid)
                                                          : owner_id_at(thread_pointer_get());
}

struct identity_counts cogo_identity_counts(void)
{
    return (struct identity_counts){load_relaxed(&slabs.made), load_relaxed(&slabs.live)};
}

void cogo_identity_slabs_forget(void)
{
    slabs = (struct slabs){0};
}
