/* exit_under_load COUNT: that many children return from main, or call exit in a task, while their
 * workers spawn, sleep, do I/O and use the pool. Each must end with its own status. */
#include "check.h"

#include <cogo.h>

#include <stdatomic.h>
#include <sys/wait.h>
#include <unistd.h>

enum { STATUS = 42, KINDS = 4 };

static atomic_int steps;
static co_chan *chan;

static void *nothing(void *unused)
{
    return unused;
}

static void use_new_socket(void)
{
    int fds[2];
    char byte;
    CHECK_EQUAL(socketpair(AF_UNIX, SOCK_STREAM, 0, fds), 0);
    CHECK_EQUAL(co_read(fds[0], &byte, 1, co_after(CO_US(20))), -ETIMEDOUT);
    CHECK(write(fds[1], "x", 1) == 1 && read(fds[0], &byte, 1) == 1);
    CHECK(!close(fds[0]) && !close(fds[1]));
}

static void *load(void *index)
{
    for (intptr_t kind = AS_NUMBER(index) % KINDS;; steps++) {
        if (kind == 0)
            use_new_socket();
        else if (kind == 1)
            CHECK(!co_go(nothing, NULL) && !co_chan_send(chan, NULL, CO_FOREVER));
        else if (kind == 2)
            CHECK_EQUAL(co_chan_recv(chan, NULL, CO_FOREVER), 0);
        else
            CHECK_EQUAL(co_blocking_call(nothing, NULL, NULL), 0);
    }
    return NULL;
}

static void *leave(void *unused)
{
    (void)unused;
    exit(STATUS);
}

static int live_under_load(int round)
{
    alarm(60);
    CHECK_EQUAL(co_start(&(co_config){.workers = round % 5 ? 1 + round % 2 : 8}), 0);
    chan = co_chan_new(0, 0);
    for (int i = 0; i < 4 * KINDS; i++)
        CHECK_EQUAL(co_spawn(NULL, &(co_attr){.shared_stack = i % 3}, load, AS_POINTER(i)), 0);
    while (steps < round * 7 % 400)
        co_sleep(CO_US(20));
    if (round % 3)
        return STATUS;
    CHECK_EQUAL(co_spawn(NULL, &(co_attr){.shared_stack = round % 2}, leave, NULL), 0);
    return co_sleep(CO_SEC(3600));
}

int main(int argc, char **argv)
{
    CHECK_EQUAL(argc, 2);
    for (int round = (int)strtol(argv[1], NULL, 10); round > 0; round--) {
        pid_t child = fork();
        if (!child)
            return live_under_load(round);
        int status;
        CHECK_EQUAL(waitpid(child, &status, 0), child);
        CHECK_EQUAL(status, STATUS << 8);
    }
    return 0;
}
