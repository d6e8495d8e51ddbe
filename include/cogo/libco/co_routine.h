/* The API of Tencent's libco, for C and C++. docs/libco.md says how to switch and what differs.
 *
 * co_self, co_accept, co_cond_signal and co_cond_broadcast are also names in cogo's own API, so
 * each function here has another name for the linker, and a source file uses one meaning or the
 * other. */
#ifndef COGO_LIBCO_CO_ROUTINE_H
#define COGO_LIBCO_CO_ROUTINE_H

#include <poll.h>
#include <pthread.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
#define COGO_LIBCO_API __attribute__((visibility("default")))
#else
#define COGO_LIBCO_API extern __attribute__((visibility("default")))
#endif
#define COGO_LIBCO_NAME(name) __asm__("co_libco_" #name)

typedef struct stCoRoutine_t stCoRoutine_t;
typedef struct stShareStack_t stShareStack_t;
typedef struct stCoEpoll_t stCoEpoll_t;
typedef struct stCoCond_t stCoCond_t;
typedef void *(*pfn_co_routine_t)(void *);
typedef int (*pfn_co_eventloop_t)(void *);

/** A coroutine's stack. In C, start from `{0}`. */
typedef struct stCoRoutineAttr_t {
    int stack_size;              /**< At most 8 MiB; 128 KiB if it is 0 or less. */
    stShareStack_t *share_stack; /**< If not NULL, the next of its stacks is used instead. */
#ifdef __cplusplus
    stCoRoutineAttr_t() : stack_size(128 << 10), share_stack()
    {
    }
#endif
} stCoRoutineAttr_t;

/** Makes a coroutine for the calling thread, with the hooks off, but does not run it. `attr` may be
 * NULL. Returns 0, or sets *co to NULL and returns a negative errno value: -EPERM in a task. */
COGO_LIBCO_API int co_create(stCoRoutine_t **co, const stCoRoutineAttr_t *attr,
                             pfn_co_routine_t routine, void *arg) COGO_LIBCO_NAME(create);

/** Runs a coroutine at once, until it yields, waits or ends. A poll, a sleep or a wait on a socket
 * or a condition ends early. It does nothing to a coroutine in another wait, or that has ended. */
COGO_LIBCO_API void co_resume(stCoRoutine_t *co) COGO_LIBCO_NAME(resume);

/** Returns to the resumer. The running coroutine goes on when it is next resumed. */
COGO_LIBCO_API void co_yield_ct(void) COGO_LIBCO_NAME(yield_ct);

#if !defined(__cplusplus) || (__cplusplus <= 201703L && !defined(__cpp_impl_coroutine))
#pragma GCC diagnostic push
#if defined(__cplusplus) && __GNUC__ >= 13
#pragma GCC diagnostic ignored "-Wc++20-compat"
#endif
/** As co_yield_ct, whichever coroutine it is given. From C++20 on the name is a keyword. */
/* clang-format off */
COGO_LIBCO_API void co_yield(stCoRoutine_t *co) COGO_LIBCO_NAME(yield);
/* clang-format on */
#pragma GCC diagnostic pop
#endif

/** Frees a coroutine, without unwinding its stack, and withdraws its wait. One that is running is
 * freed when it next yields, waits or ends. */
COGO_LIBCO_API void co_release(stCoRoutine_t *co) COGO_LIBCO_NAME(release);

/** Stops a coroutine as co_release does, but keeps it, so that co_resume starts it afresh. Its
 * specific values, its variables and its setting of the hooks stay. */
COGO_LIBCO_API void co_reset(stCoRoutine_t *co) COGO_LIBCO_NAME(reset);

/** The running coroutine, or a handle that stands for the thread. NULL in a task, and before the
 * thread's first co_create or co_get_epoll_ct. */
COGO_LIBCO_API stCoRoutine_t *co_self(void) COGO_LIBCO_NAME(self);

/** The calling thread's event loop. */
COGO_LIBCO_API stCoEpoll_t *co_get_epoll_ct(void) COGO_LIBCO_NAME(get_epoll_ct);

/** Resumes the thread's coroutines as their waits end. `callback`, if not NULL, is called after
 * each round and at least every millisecond, and ends the loop by returning -1. */
