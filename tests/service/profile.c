/* Each task's processor time, and the sampling profile. Work is measured on the threads' own
 * processor clocks, so the machine's load does not matter. */
#include "support.h"

#include <signal.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

static char path[] = "/tmp/cogo-profile-XXXXXX";

static void make_file(void)
{
    CHECK(!close(mkstemp(path)));
}

static void remove_file(void)
{
    unlink(path);
}

TestSuite(profile, .init = make_file, .fini = remove_file);

static int64_t thread_time(void)
{
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return CO_SEC(now.tv_sec) + now.tv_nsec;
}

__attribute__((noinline)) static void burn_a_millisecond(void)
{
    for (int64_t end = thread_time() + CO_MS(1); thread_time() < end;)
        for (volatile int i = 0; i < 5000; i++)
            continue;
}

static void *burn(void *ms)
{
    for (int i = 0; i < AS_NUMBER(ms); i++) {
        burn_a_millisecond();
        co_gosched();
    }
    return NULL;
}

static void *burn_and_look(void *unused)
{
    burn_a_millisecond();
    CHECK(co_task_cpu_time(co_self()) >= CO_MS(1));
    return unused;
}

static void *nap(void *unused)
{
    co_sleep(CO_MS(10));
    return unused;
}

static int64_t time_at_end(co_task *task)
{
    join(co_task_retain(task));
    int64_t used = co_task_cpu_time(task);
    co_detach(task);
    return used;
}

TEST_IN_TASKS(cpu_time, goes_to_the_task_that_used_it)
{
    co_cpu_time_enable(true);
    co_task *heavy = spawn(burn, AS_POINTER(20));
    co_task *light = spawn(burn, AS_POINTER(4));
    co_task *sleeper = spawn(nap, NULL);
    int64_t most = time_at_end(heavy);
    int64_t less = time_at_end(light);
    CHECK(most >= CO_MS(20) && less >= CO_MS(4) && less < most && time_at_end(sleeper) < most / 2);
    join(spawn(burn_and_look, NULL));
    co_cpu_time_enable(false);
    CHECK(!time_at_end(spawn(burn, AS_POINTER(1))) && !co_task_cpu_time(NULL));
}

/* The samples in lines that start with `label` and hold `frames`. */
static long samples(const char *label, const char *frames)
{
    FILE *file = fopen(path, "r");
    CHECK(file);
    long sum = 0;
    for (char line[8192]; fgets(line, sizeof line, file);) {
        char *end;
        long count = strtol(strrchr(line, ' '), &end, 10);
        CHECK(count > 0 && *end == '\n');
        if (!strncmp(line, label, strlen(label)) && (!BACKTRACES || strstr(line, frames)))
            sum += count;
    }
    CHECK(!fclose(file));
    return sum;
}

static void burn_as(const char *name, bool shared_stack, int ms)
{
    join(spawn_with(&(co_attr){.name = name, .shared_stack = shared_stack}, burn, AS_POINTER(ms)));
}

Test(profile, labels_stacks_with_the_names_of_tasks)
{
    start_runtime(2, CO_NO_SPARES);
    CHECK(!co_profile_start(path, 1000) && co_profile_start(path, 0) == -EALREADY);
    burn_as("heavy", false, 300);
    burn_as("a;b\n 1", true, 100);
    burn_as(NULL, false, 60);
    join(spawn_with(&(co_attr){.name = "sleeper"}, nap, NULL));
    CHECK(!co_profile_stop() && co_profile_stop() == -ESRCH);
    long heavy = samples("heavy;", ";burn;burn_a_millisecond");
    long light = samples("a,b\\x0a 1;", ";burn;burn_a_millisecond");
    CHECK(heavy > 200 && heavy < 400 && light > 50 && light < 150);
    CHECK(samples("[unnamed];", "") > 0 && samples("sleeper;", "") < 20);
    CHECK(!raise(SIGPROF) && !co_profile_start(path, 0) && !co_profile_stop());
    stop_runtime();
}

static void block_signals(void)
{
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_BLOCK, &all, NULL);
}

static void *burn_with_signals_blocked(void *ms)
{
    block_signals();
    return burn(ms);
}

Test(profile, counts_tasks_that_have_their_own_mask_or_identity)
{
    CHECK_EQUAL(co_start(&(co_config){.workers = 2, .thread_identity = CO_IDENTITY_TASK}), 0);
    CHECK_EQUAL(co_profile_start(path, 1000), 0);
    join(spawn_with(&(co_attr){.name = "masked"}, burn_with_signals_blocked, AS_POINTER(150)));
    join(spawn_with(&(co_attr){.name = "own", .own_identity = true}, burn, AS_POINTER(150)));
    CHECK_EQUAL(co_profile_stop(), 0);
    CHECK(samples("masked;", "") > 50 && samples("own;", ";burn_a_millisecond") > 50);
    stop_runtime();
}

static void profile_until_exit(void)
{
    block_signals();
    setenv("COGO_PROFILE", path, 1);
    setenv("COGO_PROFILE_RATE", " 500 ", 1);
    setenv("COGO_CPU_TIME", "Yes", 1);
    CHECK(time_at_end(spawn_with(&(co_attr){.name = "job"}, burn, AS_POINTER(100))) >= CO_MS(100));
    exit(0);
}

Test(profile, the_environment_asks_for_one_even_if_signals_are_blocked)
{
    run_in_child(profile_until_exit, 0);
    CHECK(samples("job;", "burn") > 20);
}

static void start_with_a_bad_path(void)
{
    setenv("COGO_PROFILE", "/dev/null/profile", 1);
    CHECK_EQUAL(co_start(NULL), -EINVAL);
}

static void start_with_signals_blocked(void)
{
    block_signals();
    CHECK_EQUAL(co_profile_start(path, 0), -EBUSY);
}

static void ignore(int signal)
{
    (void)signal;
}

Test(profile, says_why_it_cannot_start)
{
    CHECK(strstr(run_in_child(start_with_a_bad_path, 0), "COGO_PROFILE="));
    run_in_child(start_with_signals_blocked, 0);
    CHECK(co_profile_start(NULL, 0) == -EINVAL && co_profile_start(path, 1001) == -EINVAL);
    CHECK_EQUAL(co_profile_start("/dev/null/profile", 0), -ENOTDIR);
    CHECK(signal(SIGPROF, ignore) == SIG_DFL && co_profile_start(path, 0) == -EBUSY);
    stop_runtime();
}

static void find_no_profile(void)
{
    CHECK_EQUAL(co_profile_stop(), -ESRCH);
    burn_as("child", false, 20);
    exit(0);
}

Test(profile, stays_with_the_parent_of_a_fork_and_ends_with_the_runtime)
{
    CHECK_EQUAL(co_profile_start(path, 1000), 0);
    run_in_child(find_no_profile, 0);
    burn_as("parent", false, 60);
    stop_runtime();
    CHECK(samples("parent;", "") > 0 && !samples("child;", ""));
}
