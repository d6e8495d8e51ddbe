#include "inspect/threads.h"

#include "base/futex.h"
#include "inspect/peek.h"
#include "sched/thread_wait.h"
#include "signals/own_signals.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>

#define SIGNAL_TIMEOUT (500 * MILLISECOND)

enum { FUTEX_WORD, FUTEX_OPERATION, FUTEX_EXPECTED, FUTEX_TIMEOUT };
enum { RED_ZONE = 128, TAKEN = -1, FILLED = -2 };

/* The handler is on a stack of its own, so it can copy the task's. */
static struct {
    _Atomic uint32_t state; /* 0, the id of the thread that is asked, TAKEN or FILLED */
    struct sigaction previous;
    struct registers registers;
    size_t size;
    uintptr_t stack[16 << 10];
} capture;

/* Returns the length of the text: 0 if the thread has no such file. */
static size_t read_thread_file(int id, const char *name, char *text, size_t size)
{
    char path[64];
    (void)snprintf(path, sizeof path, "/proc/self/task/%d/%s", id, name);
    long fd = sys(SYS_openat, AT_FDCWD, path, O_RDONLY | O_CLOEXEC);
    long length = fd < 0 ? 0 : sys(SYS_read, fd, text, size - 1);
    if (fd >= 0)
        sys(SYS_close, fd);
    length = length < 0 ? 0 : length;
    text[length] = 0;
    return (size_t)length;
}

static struct thread_view view_thread(int id)
{
    struct thread_view view = {.id = id};
    char text[8192];
    read_thread_file(id, "status", text, sizeof text);
    const char *switches = strstr(text, "\nvoluntary_ctxt_switches:");
    view.switches = switches ? strtoull(strchr(switches, ':') + 1, NULL, 10) : 0;
    if (strstr(text, "\nState:\tZ")) {
        view.status = THREAD_ENDED;
        return view;
    }
    if (strstr(text, "\nState:\tS"))
        view.status = THREAD_ASLEEP;
    /* The call's number, its six arguments, the stack pointer and the pc; outside a call -1 and the
     * last two. */
    if (!read_thread_file(id, "syscall", text, sizeof text))
        return view;
    char *next;
    view.call = strtol(text, &next, 10);
    view.status = next == text ? THREAD_RUNNING : THREAD_IN_KERNEL;
    for (size_t i = 0; view.call >= 0 && i < ARRAY_LENGTH(view.args); i++)
        view.args[i] = strtoul(next, &next, 16);
    registers_set(&view.registers, REGISTER_SP, strtoul(next, &next, 16));
    view.registers.pc = strtoul(next, &next, 16);
    return view;
}

/* Returns 0 after the last. */
static int next_thread(DIR *directory)
{
    int id = 0;
    for (struct dirent *entry; !id && (entry = readdir(directory));)
        id = (int)strtol(entry->d_name, NULL, 10);
    return id;
}

bool cogo_threads_visit(void (*visit)(const struct thread_view *thread, void *arg), void *arg)
{
    DIR *directory = opendir("/proc/self/task");
    if (!directory)
        return false;
    long self = sys(SYS_gettid);
    for (int id; (id = next_thread(directory));) {
        if (id != self && !cogo_is_workers_thread(id)) {
            struct thread_view view = view_thread(id);
            visit(&view, arg);
        }
    }
    closedir(directory);
    return true;
}

static bool is_in_futex(const struct thread_view *thread)
{
    return thread->status == THREAD_IN_KERNEL && thread->call == SYS_futex;
}

const co_task *cogo_thread_record(const struct thread_view *thread, co_task *copy)
{
    if (!is_in_futex(thread) || (int)thread->args[FUTEX_OPERATION] != FUTEX_WAIT_BITSET_PRIVATE)
        return NULL;
    const co_task *record = cogo_thread_task_at(thread->args[FUTEX_WORD]);
    if (!PEEK(copy, record) || copy->kind != TASK_THREAD || copy->fn || copy->id)
        return NULL;
    uint8_t state = load_relaxed(&copy->state);
    return state >= TASK_WAITING && state <= TASK_WAITING_SHIELDED ? record : NULL;
}

/* The head of a thread's robust list lies at a fixed distance from its descriptor's other words
 * and from its thread-local data. Returns where that thread has what the caller has at `own`, or 0.
 */
static uintptr_t counterpart(const void *own, int id)
{
    uintptr_t own_head = 0;
    uintptr_t head = 0;
    size_t size;
    if (sys(SYS_get_robust_list, 0, &own_head, &size) ||
        sys(SYS_get_robust_list, id, &head, &size) || !own_head || !head)
        return 0;
    return (uintptr_t)own - own_head + head;
}

/* pthread_join waits for the word that the kernel clears as a thread ends. What that word holds
 * differs between versions of glibc, so it is known by its address. */
