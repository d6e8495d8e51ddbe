/* Free identities, and retiring those that are no longer needed.
 *
 * Only the end of a real thread makes glibc free all that it keeps for one, such as malloc's cache.
 * So to retire an identity we start a thread that switches to it and returns at once. glibc then
 * runs the identity's destructors and cleans up after it, through the thread pointer. */
#include "base/futex.h"
#include "base/sanitizer.h"
#include "base/spinlock.h"
#include "base/thread.h"
#include "identity/glibc.h"
#include "identity/home.h"
#include "identity/slab.h"

#include <malloc.h>

/* The stacks of one batch fit in the 40 MiB that glibc keeps for reuse. */
enum { RETIRED_AT_ONCE = 32, DESTRUCTORS_STACK = 1 << 20, RETIRED_PER_SWEEP = 1024 };

enum availability { UNEXAMINED, POSSIBLE, IMPOSSIBLE };

static struct pool {
    struct spinlock lock; /* guards the next five */
    struct identity *used, *fresh;
    _Atomic size_t count;
    size_t fewest;  /* the lowest count since the last trim */
    size_t surplus; /* how many are yet to be retired */

    struct thread_lock examining;
    _Atomic int availability;

    /* For one caller of cogo_identities_trim or cogo_identities_drain at a time. */
    pthread_t retirer;
    bool retirer_is_joinable;
    _Atomic uint32_t retirer_is_busy; /* a futex */
    _Atomic bool exiting;
} pool;

bool cogo_identity_switch_is_fast;

bool cogo_identities_are_possible(void)
{
    /* Acquire: pairs with the release below. */
    int known = atomic_load_explicit(&pool.availability, memory_order_acquire);
    if (known != UNEXAMINED)
        return known == POSSIBLE;
    int saved = errno;
    thread_lock(&pool.examining);
    if (load_relaxed(&pool.availability) == UNEXAMINED) {
        cogo_identity_switch_is_fast = thread_pointer_has_instruction() && !cogo_under_valgrind();
        /* A sanitizer keeps its own record of each thread in that thread's identity. */
        bool possible = THREAD_POINTER_CAN_CHANGE && !sanitizer_active() && cogo_glibc_examine();
        if (possible) {
            cogo_identity_slabs_lay_out();
            cogo_home_answers_for_credentials();
        }
        atomic_store_explicit(&pool.availability, possible ? POSSIBLE : IMPOSSIBLE,
                              memory_order_release);
    }
    thread_unlock(&pool.examining);
    errno = saved;
    return load_relaxed(&pool.availability) == POSSIBLE;
}

/* Under the lock. */
static struct identity *pop(struct identity **list)
{
    struct identity *identity = *list;
    if (!identity)
        return NULL;
    *list = identity->next;
    identity->next = NULL;
    size_t count = load_relaxed(&pool.count) - 1;
    store_relaxed(&pool.count, count);
    pool.fewest = count < pool.fewest ? count : pool.fewest;
    return identity;
}

static void push_all(struct identity **list, struct identity *identities)
{
    spin_lock(&pool.lock);
    for (struct identity *next; identities; identities = next) {
        next = identities->next;
        identities->next = *list;
        *list = identities;
        count_up(&pool.count, 1);
    }
    spin_unlock(&pool.lock);
}

struct identity *cogo_identity_take(bool fresh)
{
    spin_lock(&pool.lock);
    struct identity *identity = pop(fresh || !pool.used ? &pool.fresh : &pool.used);
    spin_unlock(&pool.lock);
    return identity ? identity : cogo_identity_make();
}

void cogo_identities_give(struct identity *list)
{
    push_all(&pool.used, list);
}

void cogo_identity_run_destructors(void)
{
    cogo_glibc_run_destructors();
}

void cogo_identity_recycle(struct identity *identity)
{
    if (identity->keeper)
        return;
    *identity = (struct identity){.thread_pointer = identity->thread_pointer,
                                  .errno_location = identity->errno_location};
    if (cogo_glibc_block_reset(identity->thread_pointer))
        push_all(&pool.fresh, identity);
    else
        cogo_identity_abandon(identity);
}

static void *end_as(void *arg)
{
    struct identity *identity = arg;
    identity->home = thread_pointer_get();
    cogo_glibc_block_bequeath(identity->thread_pointer);
    identity_switch(identity->thread_pointer);
    return NULL;
}

static struct identity *take_surplus(void)
{
    spin_lock(&pool.lock);
    struct identity *identity = pool.surplus ? pop(pool.fresh ? &pool.fresh : &pool.used) : NULL;
    pool.surplus = identity ? pool.surplus - 1 : 0;
    spin_unlock(&pool.lock);
    return identity;
}

