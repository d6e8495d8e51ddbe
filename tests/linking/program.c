/* program GUEST [SYMBOL]: hangs on one worker unless the hooks reach both this program and the
 * library that it loads. SYMBOL must be present, to show that the intended allocator is. */
#include "check.h"

#include <cogo.h>

#include <dlfcn.h>
#include <stdlib.h>
#include <unistd.h>

enum { TASKS = 32 };

static int (*guest_await)(int fd);
static int pipes[TASKS][2];

/* Passes a byte from its own pipe to the one before, whose task began to wait first. */
static void *relay(void *arg)
{
    intptr_t index = (intptr_t)arg;
    char *block = malloc((size_t)64 << index % 16);
    CHECK(block);
    char byte[8];
    volatile size_t size = 1;
    CHECK(index % 2 || guest_await(pipes[index][0]));
    CHECK(read(pipes[index][0], byte, size) == 1);
    CHECK(index == 0 || write(pipes[index - 1][1], byte, 1) == 1);
    free(block);
    return NULL;
}

static void *start_relay(void *unused)
{
    CHECK(usleep(20000) == 0 && write(pipes[TASKS - 1][1], "x", 1) == 1);
    return unused;
}

/* The hooks are plain libc this early, and need nothing set up. */
__attribute__((constructor(101))) static void before_main(void)
{
    for (int i = 0; i < TASKS; i++)
        CHECK(pipe(pipes[i]) == 0);
    CHECK(usleep(1) == 0);
}

int main(int argc, char **argv)
{
    CHECK(argc >= 2 && (argc < 3 || dlsym(RTLD_DEFAULT, argv[2])) && co_hooks_available());
    /* With --as-needed, newer linkers drop an allocator that only libraries use. */
    void *volatile block = malloc(1);
    free(block);
    CHECK(co_start(&(co_config){.workers = 1, .spares = CO_NO_SPARES}) == 0);
    void *guest = dlopen(argv[1], RTLD_NOW);
    CHECK(guest);
    guest_await = (int (*)(int))dlsym(guest, "guest_await");
    co_task *tasks[TASKS];
    for (intptr_t i = 0; i < TASKS; i++)
        CHECK(co_spawn(&tasks[i], NULL, relay, (void *)i) == 0);
    CHECK(co_go(start_relay, NULL) == 0);
    for (int i = 0; i < TASKS; i++)
        CHECK(co_join(tasks[i], NULL, co_after(CO_SEC(20))) == 0);
    return co_stop(CO_FOREVER);
}
