#include "hooks/offload.h"

#include "base/memory.h"
#include "base/sys.h"
#include "io/retry.h"
#include "offload/pool.h"

#include <string.h>

struct offloaded {
    struct pool_job job;
    long (*fn)(void *request);
    long result;
    _Alignas(max_align_t) char request[];
};

static void run(struct pool_job *job)
{
    struct offloaded *call = container_of(job, struct offloaded, job);
    call->result = call->fn(call->request);
}

long cogo_offload(co_task *self, long (*fn)(void *request), void *request, size_t size,
                  bool independent)
{
    struct offloaded *call = cogo_alloc(sizeof *call + size);
    if (!call)
        return fn(request);
    *call = (struct offloaded){.job = {.run = run, .independent = independent}, .fn = fn};
    memcpy(call->request, request, size);
    if (cogo_pool_run(self, &call->job, NEVER))
        run(&call->job);
    memcpy(request, call->request, size);
    long result = call->result;
    cogo_free(call);
    return result;
}

struct disk_call {
    struct watch watch;
    long number, a, b, c;
};

/* It moves no data, so a close need not wait for it. */
static long make_disk_call(void *request)
{
    const struct disk_call *call = request;
    if (watch_is_closed(&call->watch))
        return -EBADF;
    return sys(call->number, call->watch.entry->fd, call->a, call->b, call->c);
}

long cogo_offload_disk_call(co_task *self, long number, int fd, long a, long b, long c)
{
    struct io_call io;
    int error = cogo_io_begin(&io, fd, WRITING, CO_FOREVER);
    if (error)
        return error;
    struct disk_call call = {io.watch, number, a, b, c};
    return cogo_offload(self, make_disk_call, &call, sizeof call, true);
}
