#include "hooks/pthread/layouts.h"

#include "base/log.h"
#include "sync/mutex_note.h"

#include <linux/futex.h>
#include <semaphore.h>
#include <stdlib.h>
#include <string.h>

enum { PATTERN = 0x5a5a5a5a, KIND_BITS = 2 * KIND_SHARED - 1 };

static struct attribute_bits bits;
static _Atomic bool examined;

static void require(bool holds, const char *objects)
{
    if (holds)
        return;
    struct log_buffer line;
    cogo_log_begin(&line);
    cogo_log_add(&line, "this libc does not lay out its ");
    cogo_log_add(&line, objects);
    cogo_log_add(&line, " as the hooks expect; use a later cogo, or link cogo-core");
    cogo_log_print(&line);
    abort();
}

static struct attribute_bit find_bit(const void *without, const void *with, size_t size,
                                     const char *objects)
{
    struct attribute_bit bit = {0};
    int differences = 0;
    for (size_t i = 0; i < size; i++) {
        uint8_t mask = ((const uint8_t *)without)[i] ^ ((const uint8_t *)with)[i];
        differences += __builtin_popcount(mask);
        if (mask)
            bit = (struct attribute_bit){(uint8_t)i, mask};
    }
    require(differences == 1 && has_attribute(with, bit), objects);
    return bit;
}

static struct attribute_bit find_condition_bit(int (*set)(pthread_condattr_t *, int), int value)
{
    pthread_cond_t without = PTHREAD_COND_INITIALIZER;
    pthread_cond_t with = PTHREAD_COND_INITIALIZER;
    pthread_condattr_t attributes;
    pthread_condattr_init(&attributes);
    set(&attributes, value);
    pthread_cond_init(&with, &attributes);
    struct attribute_bit bit = find_bit(&without, &with, sizeof with, "condition variables");
    pthread_cond_destroy(&with);
    return bit;
}

static struct attribute_bit find_semaphore_bit(void)
{
    sem_t semaphores[2];
    memset(semaphores, 0, sizeof semaphores);
    for (int shared = 0; shared < 2; shared++)
        sem_init(&semaphores[shared], shared, 0);
    return find_bit(&semaphores[0], &semaphores[1], sizeof(sem_t), "semaphores");
}

/* Returns false if the system has no such mutexes. */
static bool make_mutex(pthread_mutex_t *mutex, int (*set)(pthread_mutexattr_t *, int), int value,
                       int kind)
{
    pthread_mutexattr_t attributes;
    pthread_mutexattr_init(&attributes);
    memset(mutex, PATTERN & 0xff, sizeof(pthread_mutex_t));
    if (set(&attributes, value) || pthread_mutex_init(mutex, &attributes))
        return false;
    const struct note *note = note_of(mutex);
    require((kind_of(mutex) & KIND_BITS) == kind && !load_relaxed(&note->owner) &&
                !load_relaxed(&note->place),
            "mutexes");
    return true;
}

/* Returns the number that libc knows the caller by. */
static int check_locking(pthread_mutex_t *mutex)
{
    bool recursive = (kind_of(mutex) & KIND_TYPE) == PTHREAD_MUTEX_RECURSIVE;
    struct note *note = note_of(mutex);
    store_relaxed(&note->owner, PATTERN);
    store_relaxed(&note->place, PATTERN);
    for (int i = 0; i <= recursive; i++)
        REAL(pthread_mutex_trylock)(mutex);
    int owner = mutex->__data.__owner;
    require(!recursive || (owner && mutex->__data.__count == 2), "mutexes");
    for (int i = 0; i <= recursive; i++)
        REAL(pthread_mutex_unlock)(mutex);
    require(!mutex->__data.__owner && load_relaxed(&note->owner) == PATTERN &&
                load_relaxed(&note->place) == PATTERN,
            "mutexes");
    return owner;
}

static void check_robust_list(pthread_mutex_t *mutex, int owner)
{
    __pthread_list_t *list = &mutex->__data.__list;
    store_relaxed(robust_tag(mutex), PATTERN);
    REAL(pthread_mutex_trylock)(mutex);
    require(robust_holder(mutex) == owner && list->__next && list->__prev &&
                robust_neighbour(robust_neighbour(list->__next)->__prev) == list &&
                robust_neighbour(robust_neighbour(list->__prev)->__next) == list,
            "robust mutexes");
    const struct robust_list_head *head = (const void *)list->__prev;
    require(head->futex_offset == (char *)&mutex->__data.__lock - (char *)&list->__next &&
                mutex->__data.__count == 1,
            "robust mutexes");
    REAL(pthread_mutex_unlock)(mutex);
    require(load_relaxed(robust_tag(mutex)) == PATTERN, "robust mutexes");
}

