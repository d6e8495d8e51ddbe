#include "identity/slab.h"

#include "base/memory.h"
#include "base/spinlock.h"
#include "base/sys.h"
#include "base/thread.h"
#include "identity/glibc.h"

#include <link.h>
#include <sys/mman.h>
#include <unistd.h>

enum { PLACES = 32, LAST_OWNER_ID = (1 << 30) - 1 };

struct identity_slab {
    char *base;
    int first_owner_id;
    uint32_t vacant; /* a bit for each place */
    struct identity_slab *next_with_room, *older;
};

/* What lies beside each block, next to its descriptor. */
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

/* The block of the first thread, if that has traded it. It is set before any task runs. */
static struct identity traded;

static _Atomic int next_owner_id = FIRST_OWNER_ID;

/* Where things lie in a slab. Fixed before the first is made. */
static struct {
    size_t stride;
    size_t thread_pointer; /* from the start of a place's stride */
    ptrdiff_t place;       /* from the thread pointer */
} layout;

/* Offsets from the thread pointer. */
struct extent {
    ptrdiff_t start, end;
};

static size_t round_up(size_t size, size_t unit)
{
    return (size + unit - 1) / unit * unit;
}

static struct extent joined(struct extent one, struct extent other)
{
    return (struct extent){one.start < other.start ? one.start : other.start,
                           one.end > other.end ? one.end : other.end};
}

static int add_static_tls(struct dl_phdr_info *object, size_t size, void *used)
{
    (void)size;
    ptrdiff_t start = (char *)object->dlpi_tls_data - thread_pointer_get();
    if (start < -(ptrdiff_t)cogo_glibc.below || start >= (ptrdiff_t)cogo_glibc.above)
        return 0;
    for (int i = 0; i < object->dlpi_phnum; i++)
        if (object->dlpi_phdr[i].p_type == PT_TLS)
            *(struct extent *)used =
                joined(*(struct extent *)used,
                       (struct extent){start, start + (ptrdiff_t)object->dlpi_phdr[i].p_memsz});
    return 0;
}

/* A third of a block is room for libraries that may be loaded later. If the rest fits in fewer
 * pages than a whole block takes, that room is put in a page of its own, which is never touched. */
void cogo_identity_slabs_lay_out(void)
{
    size_t page = (size_t)getpagesize();
    size_t alignment = cogo_glibc.alignment;
    ptrdiff_t record_size = (ptrdiff_t)round_up(sizeof(struct place), 16);
    struct extent all = {-(ptrdiff_t)cogo_glibc.below, (ptrdiff_t)cogo_glibc.above};
    layout.place = cogo_glibc.descriptor ? all.start - record_size : all.end;
    struct extent used = {layout.place, layout.place + record_size};
    all = joined(all, used);
    used = joined(used, (struct extent){0, 0});
    dl_iterate_phdr(add_static_tls, &used);

    layout.thread_pointer = round_up((size_t)-all.start, alignment);
    layout.stride = round_up(layout.thread_pointer + (size_t)all.end, alignment);
    size_t used_below = round_up((size_t)-used.start, alignment);
    if (alignment > page || round_up(used_below + (size_t)used.end, page) >= layout.stride)
        return;
    layout.thread_pointer = round_up((size_t)(used.start - all.start), page) + used_below;
    layout.stride = round_up(layout.thread_pointer + (size_t)all.end, page);
}

static size_t slab_size(void)
{
    return PLACES * layout.stride + cogo_glibc.alignment;
}

static struct identity_slab *new_slab(void)
{
    if (load_relaxed(&next_owner_id) > LAST_OWNER_ID - (1 << 20))
        return NULL;
    struct identity_slab *slab = cogo_alloc(sizeof *slab);
    char *base = slab ? cogo_map_data(slab_size()) : NULL;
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
    slab->vacant &= slab->vacant - 1;
    if (!slab->vacant)
        slabs.with_room = slab->next_with_room;
    count_up(&slabs.made, 1);
    count_up(&slabs.live, 1);
    spin_unlock(&slabs.lock);

    char *thread_pointer = (char *)round_up((uintptr_t)slab->base, cogo_glibc.alignment) +
                           index * layout.stride + layout.thread_pointer;
    struct place *place = (struct place *)(thread_pointer + layout.place);
    *place = (struct place){{.thread_pointer = thread_pointer}, slab, index};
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
    if (slab->vacant == UINT32_MAX)
        sys(SYS_madvise, slab->base, slab_size(), MADV_DONTNEED);
    count_up(&slabs.live, (uint64_t)-1);
    spin_unlock(&slabs.lock);
}

struct identity *cogo_identity_make(void)
{
    struct place *place = take_place();
    if (!place)
        return NULL;
    struct identity *identity = &place->identity;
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

UNSANITIZED static struct identity *identity_at(char *thread_pointer)
{
    return &((struct place *)(thread_pointer + layout.place))->identity;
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
    if (thread_pointer == traded.thread_pointer)
        return &traded;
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
    if (owner_id_at(thread_pointer) >= FIRST_OWNER_ID)
        return identity_at(thread_pointer);
    return thread_pointer == traded.thread_pointer ? &traded : NULL;
}

pthread_t cogo_identity_handle(const struct identity *identity)
{
    return (pthread_t)(identity->thread_pointer + cogo_glibc.descriptor);
}

struct identity *cogo_identity_trade_home(struct identity *substitute)
{
    char *home = thread_pointer_get();
    traded = (struct identity){.thread_pointer = home,
                               .errno_location = (int *)(home + cogo_glibc.error_number)};
    cogo_glibc_leave_home(home);
    substitute->home = home;
    identity_switch(substitute->thread_pointer);
    return &traded;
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
    traded = (struct identity){0};
}
