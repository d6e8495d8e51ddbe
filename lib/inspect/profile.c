/* Each worker has a kernel timer on its own processor time, which sends it SIGPROF. A worker that
 * sleeps or is blocked thus gets no signal. The handler only copies the registers, the top of the
 * stack and the task's name into a free slot. A thread of the profile's own, the sampler, unwinds
 * the copies, keeps the timers in step with the workers, and in the end writes the file. */
#include "inspect/profile.h"

#include "base/futex.h"
#include "base/internal_fd.h"
#include "base/memory.h"
#include "base/sanitizer.h"
#include "base/thread.h"
#include "inspect/cpu_time.h"
#include "inspect/folded.h"
#include "inspect/peek.h"
#include "inspect/report.h"
#include "offload/offload.h"
#include "sched/executor.h"
#include "sched/operations.h"
#include "sched/view.h"
#include "signals/own_signals.h"

#include <cogo/profile.h>

#include <link.h>
#include <poll.h>
#include <string.h>

enum { DEFAULT_RATE = 99, SLOTS = 512, RED_ZONE = 128 };
enum slot_state { SLOT_FREE, SLOT_TAKEN, SLOT_FILLED };

struct sample {
    int periods; /* how many it stands for */
    char label[96];
    struct registers registers;
    struct stack_image image;
    uintptr_t stack[(32 << 10) / sizeof(uintptr_t)];
};

struct worker_timer {
    int thread_id; /* 0 without a timer */
    int timer;
};

/* What only the sampler uses. */
struct analysis {
    struct unwinder unwinder;
    struct folded_stacks folded;
    struct worker_timer *timers; /* by the worker's index */
    size_t timer_count;
    unsigned long long module_changes; /* loads and unloads, when the unwinder was opened */
};

static struct profile {
    struct thread_lock lock;   /* held to open and to close */
    struct analysis *analysis; /* NULL while there is no profile */
    struct internal_fd file;
    pthread_t sampler;
    int64_t period;
    int error; /* the sampler's, until it is joined */
    _Atomic uint32_t closing;

    /* Shared with the handlers. */
    _Atomic bool sampling;
    _Atomic int handlers;
    _Atomic uint64_t lost; /* periods for which no slot was free */
    _Atomic int states[SLOTS];
    struct sample *samples;
} profile;

UNCHECKED static void fill(struct sample *sample, const siginfo_t *info, void *interrupted)
{
    /* A task keeps its name for as long as it is current. */
    const co_task *task = running_task(info->si_value.sival_ptr);
    const char *label = !task ? "[scheduler]" : task->name ? task->name : "[unnamed]";
    size_t length = 0;
    for (; label[length] && length < sizeof sample->label - 1; length++)
        sample->label[length] = label[length];
    sample->label[length] = 0;
    sample->periods = 1 + info->si_overrun;
    registers_of_signal(&sample->registers, interrupted);
    uintptr_t start = (sample->registers.values[REGISTER_SP] - RED_ZONE) & -sizeof(uintptr_t);
    sample->image.shift = (uintptr_t)sample->stack - start;
    sample->image.end = start + cogo_peek(sample->stack, start, sizeof sample->stack);
}

UNCHECKED static void take_sample(const siginfo_t *info, void *interrupted)
{
    for (size_t i = 0; i < SLOTS; i++) {
        int free = SLOT_FREE;
        /* Acquire, then release: both pair with collect. */
        if (atomic_compare_exchange_strong_explicit(&profile.states[i], &free, SLOT_TAKEN,
                                                    memory_order_acquire, memory_order_relaxed)) {
            fill(&profile.samples[i], info, interrupted);
            atomic_store_explicit(&profile.states[i], SLOT_FILLED, memory_order_release);
            return;
        }
    }
    atomic_fetch_add_explicit(&profile.lost, 1 + (uint64_t)info->si_overrun, memory_order_relaxed);
}

UNCHECKED static void on_signal(int signal, siginfo_t *info, void *interrupted)
{
    (void)signal;
    /* Seq_cst, twice: the sampler clears the flag and then reads the count. */
    atomic_fetch_add(&profile.handlers, 1);
    if (atomic_load(&profile.sampling) && info->si_code == SI_TIMER)
        take_sample(info, interrupted);
    atomic_fetch_sub(&profile.handlers, 1);
}

static void note_error(int error)
{
    profile.error = profile.error ? profile.error : error;
}

static void count(struct analysis *analysis, const char *label, const struct backtrace *trace,
                  uint64_t periods)
{
    if (!cogo_folded_add(&analysis->folded, analysis->unwinder.info, label, trace, periods))
        note_error(-ENOMEM);
}

