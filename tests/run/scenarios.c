/* threaded threads|tasks [PREFIX]: runs the scenarios whose names begin so, and lists the failures.
 * threaded threads|tasks --only NAME: runs one in this process. */
#include "scenarios.h"

#include <dirent.h>
#include <dlfcn.h>
#include <spawn.h>

enum { MOST_SCENARIOS = 64, LONGEST_RUN = 20 };

static struct {
    const char *name;
    void (*run)(void);
} scenarios[MOST_SCENARIOS];

static int scenario_count;
bool expects_tasks;

void add_scenario(const char *name, void (*run)(void))
{
    CHECK(scenario_count < MOST_SCENARIOS);
    scenarios[scenario_count].name = name;
    scenarios[scenario_count++].run = run;
}

bool is_task(void)
{
    void *(*co_self)(void) = (void *(*)(void))dlsym(RTLD_DEFAULT, "co_self");
    return co_self && co_self();
}

int kernel_threads(void)
{
    DIR *folder = opendir("/proc/self/task");
    CHECK(folder);
    int count = -2;
    while (readdir(folder))
        count++;
    closedir(folder);
    return count;
}

pthread_t start(void *(*function)(void *), void *argument)
{
    pthread_t thread;
    CHECK_EQUAL(pthread_create(&thread, NULL, function, argument), 0);
    return thread;
}

intptr_t finish(pthread_t thread)
{
    void *result;
    CHECK_EQUAL(pthread_join(thread, &result), 0);
    return AS_NUMBER(result);
}

int await_child(pid_t child)
{
    int status;
    CHECK_EQUAL(waitpid(child, &status, 0), child);
    return status;
}

void handle(int number, void (*handler)(int), int flags)
{
    CHECK(!sigaction(number, &(struct sigaction){.sa_handler = handler, .sa_flags = flags}, NULL));
}

void change_mask(int how, int number)
{
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, number);
    CHECK(!pthread_sigmask(how, &set, NULL));
}

bool is_blocked(int number)
{
    sigset_t set;
    CHECK(!pthread_sigmask(SIG_BLOCK, NULL, &set));
    return sigismember(&set, number);
}

void await_flag(const _Atomic int *flag)
{
    while (!*flag)
        usleep(200);
}

static bool passes(char *program, char *mode, const char *name)
{
    pid_t child;
    char *arguments[] = {program, mode, "--only", (char *)name, NULL};
    CHECK(!posix_spawn(&child, program, NULL, NULL, arguments, environ));
    alarm(LONGEST_RUN);
    int status = 0;
    bool hangs = waitpid(child, &status, 0) < 0;
    if (hangs) {
        kill(child, SIGKILL);
        status = await_child(child);
    }
    if (status)
        printf("%s %s (status %#x)\n", name, hangs ? "hangs" : "failed", status);
    return !status;
}

static void ignore(int number)
{
    (void)number;
}

int main(int count, char **arguments)
{
    CHECK(count > 1);
    expects_tasks = !strcmp(arguments[1], "tasks");
    CHECK_EQUAL(is_task(), expects_tasks);
    if (count < 4)
        handle(SIGALRM, ignore, 0);
    const char *prefix = count == 3 ? arguments[2] : "";
    int ran = 0, failed = 0;
    for (int i = 0; i < scenario_count; i++) {
        if (count > 3 && !strcmp(scenarios[i].name, arguments[3])) {
            scenarios[i].run();
            return EXIT_SUCCESS;
        }
        if (count > 3 || strncmp(scenarios[i].name, prefix, strlen(prefix)))
            continue;
        ran++;
        failed += !passes(arguments[0], arguments[1], scenarios[i].name);
    }
    printf("%d passed, %d failed\n", ran - failed, failed);
    return failed || !ran;
}
