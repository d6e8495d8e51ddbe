/* Tasks that have a kernel thread to themselves. */
#include "identities.h"

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

int __cxa_thread_atexit_impl(void (*destructor)(void *), void *object, void *module); // NOLINT
extern void *__dso_handle;                                                            // NOLINT

static const co_attr own_thread = {.own_thread = true};
static _Thread_local volatile int local;
static atomic_int destroyed;
static co_chan *chan;

static void count_destruction(void *unused)
{
    (void)unused;
    destroyed++;
}

static void *stay_on_one_thread(void *id)
{
    pid_t thread = gettid();
    CHECK(!local && co_worker_index() == -1 && co_self());
    local = (int)AS_NUMBER(id) + 1;
    CHECK_EQUAL(__cxa_thread_atexit_impl(count_destruction, NULL, (void *)&__dso_handle), 0);
    for (int i = 0; i < 20; i++) {
        CHECK(!usleep(10) && !co_sleep(CO_US(10)) && !co_chan_send(chan, &thread, CO_FOREVER));
        co_gosched();
        CHECK(gettid() == thread && local == AS_NUMBER(id) + 1);
    }
    return AS_POINTER(thread);
}

TEST_EVERYWHERE(own_thread, it_is_the_tasks_for_life_and_ends_with_it)
{
    enum { TASKS = 4 };
    destroyed = 0;
    chan = co_chan_new(sizeof(pid_t), 0);
    co_task *tasks[TASKS];
    for (int i = 0; i < TASKS; i++)
        tasks[i] = spawn_with(&own_thread, stay_on_one_thread, AS_POINTER(i));
    for (int i = 0; i < TASKS * 20; i++) {
        pid_t thread;
        CHECK(!co_chan_recv(chan, &thread, CO_FOREVER) && thread != gettid());
    }
    for (int i = 0; i < TASKS; i++) {
        pid_t thread = (pid_t)join(tasks[i]);
        CHECK(destroyed > i);
        while (!tgkill(getpid(), thread, 0))
            co_gosched();
    }
    co_chan_release(chan);
}

static void expect_own_data(void *unused)
{
    (void)unused;
    CHECK_EQUAL(local, 7);
    destroyed++;
}

static void *end_as_the_last_heir(void *unused)
{
    local = 7;
    CHECK_EQUAL(co_chan_recv(chan, NULL, CO_FOREVER), -EPIPE);
    return unused;
}

TEST_EVERYWHERE(own_thread, inherited_values_end_on_it_and_on_an_own_identity)
{
    static const co_inherited request = {.destructor = expect_own_data};
    const co_attr attrs[] = {own_thread, {.own_identity = true}, {.own_signals = true}};
    for (int i = 0; i < (WITH_IDENTITIES ? 3 : 1); i++) {
        destroyed = 0;
        chan = co_chan_new(0, 0);
        CHECK_EQUAL(co_inherited_set(&request, &chan), 0);
        co_task *heir = spawn_with(&attrs[i], end_as_the_last_heir, NULL);
        CHECK(!co_inherited_set(&request, NULL) && !co_chan_close(chan));
        CHECK(!join(heir) && destroyed == 1);
        co_chan_release(chan);
    }
}

static int pair[2];

static void *read_for_ever(void *unused)
{
    (void)unused;
    char byte;
    co_deadline outer = co_limit_begin(co_after(CO_MS(1)));
    CHECK(read(pair[0], &byte, 1) == -1 && errno == ETIMEDOUT);
    co_limit_end(outer);
    CHECK_EQUAL(write(pair[0], "x", 1), 1);
    CHECK(read(pair[0], &byte, 1) == -1 && errno == ECANCELED);
    return AS_POINTER(co_sleep(CO_SEC(100)));
}

static int read_in_scope(void *unused)
{
    return (int)AS_NUMBER(read_for_ever(unused));
}

static void await_second_read(void)
{
    char byte;
    CHECK_EQUAL(read(pair[1], &byte, 1), 1);
}

TEST_EVERYWHERE(own_thread, limits_cancellation_scopes_and_a_stop_end_its_waits)
{
    unix_pair(pair);
    co_task *task = spawn_with(&own_thread, read_for_ever, NULL);
    await_second_read();
    co_cancel(task);
    CHECK_EQUAL(join(task), -ECANCELED);

    co_scope *scope = co_scope_begin(0);
    CHECK_EQUAL(co_scope_spawn(scope, &own_thread, read_in_scope, NULL, CO_FOREVER), 0);
    await_second_read();
    co_scope_cancel(scope);
    CHECK_EQUAL(co_scope_end(scope), -ECANCELED);

    CHECK_EQUAL(co_spawn(NULL, &own_thread, read_for_ever, NULL), 0);
    await_second_read();
}

