#include "base/flow.h"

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

struct flow {
    char *bottom, *top;
    bool shared;
    bool unscanned; /* its stack has been taken from LeakSanitizer's roots */
    context left_at;
    struct flow *outer; /* the one that has jumped into it */
    void (*entry)(void *arg);
    void *arg;
    void *fiber;          /* ThreadSanitizer's */
    void *fake_stack;     /* AddressSanitizer's */
    unsigned stack_id;    /* Valgrind's */
    struct region *roots; /* what LeakSanitizer must scan only while the flow is not running */
    size_t root_count;
};

static THREAD_LOCAL struct {
    struct flow own;
    struct flow shared; /* stands for the shared stack, whoever is on it */
    struct flow *running;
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

static size_t size_of(const struct flow *flow)
{
    return (size_t)(flow->top - flow->bottom);
}

static void announce_stack(struct flow *flow)
{
    flow->stack_id = VALGRIND_STACK_REGISTER(flow->bottom, flow->top);
    if (sanitizer_present(SANITIZER_LEAK))
        __lsan_register_root_region(flow->bottom, size_of(flow));
}

static void withdraw_stack(const struct flow *flow)
{
    VALGRIND_STACK_DEREGISTER(flow->stack_id);
    if (sanitizer_present(SANITIZER_LEAK) && !flow->unscanned)
        __lsan_unregister_root_region(flow->bottom, size_of(flow));
}

/* A change of stack in name only is the one way to ask AddressSanitizer for the present bounds, or
 * to have it free a fake stack, `doomed`, that is not the present one. */
UNCHECKED static struct region feign_switch(void *doomed)
{
    void *mine;
    struct region stack;
    __sanitizer_start_switch_fiber(&mine, NULL, 0);
    __sanitizer_finish_switch_fiber(doomed, &stack.start, &stack.size);
    __sanitizer_start_switch_fiber(NULL, stack.start, stack.size);
    __sanitizer_finish_switch_fiber(mine, NULL, NULL);
    return stack;
}

/* Not inline, as the caller may have changed thread since it last looked. */
NOINLINE struct flow *cogo_flow_current(void)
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

struct flow *cogo_flow_open(char *bottom, char *top, const char *name)
{
    struct flow *flow = resize(NULL, sizeof *flow);
    sanitizer_hide_begin();
    *flow = (struct flow){
        .bottom = bottom, .top = top, .left_at = top, .shared = top == thread.shared.top};
    sanitizer_hide_end();
    if (sanitizer_present(SANITIZER_THREAD)) {
        flow->fiber = __tsan_create_fiber(0);
        __tsan_set_fiber_name(flow->fiber, name);
    }
    if (!flow->shared)
        announce_stack(flow);
    (void)VALGRIND_MAKE_MEM_UNDEFINED(bottom, size_of(flow));
    return flow;
}

static void add_root(struct flow *flow, const char *start, const char *end)
{
    for (size_t i = flow->root_count; i--;)
        if (flow->roots[i].start == start)
            return;
    if (!(flow->root_count & (flow->root_count - 1)))
        flow->roots = resize(flow->roots, (2 * flow->root_count + 1) * sizeof *flow->roots);
    flow->roots[flow->root_count++] = (struct region){start, (size_t)(end - start)};
    __lsan_register_root_region(start, (size_t)(end - start));
}

/* LeakSanitizer scans only the running flow of each thread. Of the others it would miss a thread's
 * own stack, and the locals that detect_stack_use_after_return moves to a fake stack. A frame there
 * is live if the real stack points to it. */
UNCHECKED static void add_roots(struct flow *flow, enum passage passage)
{
    void **live = __builtin_frame_address(0);
    if ((char *)live < flow->bottom || (char *)live > flow->top)
        return;
    if (flow == &thread.own && passage == JUMP)
        add_root(flow, (char *)live, flow->top);
    void *fake_stack = __asan_get_current_fake_stack();
    for (void **word = live; fake_stack && (char *)word < flow->top; word++) {
        void *start;
        void *end;
        if (__asan_addr_is_in_fake_stack(fake_stack, *word, &start, &end))
            add_root(flow, start, end);
    }
}

static void drop_roots(struct flow *flow)
{
    if (!flow->root_count)
        return;
    while (flow->root_count) {
        struct region root = flow->roots[--flow->root_count];
        __lsan_unregister_root_region(root.start, root.size);
    }
    free(flow->roots);
    flow->roots = NULL;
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

/* Old pointers would hide leaks, and old accesses would race with those of the stack's next flow.
 * ThreadSanitizer forgets accesses only when it sees a new mapping. */
static void wipe_stack(const struct flow *flow)
{
    if (sanitizer_present(SANITIZER_ADDRESS))
        __asan_unpoison_memory_region(flow->left_at, (size_t)(flow->top - (char *)flow->left_at));
    if (sanitizer_present(SANITIZER_LEAK))
        sys(SYS_madvise, flow->bottom, size_of(flow), MADV_DONTNEED);
    if (sanitizer_present(SANITIZER_TASK_RACES) && !flow->shared &&
        mmap(flow->bottom, size_of(flow), PROT_READ | PROT_WRITE,
             MAP_FIXED | MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_STACK, -1,
             0) == MAP_FAILED)
        abort();
    (void)VALGRIND_MAKE_MEM_NOACCESS(flow->bottom, size_of(flow));
}

static void close_one(struct flow *flow)
{
    if (sanitizer_present(SANITIZER_TASK_RACES))
        retire_fiber(flow->fiber);
    else if (flow->fiber)
        __tsan_destroy_fiber(flow->fiber);
    sanitizer_hide_begin();
    drop_roots(flow);
    if (flow->fake_stack)
        feign_switch(flow->fake_stack);
    if (!flow->shared)
        withdraw_stack(flow);
    wipe_stack(flow);
    if (flow->shared && flow->unscanned)
        __lsan_register_root_region(flow->bottom, size_of(flow));
    free(flow);
    sanitizer_hide_end();
}

struct flow *cogo_flow_end(void)
{
    struct flow *flow = cogo_flow_current();
    if (sanitizer_present(SANITIZER_LEAK)) {
        __lsan_unregister_root_region(flow->bottom, size_of(flow));
        flow->unscanned = true;
    }
    return flow;
}

void cogo_flow_close(struct flow *flow)
{
    int saved = errno;
    for (struct flow *outer; flow; flow = outer) {
        outer = flow->outer;
        close_one(flow);
    }
    errno = saved;
}

UNCHECKED static void arrive(struct flow *flow)
{
    if (!sanitizer_present(SANITIZER_ADDRESS))
        return;
    __sanitizer_finish_switch_fiber(flow->fake_stack, NULL, NULL);
    drop_roots(flow);
}

UNCHECKED static NORETURN void flow_main(void *arg)
{
    struct flow *flow = arg;
    arrive(flow);
    flow->entry(flow->arg);
    abort();
}

UNCHECKED static struct context_exit started_flow_main(void *flow)
{
    flow_main(flow);
}

/* One function, since a frame that is entered under one fiber must not return under another. */
UNCHECKED static int transfer(context *save, struct flow *flow, context to, int value,
                              enum passage passage)
{
    /* Puts the callers' registers on the stack, for add_roots. */
    __builtin_unwind_init();
    struct flow *from = cogo_flow_current();
    from->left_at = __builtin_frame_address(0);
    if (passage == JUMP && from->outer == flow)
        from->outer = NULL;
    else if (passage == JUMP)
        flow->outer = from;
    thread.running = flow;
    if (sanitizer_present(SANITIZER_ADDRESS)) {
        add_roots(from, passage);
        __sanitizer_start_switch_fiber(&from->fake_stack, flow->bottom, size_of(flow));
    }
    if (sanitizer_present(SANITIZER_THREAD)) {
        bool ordered = LIBRARY_IS_RACE_CHECKED || passage == JUMP;
        __tsan_switch_to_fiber(flow->fiber, ordered ? 0 : TSAN_SWITCH_NO_SYNC);
    }
    _Atomic bool unused;
    if (passage == JUMP)
        value = cogo_jump(save, to, value);
    else if (passage == START)
        value = cogo_context_start(save, flow->top, flow, started_flow_main);
    else
        value = cogo_context_switch(save, to, value, &unused);
    arrive(from);
    return value;
}

int cogo_flow_switch(context *save, struct flow *flow, context to, int value)
{
    return transfer(save, flow, to, value, SWITCH);
}

int cogo_flow_start(context *save, struct flow *flow, void (*entry)(void *arg), void *arg)
{
    flow->entry = entry;
    flow->arg = arg;
    return transfer(save, flow, NULL, 0, START);
}

int cogo_flow_jump(context *save, struct flow *flow, context to, int value)
{
    return transfer(save, flow, to, value, JUMP);
}

context cogo_flow_prepare(struct flow *flow, void (*entry)(void *arg), void *arg)
{
    flow->entry = entry;
    flow->arg = arg;
    return cogo_jump_prepare(flow->top, flow_main, flow);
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

void cogo_flow_host_begin(char *shared_bottom, char *shared_top, void *signal_stack, size_t size)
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

void cogo_flow_host_end(void)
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
