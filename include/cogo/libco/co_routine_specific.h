/* A value for each coroutine, for C++. */
#ifndef COGO_LIBCO_CO_ROUTINE_SPECIFIC_H
#define COGO_LIBCO_CO_ROUTINE_SPECIFIC_H

#include "co_routine.h"

#include <stdlib.h>

/* Each tag has a key of its own. */
template <class Value, class Tag> struct cogo_libco_specific {
    Value *operator->() const
    {
        static const pthread_key_t key = make_key();
        return static_cast<Value *>(co_libco_specific_block(key, sizeof(Value)));
    }

    static pthread_key_t make_key()
    {
        pthread_key_t key;
        if (pthread_key_create(&key, free))
            abort();
        return key;
    }
};

/** Defines `name`, for this source file. `name->member` reaches the running coroutine's `type`, or
 * else the thread's, which starts as zero bytes. No constructor or destructor runs. */
#define CO_ROUTINE_SPECIFIC(type, name) \
    namespace                           \
    {                                   \
    struct cogo_libco_tag_##name;       \
    }                                   \
    static cogo_libco_specific<type, cogo_libco_tag_##name> name; /* NOLINT */

#endif