static int check_mutexes(void)
{
    static const struct {
        int (*set)(pthread_mutexattr_t *, int);
        int value, kind;
    } kinds[] = {
        {pthread_mutexattr_settype, PTHREAD_MUTEX_RECURSIVE, PTHREAD_MUTEX_RECURSIVE},
        {pthread_mutexattr_settype, PTHREAD_MUTEX_NORMAL, PTHREAD_MUTEX_NORMAL},
        {pthread_mutexattr_settype, PTHREAD_MUTEX_ERRORCHECK, PTHREAD_MUTEX_ERRORCHECK},
        {pthread_mutexattr_setprotocol, PTHREAD_PRIO_INHERIT, KIND_INHERITS_PRIORITY},
        {pthread_mutexattr_setprotocol, PTHREAD_PRIO_PROTECT, KIND_PROTECTS_PRIORITY},
        {pthread_mutexattr_setpshared, PTHREAD_PROCESS_SHARED, KIND_SHARED},
        {pthread_mutexattr_setrobust, PTHREAD_MUTEX_ROBUST, KIND_ROBUST | KIND_SHARED},
    };

    int owner = 0;
    for (size_t i = 0; i < ARRAY_LENGTH(kinds); i++) {
        pthread_mutex_t mutex;
        if (!make_mutex(&mutex, kinds[i].set, kinds[i].value, kinds[i].kind))
            continue;
        /* To lock one that protects its priority would change the thread's. */
        if (kinds[i].kind & KIND_ROBUST)
            check_robust_list(&mutex, owner);
        else if (kinds[i].kind != KIND_PROTECTS_PRIORITY)
            owner |= check_locking(&mutex);
        pthread_mutex_destroy(&mutex);
    }
    return owner;
}

static void check_rwlock(int owner, bool shared, unsigned preference)
{
    pthread_rwlock_t lock;
    pthread_rwlockattr_t attributes;
    memset(&lock, PATTERN & 0xff, sizeof lock);
    pthread_rwlockattr_init(&attributes);
    pthread_rwlockattr_setpshared(&attributes,
                                  shared ? PTHREAD_PROCESS_SHARED : PTHREAD_PROCESS_PRIVATE);
    pthread_rwlockattr_setkind_np(&attributes, (int)preference);
    pthread_rwlock_init(&lock, &attributes);
    bool holds = !lock.__data.__shared == !shared && lock.__data.__flags == preference &&
                 !atomic_exchange(WRITING_TASK(&lock), PATTERN) &&
                 !atomic_exchange(WAITING_WRITERS(&lock), PATTERN);
    holds = holds && !REAL(pthread_rwlock_trywrlock)(&lock) && lock.__data.__cur_writer == owner &&
            !REAL(pthread_rwlock_unlock)(&lock) && !REAL(pthread_rwlock_tryrdlock)(&lock) &&
            !REAL(pthread_rwlock_unlock)(&lock);
    require(holds && load_relaxed(WRITING_TASK(&lock)) == PATTERN &&
                load_relaxed(WAITING_WRITERS(&lock)) == PATTERN,
            "read-write locks");
    pthread_rwlock_destroy(&lock);
}

static void check_barrier(void)
{
    pthread_barrier_t barrier;
    struct meeting *meeting = meeting_of(&barrier);
    bool made = !REAL(pthread_barrier_init)(&barrier, NULL, 1);
    *meeting = (struct meeting){PATTERN, PATTERN, PATTERN};
    require(made && REAL(pthread_barrier_wait)(&barrier) == PTHREAD_BARRIER_SERIAL_THREAD &&
                meeting->expected == PATTERN && meeting->arrived == PATTERN &&
                meeting->seal == PATTERN,
            "barriers");
    pthread_barrier_destroy(&barrier);
}

static void examine(void)
{
    int saved = errno;
    bits = (struct attribute_bits){
        find_condition_bit(pthread_condattr_setpshared, PTHREAD_PROCESS_SHARED),
        find_condition_bit(pthread_condattr_setclock, CLOCK_MONOTONIC),
        find_semaphore_bit(),
    };
    int owner = check_mutexes();
    check_rwlock(owner, false, PTHREAD_RWLOCK_PREFER_WRITER_NONRECURSIVE_NP);
    check_rwlock(owner, true, PTHREAD_RWLOCK_PREFER_READER_NP);
    check_barrier();
    errno = saved;
    /* Release: pairs with the load in cogo_attribute_bits. */
    atomic_store_explicit(&examined, true, memory_order_release);
}

/* In a static link, a constructor of the program's may have started tasks before ours runs. */
const struct attribute_bits *cogo_attribute_bits(void)
{
    static struct spinlock lock;
    if (likely(atomic_load_explicit(&examined, memory_order_acquire)))
        return &bits;
    spin_lock(&lock);
    if (!load_relaxed(&examined))
        examine();
    spin_unlock(&lock);
    return &bits;
}

__attribute__((constructor)) static void examine_at_start(void)
{
    cogo_attribute_bits();
}