static int count_module_changes(struct dl_phdr_info *info, size_t size, void *changes)
{
    (void)size;
    *(unsigned long long *)changes = info->dlpi_adds + info->dlpi_subs;
    return 1;
}

/* An unwinder knows the libraries that were loaded when it was opened. */
static void follow_modules(struct analysis *analysis)
{
    unsigned long long changes = 0;
    dl_iterate_phdr(count_module_changes, &changes);
    if (changes == analysis->module_changes)
        return;
    analysis->module_changes = changes;
    cogo_unwinder_close(&analysis->unwinder);
    cogo_folded_forget_addresses(&analysis->folded);
    memset(&analysis->unwinder, 0, sizeof analysis->unwinder);
    analysis->unwinder.info = cogo_debug_open();
}

static void collect(struct analysis *analysis)
{
    for (size_t i = 0; i < SLOTS; i++) {
        /* Acquire, then release: both pair with take_sample. */
        if (atomic_load_explicit(&profile.states[i], memory_order_acquire) != SLOT_FILLED)
            continue;
        const struct sample *sample = &profile.samples[i];
        struct backtrace trace = {0};
        follow_modules(analysis);
        if (analysis->unwinder.info)
            cogo_backtrace_thread(&analysis->unwinder, &sample->registers, sample->image, &trace);
        else
            trace.pcs[trace.count++] = sample->registers.pc;
        count(analysis, sample->label, &trace, (uint64_t)sample->periods);
        atomic_store_explicit(&profile.states[i], SLOT_FREE, memory_order_release);
    }
}

/* Moves a timer to the worker's present thread. For a worker of -1, or one without a thread,
 * deletes it. */
static void move_timer(struct worker_timer *timer, int worker)
{
    int thread_id = worker < 0 ? 0 : cogo_worker_view(worker).thread_id;
    if (timer->thread_id == thread_id)
        return;
    if (timer->thread_id)
        sys(SYS_timer_delete, timer->timer);
    timer->thread_id = 0;
    if (!thread_id)
        return;
    struct sigevent event = {.sigev_notify = SIGEV_THREAD_ID,
                             .sigev_signo = SIGPROF,
                             .sigev_value.sival_ptr = cogo_worker_executor(worker)};
    event._sigev_un._tid = thread_id;
    long error = sys(SYS_timer_create, thread_cpu_clock(thread_id), &event, &timer->timer);
    if (error) {
        note_error(error == -EINVAL ? 0 : (int)error); /* the thread may have ended */
        return;
    }
    timer->thread_id = thread_id;
    struct itimerspec every = {to_timespec(profile.period), to_timespec(profile.period)};
    sys(SYS_timer_settime, timer->timer, 0, &every, NULL);
}

static void follow_workers(struct analysis *analysis)
{
    if (phase_has_workers(external_enter())) {
        for (size_t index = 0; index < (size_t)cogo_worker_places(); index++) {
            if (index == analysis->timer_count && ARRAY_GROW(analysis->timers, index))
                analysis->timers[analysis->timer_count++] = (struct worker_timer){0};
            if (index < analysis->timer_count)
                move_timer(&analysis->timers[index], (int)index);
        }
    }
    external_leave();
}

static void write_file(const struct analysis *analysis)
{
    struct text text = {0};
    FILE *out = cogo_text_open(&text);
    if (out)
        cogo_folded_print(&analysis->folded, out);
    if (!cogo_text_close(out))
        note_error(-ENOMEM);
    struct held_number file = internal_fd_hold(&profile.file);
    for (size_t done = 0; done < text.size;) {
        long written = sys(SYS_write, file.fd, text.bytes + done, text.size - done);
        if (written == -EAGAIN) {
            sys(SYS_ppoll, (&(struct pollfd){.fd = file.fd, .events = POLLOUT}), 1);
        } else if (written < 0) {
            note_error((int)written);
            break;
        }
        done += written > 0 ? (size_t)written : 0;
    }
    internal_fd_release(&profile.file, file);
    cogo_free(text.bytes);
}

static void *run_sampler(void *arg)
{
    struct analysis *analysis = arg;
    cogo_thread_name("cogo profile");
    sanitizer_hide_begin();
    /* The first pauses are short, as the workers may be just starting. */
    for (int64_t pause = MILLISECOND / 4; !load_relaxed(&profile.closing);) {
        follow_workers(analysis);
        collect(analysis);
        futex_wait(&profile.closing, 0, clock_now() + pause);
        pause = earlier(2 * pause, 20 * MILLISECOND);
    }
    for (size_t i = 0; i < analysis->timer_count; i++)
        move_timer(&analysis->timers[i], -1);
    /* Seq_cst, twice: see on_signal. */
    atomic_store(&profile.sampling, false);
    for (unsigned attempts = 0; atomic_load(&profile.handlers);)
        cogo_backoff(&attempts);
    collect(analysis);
    if (load_relaxed(&profile.lost))
        count(analysis, "[lost]", &(struct backtrace){0}, load_relaxed(&profile.lost));
    write_file(analysis);
    cogo_folded_free(&analysis->folded);
    cogo_unwinder_close(&analysis->unwinder);
    cogo_free(analysis->timers);
    sanitizer_hide_end();
    return NULL;
}

