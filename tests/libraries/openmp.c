/* OpenMP. Each task leads teams of its own, and waits in the middle of a parallel region. The
 * library keeps the team, and the setting of its size, in thread-local data. */
#include "harness.h"

#include <omp.h>

#include <unistd.h>

enum { TERMS = 10000, REGIONS = 5 };

void prepare(void)
{
}

void visit(int index)
{
    int size = 2 + index % 2;
    omp_set_num_threads(size);
    for (int region = 0; region < REGIONS; region++) {
        long sum = 0;
        int members = 0;
#pragma omp parallel reduction(+ : sum, members)
        {
            int number = omp_get_thread_num();
            if (number == 0 && region == 0)
                meet();
            usleep(100);
            members += omp_get_thread_num() == number && omp_get_num_threads() == size &&
                       omp_get_level() == 1;
#pragma omp for schedule(dynamic, 100)
            for (long term = 1; term <= TERMS; term++)
                sum += term * index;
        }
        expect(members == size, "keeping the team", NULL);
        expect(sum == (long)TERMS * (TERMS + 1) / 2 * index, "the sum", NULL);
    }
}
