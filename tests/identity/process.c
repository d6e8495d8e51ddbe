/* What libc does to all threads, or to the process, while tasks hold identities. */
#include "identities.h"

#include <dlfcn.h>
#include <glob.h>
#include <pthread.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum { TASKS = 32, NOBODY = 65534 };

static pthread_barrier_t barrier;
static int (*add_to_locals)(int number);

static void *use_module_once_loaded(void *id)
{
    int number = (int)AS_NUMBER(id);
    pthread_barrier_wait(&barrier);
    if (!number) {
        void *module = dlopen(TLS_MODULE, RTLD_NOW);
        CHECK(module && (add_to_locals = (int (*)(int))dlsym(module, "add_to_locals")));
    }
    pthread_barrier_wait(&barrier);
    CHECK_EQUAL(add_to_locals(number), 42 + 2 * number);
    pthread_barrier_wait(&barrier);
    CHECK_EQUAL(add_to_locals(0), 42 + 2 * number);
    return NULL;
}

TEST_WITH_IDENTITIES(process, dlopen_sets_up_identities_that_were_made_earlier)
{
    CHECK_EQUAL(pthread_barrier_init(&barrier, NULL, TASKS), 0);
    run_many(NULL, TASKS, use_module_once_loaded);
}

static void check_all_threads_have(unsigned real, unsigned effective)
{
    char wanted[64];
    (void)snprintf(wanted, sizeof wanted, "Uid:\t%u\t%u\t", real, effective);
    glob_t found;
    CHECK_EQUAL(glob("/proc/self/task/*/status", 0, NULL, &found), 0);
    for (size_t i = 0; i < found.gl_pathc; i++) {
        char text[4096] = "";
        FILE *status = fopen(found.gl_pathv[i], "r");
        /* A thread that retires identities may be on its way out. */
        if (status && fread(text, 1, sizeof text - 1, status))
            CHECK(strstr(text, wanted) || strstr(text, "Name:\tcogo-identities"));
        if (status)
            (void)fclose(status);
    }
    globfree(&found);
    CHECK(getuid() == real && geteuid() == effective);
}

static atomic_bool enough;

static void *stay_busy(void *unused)
{
    while (!enough)
        CHECK_EQUAL(usleep(20), 0);
    return unused;
}

/* Its worker never gets back to its own identity. */
static void *spin(void *unused)
{
    while (!enough)
        continue;
    return unused;
}

static void swap_users_among_busy_tasks(void)
{
    enough = false;
    co_task *tasks[TASKS];
    for (int i = 0; i < TASKS; i++)
        tasks[i] =
            i || co_worker_count() == 1
                ? spawn_with(NULL, stay_busy, NULL)
                : spawn_with(&(co_attr){.own_identity = true, .worker = CO_WORKER(1)}, spin, NULL);
    for (int i = 0; i < 10; i++) {
        CHECK_EQUAL(usleep(100), 0);
        CHECK_EQUAL(seteuid(NOBODY), 0);
        check_all_threads_have(0, NOBODY);
        CHECK_EQUAL(setreuid(NOBODY, 0), 0);
        check_all_threads_have(NOBODY, 0);
        CHECK_EQUAL(setresuid(0, 0, 0), 0);
    }
    enough = true;
    for (int i = 0; i < TASKS; i++)
        join(tasks[i]);
}

Test(process, a_change_of_user_reaches_every_thread, .disabled = EMULATED)
{
    if (geteuid())
        cr_skip_test("only root can change its user");
    run_with_identities(swap_users_among_busy_tasks);
}

static _Thread_local volatile int inherited;

static void *do_nothing(void *unused)
{
    return unused;
}

static void *fork_and_go_on(void *id)
{
    inherited = (int)AS_NUMBER(id);
    CHECK_EQUAL(usleep(100), 0);
    pthread_t self = pthread_self();
    pid_t child = fork();
    if (!child) {
        pthread_t thread;
        CHECK(inherited == AS_NUMBER(id) && pthread_equal(self, pthread_self()));
        CHECK(!pthread_create(&thread, NULL, do_nothing, NULL) && !pthread_join(thread, NULL));
        CHECK(!pthread_kill(self, 0) && !setuid(getuid()) && sched_getcpu() >= 0);
        start_with_identities(2);
        join(spawn_with(&(co_attr){.own_identity = true}, do_nothing, NULL));
        stop_runtime();
        _exit(3);
    }
    int status;
    CHECK(waitpid(child, &status, 0) == child && WIFEXITED(status) && WEXITSTATUS(status) == 3);
    return NULL;
}

static void fork_from_several(void)
{
    run_many(NULL, 4, fork_and_go_on);
}

Test(process, the_child_of_a_fork_has_its_tasks_identity, .disabled = EMULATED)
{
    run_with_identities(fork_from_several);
}

static pthread_mutex_t log_lock = PTHREAD_MUTEX_INITIALIZER;
static atomic_bool exiting;

static void flush_log(void)
{
    exiting = true;
    CHECK_EQUAL(pthread_mutex_lock(&log_lock), 0);
    (void)fputs("flushed", stderr);
}

static void *hold_log_until_exit(void *unused)
{
    CHECK_EQUAL(pthread_mutex_lock(&log_lock), 0);
    while (!exiting)
        CHECK_EQUAL(usleep(100), 0);
    CHECK_EQUAL(pthread_mutex_unlock(&log_lock), 0);
    return unused;
}

static void *exit_behind_holder(void *unused)
{
    await_parked(spawn_with(NULL, hold_log_until_exit, unused));
    exit(0);
}

static void exit_in_a_task(void)
{
    CHECK_EQUAL(atexit(flush_log), 0);
    start_runtime(1, 2);
    join(spawn_with(NULL, exit_behind_holder, NULL));
}

Test(process, an_exit_handler_gets_a_lock_that_a_parked_task_holds, .disabled = !WITH_IDENTITIES)
{
    CHECK(strstr(run_in_child(exit_in_a_task, 0), "flushed"));
}