COGO_LIBCO_API void co_eventloop(stCoEpoll_t *loop, pfn_co_eventloop_t callback, void *arg)
    COGO_LIBCO_NAME(eventloop);

/** As poll, but parks the coroutine even with the hooks off. Unless the timeout is 0, the thread's
 * other coroutines get a turn even if a descriptor is ready. */
COGO_LIBCO_API int co_poll(stCoEpoll_t *loop, struct pollfd descriptors[], nfds_t count,
                           int timeout_ms) COGO_LIBCO_NAME(poll);

struct sockaddr;

/** As accept, and never parks. It fails with EAGAIN rather than wait for a listener that is
 * non-blocking or was made under the hooks. The connection has the one-second timeouts. */
COGO_LIBCO_API int co_accept(int fd, struct sockaddr *peer, unsigned *size) COGO_LIBCO_NAME(accept);

/** Switch the hooks for the running coroutine. */
COGO_LIBCO_API void co_enable_hook_sys(void) COGO_LIBCO_NAME(enable_hook_sys);
COGO_LIBCO_API void co_disable_hook_sys(void) COGO_LIBCO_NAME(disable_hook_sys);
COGO_LIBCO_API bool co_is_enable_sys_hook(void) COGO_LIBCO_NAME(is_enable_sys_hook);

/** Not in libco. Says whether sockets that are made from now on have the one-second timeouts. It
 * takes precedence over COGO_LIBCO_SOCKET_TIMEOUT. */
COGO_LIBCO_API void co_enable_socket_timeout(bool enabled) COGO_LIBCO_NAME(enable_socket_timeout);

/** As pthread_setspecific and pthread_getspecific, with a value for each coroutine. The key's
 * destructor is not called for those. */
COGO_LIBCO_API int co_setspecific(pthread_key_t key, const void *value)
    COGO_LIBCO_NAME(setspecific);
COGO_LIBCO_API void *co_getspecific(pthread_key_t key) COGO_LIBCO_NAME(getspecific);

/** A condition, or NULL if memory is short. Freeing one wakes nobody, and returns 0. */
COGO_LIBCO_API stCoCond_t *co_cond_alloc(void) COGO_LIBCO_NAME(cond_alloc);
COGO_LIBCO_API int co_cond_free(stCoCond_t *cond) COGO_LIBCO_NAME(cond_free);

/** Have the event loop resume the oldest waiter, or all. They never switch, and return 0. */
COGO_LIBCO_API int co_cond_signal(stCoCond_t *cond) COGO_LIBCO_NAME(cond_signal);
COGO_LIBCO_API int co_cond_broadcast(stCoCond_t *cond) COGO_LIBCO_NAME(cond_broadcast);

/** Waits for a signal; for ever if the timeout is 0 or less. Returns 0, also on a timeout, or
 * -ENOMEM. */
COGO_LIBCO_API int co_cond_timedwait(stCoCond_t *cond, int timeout_ms)
    COGO_LIBCO_NAME(cond_timedwait);

/** Makes `count` stacks of at least `size` bytes, which co_create deals out in turn to the
 * coroutines of one thread. They last for good. NULL if either is below 1, or memory is short. */
COGO_LIBCO_API stShareStack_t *co_alloc_sharestack(int count, int size)
    COGO_LIBCO_NAME(alloc_sharestack);

/** Names the variables that each coroutine has its own of, for getenv, setenv and unsetenv under
 * the hooks. They start unset. Only the first call counts. */
COGO_LIBCO_API void co_set_env_list(const char *names[], size_t count)
    COGO_LIBCO_NAME(set_env_list);

/** Discards the message, as libco does. */
COGO_LIBCO_API void co_log_err(const char *format, ...) COGO_LIBCO_NAME(log_err);

/** For CO_ROUTINE_SPECIFIC: the key's value, which is first made of `size` zero bytes and is freed
 * with the coroutine. NULL if memory is short. */
COGO_LIBCO_API void *co_libco_specific_block(pthread_key_t key, size_t size)
    COGO_LIBCO_NAME(specific_block);

#endif