static bool is_joining(const struct thread_view *thread)
{
    int *own_word = NULL;
    if (thread->args[FUTEX_OPERATION] & FUTEX_PRIVATE_FLAG ||
        sys(SYS_prctl, PR_GET_TID_ADDRESS, &own_word) || !own_word)
        return false;
    DIR *directory = opendir("/proc/self/task");
    if (!directory)
        return false;
    int id;
    while ((id = next_thread(directory)) && counterpart(own_word, id) != thread->args[FUTEX_WORD])
        ;
    closedir(directory);
    return id != 0;
}

static bool says_it_waits_for_others(int id)
{
    bool flag = false;
    cogo_peek(&flag, counterpart(cogo_thread_awaits_others(), id), sizeof flag);
    /* A signal handler may be blocked in something else. A kernel without symbols gives "0". */
    char place[128];
    return flag &&
           (read_thread_file(id, "wchan", place, sizeof place) <= 1 || strstr(place, "futex"));
}

bool cogo_thread_waits_for_others(const struct thread_view *thread)
{
    if (thread->status == THREAD_ASLEEP)
        return says_it_waits_for_others(thread->id);
    co_task copy;
    return is_in_futex(thread) && !thread->args[FUTEX_TIMEOUT] &&
           (thread->args[FUTEX_WORD] == (uintptr_t)&cogo_scheduler.stop_progress ||
            cogo_thread_record(thread, &copy) || is_joining(thread));
}

static uintptr_t capture_start(void)
{
    return (capture.registers.values[REGISTER_SP] - RED_ZONE) & ~(sizeof(uintptr_t) - 1);
}

static void on_signal(int signal, siginfo_t *info, void *interrupted)
{
    uint32_t asked = (uint32_t)sys(SYS_gettid);
    /* Acquire, then release: pair with the store and the loads in interrupt. */
    if (atomic_compare_exchange_strong_explicit(&capture.state, &asked, (uint32_t)TAKEN,
                                                memory_order_acquire, memory_order_acquire)) {
        registers_of_signal(&capture.registers, interrupted);
        capture.size = cogo_peek(capture.stack, capture_start(), sizeof capture.stack);
        atomic_store_explicit(&capture.state, (uint32_t)FILLED, memory_order_release);
        futex_wake(&capture.state, 1);
    } else if (capture.previous.sa_handler != SIG_DFL && capture.previous.sa_handler != SIG_IGN) {
        if (capture.previous.sa_flags & SA_SIGINFO)
            capture.previous.sa_sigaction(signal, info, interrupted);
        else
            capture.previous.sa_handler(signal);
    }
}

/* SIGURG is ignored by default, so one that arrives after we have given up does no harm. */
static bool interrupt(int id)
{
    struct sigaction action = {.sa_sigaction = on_signal,
                               .sa_flags = SA_SIGINFO | SA_ONSTACK | SA_RESTART};
    sigaction(SIGURG, NULL, &capture.previous);
    atomic_fetch_or(&cogo_runtime_signals, signal_bit(SIGURG));
    sigaction(SIGURG, &action, NULL);
    atomic_store_explicit(&capture.state, (uint32_t)id, memory_order_release);
    sys(SYS_tgkill, sys(SYS_getpid), id, SIGURG);
    int64_t deadline = clock_now() + SIGNAL_TIMEOUT;
    uint32_t state;
    while ((state = atomic_load_explicit(&capture.state, memory_order_acquire)) !=
           (uint32_t)FILLED) {
        if (!futex_wait(&capture.state, state, state == (uint32_t)TAKEN ? NEVER : deadline) &&
            atomic_compare_exchange_strong_explicit(&capture.state, &state, 0, memory_order_relaxed,
                                                    memory_order_relaxed))
            break;
    }
    sigaction(SIGURG, &capture.previous, NULL);
    atomic_fetch_and(&cogo_runtime_signals, ~signal_bit(SIGURG));
    return state == (uint32_t)FILLED;
}

/* A signal would make a blocked call fail with EINTR, so for that the kernel's word is taken. */
void cogo_backtrace_worker(struct unwinder *unwinder, int worker, struct backtrace *trace)
{
    if (!unwinder->info)
        return;
    struct thread_view view = view_thread(cogo_worker_view(worker).thread_id);
    if (view.status == THREAD_IN_KERNEL) {
        cogo_backtrace_thread(unwinder, &view.registers, STACK_IN_PLACE, trace);
    } else if (view.status == THREAD_RUNNING && interrupt(view.id)) {
        struct stack_image image = {(uintptr_t)capture.stack - capture_start(),
                                    capture_start() + capture.size};
        cogo_backtrace_thread(unwinder, &capture.registers, image, trace);
    }
}
