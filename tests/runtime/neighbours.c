/* What the runtime sets up for itself must reach neither the program's children nor its other
 * parts.
 */
#include "support.h"

#include <errno.h>
#include <fcntl.h>
#include <fenv.h>
#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <signal.h>
#include <spawn.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <threads.h>
#include <unistd.h>
#include <urcu/urcu-bp.h>

static int reap(pid_t child)
{
    int status = -1;
    CHECK_EQUAL(waitpid(child, &status, 0), child);
    return status;
}

enum { EXEC_CALLS = 9 };

static void execute(int call, char *const arguments[])
{
    static const char shell[] = "/bin/sh";
    if (call == 0)
        execl(shell, "sh", "-c", arguments[2], NULL);
    else if (call == 1)
        execle(shell, "sh", "-c", arguments[2], NULL, environ);
    else if (call == 2)
        execlp("sh", "sh", "-c", arguments[2], NULL);
    else if (call == 3)
        execv(shell, arguments);
    else if (call == 4)
        execve(shell, arguments, environ);
    else if (call == 5)
        execveat(AT_FDCWD, shell, arguments, environ, 0);
    else if (call == 6)
        execvp("sh", arguments);
    else if (call == 7)
        execvpe("sh", arguments, environ);
    else
        fexecve(open(shell, O_RDONLY), arguments, environ);
    _exit(127);
}

/* Like most callers of vfork, this keeps handlers from running in the child. */
static pid_t start_by_vfork(int call, char *const arguments[])
{
    sigset_t all, before;
    sigfillset(&all);
    CHECK_EQUAL(pthread_sigmask(SIG_BLOCK, &all, &before), 0);
    /* NOLINTBEGIN(clang-analyzer-*fork) */
    pid_t child = vfork();
    if (!child) {
        pthread_sigmask(SIG_SETMASK, &before, NULL);
        execute(call, arguments);
    }
    /* NOLINTEND(clang-analyzer-*fork) */
    CHECK_EQUAL(pthread_sigmask(SIG_SETMASK, &before, NULL), 0);
    return child;
}

/* Runs the command by every means, and checks that it ends with that status. */
static void run_in_every_way(const char *command, int status)
{
    char *arguments[] = {"sh", "-c", (char *)command, NULL};
    pid_t child;
    CHECK_EQUAL(posix_spawn(&child, "/bin/sh", NULL, NULL, arguments, environ), 0);
    CHECK_EQUAL(reap(child), status);
    child = fork();
    if (!child)
        _exit(execv("/bin/sh", arguments));
    CHECK_EQUAL(reap(child), status);
    for (int call = 0; call < EXEC_CALLS; call++)
        CHECK_EQUAL(reap(start_by_vfork(call, arguments)), status);
    CHECK_EQUAL(system(command), status);             // NOLINT(cert-env33-c)
    CHECK_EQUAL(pclose(popen(command, "r")), status); // NOLINT(cert-env33-c)
}

/* A shell unblocks the signals for its commands, but not for itself. */
static void *expect_signals_to_arrive(void *unused)
{
    run_in_every_way("kill -TERM $$", SIGTERM);
    return unused;
}

TEST_ON_ONE_WORKER(children, of_a_blocking_call_get_the_callers_signal_mask)
{
    CHECK_EQUAL(co_blocking_call(expect_signals_to_arrive, NULL, NULL), 0);
}

static struct {
    sigset_t mask;
    cpu_set_t cores;
} inherited;

static void *note_inheritance(void *unused)
{
    CHECK_EQUAL(pthread_sigmask(SIG_BLOCK, NULL, &inherited.mask), 0);
    CHECK_EQUAL(sched_getaffinity(0, sizeof inherited.cores, &inherited.cores), 0);
    return unused;
}

static int note_inheritance_in_c11(void *unused)
{
    return note_inheritance(unused) != NULL;
}

static void start_and_join(bool in_c11)
{
    pthread_t thread;
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
    in_c11 = false; /* the sanitizers do not know of such threads */
#endif
    if (in_c11)
        CHECK_EQUAL(thrd_create(&thread, note_inheritance_in_c11, NULL), thrd_success);
    else
        CHECK_EQUAL(pthread_create(&thread, NULL, note_inheritance, NULL), 0);
    CHECK_EQUAL(pthread_join(thread, NULL), 0);
}

static void expect_threads_to_block(bool hangups, bool terminations)
{
    for (int in_c11 = 0; in_c11 < 2; in_c11++) {
        start_and_join(in_c11);
        CHECK_EQUAL(sigismember(&inherited.mask, SIGHUP), hangups);
        CHECK_EQUAL(sigismember(&inherited.mask, SIGTERM), terminations);
    }
}

