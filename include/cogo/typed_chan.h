/* Channels whose item type the compiler checks. */
#ifndef COGO_TYPED_CHAN_H
#define COGO_TYPED_CHAN_H

#include <cogo/select.h>

#ifdef __cplusplus
#define COGO_RETYPE(type, pointer) (reinterpret_cast<type>(pointer))
#define COGO_CHECK_ITEM(type) \
    static_assert(__is_trivially_copyable(type), "a channel copies its items byte by byte")
#else
#define COGO_RETYPE(type, pointer) ((type)(pointer))
#define COGO_CHECK_ITEM(type) _Static_assert(sizeof(type) > 0, "an item needs a complete type")
#endif

#define COGO_WRAPPER static inline __attribute__((unused))

/* NOLINTBEGIN(bugprone-macro-parentheses): the arguments are types */
/** At file scope, declares `name`, a channel of `type`, and these forms of the channel calls:
 *
 *     CO_CHAN_TYPE(jobs, struct job);
 *
 *     jobs *jobs_new(size_t capacity);
 *     int jobs_send(jobs *chan, struct job item, co_deadline deadline);
 *     int jobs_recv(jobs *chan, struct job *item, co_deadline deadline);
 *     co_case jobs_case_send(jobs *chan, const struct job *item);
 *     co_case jobs_case_recv(jobs *chan, struct job *item);
 *     co_chan *jobs_untyped(jobs *chan);
 *
 * and jobs_close, jobs_length, jobs_capacity, jobs_retain and jobs_release. To send an array, wrap
 * it in a struct. */
#define CO_CHAN_TYPE(name, type)                                                          \
    typedef struct name name;                                                             \
    typedef __typeof__(type) name##_item;                                                 \
    COGO_WRAPPER co_chan *name##_untyped(name *cogo_chan)                                 \
    {                                                                                     \
        return COGO_RETYPE(co_chan *, cogo_chan);                                         \
    }                                                                                     \
    COGO_WRAPPER name *name##_new(size_t cogo_capacity)                                   \
    {                                                                                     \
        return COGO_RETYPE(name *, co_chan_new(sizeof(name##_item), cogo_capacity));      \
    }                                                                                     \
    COGO_WRAPPER int name##_send(name *cogo_chan, name##_item cogo_item,                  \
                                 co_deadline cogo_deadline)                               \
    {                                                                                     \
        name##_item *cogo_not_an_array = &cogo_item;                                      \
        return co_chan_send(name##_untyped(cogo_chan), cogo_not_an_array, cogo_deadline); \
    }                                                                                     \
    COGO_WRAPPER int name##_recv(name *cogo_chan, name##_item *cogo_item,                 \
                                 co_deadline cogo_deadline)                               \
    {                                                                                     \
        return co_chan_recv(name##_untyped(cogo_chan), cogo_item, cogo_deadline);         \
    }                                                                                     \
    COGO_WRAPPER co_case name##_case_send(name *cogo_chan, const name##_item *cogo_item)  \
    {                                                                                     \
        return co_case_send(name##_untyped(cogo_chan), cogo_item);                        \
    }                                                                                     \
    COGO_WRAPPER co_case name##_case_recv(name *cogo_chan, name##_item *cogo_item)        \
    {                                                                                     \
        return co_case_recv(name##_untyped(cogo_chan), cogo_item);                        \
    }                                                                                     \
    COGO_WRAPPER int name##_close(name *cogo_chan)                                        \
    {                                                                                     \
        return co_chan_close(name##_untyped(cogo_chan));                                  \
    }                                                                                     \
    COGO_WRAPPER size_t name##_length(name *cogo_chan)                                    \
    {                                                                                     \
        return co_chan_length(name##_untyped(cogo_chan));                                 \
    }                                                                                     \
    COGO_WRAPPER size_t name##_capacity(name *cogo_chan)                                  \
    {                                                                                     \
        return co_chan_capacity(name##_untyped(cogo_chan));                               \
    }                                                                                     \
    COGO_WRAPPER name *name##_retain(name *cogo_chan)                                     \
    {                                                                                     \
        return COGO_RETYPE(name *, co_chan_retain(name##_untyped(cogo_chan)));            \
    }                                                                                     \
    COGO_WRAPPER void name##_release(name *cogo_chan)                                     \
    {                                                                                     \
        co_chan_release(name##_untyped(cogo_chan));                                       \
    }                                                                                     \
    COGO_CHECK_ITEM(name##_item)
/* NOLINTEND(bugprone-macro-parentheses) */

#endif
