/* Keys. libc makes them, and keeps each identity's values.
 *
 * Libraries pair a key with __thread data, which the key's destructor frees. So a task that sets a
 * key keeps its identity for life, and that identity ends with it. A task that shares its worker's
 * identity has its values kept here instead.
 *
 * A key belongs to whichever identity is in use, and not to the task, if the allocator or liburcu
 * made it, or if the worker has a value for it that was set outside any task. Workers allocate
 * before their first task, so that covers an allocator that is part of the program, as well as
 * sanitizers and the C++ runtime. To a libco coroutine every key is the thread's. */
#include "hooks/pthread/keys.h"

#include "base/memory.h"
#include "hooks/allocator.h"
#include "hooks/pthread/holder.h"
#include "hooks/pthread/library.h"

#include <limits.h>
#include <string.h>

HOOK_FILE(keys);

typedef void (*destructor_fn)(void *value);

/* The program orders a key's creation before its uses, but a task that ends may meet a deletion. */
static struct key {
    _Atomic uint64_t generation; /* odd while the key exists */
    _Atomic(destructor_fn) destructor;
    _Atomic(const void *) maker; /* the code that made it, until that proves to be ordinary */
} keys[PTHREAD_KEYS_MAX];

struct slot {
    uint64_t generation;
    void *value;
};

struct values {
    struct attachment attachment;
    size_t count;
    struct slot *slots;
};

static uint64_t generation_of(size_t key)
{
    /* Acquire: pairs with the increment in pthread_key_create. */
    return atomic_load_explicit(&keys[key].generation, memory_order_acquire);
}

static void *value_of(const struct values *values, size_t key)
{
    bool set = values && key < values->count && values->slots[key].generation == generation_of(key);
    return set ? values->slots[key].value : NULL;
}

static bool run_destructors(struct values *values)
{
    bool ran = false;
    for (size_t key = 0; key < values->count; key++) {
        destructor_fn destructor = load_relaxed(&keys[key].destructor);
        void *value = value_of(values, key);
        values->slots[key].value = NULL;
        if (value && destructor) {
            destructor(value);
            ran = true;
        }
    }
    return ran;
}

static void destroy_values(struct values *values)
{
    /* In a child of fork, the values have gone to the thread. */
    for (int round = 0; current_executor() && round < PTHREAD_DESTRUCTOR_ITERATIONS; round++)
        if (!run_destructors(values))
            break;
}

static void finish(co_task *task, struct attachment *attachment)
{
    struct values *values = container_of(attachment, struct values, attachment);
    destroy_values(values);
    cogo_task_detach(task, attachment);
    cogo_free(values->slots);
    cogo_free(values);
}

static const struct attachment_kind values_kind = {.finish = finish};

static struct values *values_of(const co_task *task)
{
    return task ? (struct values *)task_attachment(task, &values_kind) : NULL;
}

void cogo_keys_run_destructors(co_task *self)
{
    if (values_of(self))
        destroy_values(values_of(self));
    if (current_executor() && cogo_task_owns_identity(self))
        cogo_task_run_destructors(self);
}

static struct values *make_room(co_task *self, size_t key)
{
    struct values *values = values_of(self);
    if (!values) {
        values = cogo_alloc(sizeof *values);
        if (!values)
            return NULL;
        *values = (struct values){.attachment.kind = &values_kind};
        cogo_task_attach(self, &values->attachment);
    }
    if (key < values->count)
        return values;
    size_t count = (key | 7) + 1;
    struct slot *slots = cogo_realloc(values->slots, count * sizeof *slots);
    if (!slots)
        return NULL;
    memset(slots + values->count, 0, (count - values->count) * sizeof *slots);
    values->slots = slots;
    values->count = count;
    return values;
}

static bool belongs_to_thread(pthread_key_t key)
{
    if (key >= PTHREAD_KEYS_MAX || generation_of(key) % 2 == 0 || switching_is_disabled() ||
        in_libco_coroutine() || REAL(pthread_getspecific)(key) ||
        ON_HOME_IDENTITY(REAL(pthread_getspecific)(key)))
        return true;
    const void *maker = load_relaxed(&keys[key].maker);
    if (maker && (cogo_is_allocator_code(maker) || cogo_is_in_library(maker, "liburcu")))
        return true;
    if (maker)
        store_relaxed(&keys[key].maker, NULL);
    return false;
}

HOOK int pthread_key_create(pthread_key_t *key, destructor_fn destructor)
{
    int error = REAL(pthread_key_create)(key, destructor);
    if (error)
        return error;
    store_relaxed(&keys[*key].destructor, destructor);
    store_relaxed(&keys[*key].maker, __builtin_return_address(0));
    atomic_store_explicit(&keys[*key].generation, (generation_of(*key) + 1) | 1,
                          memory_order_release);
    return 0;
}

HOOK int pthread_key_delete(pthread_key_t key)
{
    if (key < PTHREAD_KEYS_MAX)
        store_relaxed(&keys[key].generation, (generation_of(key) | 1) + 1);
    return REAL(pthread_key_delete)(key);
}

HOOK void *pthread_getspecific(pthread_key_t key)
{
    void *value = value_of(values_of(present_task()), key);
    return value ? value : REAL(pthread_getspecific)(key);
}

HOOK int pthread_setspecific(pthread_key_t key, const void *value)
{
    co_task *self = present_task();
    if (!self || (!value_of(values_of(self), key) &&
                  (!value || belongs_to_thread(key) || cogo_task_adopt_identity(self))))
        return REAL(pthread_setspecific)(key, value);
    struct values *values = make_room(self, key);
    if (!values)
        return ENOMEM;
    values->slots[key] = (struct slot){generation_of(key), (void *)value};
    return 0;
}

/* The task that forks is a plain thread in the child. */
static THREAD_LOCAL const struct values *forked_values;

static void before_fork(void)
{
    forked_values = values_of(present_task());
}

static void after_fork_in_child(void)
{
    for (pthread_key_t key = 0; forked_values && key < forked_values->count; key++)
        if (value_of(forked_values, key))
            REAL(pthread_setspecific)(key, value_of(forked_values, key));
}

__attribute__((constructor)) static void watch_forks(void)
{
    pthread_atfork(before_fork, NULL, after_fork_in_child);
}