static void *start_threads(void *unused)
{
    sigset_t set, before;
    expect_threads_to_block(false, false);
    sigfillset(&set);
    CHECK_EQUAL(pthread_sigmask(SIG_SETMASK, &set, &before), 0);
    expect_threads_to_block(true, true);
    CHECK_EQUAL(pthread_sigmask(SIG_SETMASK, &before, NULL), 0);
    expect_threads_to_block(false, false);
    sigemptyset(&set);
    sigaddset(&set, SIGHUP);
    CHECK_EQUAL(sigprocmask(SIG_BLOCK, &set, NULL), 0);
    expect_threads_to_block(true, false);
    CHECK_EQUAL(pthread_sigmask(SIG_BLOCK, NULL, &set), 0);
    CHECK(sigismember(&set, SIGTERM));
    return unused;
}

TEST_ON_ONE_WORKER(threads, of_a_blocking_call_get_the_callers_mask_and_its_own_changes)
{
    CHECK_EQUAL(co_blocking_call(start_threads, NULL, NULL), 0);
}

static void *restore_in_every_way(void *unused)
{
    sigset_t set, outer, inner;
    sigemptyset(&set);
    sigaddset(&set, SIGHUP);
    CHECK(!sigprocmask(SIG_BLOCK, NULL, &outer) && !sigprocmask(SIG_BLOCK, &set, NULL));
    sigaddset(&set, SIGTERM);
    CHECK(!sigprocmask(SIG_BLOCK, &set, &inner));
    CHECK_EQUAL(system("true"), 0); // NOLINT(cert-env33-c)
    expect_threads_to_block(true, true);
    CHECK(!sigprocmask(SIG_SETMASK, &inner, &set));
    expect_threads_to_block(true, false);
    pid_t child = fork();
    if (!child)
        _exit(sigprocmask(SIG_SETMASK, &outer, NULL) || sigprocmask(SIG_BLOCK, NULL, &set) ||
              !sigisemptyset(&set));
    CHECK_EQUAL(reap(child), 0);
    CHECK(!sigprocmask(SIG_SETMASK, &outer, NULL));
    expect_threads_to_block(false, false);
    /* NOLINTBEGIN(clang-analyzer-*fork) */
    if (!(child = vfork()))
        _exit(sigprocmask(SIG_BLOCK, &set, NULL));
    /* NOLINTEND(clang-analyzer-*fork) */
    CHECK_EQUAL(reap(child), 0);
    expect_threads_to_block(false, false);
    return unused;
}

TEST_ON_ONE_WORKER(threads, of_a_blocking_call_get_a_mask_that_it_has_restored)
{
    CHECK_EQUAL(co_blocking_call(restore_in_every_way, NULL, NULL), 0);
}

static void *fail_to_write_and_start_thread(void *unused)
{
    int ends[2];
    CHECK(!pipe(ends) && !close(ends[0]));
    CHECK(write(ends[1], "x", 1) == -1 && errno == EPIPE);
    start_and_join(false);
    return unused;
}

TEST_ON_ONE_WORKER(threads, may_be_started_by_a_pool_thread_whose_write_has_failed)
{
    CHECK(signal(SIGPIPE, SIG_DFL) != SIG_ERR);
    CHECK_EQUAL(co_blocking_call(fail_to_write_and_start_thread, NULL, NULL), 0);
}

static void *expect_cores(void *count)
{
    for (int in_c11 = 0; in_c11 < 2; in_c11++) {
        start_and_join(in_c11);
        CHECK_EQUAL(CPU_COUNT(&inherited.cores), AS_NUMBER(count));
    }
    char command[80];
    CHECK(snprintf(command, sizeof command, "test $(env -i nproc) = %d", (int)AS_NUMBER(count)) >
          0);
    run_in_every_way(command, 0);
    return NULL;
}

static void *expect_cores_here_and_on_the_pool(void *count)
{
    CHECK_EQUAL(co_blocking_call(expect_cores, count, NULL), 0);
    expect_cores(count);
    note_inheritance(NULL);
    CHECK_EQUAL(CPU_COUNT(&inherited.cores), 1);
    return NULL;
}

Test(children, of_a_bound_worker_get_all_the_cores)
{
    cpu_set_t cores;
    cr_assert_eq(sched_getaffinity(0, sizeof cores, &cores), 0);
    cr_assert_eq(co_start(&(co_config){.workers = 1, .bind_workers = true}), 0);
    join(spawn(expect_cores_here_and_on_the_pool, AS_POINTER(CPU_COUNT(&cores))));
}

static void *expect_child_to_be_named(void *expected)
{
    char name[16] = "";
    pid_t child = fork();
    if (!child)
        _exit(prctl(PR_GET_NAME, name) || strcmp(name, expected) != 0);
    CHECK_EQUAL(reap(child), 0);
    return NULL;
}

