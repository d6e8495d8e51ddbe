/* The sanitizers' entry points, which are NULL in a program without them, and Valgrind's. */
#pragma once

#include <stddef.h>

#define WEAK extern __attribute__((weak, visibility("default")))

enum { TSAN_SWITCH_NO_SYNC = 1 };

WEAK void *__tsan_get_current_fiber(void);
WEAK void *__tsan_create_fiber(unsigned flags);
WEAK void __tsan_destroy_fiber(void *fiber);
WEAK void __tsan_switch_to_fiber(void *fiber, unsigned flags);
WEAK void __tsan_set_fiber_name(void *fiber, const char *name);
WEAK void __tsan_release(void *token);
WEAK void __tsan_acquire(void *token);
WEAK void __tsan_mutex_destroy(void *token, unsigned flags);
WEAK void __tsan_read_range(void *start, long size);
WEAK void __tsan_write_range(void *start, long size);
WEAK void AnnotateIgnoreWritesBegin(const char *file, int line); /* reads too */
WEAK void AnnotateIgnoreWritesEnd(const char *file, int line);
WEAK void AnnotateIgnoreSyncBegin(const char *file, int line);
WEAK void AnnotateIgnoreSyncEnd(const char *file, int line);
WEAK void AnnotateBenignRaceSized(const char *file, int line, const void *start, size_t size,
                                  const char *description);
WEAK void __sanitizer_syscall_pre_impl_close(long fd);

WEAK void __sanitizer_start_switch_fiber(void **fake_stack, const void *bottom, size_t size);
WEAK void __sanitizer_finish_switch_fiber(void *fake_stack, const void **old_bottom,
                                          size_t *old_size);
WEAK void *__asan_get_current_fake_stack(void);
WEAK void *__asan_addr_is_in_fake_stack(void *fake_stack, void *address, void **start, void **end);
WEAK void __asan_get_shadow_mapping(size_t *scale, size_t *offset);
WEAK void __asan_unpoison_memory_region(const volatile void *start, size_t size);
WEAK void *__asan_region_is_poisoned(void *start, size_t size);
WEAK void __asan_report_error(void *pc, void *frame, void *stack, void *address, int writing,
                              size_t size);

WEAK void __lsan_register_root_region(const void *start, size_t size);
WEAK void __lsan_unregister_root_region(const void *start, size_t size);

/* Valgrind's requests are macros, which leave nothing to link against. */
#if __has_include(<valgrind/memcheck.h>)
#include <valgrind/memcheck.h>
#else
#define RUNNING_ON_VALGRIND 0
#define VALGRIND_STACK_REGISTER(start, end) 0U
#define VALGRIND_STACK_DEREGISTER(id) ((void)0)
#define VALGRIND_MAKE_MEM_DEFINED(start, size) 0
#define VALGRIND_MAKE_MEM_UNDEFINED(start, size) 0
#define VALGRIND_MAKE_MEM_NOACCESS(start, size) 0
#endif
