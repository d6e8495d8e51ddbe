#include "hooks/offload.h"

#include "offload/offload.h"

long cogo_offload(co_task *self, long (*fn)(void *request), void *request, size_t size,
                  bool independent)
{
    struct job job = {independent ? JOB_DISK : JOB_WAIT, .run = fn, .request = request,
                      .size = size};
    return cogo_offload_run(self, &job);
}
