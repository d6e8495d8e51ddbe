/* Defining a hook, and finding the function that it stands in front of. Include this before any
 * system header. */
#pragma once

/* With either, libc's headers would define or rename the very functions that are defined here. */
#undef _FORTIFY_SOURCE
#undef _FILE_OFFSET_BITS

#include "arch/compiler.h"

#include <sys/types.h>

_Static_assert(sizeof(off_t) == sizeof(off64_t), "the *64 names are aliases of the plain ones");

#define HOOK __attribute__((visibility("default"), used))

/* A hook of which libcogo-run has a version of its own. */
#define REPLACEABLE_HOOK HOOK __attribute__((weak))

/* Another name for a hook of the same file, where libc's two functions are one too. */
#ifdef __clang__
#define HOOK_ALIAS(name, hook) HOOK extern __typeof__(hook)(name) __attribute__((alias(#hook)))
#else
#define HOOK_ALIAS(name, hook) \
    HOOK extern __typeof__(hook)(name) __attribute__((alias(#hook), copy(hook)))
#endif

/* Every file of hooks has one of these, and its line in forced_link.c. */
#define HOOK_FILE(name) HIDDEN const char cogo_hook_file_##name = 0

struct real_function {
    _Atomic(void *) address;
    const char *name;
    void *interceptor; /* a sanitizer's, or NULL */
};

COLD void *cogo_real_find(struct real_function *function);

ALWAYS_INLINE void *real_address(struct real_function *function)
{
    void *address = load_relaxed(&function->address);
    return likely(address) ? address : cogo_real_find(function);
}

/* The function that the program would call without cogo: libc's, or another interposer's. Not for
 * use in an inline function of a header, as each expansion is looked up at start-up. */
#define REAL(function) REAL_AS(function, function)

/* The same, for a function that is not declared. It has the type of `model`. */
#define REAL_AS(function, model)                                                     \
    (__extension__({                                                                 \
        extern __typeof__(model) __interceptor_##function                            \
            __attribute__((weak, visibility("default")));                            \
        static struct real_function real                                             \
            __attribute__((section("cogo_real"), aligned(sizeof(void *)))) = {       \
                .name = #function, .interceptor = (void *)__interceptor_##function}; \
        (__typeof__(&(model)))real_address(&real);                                   \
    }))
