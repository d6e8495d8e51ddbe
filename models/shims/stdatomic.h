/* Stands before the compiler's header, and turns each atomic access into a step of the explorer. */
#pragma once

#include_next <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define MODEL_TEXT(line) #line
#define MODEL_SITE(line) __FILE__ ":" MODEL_TEXT(line)

enum model_access { MODEL_LOAD, MODEL_STORE, MODEL_EXCHANGE, MODEL_ADD, MODEL_OR, MODEL_AND };

/* Returns the old value. */
uint64_t model_access(enum model_access access, const volatile void *object, size_t size,
                      uint64_t operand, memory_order order, const char *site);
bool model_compare_exchange(volatile void *object, size_t size, void *expected, uint64_t desired,
                            memory_order order, const char *site);

#define MODEL_ACCESS(access, object, operand, order)                                             \
    __extension__({                                                                              \
        (__typeof__((void)0, *(object)))model_access(                                            \
            access, object, sizeof *(object), (uint64_t)(operand), order, MODEL_SITE(__LINE__)); \
    })

#undef atomic_load
#undef atomic_load_explicit
#undef atomic_store
#undef atomic_store_explicit
#undef atomic_exchange
#undef atomic_exchange_explicit
#undef atomic_fetch_add
#undef atomic_fetch_add_explicit
#undef atomic_fetch_sub
#undef atomic_fetch_sub_explicit
#undef atomic_fetch_or
#undef atomic_fetch_or_explicit
#undef atomic_fetch_and
#undef atomic_fetch_and_explicit
#undef atomic_compare_exchange_strong
#undef atomic_compare_exchange_strong_explicit
#undef atomic_compare_exchange_weak
#undef atomic_compare_exchange_weak_explicit

#define atomic_load_explicit(object, order) MODEL_ACCESS(MODEL_LOAD, object, 0, order)
#define atomic_load(object) atomic_load_explicit(object, memory_order_seq_cst)
#define atomic_store_explicit(object, value, order) MODEL_ACCESS(MODEL_STORE, object, value, order)
#define atomic_store(object, value) atomic_store_explicit(object, value, memory_order_seq_cst)
#define atomic_exchange_explicit(object, value, order) \
    MODEL_ACCESS(MODEL_EXCHANGE, object, value, order)
#define atomic_exchange(object, value) atomic_exchange_explicit(object, value, memory_order_seq_cst)
#define atomic_fetch_add_explicit(object, value, order) \
    MODEL_ACCESS(MODEL_ADD, object, value, order)
#define atomic_fetch_add(object, value) \
    atomic_fetch_add_explicit(object, value, memory_order_seq_cst)
#define atomic_fetch_sub_explicit(object, value, order) \
    MODEL_ACCESS(MODEL_ADD, object, -(uint64_t)(value), order)
#define atomic_fetch_sub(object, value) \
    atomic_fetch_sub_explicit(object, value, memory_order_seq_cst)
#define atomic_fetch_or_explicit(object, value, order) MODEL_ACCESS(MODEL_OR, object, value, order)
#define atomic_fetch_or(object, value) atomic_fetch_or_explicit(object, value, memory_order_seq_cst)
#define atomic_fetch_and_explicit(object, value, order) \
    MODEL_ACCESS(MODEL_AND, object, value, order)
#define atomic_fetch_and(object, value) \
    atomic_fetch_and_explicit(object, value, memory_order_seq_cst)
#define atomic_compare_exchange_strong_explicit(object, expected, desired, order, on_failure) \
    model_compare_exchange(object, sizeof *(object), expected, (uint64_t)(desired), order,    \
                           MODEL_SITE(__LINE__))
#define atomic_compare_exchange_strong(object, expected, desired)                            \
    atomic_compare_exchange_strong_explicit(object, expected, desired, memory_order_seq_cst, \
                                            memory_order_seq_cst)
#define atomic_compare_exchange_weak_explicit atomic_compare_exchange_strong_explicit
#define atomic_compare_exchange_weak atomic_compare_exchange_strong