static char *volatile handlers_frame;

static void note_frame(int number)
{
    (void)number;
    handlers_frame = __builtin_frame_address(0); // NOLINT(bugprone-signal-handler,cert-sig30-c)
}

static _Atomic pid_t sleeping_thread;
static void *bottom;
static size_t size;

static void *sleep_for_ever(void *unused)
{
    CHECK_EQUAL(co_stack_bounds(&bottom, &size), 0);
    sleeping_thread = gettid();
    CHECK_EQUAL(co_sleep(CO_SEC(100)), -ECANCELED);
    return unused;
}

/* That is how a collector finds a thread's roots. */
Test(own_thread, a_signal_finds_it_on_its_own_stack_while_it_waits, .disabled = !WITH_IDENTITIES)
{
    CHECK(signal(SIGUSR1, note_frame) != SIG_ERR);
    co_task *task = spawn_with(&own_thread, sleep_for_ever, NULL);
    while (!sleeping_thread)
        continue;
    for (int i = 0; i < 20; i++) {
        handlers_frame = NULL;
        CHECK(!usleep(100) && !tgkill(getpid(), sleeping_thread, SIGUSR1));
        while (!handlers_frame)
            continue;
        CHECK(size == 8 << 20 && (size_t)(handlers_frame - (char *)bottom) < size);
    }
    co_cancel(task);
    join(task);
    stop_runtime();
}

static void *in_root_folder(void *unused)
{
    (void)unused;
    char path[2];
    return AS_POINTER(getcwd(path, sizeof path) != NULL);
}

static void *change_own_folder(void *unused)
{
    void *answer;
    CHECK(!unshare(CLONE_FS) && !chdir("/") && !co_sleep(CO_US(100)));
    CHECK(!co_blocking_call(in_root_folder, NULL, &answer) && answer);
    return unused;
}

static void *forbid_getppid(void *unused)
{
    struct sock_filter steps[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_getppid, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    struct sock_fprog filter = {sizeof steps / sizeof *steps, steps};
    CHECK(!prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
    CHECK(!prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) && !co_sleep(CO_US(100)));
    CHECK_EQUAL(syscall(SYS_getppid), -1);
    CHECK_EQUAL(co_blocking_call(in_root_folder, NULL, NULL), 0);
    return unused;
}

static void *is_unrestricted(void *unused)
{
    return AS_POINTER(syscall(SYS_getppid) >= 0 && !in_root_folder(unused));
}

static void restrict_own_threads(void)
{
    CHECK_EQUAL(chdir("/proc"), 0);
    join(spawn_with(&own_thread, change_own_folder, NULL));
    join(spawn_with(&own_thread, forbid_getppid, NULL));
    void *answer;
    CHECK(!co_blocking_call(is_unrestricted, NULL, &answer) && answer);
    CHECK_EQUAL(run_many(NULL, 16, is_unrestricted) + run_many(&own_thread, 2, is_unrestricted),
                18);
}

Test(own_thread, unshare_and_seccomp_touch_no_other_task, .disabled = EMULATED)
{
    run_in_tasks(restrict_own_threads);
}

static void *start_dependent_child(void *unused)
{
    (void)unused;
    pid_t child = fork();
    if (!child) {
        CHECK(!prctl(PR_SET_PDEATHSIG, SIGKILL) && write(pair[1], "x", 1) == 1);
        for (;;)
            pause();
    }
    char byte;
    CHECK(read(pair[0], &byte, 1) == 1 && !co_sleep(CO_MS(1)) && !waitpid(child, NULL, WNOHANG));
    return AS_POINTER(child);
}

TEST_ON_ONE_WORKER(own_thread, a_childs_death_signal_comes_when_the_task_ends)
{
    unix_pair(pair);
    int status;
    pid_t child = (pid_t)join(spawn_with(&own_thread, start_dependent_child, NULL));
    CHECK(waitpid(child, &status, 0) == child && WIFSIGNALED(status) &&
          WTERMSIG(status) == SIGKILL);
}

static void *exit_early(void *result)
{
    pthread_exit(result);
}

TEST_ON_ONE_WORKER(own_thread, pthread_exit_ends_it_and_other_attributes_are_checked)
{
    CHECK_EQUAL(join(spawn_with(&own_thread, exit_early, AS_POINTER(5))), 5);
    const co_attr wrong[] = {{.own_thread = true, .shared_stack = true},
                             {.own_thread = true, .stackless = true},
                             {.own_thread = true, .worker = CO_WORKER(0)}};
    for (size_t i = 0; i < sizeof wrong / sizeof *wrong; i++)
        CHECK_EQUAL(co_spawn(NULL, &wrong[i], exit_early, NULL), -EINVAL);
}
