/* The switch for any processor whose stack grows down, from libc's ucontext calls; see context.h.
 * It is far slower than the assembly, as each switch makes two system calls. */
#include "arch/context.h"

#include <alloca.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <ucontext.h>
#include <unistd.h>

/* A frame is the last thing that its function puts on the stack. Below it lie at most the
 * function's outgoing arguments and linkage words, so a context points this far below the frame. */
enum { BELOW_FRAME = UCONTEXT_OFFSET, SOME_STACK = 4096 };

struct frame {
    ucontext_t registers;
    /* From whoever resumes it. */
    int value;
    _Atomic _Bool *on_stack;
};

struct launch {
    void *(*entry)(void *arg);
    struct context_exit (*finish)(void *result);
    void *arg;
};

/* The signal mask belongs to the thread, so the one that is restored is made the present one. It
 * is the kernel that is asked, as the hook would give the running task's view. */
static ucontext_t *prepare(context to, int value, _Atomic _Bool *on_stack)
{
    struct frame *frame = (struct frame *)((char *)to + BELOW_FRAME);
    frame->value = value;
    frame->on_stack = on_stack;
    syscall(SYS_rt_sigprocmask, SIG_SETMASK, NULL, &frame->registers.uc_sigmask, NSIG / 8);
    return &frame->registers;
}

__attribute__((noinline)) static int suspend(context *save, const ucontext_t *to)
{
    struct frame *frame = alloca(sizeof *frame);
    *save = (char *)frame - BELOW_FRAME;
    swapcontext(&frame->registers, to);
    /* Release: pairs with whoever waits for the other stack to be left. */
    if (frame->on_stack)
        atomic_store_explicit(frame->on_stack, 0, memory_order_release);
    return frame->value;
}

int cogo_context_switch(context *save, context to, int value, _Atomic _Bool *on_stack)
{
    return suspend(save, prepare(to, value, on_stack));
}

/* makecontext passes only ints. */
static void run(unsigned high, unsigned low)
{
#if defined(__GCC_HAVE_DWARF2_CFI_ASM) && !defined(__arm__)
    __asm__(".cfi_personality 0x1b, cogo_context_unwound"); /* a signed offset of 4 bytes */
#endif
    /* A copy, since the starter's frame may be gone by the time that the entry returns. */
    struct launch launch = *(const struct launch *)(uintptr_t)((uint64_t)high << 32 | low);
    struct context_exit exit = launch.finish(launch.entry(launch.arg));
    setcontext(prepare(exit.to, exit.value, NULL));
    abort();
}

int cogo_context_start(context *save, void *top, void *arg, void *(*entry)(void *arg),
                       struct context_exit (*finish)(void *result))
{
    struct launch launch = {entry, finish, arg};
    uint64_t address = (uintptr_t)&launch;
    ucontext_t fresh;
    getcontext(&fresh);
    fresh.uc_link = NULL;
    fresh.uc_stack = (stack_t){.ss_sp = (char *)top - SOME_STACK, .ss_size = SOME_STACK};
    makecontext(&fresh, (void (*)(void))run, 2, (unsigned)(address >> 32), (unsigned)address);
    return suspend(save, &fresh);
}
