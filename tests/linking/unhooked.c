/* Uses cogo where the hooks cannot take effect. The co_* calls must work all the same. */
#include "check.h"

#include <cogo.h>

#include <unistd.h>

static int ends[2];

static void *send_x(void *unused)
{
    CHECK(co_sleep(CO_MS(5)) == 0 && write(ends[1], "x", 1) == 1);
    return unused;
}

static void *expect_x(void *unused)
{
    char byte;
    CHECK(co_go(send_x, NULL) == 0 && co_read(ends[0], &byte, 1, CO_FOREVER) == 1);
    return unused;
}

int use_cogo(void);

/* Prints whether the hooks are available. */
int use_cogo(void)
{
    for (int round = 0; round < 2; round++) {
        co_task *task;
        CHECK(pipe(ends) == 0 && co_spawn(&task, NULL, expect_x, NULL) == 0);
        CHECK(co_join(task, NULL, CO_FOREVER) == 0 && co_stop(CO_FOREVER) == 0);
        CHECK(close(ends[0]) == 0 && close(ends[1]) == 0);
    }
    printf("%s\n", co_hooks_available() ? "hooked" : "unhooked");
    return 0;
}
