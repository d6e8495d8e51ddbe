/* Reading what other threads may be changing, or may have freed. Nothing here stops them, so what
 * was read is trusted only once a second look has found its owner unchanged. */
#pragma once

#include "sched/task.h"

/* For a function whose accesses are meant to race, or to reach below the frames of a stack. */
#define UNCHECKED __attribute__((no_sanitize("thread", "address"), noinline))

/* Copies through the kernel, so that any address is safe. Returns how many bytes could be read.
 * Safe in a signal handler. */
size_t cogo_peek(void *copy, uintptr_t address, size_t size);

#define PEEK(copy, address) \
    (cogo_peek(copy, (uintptr_t)(address), sizeof *(copy)) == sizeof *(copy))

/* Copies whole words, for memory that is known to stay mapped. */
void cogo_glance(void *copy, const void *original, size_t size);

#define GLANCE(copy, original) cogo_glance(copy, original, sizeof *(copy))
