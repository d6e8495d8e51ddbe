/* Children, descriptors, credentials and the ways in which a process ends. */
#include "scenarios.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>

static __thread int mine;

static void *give_back(void *value)
{
    CHECK_EQUAL(is_task(), expects_tasks);
    return value;
}

static void exit_with_five(void *unused)
{
    (void)unused;
    _exit(5);
}

static void *fork_twice(void *depth)
{
    pthread_t self = pthread_self();
    mine++;
    int before = mine;
    change_mask(SIG_BLOCK, SIGUSR2);
    pthread_cleanup_push(exit_with_five, NULL);
    pid_t child = fork();
    if (!child) {
        CHECK(is_task() == expects_tasks && pthread_equal(self, pthread_self()));
        CHECK(mine == before && gettid() == getpid());
        CHECK(!usleep(100) && is_blocked(SIGUSR2) && !is_blocked(SIGUSR1));
        CHECK_EQUAL(finish(start(give_back, AS_POINTER(4))), 4);
        if (!depth)
            fork_twice(AS_POINTER(1));
        pthread_exit(NULL);
    }
    CHECK_EQUAL(await_child(child), W_EXITCODE(5, 0));
    pthread_cleanup_pop(false);
    return NULL;
}

static void *fork_and_return(void *unused)
{
    pid_t child = fork();
    CHECK(!child || !await_child(child));
    return unused;
}

SCENARIO(process_forks_go_on)
{
    finish(start(fork_twice, NULL));
    finish(start(fork_and_return, NULL));
    fork_twice(NULL);
}

SCENARIO(process_becomes_a_daemon)
{
    int ends[2];
    char answer = 0;
    CHECK(!pipe(ends));
    pid_t child = fork();
    if (!child) {
        pthread_t self = pthread_self();
        CHECK(!daemon(1, 1) && is_task() == expects_tasks && pthread_equal(self, pthread_self()));
        _exit(write(ends[1], "y", (size_t)finish(start(give_back, AS_POINTER(1)))) != 1);
    }
    close(ends[1]);
    CHECK(!await_child(child) && read(ends[0], &answer, 1) == 1);
}

static void *execute(void *unused)
{
    change_mask(SIG_BLOCK, SIGUSR2);
    usleep(100);
    execl("/usr/bin/env", "env", "-i", "/bin/grep", "-q", "^SigBlk:.0*800$", "/proc/self/status",
          NULL);
    return unused;
}

SCENARIO(process_passes_its_mask_on)
{
    pid_t child = fork();
    if (!child)
        _exit(finish(start(execute, NULL)) + 1);
    CHECK_EQUAL(await_child(child), 0);
    CHECK_EQUAL(system("exit 3"), W_EXITCODE(3, 0));
    CHECK_EQUAL(system("kill -TERM $$"), SIGTERM);
}

SCENARIO(process_has_its_low_descriptors)
{
    closefrom(3);
    CHECK(!usleep(100) && !finish(start(give_back, NULL)));
    for (int fd = 3; fd < 256; fd++)
        CHECK(fcntl(fd, F_GETFD) < 0 && dup(0) == fd);
}

static void *end_process(void *way)
{
    if (AS_NUMBER(way) < 0)
        exit((int)-AS_NUMBER(way));
    if (AS_NUMBER(way) == SIGSEGV)
        *(volatile int *)mmap(NULL, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) = 0;
    if (AS_NUMBER(way) == SIGABRT)
        abort();
    pause();
    return NULL;
}

SCENARIO(process_ends_in_its_own_way)
{
    struct sigaction action;
    CHECK(!sigaction(SIGSEGV, NULL, &action) && action.sa_handler == SIG_DFL);
    CHECK(!setrlimit(RLIMIT_CORE, &(struct rlimit){0}));
    const int ways[] = {-42, SIGSEGV, SIGABRT, SIGTERM, SIGUSR1};
    for (size_t i = 0; i < sizeof ways / sizeof *ways; i++) {
        pid_t child = fork();
        if (!child) {
            pthread_t thread = start(end_process, AS_POINTER(ways[i]));
            if (ways[i] == SIGUSR1)
                CHECK(!usleep(1000) && !pthread_kill(thread, SIGUSR1));
            _exit((int)finish(thread));
        }
        if (ways[i] == SIGTERM)
            CHECK(!usleep(20000) && !kill(child, SIGTERM));
        CHECK_EQUAL(await_child(child) & ~WCOREFLAG, ways[i] < 0 ? W_EXITCODE(42, 0) : ways[i]);
    }
}

static void *change_group(void *group)
{
    errno = EDOM;
    CHECK(!setgid((gid_t)AS_NUMBER(group)) && errno == EDOM);
    return NULL;
}

SCENARIO(process_changes_its_group)
{
    gid_t group = geteuid() ? getgid() : 1;
    change_group(AS_POINTER(getgid()));
    finish(start(change_group, AS_POINTER(group)));
    CHECK_EQUAL(getgid(), group);
}
