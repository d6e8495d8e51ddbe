#include "base/fiber.h"

#include "arch/jump.h"
#include "base/sanitizer_api.h"
#include "base/sys.h"

#include <link.h>
#include <stdlib.h>
#include <sys/mman.h>

/* For code that reads redzones or shadow memory, or that runs while the fake stack changes. */
#define UNCHECKED __attribute__((no_sanitize_address, noinline))

enum {
    RED_ZONE = 128,
    /* A race with a task that has ended is reported in full only while its fiber lasts. */
    FIBERS_KEPT = 128,
};

enum passage { SWITCH, START, JUMP };

struct region {
    const void *start;
    size_t size;
};

struct fiber {
    char *bottom, *top;
    bool shared;
    bool unscanned; /* its stack has been taken from LeakSanitizer's roots */
    context left_at;
    struct fiber *outer; /* the one that has jumped into it */
    void (*entry)(void *arg);
    void *arg;
    void *fiber;          /* ThreadSanitizer's */
    void *fake_stack;     /* AddressSanitizer's */
    unsigned stack_id;    /* Valgrind's */
    struct region *roots; /* what LeakSanitizer must scan only while the fiber is not running */
    size_t root_count;
};

static THREAD_LOCAL struct {
    struct fiber own;
    struct fiber shared; /* stands for the shared stack, whoever is on it */
    struct fiber *running;
} thread;

/* The sanitizers' allocators end the program rather than fail, and so does this. */
static void *resize(void *block, size_t size)
{
    int saved = errno;
    sanitizer_hide_begin();
    block = realloc(block, size);
    sanitizer_hide_end();
    if (!block)
        abort();
    errno = saved;
    return block;
}

static size_t size_of(const struct fiber *fiber)
{
    return (size_t)(fiber->top - fiber->bottom);
}

static void announce_stack(struct fiber *fiber)
{
    fiber->stack_id = VALGRIND_STACK_REGISTER(fiber->bottom, fiber->top);
    if (sanitizer_present(SANITIZER_LEAK))
        __lsan_register_root_region(fiber->bottom, size_of(fiber));
}

static void withdraw_stack(const struct fiber *fiber)
{
    VALGRIND_STACK_DEREGISTER(fiber->stack_id);
    if (sanitizer_present(SANITIZER_LEAK) && !fiber->unscanned)
        __lsan_unregister_root_region(fiber->bottom, size_of(fiber));
}

/* A change of stack in name only is the one way to ask AddressSanitizer for the present bounds, or
 * to have it free a fake stack, `to_free`, that is not the present one. */
UNCHECKED static struct region feign_switch(void *to_free)
{
    void *mine;
    struct region stack;
    __sanitizer_start_switch_fiber(&mine, NULL, 0);
    __sanitizer_finish_switch_fiber(to_free, &stack.start, &stack.size);
    __sanitizer_start_switch_fiber(NULL, stack.start, stack.size);
    __sanitizer_finish_switch_fiber(mine, NULL, NULL);
    return stack;
}

/* Not inline, as the caller may have changed thread since it last looked. */
NOINLINE struct fiber *cogo_fiber_current(void)
{
    __asm__ volatile("" ::: "memory");
    if (thread.running)
        return thread.running;
    if (sanitizer_present(SANITIZER_THREAD))
        thread.own.fiber = __tsan_get_current_fiber();
    if (sanitizer_present(SANITIZER_ADDRESS)) {
        struct region stack = feign_switch(NULL);
        thread.own.bottom = (char *)stack.start;
        thread.own.top = thread.own.bottom + stack.size;
    }
    return thread.running = &thread.own;
}

struct fiber *cogo_fiber_open(char *bottom, char *top, const char *name)
{
    struct fiber *fiber = resize(NULL, sizeof *fiber);
    sanitizer_hide_begin();
    *fiber = (struct fiber){
        .bottom = bottom, .top = top, .left_at = top, .shared = top == thread.shared.top};
    sanitizer_hide_end();
    if (sanitizer_present(SANITIZER_THREAD)) {
        fiber->fiber = __tsan_create_fiber(0);
        __tsan_set_fiber_name(fiber->fiber, name);
    }
    if (!fiber->shared)
        announce_stack(fiber);
    (void)VALGRIND_MAKE_MEM_UNDEFINED(bottom, size_of(fiber));
    return fiber;
}

static void add_root(struct fiber *fiber, const char *start, const char *end)
{
    for (size_t i = fiber->root_count; i--;)
        if (fiber->roots[i].start == start)
            return;
    if (!(fiber->root_count & (fiber->root_count - 1)))
        fiber->roots = resize(fiber->roots, (2 * fiber->root_count + 1) * sizeof *fiber->roots);
    fiber->roots[fiber->root_count++] = (struct region){start, (size_t)(end - start)};
    __lsan_register_root_region(start, (size_t)(end - start));
}

