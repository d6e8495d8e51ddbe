/* The hooks' side of the runtime's start. A static link takes only the files that something refers
 * to, and libraries that are loaded later need the rest too, so this refers to them all. */
#include "hooks/hook.h"

#include "base/log.h"
#include "hooks/probe.h"
#include "io/descriptor.h"
#include "io/interposition.h"

#include <cogo/hooks.h>

#include <dlfcn.h>

#define EACH_HOOK_FILE(X) \
    X(barrier)            \
    X(c11)                \
    X(children)           \
    X(clocks)             \
    X(closing)            \
    X(condition)          \
    X(connections)        \
    X(creating)           \
    X(credentials)        \
    X(dlopen)             \
    X(environment)        \
    X(exit)               \
    X(epolls)             \
    X(files)              \
    X(futex)              \
    X(handlers)           \
    X(handles)            \
    X(hook)               \
    X(join)               \
    X(jumps)              \
    X(keys)               \
    X(masks)              \
    X(messages)           \
    X(modes)              \
    X(mutex)              \
    X(names)              \
    X(once)               \
    X(opening)            \
    X(polls)              \
    X(rwlock)             \
    X(selects)            \
    X(semaphore)          \
    X(signals)            \
    X(sleeps)             \
    X(spinlock)           \
    X(splices)            \
    X(starting)           \
    X(stream_calls)       \
    X(stream_closing)     \
    X(stream_locks)       \
    X(transfers)          \
    X(vfork)

#define DECLARE(name) extern HIDDEN const char cogo_hook_file_##name;
#define REFER_TO(name) &cogo_hook_file_##name,

EACH_HOOK_FILE(DECLARE)
__attribute__((used)) static const char *const hook_files[] = {EACH_HOOK_FILE(REFER_TO)};

/* Asks by making a call as the program would, since a sanitizer may stand in front of the hooks. */
bool co_hooks_available(void)
{
    int saved = errno;
    switching_disable();
    int (*yield)(void) = (int (*)(void))dlsym(RTLD_DEFAULT, "sched_yield");
    cogo_yield_was_hooked = false;
    if (yield)
        yield();
    switching_enable();
    errno = saved;
    return cogo_yield_was_hooked;
}

bool cogo_hooks_start(void)
{
    static bool started;
    if (started)
        return load_relaxed(&cogo_descriptors_are_tracked);
    started = true;
    if (co_hooks_available()) {
        store_relaxed(&cogo_descriptors_are_tracked, true);
        return true;
    }
    struct log_buffer line;
    cogo_log_begin(&line);
    cogo_log_add(
        &line,
        "the hooks are not in effect, as libc was loaded first, so blocking calls "
        "block their worker; link the program itself with cogo, preload it, or use cogo-core");
    cogo_log_print(&line);
    return false;
}
