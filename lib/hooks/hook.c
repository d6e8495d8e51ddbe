/* Deciding whether a hook may switch tasks, and the hooks that exist only to know that. */
#include "hooks/hook.h"

#include "base/sys.h"
#include "offload/inheritance.h"

#include <dlfcn.h>
#include <link.h>
#include <stdlib.h>
#include <unistd.h>

HOOK_FILE(hook);

THREAD_LOCAL struct hook_thread cogo_hook_thread;

/* Set before main. */
static struct {
    uintptr_t start, size;
} allocator;

static int find_allocator_in(struct dl_phdr_info *object, size_t size, void *function)
{
    (void)size;
    for (int i = 0; i < object->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &object->dlpi_phdr[i];
        uintptr_t start = object->dlpi_addr + segment->p_vaddr;
        if (segment->p_type != PT_LOAD || (uintptr_t)function - start >= segment->p_memsz)
            continue;
        if (object->dlpi_name[0]) { /* not the program itself */
            allocator.start = start;
            allocator.size = segment->p_memsz;
        }
        return 1;
    }
    return 0;
}

__attribute__((constructor)) static void find_allocator(void)
{
    /* libc's own calls reach no hook, and a sanitizer's are the program's, passed on. */
    extern char __interceptor_malloc[] __attribute__((weak, visibility("default")));
    if (__interceptor_malloc)
        return;
    dl_iterate_phdr(find_allocator_in, dlsym(RTLD_DEFAULT, "malloc"));
    if (cogo_is_allocator_code(dlsym(RTLD_DEFAULT, "gnu_get_libc_version")))
        allocator.size = 0;
}

bool cogo_is_allocator_code(const void *address)
{
    return (uintptr_t)address - allocator.start < allocator.size;
}

co_task *cogo_hooked_task(const void *caller)
{
    co_task *self = switchable_task();
    if (!self || self->hooks_off || cogo_hook_thread.exiting || !hook_may_enter_runtime() ||
        cogo_is_allocator_code(caller))
        return NULL;
    self->uses_hooks = true;
    return self;
}

bool cogo_is_vfork_child(void)
{
    if (sys(SYS_getpid) != cogo_hook_thread.vfork_parent)
        return true;
    /* A handler may have come between the hook and the system call. */
    if (!cogo_hook_thread.in_handler)
        cogo_hook_thread.vfork_parent = 0;
    return false;
}

static void forget_vfork(void)
{
    cogo_hook_thread.vfork_parent = 0;
}

__attribute__((constructor)) static void watch_forks(void)
{
    pthread_atfork(NULL, NULL, forget_vfork);
}

#if defined(__x86_64__) || defined(__aarch64__)
/* For vfork.S. */
HIDDEN __attribute__((used)) void *cogo_vfork_begin(void);

void *cogo_vfork_begin(void)
{
    cogo_inherit_callers_mask();
    if (!in_vfork_child())
        cogo_hook_thread.vfork_parent = (pid_t)sys(SYS_getpid);
    return (void *)REAL(vfork);
}
#else
HOOK_FILE(vfork);

HOOK pid_t vfork(void)
{
    return fork();
}
#endif

HOOK void exit(int status)
{
    if (!in_vfork_child())
        cogo_hook_thread.exiting = true;
    REAL(exit)(status);
    __builtin_unreachable();
}
