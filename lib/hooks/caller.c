#include "hooks/fortify.h"

#include "hooks/caller.h"

#include <link.h>
#include <string.h>
#include <unwind.h>

/* A forwarder is a function that calls a hook for somebody else: a name of _FORTIFY_SOURCE's, or a
 * sanitizer's interceptor. */
#define EACH_INTERCEPTED(X) \
    X(accept)               \
    X(accept4)              \
    X(connect)              \
    X(epoll_pwait)          \
    X(epoll_wait)           \
    X(poll)                 \
    X(ppoll)                \
    X(read)                 \
    X(readv)                \
    X(recv)                 \
    X(recvfrom)             \
    X(recvmmsg)             \
    X(recvmsg)              \
    X(send)                 \
    X(sendmmsg)             \
    X(sendmsg)              \
    X(sendto)               \
    X(write)                \
    X(writev)

#define DECLARE(name) \
    extern void __interceptor_##name(void) __attribute__((weak, visibility("default")));
#define REFER_TO(name) (void *)__interceptor_##name,

EACH_INTERCEPTED(DECLARE)

static bool is_forwarder(const void *function)
{
    static void *const forwarders[] = {EACH_INTERCEPTED(REFER_TO)(void *) __read_chk,
                                       (void *)__recv_chk, (void *)__recvfrom_chk,
                                       (void *)__poll_chk, (void *)__ppoll_chk};
    for (size_t i = 0; function && i < ARRAY_LENGTH(forwarders); i++)
        if (forwarders[i] == function)
            return true;
    return false;
}

struct walk {
    uintptr_t address;
    bool reached; /* the frame of `address` */
};

static _Unwind_Reason_Code pass_forwarders(struct _Unwind_Context *frame, void *arg)
{
    struct walk *walk = arg;
    walk->reached |= _Unwind_GetIP(frame) == walk->address;
    if (!walk->reached)
        return _URC_NO_REASON;
    walk->address = _Unwind_GetIP(frame);
    return is_forwarder((void *)_Unwind_GetRegionStart(frame)) ? _URC_NO_REASON : _URC_END_OF_STACK;
}

static bool holds(const struct dl_phdr_info *object, uintptr_t address)
{
    for (int i = 0; i < object->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &object->dlpi_phdr[i];
        if (segment->p_type == PT_LOAD &&
            address - (object->dlpi_addr + segment->p_vaddr) < segment->p_memsz)
            return true;
    }
    return false;
}

static bool begins_with(const char *text, const char *start)
{
    return !strncmp(text, start, strlen(start));
}

static bool links_cogo(const struct dl_phdr_info *object)
{
    const ElfW(Dyn) *table = NULL;
    for (int i = 0; i < object->dlpi_phnum; i++)
        if (object->dlpi_phdr[i].p_type == PT_DYNAMIC)
            table = (const ElfW(Dyn) *)(object->dlpi_addr + object->dlpi_phdr[i].p_vaddr);
    uintptr_t names = 0;
    for (const ElfW(Dyn) *entry = table; entry && entry->d_tag != DT_NULL; entry++)
        if (entry->d_tag == DT_STRTAB)
            names = entry->d_un.d_ptr;
    /* The dynamic linker relocates this only where the table is writable. */
    if (!holds(object, names))
        names += object->dlpi_addr;
    for (const ElfW(Dyn) *entry = table; entry && entry->d_tag != DT_NULL; entry++)
        if (entry->d_tag == DT_NEEDED &&
            begins_with((const char *)(names + entry->d_un.d_val), "libcogo"))
            return true;
    return false;
}

/* These keep no protocol of their own in step, and hand a failed call straight to the program: as a
 * stream's error, or as the result of event_base_dispatch. */
static bool passes_failures_on(const char *path)
{
    const char *slash = strrchr(path, '/');
    const char *name = slash ? slash + 1 : path;
    return begins_with(name, "libstdc++.") || begins_with(name, "libevent-") ||
           begins_with(name, "libevent_core");
}

enum { NOT_FOUND, OWN, LIBRARY };

static int judge_object(struct dl_phdr_info *object, size_t size, void *address)
{
    (void)size;
    if (!holds(object, (uintptr_t)address))
        return NOT_FOUND;
    /* A task's function returns into cogo, and so does a hook that is its last call. */
    bool own = !object->dlpi_name[0] || holds(object, (uintptr_t)judge_object) ||
               links_cogo(object) || passes_failures_on(object->dlpi_name);
    return own ? OWN : LIBRARY;
}

bool cogo_caller_is_library(const void *address)
{
    struct walk walk = {(uintptr_t)address, false};
    if (is_forwarder(_Unwind_FindEnclosingFunction((void *)address)))
        _Unwind_Backtrace(pass_forwarders, &walk);
    return dl_iterate_phdr(judge_object, (void *)walk.address) != OWN;
}