/* LeakSanitizer scans only the running fiber of each thread. Of the others it would miss a thread's
 * own stack, and the locals that detect_stack_use_after_return moves to a fake stack. A frame there
 * is live if the real stack points to it. */
UNCHECKED static void add_roots(struct fiber *fiber, enum passage passage)
{
    void **live = __builtin_frame_address(0);
    if ((char *)live < fiber->bottom || (char *)live > fiber->top)
        return;
    if (fiber == &thread.own && passage == JUMP)
        add_root(fiber, (char *)live, fiber->top);
    void *fake_stack = __asan_get_current_fake_stack();
    for (void **word = live; fake_stack && (char *)word < fiber->top; word++) {
        void *start;
        void *end;
        if (__asan_addr_is_in_fake_stack(fake_stack, *word, &start, &end))
            add_root(fiber, start, end);
    }
}

static void drop_roots(struct fiber *fiber)
{
    if (!fiber->root_count)
        return;
    while (fiber->root_count) {
        struct region root = fiber->roots[--fiber->root_count];
        __lsan_unregister_root_region(root.start, root.size);
    }
    free(fiber->roots);
    fiber->roots = NULL;
}

static void retire_fiber(void *fiber)
{
    static _Atomic(void *) kept[FIBERS_KEPT];
    static _Atomic unsigned turn;
    unsigned index = atomic_fetch_add_explicit(&turn, 1, memory_order_relaxed) % FIBERS_KEPT;
    /* Acq_rel: pairs with itself, so that a fiber's last use precedes its destruction. */
    fiber = atomic_exchange_explicit(&kept[index], fiber, memory_order_acq_rel);
    if (fiber)
        __tsan_destroy_fiber(fiber);
}

/* Old pointers would hide leaks, and old accesses would race with those of the stack's next fiber.
 * ThreadSanitizer forgets accesses only when it sees a new mapping. */
static void wipe_stack(const struct fiber *fiber)
{
    if (sanitizer_present(SANITIZER_ADDRESS))
        __asan_unpoison_memory_region(fiber->left_at,
                                      (size_t)(fiber->top - (char *)fiber->left_at));
    if (sanitizer_present(SANITIZER_LEAK))
        sys(SYS_madvise, fiber->bottom, size_of(fiber), MADV_DONTNEED);
    if (sanitizer_present(SANITIZER_TASK_RACES) && !fiber->shared &&
        mmap(fiber->bottom, size_of(fiber), PROT_READ | PROT_WRITE,
             MAP_FIXED | MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_STACK, -1,
             0) == MAP_FAILED)
        abort();
    (void)VALGRIND_MAKE_MEM_NOACCESS(fiber->bottom, size_of(fiber));
}

static void close_one(struct fiber *fiber)
{
    if (sanitizer_present(SANITIZER_TASK_RACES))
        retire_fiber(fiber->fiber);
    else if (fiber->fiber)
        __tsan_destroy_fiber(fiber->fiber);
    sanitizer_hide_begin();
    drop_roots(fiber);
    if (fiber->fake_stack)
        feign_switch(fiber->fake_stack);
    if (!fiber->shared)
        withdraw_stack(fiber);
    wipe_stack(fiber);
    if (fiber->shared && fiber->unscanned)
        __lsan_register_root_region(fiber->bottom, size_of(fiber));
    free(fiber);
    sanitizer_hide_end();
}

struct fiber *cogo_fiber_end(void)
{
    struct fiber *fiber = cogo_fiber_current();
    if (sanitizer_present(SANITIZER_LEAK)) {
        __lsan_unregister_root_region(fiber->bottom, size_of(fiber));
        fiber->unscanned = true;
    }
    return fiber;
}

void cogo_fiber_close(struct fiber *fiber)
{
    int saved = errno;
    for (struct fiber *outer; fiber; fiber = outer) {
        outer = fiber->outer;
        close_one(fiber);
    }
    errno = saved;
}

UNCHECKED static void arrive(struct fiber *fiber)
{
    if (!sanitizer_present(SANITIZER_ADDRESS))
        return;
    __sanitizer_finish_switch_fiber(fiber->fake_stack, NULL, NULL);
    drop_roots(fiber);
}

UNCHECKED static NORETURN void fiber_main(void *arg)
{
    struct fiber *fiber = arg;
    arrive(fiber);
    fiber->entry(fiber->arg);
    abort();
}

UNCHECKED static void *started_fiber_main(void *fiber)
{
    fiber_main(fiber);
}

