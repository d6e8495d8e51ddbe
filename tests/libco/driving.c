#include "driving.h"

#include <sys/resource.h>
#include <sys/wait.h>
#include <time.h>

char story[256];

void tell(char step)
{
    CHECK(strlen(story) + 1 < sizeof story);
    story[strlen(story)] = step;
}

stCoRoutine_t *start_on(stShareStack_t *stacks, pfn_co_routine_t routine, void *arg)
{
    stCoRoutine_t *co;
    CHECK_EQUAL(co_create(&co, &(stCoRoutineAttr_t){.share_stack = stacks}, routine, arg), 0);
    /* Most tests never release their coroutines, which is no leak of the library's. */
    static stCoRoutine_t *volatile kept[256];
    static _Atomic unsigned count;
    kept[count++ % 256] = co;
    (void)kept;
    co_resume(co);
    return co;
}

stCoRoutine_t *start(pfn_co_routine_t routine, void *arg)
{
    return start_on(NULL, routine, arg);
}

int64_t now_ms(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

struct goal {
    size_t steps;
    int64_t end;
};

static int stop_at(void *arg)
{
    const struct goal *goal = arg;
    return strlen(story) >= goal->steps || now_ms() > goal->end ? -1 : 0;
}

void run_until(const char *wanted)
{
    co_eventloop(co_get_epoll_ct(), stop_at, &(struct goal){strlen(wanted), now_ms() + 20000});
    if (strcmp(story, wanted) != 0)
        fprintf(stderr, "got \"%s\", wanted \"%s\"\n", story, wanted);
    CHECK(!strcmp(story, wanted));
}

void run_for(int milliseconds)
{
    co_eventloop(co_get_epoll_ct(), stop_at, &(struct goal){SIZE_MAX, now_ms() + milliseconds});
}

int run_in_child(void (*fn)(void), char *output, size_t room)
{
    if (EMULATED)
        cr_skip_test("qemu 7 aborts when this child starts a thread");
    int ends[2];
    CHECK_EQUAL(pipe(ends), 0);
    pid_t child = fork();
    if (!child) {
        setrlimit(RLIMIT_CORE, &(struct rlimit){0});
        dup2(ends[1], STDERR_FILENO);
        fn();
        _exit(0);
    }
    close(ends[1]);
    size_t size = 0;
    for (ssize_t got; (got = read(ends[0], output + size, room - 1 - size)) > 0;)
        size += (size_t)got;
    output[size] = 0;
    close(ends[0]);
    int status;
    CHECK_EQUAL(waitpid(child, &status, 0), child);
    return status;
}
