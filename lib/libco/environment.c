/* The environment variables that each coroutine has its own of. */
#include "libco/coroutine.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

HOOK_FILE(environment);

/* Sorted, and fixed once it is published. A coroutine's values are in the same order. */
struct names {
    size_t count;
    char *sorted[];
};

static _Atomic(struct names *) listed;

static int compare(const void *one, const void *other)
{
    return strcmp(*(char *const *)one, *(char *const *)other);
}

void co_set_env_list(const char *names[], size_t count)
{
    size_t size = sizeof(struct names) + count * sizeof(char *);
    for (size_t i = 0; i < count; i++)
        size += names[i] ? strlen(names[i]) + 1 : 0;
    struct names *list = cogo_alloc(size);
    if (!list)
        cogo_fatal(NULL, "co_set_env_list: memory is short");
    list->count = 0;
    char *text = (char *)&list->sorted[count];
    for (size_t i = 0; i < count; i++) {
        if (names[i] && *names[i]) {
            list->sorted[list->count++] = text;
            text = stpcpy(text, names[i]) + 1;
        }
    }
    qsort(list->sorted, list->count, sizeof(char *), compare);
    struct names *none = NULL;
    happens_before(&listed);
    /* Release: pairs with the load in listed_names. */
    if (!atomic_compare_exchange_strong_explicit(&listed, &none, list, memory_order_release,
                                                 memory_order_relaxed))
        cogo_free(list);
}

static const struct names *listed_names(void)
{
    /* Acquire: pairs with the CAS in co_set_env_list. */
    return atomic_load_explicit(&listed, memory_order_acquire);
}

/* The variable's place among the coroutine's own, or -1 if it is the process's. */
static ptrdiff_t place_of(const char *name)
{
    const struct names *list = listed_names();
    if (!list || !name || !current_coroutine() || !co_is_enable_sys_hook())
        return -1;
    happens_after(&listed);
    char *const *found = bsearch(&name, list->sorted, list->count, sizeof(char *), compare);
    return found ? found - list->sorted : -1;
}

static int assign(ptrdiff_t place, const char *value, bool overwrite)
{
    stCoRoutine_t *co = current_coroutine();
    if (!co->variables && !(co->variables = calloc(listed_names()->count, sizeof(char *))))
        return -1;
    if (co->variables[place] && !overwrite)
        return 0;
    char *copy = value ? strdup(value) : NULL;
    if (value && !copy)
        return -1;
    free(co->variables[place]);
    co->variables[place] = copy;
    return 0;
}

/* An allocator calls this as it starts, when looking up libc's would call the allocator. */
HOOK char *getenv(const char *name)
{
    ptrdiff_t place = place_of(name);
    if (place >= 0)
        return current_coroutine()->variables ? current_coroutine()->variables[place] : NULL;
    size_t length = strlen(name);
    for (char **entry = environ; length && entry && *entry; entry++)
        if (!strncmp(*entry, name, length) && (*entry)[length] == '=')
            return *entry + length + 1;
    return NULL;
}

HOOK int setenv(const char *name, const char *value, int overwrite)
{
    ptrdiff_t place = place_of(name);
    return place < 0 ? REAL(setenv)(name, value, overwrite) : assign(place, value, overwrite);
}

HOOK int unsetenv(const char *name)
{
    ptrdiff_t place = place_of(name);
    return place < 0 ? REAL(unsetenv)(name) : assign(place, NULL, true);
}

void cogo_libco_free_variables(stCoRoutine_t *co)
{
    for (size_t i = 0; co->variables && i < listed_names()->count; i++)
        free(co->variables[i]);
    free(co->variables);
}
