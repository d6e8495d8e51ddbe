#include "inspect/watcher.h"

#include "base/futex.h"
#include "base/thread.h"
#include "inspect/dump.h"
#include "inspect/report.h"
#include "inspect/standstill.h"
#include "inspect/trace.h"
#include "sched/executor.h"
#include "sched/observer.h"
#include "signals/own_signals.h"

#include <stdlib.h>

#define PERIOD (100 * MILLISECOND)

enum { DUMP = 1, LOOK_AGAIN = 2, QUIT = 4 };

static struct watcher {
    struct thread_lock lock; /* guards all but the requests */
    bool running;
    pthread_t thread;
    int signal;
    struct sigaction previous;
    _Atomic uint32_t requests;
} watcher;

static void request(uint32_t what)
{
    /* Release: pairs with the watcher's exchange. */
    atomic_fetch_or_explicit(&watcher.requests, what, memory_order_release);
    futex_wake(&watcher.requests, 1);
}

static void on_dump_signal(int signal)
{
    (void)signal;
    request(DUMP);
}

static void check_for_deadlock(struct standstill *standstill)
{
    bool deadlocked = phase_has_workers(external_enter()) && cogo_standstill_check(standstill);
    external_leave();
    if (!deadlocked)
        return;
    struct log_buffer line;
    cogo_log_begin(&line);
    cogo_log_add(&line, "deadlock: every task and thread waits, and nothing can wake one");
    cogo_log_print(&line);
    cogo_report_here(cogo_dump_write, 0);
    abort();
}

static void *watcher_main(void *unused)
{
    cogo_thread_name("cogo-watcher");
    /* The program may block the signal in all of its own threads. */
    sigset_t wanted;
    sigemptyset(&wanted);
    if (cogo_scheduler.config.dump_signal)
        sigaddset(&wanted, cogo_scheduler.config.dump_signal);
    pthread_sigmask(SIG_UNBLOCK, &wanted, NULL);

    bool checking = cogo_scheduler.config.abort_on_deadlock && !cogo_driver;
    struct standstill standstill = {0};
    for (;;) {
        /* Acquire: pairs with request. */
        uint32_t requests = atomic_exchange_explicit(&watcher.requests, 0, memory_order_acquire);
        if (requests & DUMP)
            cogo_report_here(cogo_dump_write, 0);
        if (requests & QUIT)
            return unused;
        sanitizer_hide_begin();
        bool tracing = cogo_trace_flush();
        if (checking)
            check_for_deadlock(&standstill);
        sanitizer_hide_end();
        futex_wait(&watcher.requests, 0, tracing || checking ? clock_now() + PERIOD : NEVER);
    }
}

static int start(void)
{
    store_relaxed(&watcher.requests, 0);
    int error = cogo_thread_start(&watcher.thread, watcher_main, NULL);
    if (error)
        return error;
    watcher.running = true;
    watcher.signal = cogo_scheduler.config.dump_signal;
    struct sigaction action = {.sa_handler = on_dump_signal, .sa_flags = SA_RESTART | SA_ONSTACK};
    if (watcher.signal) {
        atomic_fetch_or(&cogo_runtime_signals, signal_bit(watcher.signal));
        sigaction(watcher.signal, &action, &watcher.previous);
    }
    return 0;
}

int cogo_watcher_need(void)
{
    thread_lock(&watcher.lock);
    int error = watcher.running ? 0 : start();
    request(LOOK_AGAIN);
    thread_unlock(&watcher.lock);
    return error;
}

/* A handler that the program has installed since is left alone. */
static void give_signal_back(void)
{
    struct sigaction present;
    if (watcher.signal)
        atomic_fetch_and(&cogo_runtime_signals, ~signal_bit(watcher.signal));
    if (watcher.signal && !sigaction(watcher.signal, NULL, &present) &&
        present.sa_handler == on_dump_signal)
        sigaction(watcher.signal, &watcher.previous, NULL);
    watcher.signal = 0;
}

void cogo_watcher_stop(void)
{
    thread_lock(&watcher.lock);
    if (watcher.running) {
        request(QUIT);
        pthread_join(watcher.thread, NULL);
        give_signal_back();
    }
    watcher.running = false;
    thread_unlock(&watcher.lock);
}

void cogo_watcher_forget(void)
{
    give_signal_back();
    watcher = (struct watcher){0};
}
