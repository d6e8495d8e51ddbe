/* jump.h on top of context.h. A context that has not started is the address of its beginning, which
 * lies at the top of its stack, with the lowest bit set. */
#include "arch/compiler.h"
#include "arch/cpu.h"
#include "arch/jump.h"

#include <stdlib.h>

struct beginning {
    _Alignas(16) void (*entry)(void *arg);
    void *arg;
};

/* The full switch gives each side its own modes, so the jumper's are carried across in this. The
 * two functions that use it are not inlined, as a side may be resumed on another thread. */
static THREAD_LOCAL struct float_modes carried;

static NOINLINE void carry_modes(void)
{
    cpu_save_float_modes(&carried);
}

static NOINLINE void adopt_modes(void)
{
    cpu_load_float_modes(&carried);
}

static UNSANITIZED void *begin(void *arg)
{
    struct beginning *beginning = arg;
    adopt_modes();
    beginning->entry(beginning->arg);
    abort();
}

UNSANITIZED int cogo_jump(context *save, context to, int value)
{
    _Atomic bool unused;
    void *top = (void *)((uintptr_t)to & ~(uintptr_t)1);
    carry_modes();
    value = top == to ? cogo_context_switch(save, to, value, &unused)
                      : cogo_context_start(save, top, top, begin, NULL);
    adopt_modes();
    return value;
}

context cogo_jump_prepare(void *top, void (*entry)(void *arg), void *arg)
{
    struct beginning *beginning = (struct beginning *)top - 1;
    *beginning = (struct beginning){entry, arg};
    return (char *)beginning + 1;
}
