/* What sanitizers and Valgrind are told about orderings and accesses; fiber.h tells them of stacks.
 *
 * The library finds them at run time, so an ordinary build serves them all. ThreadSanitizer is used
 * in one of two ways:
 *
 * - The library is instrumented, to check the runtime. Switches order everything, as on a real
 *   thread, and it sees the runtime's atomics. The happens_* calls do nothing, since they would
 *   cover up for a missing barrier.
 * - Only the program is, to check its tasks. Switches order nothing, and the runtime is invisible
 *   but for its calls into libc, which must be hidden. Each ordering that the API promises is
 *   declared with happens_before and happens_after. */
#pragma once

#include "arch/compiler.h"

#if defined(__SANITIZE_THREAD__)
#define LIBRARY_IS_RACE_CHECKED true
#elif defined(__has_feature)
#if __has_feature(thread_sanitizer)
#define LIBRARY_IS_RACE_CHECKED true
#endif
#endif
#ifndef LIBRARY_IS_RACE_CHECKED
#define LIBRARY_IS_RACE_CHECKED false
#endif

enum sanitizer {
    SANITIZER_THREAD = 1,
    SANITIZER_TASK_RACES = 2, /* ThreadSanitizer, in the second way */
    SANITIZER_ADDRESS = 4,
    SANITIZER_LEAK = 8,
    SANITIZER_MEMCHECK = 16, /* Valgrind's other tools get the usual paths, to profile */
};

/* Those that are present. Set before the program's constructors run. */
extern HIDDEN uint8_t cogo_sanitizers;

#define sanitizer_present(which) unlikely(cogo_sanitizers &(which))
#define sanitizer_active() unlikely(cogo_sanitizers)

/* With any of its tools. */
bool cogo_under_valgrind(void);

COLD void cogo_sanitizer_release(const void *token);
COLD void cogo_sanitizer_acquire(const void *token);
/* For a token whose memory is put to a new use without being freed. */
COLD void cogo_sanitizer_forget(const void *token);
COLD void cogo_sanitizer_hide(bool begin);
COLD void cogo_sanitizer_access(const void *start, size_t size, bool writing);

/* What the caller has done so far precedes whatever follows a later happens_after on the token,
 * which is any address. It goes before the step that lets the other side go on. */
static inline void happens_before(const void *token)
{
    if (sanitizer_present(SANITIZER_TASK_RACES))
        cogo_sanitizer_release(token);
}

static inline void happens_after(const void *token)
{
    if (sanitizer_present(SANITIZER_TASK_RACES))
        cogo_sanitizer_acquire(token);
}

/* The same for an instrumented library, about an ordering that is made out of its sight. */
static inline void sanitizer_release(const void *token)
{
    if (LIBRARY_IS_RACE_CHECKED)
        cogo_sanitizer_release(token);
}

static inline void sanitizer_acquire(const void *token)
{
    if (LIBRARY_IS_RACE_CHECKED)
        cogo_sanitizer_acquire(token);
}

/* Between these, which nest, libc's accesses and locks are not taken for the program's, and the
 * happens_* calls do nothing. */
static inline void sanitizer_hide_begin(void)
{
    if (sanitizer_present(SANITIZER_TASK_RACES))
        cogo_sanitizer_hide(true);
}

static inline void sanitizer_hide_end(void)
{
    if (sanitizer_present(SANITIZER_TASK_RACES))
        cogo_sanitizer_hide(false);
}

/* Has an access checked that the runtime, or the kernel, makes for the program. */
static inline void sanitizer_access(const void *start, size_t size, bool writing)
{
    if (sanitizer_active())
        cogo_sanitizer_access(start, size, writing);
}