/* One function, since a frame that is entered under one fiber must not return under another. */
UNCHECKED static int transfer(context *save, struct fiber *fiber, context to, int value,
                              enum passage passage)
{
    /* Puts the callers' registers on the stack, for add_roots. */
    __builtin_unwind_init();
    struct fiber *from = cogo_fiber_current();
    from->left_at = __builtin_frame_address(0);
    if (passage == JUMP && from->outer == fiber)
        from->outer = NULL;
    else if (passage == JUMP)
        fiber->outer = from;
    thread.running = fiber;
    if (sanitizer_present(SANITIZER_ADDRESS)) {
        add_roots(from, passage);
        __sanitizer_start_switch_fiber(&from->fake_stack, fiber->bottom, size_of(fiber));
    }
    if (sanitizer_present(SANITIZER_THREAD)) {
        bool ordered = LIBRARY_IS_RACE_CHECKED || passage == JUMP;
        __tsan_switch_to_fiber(fiber->fiber, ordered ? 0 : TSAN_SWITCH_NO_SYNC);
    }
    _Atomic bool unused;
    if (passage == JUMP)
        value = cogo_jump(save, to, value);
    else if (passage == START)
        value = cogo_context_start(save, fiber->top, fiber, started_fiber_main, NULL);
    else
        value = cogo_context_switch(save, to, value, &unused);
    arrive(from);
    return value;
}

int cogo_fiber_switch(context *save, struct fiber *fiber, context to, int value)
{
    return transfer(save, fiber, to, value, SWITCH);
}

int cogo_fiber_start(context *save, struct fiber *fiber, void (*entry)(void *arg), void *arg)
{
    fiber->entry = entry;
    fiber->arg = arg;
    return transfer(save, fiber, NULL, 0, START);
}

int cogo_fiber_jump(context *save, struct fiber *fiber, context to, int value)
{
    return transfer(save, fiber, to, value, JUMP);
}

context cogo_fiber_prepare(struct fiber *fiber, void (*entry)(void *arg), void *arg)
{
    fiber->entry = entry;
    fiber->arg = arg;
    return cogo_jump_prepare(fiber->top, fiber_main, fiber);
}

static void excuse_races(const void *start, size_t size)
{
    AnnotateBenignRaceSized(__FILE__, __LINE__, start, size, "used by a worker's tasks in turn");
}

static int excuse_thread_locals(struct dl_phdr_info *object, size_t size, void *unused)
{
    (void)size;
    (void)unused;
    for (int i = 0; object->dlpi_tls_data && i < object->dlpi_phnum; i++)
        if (object->dlpi_phdr[i].p_type == PT_TLS)
            excuse_races(object->dlpi_tls_data, object->dlpi_phdr[i].p_memsz);
    return 0;
}

void cogo_fiber_host_begin(char *shared_bottom, char *shared_top, void *signal_stack, size_t size)
{
    sanitizer_hide_begin();
    thread.shared.bottom = shared_bottom;
    thread.shared.top = shared_top;
    announce_stack(&thread.shared);
    if (!sanitizer_present(SANITIZER_TASK_RACES))
        return;
    excuse_races(shared_bottom, size_of(&thread.shared));
    excuse_races(signal_stack, size);
    dl_iterate_phdr(excuse_thread_locals, NULL);
}

void cogo_fiber_host_end(void)
{
    withdraw_stack(&thread.shared);
    sanitizer_hide_end();
}

/* AddressSanitizer keeps a byte of shadow for every eight. */
size_t cogo_frames_room(size_t size)
{
    return sanitizer_present(SANITIZER_ADDRESS) ? size + size / 8 : size;
}

static char *shadow_of(const char *address)
{
    size_t scale;
    size_t offset;
    __asan_get_shadow_mapping(&scale, &offset);
    return (char *)(((uintptr_t)address >> scale) + offset);
}

/* Volatile, or it would become a call of memcpy, which refuses shadow addresses. */
UNCHECKED static void copy_shadow(volatile char *to, const volatile char *from, size_t size)
{
    for (size_t i = 0; i < size / 8; i++)
        to[i] = from[i];
}

/* memcpy would leave the frames' pointers in an idle worker's vector registers, where they hide
 * leaks. One register can hold eight. */
UNCHECKED static void copy_frames(char *to, const char *from, size_t size)
{
    for (size_t i = 0; i < size / sizeof(uintptr_t); i++)
        ((volatile uintptr_t *)to)[i] = ((const volatile uintptr_t *)from)[i];
}

void cogo_frames_save(char *copy, const char *frames, size_t size)
{
    if (sanitizer_present(SANITIZER_ADDRESS)) {
        copy_shadow(copy + size, shadow_of(frames), size);
        __asan_unpoison_memory_region(frames, size);
    }
    copy_frames(copy, frames, size);
}

void cogo_frames_restore(char *frames, const char *copy, size_t size)
{
    (void)VALGRIND_MAKE_MEM_UNDEFINED(frames - RED_ZONE, size + RED_ZONE);
    copy_frames(frames, copy, size);
    if (sanitizer_present(SANITIZER_ADDRESS))
        copy_shadow(shadow_of(frames), copy + size, size);
}
