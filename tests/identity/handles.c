/* What a task learns of "its thread": the stack, the signal mask and the pthread_t. */
#include "identities.h"

#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <sys/syscall.h>
#include <unistd.h>

static void check_bounds(size_t wanted)
{
    void *bottom, *reported;
    size_t size, reported_size;
    char *local = __builtin_frame_address(0);
    CHECK_EQUAL(co_stack_bounds(&bottom, &size), 0);
    CHECK((size_t)(local - (char *)bottom) < size && (!wanted || size == wanted));
    pthread_attr_t attributes;
    CHECK_EQUAL(pthread_getattr_np(pthread_self(), &attributes), 0);
    CHECK_EQUAL(pthread_attr_getstack(&attributes, &reported, &reported_size), 0);
    CHECK(reported == bottom && reported_size == size);
    CHECK_EQUAL(pthread_attr_destroy(&attributes), 0);
}

static void *check_own_bounds(void *size)
{
    check_bounds((size_t)size);
    return NULL;
}

static int check_generators_bounds(void *size)
{
    check_bounds((size_t)size);
    return 0;
}

static void check_each_kind_of_stack(void)
{
    enum { SIZE = 512 << 10 };
    check_bounds(0);
    join(spawn_with(&(co_attr){.stack_size = SIZE}, check_own_bounds, AS_POINTER(SIZE)));
    co_generator *generator = co_generator_new(check_generators_bounds, AS_POINTER(SIZE), SIZE);
    CHECK_EQUAL(co_generator_resume(generator, NULL, NULL), 0);
    co_generator_free(generator);
}

Test(handles, the_stack_is_the_running_tasks)
{
    CHECK_EQUAL(co_stack_bounds(NULL, NULL), -EPERM);
    run_in_tasks(check_each_kind_of_stack);
    run_with_identities(check_each_kind_of_stack);
}

static bool is_blocked(int number)
{
    sigset_t set;
    sigemptyset(&set);
    /* The system call, so that the answer is the kernel's. */
    CHECK_EQUAL(syscall(SYS_rt_sigprocmask, SIG_BLOCK, NULL, &set, sizeof(uint64_t)), 0);
    return sigismember(&set, number);
}

static void block(int how, int number)
{
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, number);
    CHECK_EQUAL(sigprocmask(how, &set, NULL), 0);
}

static void *keep_mask(void *id)
{
    enum { KINDS = 4 };
    int own = (int)AS_NUMBER(id) % KINDS;
    sigjmp_buf with_own_mask;
    if (own)
        block(SIG_BLOCK, SIGRTMIN + own);
    if (own == 1 && !sigsetjmp(with_own_mask, true)) {
        block(SIG_UNBLOCK, SIGRTMIN + 1);
        siglongjmp(with_own_mask, 1);
    }
    for (int i = 0; i < 30; i++) {
        CHECK_EQUAL(i % 2 ? usleep(50) : co_sleep(CO_US(50)), 0);
        for (int kind = 1; kind < KINDS; kind++)
            CHECK_EQUAL(is_blocked(SIGRTMIN + kind), kind == own);
    }
    return NULL;
}

TEST_WITH_IDENTITIES(handles, a_signal_mask_neither_leaks_nor_is_lost)
{
    run_many(NULL, 32, keep_mask);
    run_many(&(co_attr){.shared_stack = true}, 32, keep_mask);
}

static atomic_int handled;

static void count_signal(int number)
{
    (void)number;
    handled++;
}

static void *hold_signal_back(void *unused)
{
    block(SIG_BLOCK, SIGUSR1);
    CHECK_EQUAL(raise(SIGUSR1), 0);
    CHECK_EQUAL(co_sleep(CO_MS(1)), 0);
    sigset_t pending;
    CHECK(!sigpending(&pending) && sigismember(&pending, SIGUSR1) && !handled);
    block(SIG_UNBLOCK, SIGUSR1);
    CHECK_EQUAL(handled, 1);
    return unused;
}

TEST_WITH_IDENTITIES(handles, a_blocked_signal_waits_for_its_task)
{
    handled = 0;
    CHECK(signal(SIGUSR1, count_signal) != SIG_ERR);
    join(spawn_with(NULL, hold_signal_back, NULL));
}

static pthread_t parked_thread;

static void *park_in_read(void *fd)
{
    char byte;
    parked_thread = pthread_self();
    return AS_POINTER(read((int)AS_NUMBER(fd), &byte, 1));
}

static void check_calls_on(pthread_t thread)
{
    cpu_set_t cores;
    CHECK_EQUAL(pthread_getaffinity_np(thread, sizeof cores, &cores), 0);
    CHECK_EQUAL(pthread_setaffinity_np(thread, sizeof cores, &cores), 0);
    int policy;
    struct sched_param parameters;
    CHECK_EQUAL(pthread_getschedparam(thread, &policy, &parameters), 0);
    CHECK_EQUAL(policy, sched_getscheduler(0));
    CHECK_EQUAL(pthread_setschedparam(thread, policy, &parameters), 0);
    char name[16];
    CHECK(!pthread_getname_np(thread, name, sizeof name) && name[0]);
    clockid_t clock;
    struct timespec used;
    CHECK(!pthread_getcpuclockid(thread, &clock) && !clock_gettime(clock, &used));
    CHECK(pthread_kill(thread, 0) == 0 && pthread_kill(thread, NSIG) == EINVAL);
    int before = handled;
    CHECK_EQUAL(pthread_kill(thread, SIGUSR1), 0);
    while (handled == before)
        co_gosched();
}

TEST_WITH_IDENTITIES(handles, calls_that_take_a_pthread_t_work_on_an_identity)
{
    int pair[2];
    unix_pair(pair);
    CHECK(signal(SIGUSR1, count_signal) != SIG_ERR);
    check_calls_on(pthread_self());
    co_task *reader = spawn_with(NULL, park_in_read, AS_POINTER(pair[0]));
    await_parked(reader);
    check_calls_on(parked_thread);
    CHECK_EQUAL(write(pair[1], "x", 1), 1);
    CHECK_EQUAL(join(reader), 1);
    check_calls_on(parked_thread);
}
