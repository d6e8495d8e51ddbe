/* Short names for what the compiler offers beyond C11. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define likely(condition) __builtin_expect(!!(condition), 1)
#define unlikely(condition) __builtin_expect(!!(condition), 0)

#define ALWAYS_INLINE static inline __attribute__((always_inline))
#define NOINLINE __attribute__((noinline))
#define COLD __attribute__((cold, noinline))
#define NORETURN __attribute__((noreturn))
/* On an extern variable, saves the load through the global offset table. */
#define HIDDEN __attribute__((visibility("hidden")))
#define THREAD_LOCAL __thread __attribute__((tls_model("initial-exec")))
#define CACHE_ALIGNED _Alignas(64)
/* No sanitizer's code runs in the function, nor in what is always inlined into it. */
#if __has_attribute(disable_sanitizer_instrumentation)
#define UNSANITIZED __attribute__((disable_sanitizer_instrumentation))
#else
#define UNSANITIZED __attribute__((no_sanitize("thread")))
#endif

#define container_of(pointer, type, member) ((type *)((char *)(pointer)-offsetof(type, member)))
#define ARRAY_LENGTH(array) (sizeof(array) / sizeof((array)[0]))

/* Relaxed accesses order nothing: they are for hints, counters, and data that a lock guards but
 * that others may glance at. Every stronger ordering is spelled out and says what it pairs with. */
#define load_relaxed(object) atomic_load_explicit(object, memory_order_relaxed)
#define store_relaxed(object, value) atomic_store_explicit(object, value, memory_order_relaxed)
/* For a counter with a single writer. */
#define count_up(object, amount) store_relaxed(object, load_relaxed(object) + (amount))

static inline int64_t earlier(int64_t a, int64_t b)
{
    return a < b ? a : b;
}
