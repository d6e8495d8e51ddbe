/* What an idle runtime leaves running, and the memory that it keeps. */
#include "support.h"

#include <dirent.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { TASKS = 2000 };

/* Of the runtime's threads. */
static long context_switches(void)
{
    long total = 0;
    DIR *threads = opendir("/proc/self/task");
    for (struct dirent *entry; (entry = readdir(threads));) {
        char text[300];
        (void)snprintf(text, sizeof text, "/proc/self/task/%s/status", entry->d_name);
        FILE *status = entry->d_name[0] == '.' ? NULL : fopen(text, "r");
        if (!status)
            continue;
        bool ours = fgets(text, sizeof text, status) && strstr(text, "cogo-");
        while (ours && fgets(text, sizeof text, status))
            if (strstr(text, "ctxt_switches:"))
                total += strtol(strchr(text, ':') + 1, NULL, 10);
        (void)fclose(status);
    }
    closedir(threads);
    return total;
}

static int fds[2];

static void *park(void *kind)
{
    char byte;
    if (AS_NUMBER(kind) % 2)
        return AS_POINTER(co_sleep(CO_SEC(3600)));
    return AS_POINTER(read(fds[0], &byte, 1));
}

Test(idle, makes_no_wake_ups_with_parked_tasks)
{
    start_runtime(2, 2);
    unix_pair(fds);
    for (int i = 0; i < TASKS; i++)
        co_detach(spawn_with(&(co_attr){.shared_stack = i % 3}, park, AS_POINTER(i)));
    /* The one-off checks after a wait begins come first. A periodic tick would never stop. */
    long seen = context_switches();
    for (int quiet_tenths = 0; quiet_tenths < 12;) {
        co_sleep(CO_MS(100));
        long now = context_switches();
        quiet_tenths = now == seen ? quiet_tenths + 1 : 0;
        seen = now;
    }
    cr_assert_gt(seen, 0);
    stop_runtime();
}

static co_waitgroup arrived, gate;
static char *pages[TASKS];

static void *touch_stack(void *index)
{
    volatile char frame[20000];
    frame[0] = 1;
    pages[AS_NUMBER(index)] = (char *)frame - (uintptr_t)frame % (uintptr_t)getpagesize();
    co_waitgroup_done(&arrived);
    if (AS_NUMBER(index) % 100 == 0)
        co_sleep(CO_SEC(3600));
    co_waitgroup_wait(&gate, CO_FOREVER);
    return AS_POINTER(frame[0]);
}

static int resident_stacks(void)
{
    int count = 0;
    for (int i = 0; i < TASKS; i++) {
        unsigned char resident;
        count += !mincore(pages[i], 1, &resident) && resident & 1;
    }
    return count;
}

static void *stay_busy(void *unused)
{
    while (!co_sleep(CO_MS(1)))
        continue;
    return unused;
}

static void check_memory_returns(bool busy)
{
    start_runtime(2, CO_NO_SPARES);
    co_waitgroup_add(&arrived, TASKS);
    co_waitgroup_add(&gate, 1);
    for (int i = 0; i < TASKS; i++)
        cr_assert_eq(co_go(touch_stack, AS_POINTER(i)), 0);
    if (busy)
        cr_assert_eq(co_go(stay_busy, NULL), 0);
    co_waitgroup_wait(&arrived, CO_FOREVER);
    cr_assert_eq(resident_stacks(), TASKS);
    co_waitgroup_done(&gate);
    while (resident_stacks() > TASKS / 20)
        co_sleep(CO_MS(20));
    cr_assert_geq(resident_stacks(), TASKS / 100, "the stacks of live tasks must stay");
    stop_runtime();
}

Test(idle, gives_the_stacks_of_a_burst_back)
{
    check_memory_returns(false);
}

Test(idle, so_does_a_busy_runtime)
{
    check_memory_returns(true);
}

#if !EMULATED /* qemu does not pass the advice on */
TEST_ON_ONE_WORKER(idle, stacks_are_never_huge_pages)
{
    char line[300];
    bool inside = false;
    FILE *maps = fopen("/proc/self/smaps", "r");
    uintptr_t here = (uintptr_t)__builtin_frame_address(0);
    while (fgets(line, sizeof line, maps) && !(inside && strstr(line, "VmFlags:"))) {
        unsigned long start;
        unsigned long end;
        if (sscanf(line, "%lx-%lx ", &start, &end) == 2)
            inside = start <= here && here < end;
    }
    (void)fclose(maps);
    CHECK(inside && strstr(line, " nh"));
}
#endif
