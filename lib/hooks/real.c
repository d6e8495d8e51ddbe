#include "hooks/real.h"

#include "base/log.h"

#include <dlfcn.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

UNSANITIZED static bool in_same_object(const void *one, const void *other)
{
    Dl_info first;
    Dl_info second;
    return dladdr(one, &first) && dladdr(other, &second) && first.dli_fbase == second.dli_fbase;
}

UNSANITIZED static void *look_up(const struct real_function *function)
{
    /* A sanitizer that is linked into the same program has lost the name to the hook. One in
     * another object is either found below, or comes first and has called the hook. */
    if (function->interceptor && in_same_object(function->interceptor, function))
        return function->interceptor;

    void *next = dlsym(RTLD_NEXT, function->name);
    if (!next) {
        /* libc came first, so only the runtime's own calls arrive here. */
        next = dlsym(RTLD_DEFAULT, function->name);
        return next && !in_same_object(next, function) ? next : NULL;
    }
    if (strncmp(function->name, "pthread_cond_", strlen("pthread_cond_")) == 0) {
        /* Before glibc 2.36, RTLD_NEXT gives the oldest version, which has another layout. */
        void *current = dlvsym(RTLD_NEXT, function->name, "GLIBC_2.3.2");
        if (current && in_same_object(current, next))
            return current;
    }
    return next;
}

UNSANITIZED void *cogo_real_find(struct real_function *function)
{
    int saved = errno;
    void *address = look_up(function);
    if (!address) {
        struct log_buffer line;
        cogo_log_begin(&line);
        cogo_log_add(&line, "cannot find libc's ");
        cogo_log_add(&line, function->name);
        cogo_log_add(&line, "; a fully static program must link cogo-core");
        cogo_log_print(&line);
        abort();
    }
    store_relaxed(&function->address, address);
    errno = saved;
    return address;
}

/* dlsym is not safe in a signal handler, and forgets the error that dlerror has yet to report, so
 * only hooks that are called before this look their function up themselves. */
__attribute__((constructor)) static void find_all(void)
{
    extern HIDDEN struct real_function __start_cogo_real[], __stop_cogo_real[];
    int saved = errno;
    for (struct real_function *each = __start_cogo_real; each < __stop_cogo_real; each++)
        store_relaxed(&each->address, look_up(each));
    dlerror();
    errno = saved;
}