/* The handler stays after a profile, and then does nothing. A task with a signal mask of its own
 * takes pending signals off its thread and puts them back, so one may still arrive, and its default
 * action would end the process. */
static void install_handler(void)
{
    struct sigaction action = {.sa_sigaction = on_signal,
                               .sa_flags = SA_SIGINFO | SA_ONSTACK | SA_RESTART};
    sigfillset(&action.sa_mask);
    atomic_fetch_or(&cogo_runtime_signals, signal_bit(SIGPROF));
    sigaction(SIGPROF, &action, NULL);
}

static void release(void)
{
    if (profile.samples)
        cogo_unmap(profile.samples, SLOTS * sizeof *profile.samples);
    profile.samples = NULL;
    cogo_free(profile.analysis);
    profile.analysis = NULL;
    cogo_internal_fd_close(&profile.file);
}

bool cogo_profile_has_signal(void)
{
    struct sigaction action;
    sigaction(SIGPROF, NULL, &action);
    return (action.sa_handler == SIG_DFL || action.sa_handler == SIG_IGN ||
            action.sa_sigaction == on_signal) &&
           !sigismember(&cogo_scheduler.signal_mask, SIGPROF);
}

bool cogo_profile_is_on(void)
{
    return load_relaxed(&profile.sampling);
}

static int open_locked(const char *path, int per_second)
{
    if (!cogo_profile_has_signal())
        return -EBUSY;
    int error = cogo_internal_fd_open(&profile.file, cogo_output_open(path), NULL);
    if (error)
        return error;
    profile.analysis = cogo_alloc_aligned(sizeof *profile.analysis);
    profile.samples = cogo_map_stacks(SLOTS * sizeof *profile.samples);
    if (!profile.analysis || !profile.samples) {
        release();
        return -ENOMEM;
    }
    profile.period = SECOND / per_second;
    profile.error = 0;
    store_relaxed(&profile.closing, 0);
    store_relaxed(&profile.lost, 0);
    atomic_store(&profile.sampling, true);
    install_handler();
    error = cogo_thread_start(&profile.sampler, run_sampler, profile.analysis);
    if (error) {
        atomic_store(&profile.sampling, false);
        release();
    }
    return error;
}

int cogo_profile_open(const char *path, int per_second)
{
    switching_disable();
    thread_lock(&profile.lock);
    int error =
        profile.analysis ? -EALREADY : open_locked(path, per_second ? per_second : DEFAULT_RATE);
    thread_unlock(&profile.lock);
    switching_enable();
    return error;
}

int cogo_profile_close(void)
{
    switching_disable();
    thread_lock(&profile.lock);
    int error = -ESRCH;
    if (profile.analysis) {
        store_relaxed(&profile.closing, 1);
        futex_wake(&profile.closing, 1);
        pthread_join(profile.sampler, NULL);
        release();
        error = profile.error;
    }
    thread_unlock(&profile.lock);
    switching_enable();
    return error;
}

/* A child has none of the timers, and no sampler. */
void cogo_profile_forget(void)
{
    /* The sampler may have been changing it, so it is kept where a leak checker finds it. */
    static struct analysis *volatile abandoned;
    if (profile.analysis) {
        abandoned = profile.analysis;
        (void)abandoned;
        cogo_internal_fd_close(&profile.file);
    }
    profile = (struct profile){0};
}

int co_profile_start(const char *path, int per_second)
{
    if (!path || per_second < 0 || per_second > PROFILE_MOST_RATE)
        return -EINVAL;
    int error = co_worker_count() ? 0 : co_start(NULL);
    if (error && error != -EALREADY)
        return error;
    int saved = errno;
    error = cogo_profile_open(path, per_second);
    errno = saved;
    return error;
}

static long close_profile(void *unused)
{
    (void)unused;
    return cogo_profile_close();
}

int co_profile_stop(void)
{
    return (int)cogo_offload_run(wait_self(), &(struct job){JOB_REPORT, .run = close_profile});
}

__attribute__((destructor)) static void close_at_exit(void)
{
    if (cogo_profile_is_on())
        cogo_profile_close();
}
