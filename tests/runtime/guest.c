/* Sharing a process with the program's descriptors and signal handlers. */
#include "support.h"

#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static void start_as_a_daemon(void)
{
    for (int fd = 0; fd < 3; fd++)
        close(fd);
    start_runtime(2, 0);
    for (int fd = 0; fd < 3; fd++)
        CHECK_EQUAL(fcntl(fd, F_GETFD), -1);
}

Test(guest, leaves_the_standard_descriptors_free)
{
    cr_assert_str_empty(run_in_child(start_as_a_daemon, 0));
}

static char *volatile page;

static void unprotect(int number, siginfo_t *info, void *context)
{
    (void)context;
    if (number != SIGSEGV || info->si_addr != page)
        _exit(1);
    mprotect(page, 1, PROT_READ | PROT_WRITE); // NOLINT(bugprone-signal-handler,cert-sig30-c)
}

static void *touch_page(void *unused)
{
    (void)unused;
    page = mmap(NULL, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    *page = 9;
    return AS_POINTER(*page);
}

static void fault_with_a_handler(void)
{
    struct sigaction action = {.sa_sigaction = unprotect, .sa_flags = SA_SIGINFO};
    sigaction(SIGSEGV, &action, NULL);
    CHECK_EQUAL(join(spawn(touch_page, NULL)), 9);
    CHECK_EQUAL(touch_page(NULL), 9);
    stop_runtime();
    sigaction(SIGSEGV, NULL, &action);
    CHECK(action.sa_sigaction == unprotect);
}

static void fault_without_one(void)
{
    join(spawn(touch_page, NULL));
}

static void send_segv(void)
{
    start_runtime(1, 0);
    (void)raise(SIGSEGV);
}

Test(guest, passes_other_faults_on)
{
    cr_assert_str_empty(run_in_child(fault_with_a_handler, 0));
    cr_assert_null(strstr(run_in_child(fault_without_one, SIGSEGV), "stack overflow"));
    cr_assert_null(strstr(run_in_child(send_segv, SIGSEGV), "stack overflow"));
}

static void *blocked_signals(void *unused)
{
    (void)unused;
    sigset_t mask;
    pthread_sigmask(SIG_SETMASK, NULL, &mask);
    return AS_POINTER(sigismember(&mask, SIGUSR1) + 2 * sigismember(&mask, SIGUSR2));
}

static void *ask_the_pool(void *unused)
{
    void *result = unused;
    CHECK_EQUAL(co_blocking_call(blocked_signals, NULL, &result), 0);
    return result;
}

Test(guest, workers_keep_the_starters_signal_mask_and_the_pool_blocks_all)
{
    sigset_t mask;
    sigemptyset(&mask);
    sigaddset(&mask, SIGUSR1);
    pthread_sigmask(SIG_SETMASK, &mask, NULL);
    cr_assert_eq(join(spawn(blocked_signals, NULL)), 1);
    cr_assert_eq(join(spawn(ask_the_pool, NULL)), 3);
}

static atomic_long signals_taken;
static co_chan *chan;

/* Whatever lies below the stack pointer is overwritten. */
static void scribble(int number)
{
    volatile char junk[2048];
    for (size_t i = 0; i < sizeof junk; i += 8)
        junk[i] = (char)number;
    signals_taken++;
}

static void *pass_numbers(void *sending)
{
    volatile long mine = AS_NUMBER(sending) + 100;
    for (long i = 0; i < 10; i++) {
        long item = i;
        errno = (int)mine;
        CHECK_EQUAL(sending ? co_chan_send(chan, &item, CO_FOREVER)
                            : co_chan_recv(chan, &item, CO_FOREVER),
                    0);
        co_gosched();
        CHECK(item == i && errno == mine && mine == AS_NUMBER(sending) + 100);
    }
    return NULL;
}

static void switch_in_every_way(void)
{
    for (int kinds = 0; kinds < 4; kinds++) {
        co_task *sender =
            spawn_with(&(co_attr){.shared_stack = kinds & 1}, pass_numbers, AS_POINTER(1));
        join(spawn_with(&(co_attr){.shared_stack = kinds & 2}, pass_numbers, NULL));
        join(sender);
    }
}

static atomic_bool enough;

static void *send_signals(void *worker)
{
    while (!enough) {
        pthread_kill(*(pthread_t *)worker, SIGTRAP);
        usleep(20);
    }
    return NULL;
}

TEST_ON_ONE_WORKER(guest, survives_a_hail_of_signals)
{
    sigaction(SIGTRAP, &(struct sigaction){.sa_handler = scribble}, NULL);
    chan = co_chan_new(sizeof(long), 0);
    pthread_t worker = pthread_self();
    pthread_t sender;
    pthread_create(&sender, NULL, send_signals, &worker);
    while (signals_taken < 300)
        switch_in_every_way();
    enough = true;
    pthread_join(sender, NULL);
}

#if defined(__x86_64__) && !defined(COGO_UCONTEXT)
/* With the trap flag set the processor raises SIGTRAP after each instruction. */
__attribute__((noinline)) static void flip_trap_flag(void)
{
    __asm__ volatile("pushfq; xorq $0x100, (%%rsp); popfq" : : : "cc", "memory");
}

TEST_ON_ONE_WORKER(guest, survives_a_signal_at_every_instruction)
{
    sigaction(SIGTRAP, &(struct sigaction){.sa_handler = scribble}, NULL);
    chan = co_chan_new(sizeof(long), 0);
    flip_trap_flag();
    switch_in_every_way();
    flip_trap_flag();
    CHECK(signals_taken > 10000);
}
#endif