static void *expect_name_here_and_on_the_pool(void *name)
{
    CHECK_EQUAL(co_blocking_call(expect_child_to_be_named, name, NULL), 0);
    return expect_child_to_be_named(name);
}

Test(children, have_the_programs_name)
{
    static char name[16];
    cr_assert_eq(prctl(PR_GET_NAME, name), 0);
    start_runtime(1, CO_NO_SPARES);
    join(spawn(expect_name_here_and_on_the_pool, name));
}

static void *exchange_rounding(void *mode)
{
    int before = fegetround();
    CHECK_EQUAL(fesetround((int)AS_NUMBER(mode)), 0);
    return AS_POINTER(before);
}

TEST_ON_ONE_WORKER(threads, of_the_pool_round_as_each_caller_does)
{
    static const int modes[] = {FE_UPWARD, FE_TONEAREST, FE_DOWNWARD, FE_TONEAREST};
    for (int i = 0; i < 4; i++) {
        void *found;
        CHECK_EQUAL(fesetround(modes[i]), 0);
        CHECK_EQUAL(co_blocking_call(exchange_rounding, AS_POINTER(FE_TOWARDZERO), &found), 0);
        CHECK_EQUAL(AS_NUMBER(found), modes[i]);
    }
}

static sem_t shared_semaphore;

static void *take_post(void *timed)
{
    struct timespec tomorrow = {.tv_sec = time(NULL) + 86400};
    CHECK_EQUAL(timed ? sem_timedwait(&shared_semaphore, &tomorrow) : sem_wait(&shared_semaphore),
                0);
    return NULL;
}

/* Its deadline is on the wall clock, which it reads again after each second. */
Test(shared_semaphore, a_timed_waiter_keeps_its_place)
{
    cr_assert_eq(sem_init(&shared_semaphore, true, 0), 0);
    start_runtime(1, CO_NO_SPARES);
    co_task *waiters[3];
    for (int i = 0; i < 3; i++)
        await_parked(waiters[i] = spawn(take_post, AS_POINTER(i == 1)));
    cr_assert_eq(co_sleep(CO_MS(1100)), 0);
    for (int i = 0; i < 3; i++) {
        cr_assert_eq(sem_post(&shared_semaphore), 0);
        cr_assert_eq(co_join(waiters[i], NULL, co_after(CO_SEC(20))), 0);
    }
}

static int line[2];
static _Atomic pid_t dependant;

static void *start_dependant(void *unused)
{
    char byte = 0;
    pid_t child = fork();
    if (!child)
        _exit(prctl(PR_SET_PDEATHSIG, SIGKILL) || write(line[1], &byte, 1) != 1 ||
              read(line[1], &byte, 1) != 1);
    CHECK_EQUAL(read(line[0], &byte, 1), 1);
    dependant = child;
    return unused;
}

static void *hog_meanwhile(void *unused)
{
    CHECK_EQUAL(co_go(start_dependant, NULL), 0);
    while (!dependant)
        continue;
    return unused;
}

static void release_dependant(void)
{
    /* The thread that started it has had time to end. */
    co_sleep(CO_MS(50));
    CHECK_EQUAL(write(line[0], "x", 1), 1);
    CHECK_EQUAL(reap(dependant), 0);
}

Test(children, outlive_the_spare_that_started_them)
{
    unix_pair(line);
    start_runtime(1, 0);
    join(spawn(hog_meanwhile, NULL));
    for (co_stats stats = {.spare_threads = 1}; stats.spare_threads; co_sleep(CO_MS(5)))
        cr_assert_eq(co_stats_read(CO_ALL_WORKERS, &stats), 0);
    release_dependant();
}

static void *start_on_the_pool(void *unused)
{
    CHECK_EQUAL(co_blocking_call(start_dependant, NULL, NULL), 0);
    return unused;
}

Test(children, outlive_the_blocking_pool_that_started_them)
{
    unix_pair(line);
    start_runtime(1, CO_NO_SPARES);
    join(spawn(start_on_the_pool, NULL));
    stop_runtime();
    release_dependant();
}

/* The table of descriptors uses liburcu for high numbers only. */
static void use_a_high_number(void)
{
    int fd = dup2(eventfd(1, 0), 1500);
    eventfd_t value;
    CHECK(fd < 0 || (co_read(fd, &value, sizeof value, CO_FOREVER) > 0 && !close(fd)));
}

TEST_EVERYWHERE(liburcu, may_be_told_of_a_fork_by_the_program)
{
    use_a_high_number();
    co_pin_begin();
    urcu_bp_before_fork();
    pid_t child = fork();
    if (!child) {
        urcu_bp_after_fork_child();
        _exit(0);
    }
    urcu_bp_after_fork_parent();
    co_pin_end();
    CHECK_EQUAL(reap(child), 0);
}
