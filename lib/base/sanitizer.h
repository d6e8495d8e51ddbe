/* What sanitizers are told about switches, and about orderings that they cannot see. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#if defined(__has_feature)
#if __has_feature(thread_sanitizer)
#define COGO_THREAD_SANITIZER
#endif
#elif defined(__SANITIZE_THREAD__)
#define COGO_THREAD_SANITIZER
#endif

#ifdef COGO_THREAD_SANITIZER
#include <sanitizer/tsan_interface.h>
#define SANITIZER_ACTIVE true
#define SANITIZER_CALL(call, otherwise) (call)
#else
#define SANITIZER_ACTIVE false
#define SANITIZER_CALL(call, otherwise) (otherwise)
#endif

/* While one is active, each task gets a fiber and a start of its own, and no frame that was
 * entered under one fiber returns under another. */
#define sanitizer_active() SANITIZER_ACTIVE

#define sanitizer_this_fiber() SANITIZER_CALL(__tsan_get_current_fiber(), NULL)
#define sanitizer_new_fiber() SANITIZER_CALL(__tsan_create_fiber(0), NULL)
#define sanitizer_free_fiber(fiber) SANITIZER_CALL(__tsan_destroy_fiber(fiber), (void)(fiber))
/* Directly before the switch. */
#define sanitizer_switch_to(fiber) SANITIZER_CALL(__tsan_switch_to_fiber(fiber, 0), (void)(fiber))
#define sanitizer_release(token) SANITIZER_CALL(__tsan_release(token), (void)(token))
#define sanitizer_acquire(token) SANITIZER_CALL(__tsan_acquire(token), (void)(token))

/* ThreadSanitizer cannot see a raw close, and would take the number's next file for a race. */
void __sanitizer_syscall_pre_impl_close(long fd); // NOLINT
#define sanitizer_closing(fd) SANITIZER_CALL(__sanitizer_syscall_pre_impl_close(fd), (void)(fd))
