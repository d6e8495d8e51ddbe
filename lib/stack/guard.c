#include "stack/guard.h"

#include "base/futex.h"
#include "base/log.h"
#include "base/memory.h"
#include "base/spinlock.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/random.h>

enum {
    GUARD_INSTALL = 102, /* MADV_GUARD_INSTALL */
    DEFAULT_MAPPING_LIMIT = 65530,
    MAPPINGS_PER_GUARD = 2,
    /* This many stay lent whatever the budget, so that a switch finds one to take. */
    FEWEST_LENT = CHAOS_BUILD ? 4 : 256,
    /* What we give back when the process turns out to have no mappings left. */
    BREATHING_ROOM = 2048,
};

/* The bits of a borrowed guard's state. Above them is the number of holds. IN_PLACE is set after
 * the protection is made, and is cleared before it is removed and only while there are no holds. */
enum { IN_PLACE = 1, USED_LATELY = 2, ONE_HOLD = 4 };

struct borrowed_guard {
    _Atomic uint32_t state;
    stack_id stack;
    struct borrowed_guard *next, *previous; /* while it is in place */
};

/* The kernel lets only one thread change mappings at a time, so one lock for all costs nothing. */
static struct {
    struct thread_lock lock;
    long limit;    /* vm.max_map_count, or 0 until a slab has had to do without marks */
    long mappings; /* at most this many belong to such slabs */
    long budget;   /* for those, before a guard is taken from one stack to serve another */
    long lent;
    struct borrowed_guard *oldest; /* in a circular list of those that are lent */
} guards;

static long read_mapping_limit(void)
{
    char digits[16] = "";
    long fd = sys(SYS_openat, AT_FDCWD, "/proc/sys/vm/max_map_count", O_RDONLY | O_CLOEXEC);
    if (fd >= 0) {
        sys(SYS_read, fd, digits, sizeof digits - 1);
        sys(SYS_close, fd);
    }
    long limit = 0;
    for (const char *digit = digits; *digit >= '0' && *digit <= '9'; digit++)
        limit = 10 * limit + (*digit - '0');
    return limit ? limit : DEFAULT_MAPPING_LIMIT;
}

static bool mark(const struct slab *slab, unsigned index)
{
    return !sys(SYS_madvise, slab->base + index * slab->stride, slab->guard_size, GUARD_INSTALL);
}

static bool set_access(const struct slab *slab, unsigned index, int access)
{
    return !sys(SYS_mprotect, slab->base + index * slab->stride, slab->guard_size, access);
}

static bool set_borrowed_access(const struct borrowed_guard *guard, int access)
{
    return set_access(stack_slab(guard->stack), guard->stack % SLAB_STACKS, access);
}

static void add_to_lent(struct borrowed_guard *guard)
{
    guard->next = guards.oldest ? guards.oldest : guard;
    guard->previous = guards.oldest ? guards.oldest->previous : guard;
    guard->next->previous = guard->previous->next = guard;
    guards.oldest = guard->next;
    guards.lent++;
    guards.mappings += MAPPINGS_PER_GUARD;
}

static void remove_from_lent(struct borrowed_guard *guard)
{
    guard->previous->next = guard->next;
    guard->next->previous = guard->previous;
    if (guards.oldest == guard)
        guards.oldest = guard->next == guard ? NULL : guard->next;
    guards.lent--;
    guards.mappings -= MAPPINGS_PER_GUARD;
}

/* The clock algorithm: a guard that was used since the last look gets a second chance. The second
 * round takes any that is not held. Returns false if all are. */
static bool take_one_back(void)
{
    for (long looks = 0; guards.oldest && looks < 2 * guards.lent; looks++) {
        struct borrowed_guard *guard = guards.oldest;
        guards.oldest = guard->next;
        uint32_t before =
            atomic_fetch_and_explicit(&guard->state, ~(uint32_t)USED_LATELY, memory_order_relaxed);
        if (before & USED_LATELY && looks < guards.lent)
            continue;
        chaos_point();
        uint32_t unheld = IN_PLACE;
        /* Acquire: pairs with the release in let_go. */
        if (atomic_compare_exchange_strong_explicit(&guard->state, &unheld, 0, memory_order_acquire,
                                                    memory_order_relaxed)) {
            remove_from_lent(guard);
            set_borrowed_access(guard, PROT_READ | PROT_WRITE);
            return true;
        }
    }
    return false;
}

static void keep_to_budget(void)
{
    while (guards.mappings >= guards.budget && guards.lent >= FEWEST_LENT && take_one_back())
        continue;
}

/* Returns false if there are no mappings to be had. */
static bool lend(struct borrowed_guard *guard)
{
    if (load_relaxed(&guard->state) & IN_PLACE)
        return true;
    keep_to_budget();
    while (!set_borrowed_access(guard, PROT_NONE)) {
        guards.budget = earlier(guards.budget, guards.mappings - BREATHING_ROOM);
        if (!take_one_back())
            return false;
    }
    add_to_lent(guard);
    /* Release: pairs with the acquire in cogo_guard_hold. */
    atomic_fetch_or_explicit(&guard->state, IN_PLACE, memory_order_release);
    return true;
}

static COLD NOINLINE void report_shortage(void)
{
    struct log_buffer line;
    cogo_log_begin(&line);
    cogo_log_add(&line, "a task cannot run until the process has two mappings free for its stack's "
                        "guard; raise vm.max_map_count");
    cogo_log_print(&line);
}

