/* What glibc keeps for a thread from later versions on. `./dev ports glibcs` runs these there. */
#include "identities.h"

#include <pthread.h>
#include <string.h>
#include <sys/random.h>

enum { TASKS = 200, ROUNDS = 4 };

static pthread_barrier_t barrier;
static uint64_t drawn[TASKS];

static void *draw(void *index)
{
    pthread_barrier_wait(&barrier);
    CHECK_EQUAL(getrandom(&drawn[AS_NUMBER(index)], sizeof *drawn, 0), sizeof *drawn);
    return NULL;
}

/* The states of getrandom lie in the only mappings that the kernel may drop. */
static long kilobytes_of_states(void)
{
    FILE *mappings = fopen("/proc/self/smaps", "r");
    long total = 0;
    long size = 0;
    for (char line[512]; fgets(line, sizeof line, mappings);) {
        if (!strncmp(line, "Size:", strlen("Size:")))
            size = strtol(line + strlen("Size:"), NULL, 10);
        else if (!strncmp(line, "VmFlags:", strlen("VmFlags:")) && strstr(line, " dp"))
            total += size;
    }
    (void)fclose(mappings);
    return total;
}

Test(later_glibc, a_retired_identity_gives_back_its_state_for_getrandom,
     .disabled = !WITH_IDENTITIES)
{
    CHECK_EQUAL(pthread_barrier_init(&barrier, NULL, TASKS), 0);
    long after_first = 0;
    for (int round = 0; round < ROUNDS; round++) {
        start_with_identities(2);
        run_many(NULL, TASKS, draw);
        stop_runtime();
        for (int i = 1; i < TASKS; i++)
            CHECK(drawn[i] != drawn[i - 1]);
        after_first = round ? after_first : kilobytes_of_states();
    }
    if (!after_first)
        cr_skip_test("getrandom keeps no state before glibc 2.41 and Linux 6.11");
    cr_assert_lt(kilobytes_of_states(), 2 * after_first);
}
