/* Going back to the kernel thread's home identity for a moment. That is needed wherever libc shows
 * its idea of the thread to the kernel or to another process. All of this works on any thread and
 * in a signal handler, and does nothing if the caller is at home already. */
#pragma once

#include "identity/identity.h"

#include <ucontext.h>

/* The caller must not switch tasks between these. errno is carried there and back. */
char *cogo_home_begin(void);
void cogo_home_end(char *left);

/* The value of an expression that uses no thread-local variable of the runtime's. */
#define ON_HOME_IDENTITY(expression)        \
    (__extension__({                        \
        char *left = cogo_home_begin();     \
        __auto_type at_home = (expression); \
        cogo_home_end(left);                \
        at_home;                            \
    }))

/* The home identity's instance of one of the runtime's thread-local variables. */
void *cogo_home_local(void *variable);

/* setuid and its kin signal each thread, and wait until the handler has answered in that thread's
 * descriptor. This makes the handler run at home. libc installs it with the first pthread_create.
 */
void cogo_home_answers_for_credentials(void);

/* No program can block that signal, so it also serves to make a kernel thread call this function.
 * It is set once, before the first poke. */
extern HIDDEN void (*cogo_on_poke)(const ucontext_t *interrupted);
void cogo_thread_poke(int thread_id);