static NOINLINE void insist_on(struct borrowed_guard *guard)
{
    enum { PAUSES_BEFORE_REPORT = 100 };
    for (long pauses = 0;; pauses++) {
        thread_lock(&guards.lock);
        bool lent = lend(guard);
        thread_unlock(&guards.lock);
        if (lent)
            return;
        if (pauses == PAUSES_BEFORE_REPORT)
            report_shortage();
        /* Nothing announces that a mapping has come free. */
        struct timespec pause = to_timespec(10 * MILLISECOND);
        sys(SYS_nanosleep, &pause);
    }
}

/* This is the last touch of the guard, whose slab may then be freed. */
static void let_go(struct borrowed_guard *guard)
{
    /* Release: pairs with take_one_back and cogo_guards_are_held. */
    if (guard)
        atomic_fetch_sub_explicit(&guard->state, ONE_HOLD, memory_order_release);
}

void cogo_guard_hold(struct guard_holder *holder, stack_id stack)
{
    if (!stack || !stack_borrows_guard(stack))
        return;
    struct borrowed_guard *guard = &stack_slab(stack)->borrowed[stack % SLAB_STACKS];
    if (guard == holder->latest)
        return;
    struct borrowed_guard *oldest = holder->previous;
    *holder = (struct guard_holder){guard, holder->latest};
    if (guard == oldest)
        return;
    let_go(oldest);
    chaos_point();
    /* Acquire: pairs with the release in lend. */
    uint32_t state = atomic_fetch_add_explicit(&guard->state, ONE_HOLD, memory_order_acquire);
    if (!(state & IN_PLACE))
        insist_on(guard);
    else if (!(state & USED_LATELY))
        atomic_fetch_or_explicit(&guard->state, USED_LATELY, memory_order_relaxed);
}

void cogo_guard_holder_release(struct guard_holder *holder)
{
    let_go(holder->latest);
    let_go(holder->previous);
    *holder = (struct guard_holder){0};
}

static bool protect_for_good(struct slab *slab)
{
    for (unsigned i = 0; i < slab->count; i++) {
        if (!set_access(slab, i, PROT_NONE))
            return false;
        slab->mappings += MAPPINGS_PER_GUARD;
        guards.mappings += MAPPINGS_PER_GUARD;
    }
    return true;
}

/* The stock is filled now, while a spawn can still fail. */
static bool start_borrowing(struct slab *slab)
{
    for (unsigned i = 0; i < slab->count; i++)
        slab->borrowed[i] = (struct borrowed_guard){.stack = (stack_id)slab | i};
    if (!guards.lent)
        guards.budget = CHAOS_BUILD ? 0 : guards.limit / 4 * 3;
    keep_to_budget();
    for (unsigned i = 0; i < slab->count && guards.lent < FEWEST_LENT; i++)
        if (!lend(&slab->borrowed[i]))
            return false;
    return true;
}

/* Guards for good take up to three eighths of the limit, and lent ones as much again. */
static bool has_room_for_good(const struct slab *slab)
{
    thread_lock(&guards.lock);
    if (!guards.limit)
        guards.limit = read_mapping_limit();
    bool room = guards.mappings + (long)MAPPINGS_PER_GUARD * slab->count <= guards.limit / 8 * 3;
    thread_unlock(&guards.lock);
    return room;
}

bool cogo_guards_open(struct slab *slab)
{
    bool must_borrow = chaos_borrowed_guards();
    /* An emulator may accept the advice and ignore it, so the kernel is asked to write there. */
    if (!must_borrow && mark(slab, 0) &&
        sys(SYS_getrandom, slab->base, 1, GRND_NONBLOCK) == -EFAULT) {
        slab->guarded = 1; /* the others wait for their stack's first use */
        return true;
    }
    slab->guarded = UINT64_MAX;
    if (!has_room_for_good(slab) || must_borrow) {
        slab->borrowed = cogo_alloc(slab->count * sizeof *slab->borrowed);
        if (!slab->borrowed)
            return false;
        /* The kernel joins the pieces of a mapping again only if it had a page before it was split.
         * The first stack is about to use this one. */
        *(volatile char *)stack_top((stack_id)slab) = 0;
    }
    thread_lock(&guards.lock);
    slab->mappings = 1;
    guards.mappings++;
    bool guarded = slab->borrowed ? start_borrowing(slab) : protect_for_good(slab);
    thread_unlock(&guards.lock);
    return guarded;
}

void cogo_guards_close(struct slab *slab)
{
    if (!slab->mappings)
        return;
    thread_lock(&guards.lock);
    guards.mappings -= slab->mappings;
    for (unsigned i = 0; slab->borrowed && i < slab->count; i++)
        if (load_relaxed(&slab->borrowed[i].state) & IN_PLACE)
            remove_from_lent(&slab->borrowed[i]);
    thread_unlock(&guards.lock);
    cogo_free(slab->borrowed);
}

bool cogo_guards_are_held(const struct slab *slab)
{
    /* Acquire: pairs with the release in let_go. */
    for (unsigned i = 0; slab->borrowed && i < slab->count; i++)
        if (atomic_load_explicit(&slab->borrowed[i].state, memory_order_acquire) >= ONE_HOLD)
            return true;
    return false;
}

/* Marks fail in memory that mlockall has locked since. */
bool cogo_guard_mark(const struct slab *slab, unsigned index)
{
    return mark(slab, index) || set_access(slab, index, PROT_NONE);
}

/* The inherited mappings still count. */
void cogo_guards_forget(void)
{
    guards.lock = (struct thread_lock){0};
    guards.lent = 0;
    guards.oldest = NULL;
}
