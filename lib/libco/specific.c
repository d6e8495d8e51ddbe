/* A coroutine's values for pthread keys: an array as long as its highest key needs. */
#include "libco/coroutine.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

struct specifics {
    size_t count;
    struct slot {
        void *value;
        bool owned; /* made for CO_ROUTINE_SPECIFIC */
    } slots[];
};

/* NULL where the values are pthread's: on a thread, and in a task, which has its own. */
static stCoRoutine_t *holder(void)
{
    stCoRoutine_t *co = current_coroutine();
    return co && co->routine ? co : NULL;
}

void *co_getspecific(pthread_key_t key)
{
    const stCoRoutine_t *co = holder();
    if (!co)
        return pthread_getspecific(key);
    return co->specifics && key < co->specifics->count ? co->specifics->slots[key].value : NULL;
}

static int set(pthread_key_t key, struct slot slot)
{
    stCoRoutine_t *co = holder();
    if (!co)
        return pthread_setspecific(key, slot.value);
    if (key >= PTHREAD_KEYS_MAX)
        return EINVAL;
    size_t count = co->specifics ? co->specifics->count : 0;
    if (key >= count) {
        struct specifics *grown =
            cogo_realloc(co->specifics, sizeof *grown + (key + 1) * sizeof slot);
        if (!grown)
            return ENOMEM;
        grown->count = key + 1;
        memset(grown->slots + count, 0, (grown->count - count) * sizeof slot);
        co->specifics = grown;
    }
    co->specifics->slots[key] = slot;
    return 0;
}

int co_setspecific(pthread_key_t key, const void *value)
{
    return set(key, (struct slot){.value = (void *)value});
}

void *co_libco_specific_block(pthread_key_t key, size_t size)
{
    void *block = co_getspecific(key);
    if (block)
        return block;
    block = calloc(1, size);
    if (block && !set(key, (struct slot){.value = block, .owned = true}))
        return block;
    free(block);
    return NULL;
}

void cogo_libco_free_specifics(stCoRoutine_t *co)
{
    for (size_t key = 0; co->specifics && key < co->specifics->count; key++)
        if (co->specifics->slots[key].owned)
            free(co->specifics->slots[key].value);
    cogo_free(co->specifics);
}
