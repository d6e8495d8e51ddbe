#include "hooks/fortify.h"

#include "hooks/caller.h"

#include <link.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unwind.h>

/* A forwarder is a function that calls a hook for somebody else: a sanitizer's interceptor, a name
 * of _FORTIFY_SOURCE's, or another hook that is built on it. */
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
                                       (void *)__recv_chk,
                                       (void *)__recvfrom_chk,
                                       (void *)__poll_chk,
                                       (void *)__ppoll_chk,
                                       (void *)eventfd_read,
                                       (void *)eventfd_write};
    for (size_t i = 0; function && i < ARRAY_LENGTH(forwarders); i++)
        if (forwarders[i] == function)
            return true;
    return false;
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

/* A library that only passes calls on. Whoever called it is the one that counts. */
#define PASSES_ON ((enum caller)(-1))

/* Libraries that the general rule would harm. */
static const struct {
    const char *name; /* how that of its file begins */
    enum caller caller;
} exceptions[] = {
    {"libc.so", PASSES_ON},
    {"libcogo.so", PASSES_ON},
    {"libstdc++.", PASSES_ON},
    /* It keeps no protocol of its own in step, and hands a failed wait straight to the program. */
    {"libevent-", CALLER_PROGRAM},
    {"libevent_core", CALLER_PROGRAM},
    /* It also asserts that sleeps and waits for children succeed, and uses a pipe as a lock. */
    {"libuv.", CALLER_UNFAILING},
};

struct search {
    uintptr_t address; /* a return address */
    enum caller caller;
    bool reached; /* the unwinder has come to the frame of the first address */
};

static int judge_object(struct dl_phdr_info *object, size_t size, void *arg)
{
    (void)size;
    struct search *search = arg;
    if (!holds(object, search->address))
        return false;
    if (!object->dlpi_name[0] || holds(object, (uintptr_t)judge_object) || links_cogo(object))
        search->caller = CALLER_PROGRAM;
    for (size_t i = 0; i < ARRAY_LENGTH(exceptions); i++)
        if (begins_with(basename(object->dlpi_name), exceptions[i].name))
            search->caller = exceptions[i].caller;
    return true;
}

static void judge(struct search *search)
{
    search->caller = CALLER_LIBRARY;
    if (is_forwarder(_Unwind_FindEnclosingFunction((void *)search->address)))
        search->caller = PASSES_ON;
    else
        dl_iterate_phdr(judge_object, search);
}

static _Unwind_Reason_Code judge_frame(struct _Unwind_Context *frame, void *arg)
{
    struct search *search = arg;
    uintptr_t address = _Unwind_GetIP(frame);
    if (!search->reached) {
        search->reached = address == search->address;
    } else if (address) {
        search->address = address;
        judge(search);
    }
    return search->caller == PASSES_ON ? _URC_NO_REASON : _URC_END_OF_STACK;
}

/* A task's function returns into cogo, and so does a hook that is its last call. No frame is left
 * to judge then, and the call is the program's. */
enum caller cogo_caller_at(const void *address)
{
    struct search search = {.address = (uintptr_t)address};
    judge(&search);
    if (search.caller == PASSES_ON)
        _Unwind_Backtrace(judge_frame, &search);
    return search.caller == PASSES_ON ? CALLER_PROGRAM : search.caller;
}