/* Returns how many it has retired: none if there is no surplus, or no thread to be had. */
static int retire_some(void)
{
    struct identity *identities[RETIRED_AT_ONCE];
    pthread_t threads[RETIRED_AT_ONCE];
    size_t stack_size = DESTRUCTORS_STACK + cogo_glibc.below + cogo_glibc.above;
    int count = 0;
    for (; count < RETIRED_AT_ONCE && (identities[count] = take_surplus()); count++) {
        if (cogo_thread_start_with_stack(&threads[count], end_as, identities[count], stack_size)) {
            cogo_identities_give(identities[count]);
            break;
        }
    }
    for (int i = 0; i < count; i++) {
        pthread_join(threads[i], NULL);
        cogo_glibc_block_free_tls(identities[i]->thread_pointer);
        cogo_identity_abandon(identities[i]);
    }
    return count;
}

static void retire_surplus(void)
{
    size_t total = 0;
    /* Seq_cst: see cogo_identities_stop_retiring. */
    for (int count; !atomic_load(&pool.exiting) && (count = retire_some());)
        if ((total += (size_t)count) % RETIRED_PER_SWEEP < (size_t)count)
            cogo_identity_slabs_sweep();
    cogo_identity_slabs_sweep();
    /* Each identity had a few small blocks in the heap, between others that are still in use. */
    if (total >= RETIRED_PER_SWEEP)
        malloc_trim(0);
}

static void *retirer_main(void *unused)
{
    cogo_thread_name("cogo-identities");
    retire_surplus();
    /* Release: pairs with the loads in cogo_identities_trim and at exit. */
    atomic_store_explicit(&pool.retirer_is_busy, false, memory_order_release);
    futex_wake(&pool.retirer_is_busy, 1);
    return unused;
}

static void join_retirer(void)
{
    if (pool.retirer_is_joinable)
        pthread_join(pool.retirer, NULL);
    pool.retirer_is_joinable = false;
}

static bool mark_surplus(bool all)
{
    spin_lock(&pool.lock);
    size_t count = load_relaxed(&pool.count);
    size_t surplus = pool.surplus = all ? count : pool.fewest;
    pool.fewest = count;
    spin_unlock(&pool.lock);
    return surplus;
}

bool cogo_identities_are_free(void)
{
    spin_lock(&pool.lock);
    bool any = load_relaxed(&pool.count) > pool.surplus;
    spin_unlock(&pool.lock);
    return any;
}

void cogo_identities_trim(bool all)
{
    if (!mark_surplus(all) || atomic_load_explicit(&pool.retirer_is_busy, memory_order_acquire))
        return;
    join_retirer();
    /* Seq_cst: see cogo_identities_stop_retiring. */
    atomic_store(&pool.retirer_is_busy, true);
    pool.retirer_is_joinable = !cogo_thread_start(&pool.retirer, retirer_main, NULL);
    if (!pool.retirer_is_joinable)
        store_relaxed(&pool.retirer_is_busy, false);
}

void cogo_identities_drain(void)
{
    join_retirer();
    if (mark_surplus(true))
        retire_surplus();
}

void cogo_identities_forget(const char *home_thread_pointer)
{
    if (home_thread_pointer && home_thread_pointer != thread_pointer_get())
        cogo_glibc_leave_home(home_thread_pointer);
    pool = (struct pool){0};
    cogo_identity_slabs_forget();
    cogo_glibc_forget();
}

/* A thread_local destructor must not run while exit destroys the static objects that it uses. The
 * wait is bounded, since such a destructor may want a lock that the exiting thread holds. */
void cogo_identities_stop_retiring(void)
{
    /* Seq_cst, twice: the retirer is marked busy before it reads `exiting`. */
    atomic_store(&pool.exiting, true);
    int64_t deadline = cogo_clock_real() + SECOND;
    while (atomic_load(&pool.retirer_is_busy) && futex_wait(&pool.retirer_is_busy, true, deadline))
        ;
}

static void stop_retiring(void *unused)
{
    (void)unused;
    cogo_identities_stop_retiring();
}

/* exit runs the main thread's thread_local destructors before any static object's. */
__attribute__((constructor)) static void watch_for_exit(void)
{
    extern int __cxa_thread_atexit_impl(void (*)(void *), void *, void *); // NOLINT
    extern HIDDEN void *__dso_handle;                                      // NOLINT
    if (sys(SYS_gettid) == sys(SYS_getpid))
        __cxa_thread_atexit_impl(stop_retiring, NULL, &__dso_handle);
}
