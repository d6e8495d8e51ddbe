/* Checks for code that runs in tasks, where Criterion's own would send their message through the
 * hooks. A failure prints its place and aborts, which fails the test. */
#pragma once

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

#define AS_POINTER(number) ((void *)(intptr_t)(number))
#define AS_NUMBER(pointer) ((intptr_t)(pointer))

__attribute__((noreturn)) static inline void check_failed(const char *file, int line,
                                                          const char *what)
{
    (void)fprintf(stderr, "%s:%d: check failed: %s\n", file, line, what);
    abort();
}

static inline void check_equal(const char *file, int line, const char *what, long long got,
                               long long wanted)
{
    if (got == wanted)
        return;
    (void)fprintf(stderr, "got %lld, wanted %lld\n", got, wanted);
    check_failed(file, line, what);
}

#define CHECK(condition) ((condition) ? (void)0 : check_failed(__FILE__, __LINE__, #condition))
#define CHECK_EQUAL(got, wanted) \
    check_equal(__FILE__, __LINE__, #got " == " #wanted, (long long)(got), (long long)(wanted))
