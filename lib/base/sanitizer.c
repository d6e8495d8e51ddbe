#include "base/sanitizer.h"

#include "base/sanitizer_api.h"

uint8_t cogo_sanitizers;

__attribute__((constructor(101))) static void find_sanitizers(void)
{
    if (__tsan_switch_to_fiber)
        cogo_sanitizers |= SANITIZER_THREAD | (LIBRARY_IS_RACE_CHECKED ? 0 : SANITIZER_TASK_RACES);
    if (__asan_get_shadow_mapping)
        cogo_sanitizers |= SANITIZER_ADDRESS;
    if (__lsan_register_root_region)
        cogo_sanitizers |= SANITIZER_LEAK;
    /* Only Memcheck answers this. */
    if (VALGRIND_MAKE_MEM_DEFINED(&cogo_sanitizers, 1))
        cogo_sanitizers |= SANITIZER_MEMCHECK;
}

bool cogo_under_valgrind(void)
{
    return RUNNING_ON_VALGRIND;
}

void cogo_sanitizer_release(const void *token)
{
    __tsan_release((void *)token);
}

void cogo_sanitizer_acquire(const void *token)
{
    __tsan_acquire((void *)token);
}

void cogo_sanitizer_forget(const void *token)
{
    AnnotateIgnoreWritesBegin(__FILE__, __LINE__);
    __tsan_mutex_destroy((void *)token, 0);
    AnnotateIgnoreWritesEnd(__FILE__, __LINE__);
}

void cogo_sanitizer_hide(bool begin)
{
    (begin ? AnnotateIgnoreWritesBegin : AnnotateIgnoreWritesEnd)(__FILE__, __LINE__);
    (begin ? AnnotateIgnoreSyncBegin : AnnotateIgnoreSyncEnd)(__FILE__, __LINE__);
}

void cogo_sanitizer_access(const void *start, size_t size, bool writing)
{
    if (!start || !size)
        return;
    if (sanitizer_present(SANITIZER_TASK_RACES))
        (writing ? __tsan_write_range : __tsan_read_range)((void *)start, (long)size);
    void *bad = sanitizer_present(SANITIZER_ADDRESS)
                    ? __asan_region_is_poisoned((void *)start, size)
                    : NULL;
    if (bad)
        __asan_report_error(__builtin_return_address(0), __builtin_frame_address(0), &bad, bad,
                            writing, size);
}
