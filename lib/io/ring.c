#include "io/ring.h"

#include "arch/compiler.h"
#include "base/environment.h"
#include "base/sandbox.h"
#include "base/sys.h"

#include <linux/io_uring.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

/* Newer than the oldest kernel headers that cogo builds with. */
enum {
    SETUP_NO_MMAP = 1 << 14,
    SETUP_REGISTERED_FD_ONLY = 1 << 15,
    SETUP_NO_SQARRAY = 1 << 16,
    ENTER_REGISTERED_RING = 1 << 4,
    ACCEPT_DONTWAIT = 1 << 1,
};

/* The first of three pages. The second holds the one request, and the third the queues, which the
 * kernel touches only during our calls. */
struct accept_ring {
    int index;  /* among the thread's rings, or negative if the kernel has refused */
    long owner; /* the thread's id */
    struct io_uring_sqe *request;
    char *queues;
    struct io_uring_params layout;
};

enum { PAGES = 3 };

/* COGO_IO_URING decides each of these. Without it rings are used outside sandboxes. */
static _Atomic bool wanted = true, wanted_in_sandbox;

bool cogo_ring_settings(void)
{
    bool outside = true;
    bool inside = false;
    if (!cogo_environment_flag("COGO_IO_URING", &outside) ||
        !cogo_environment_flag("COGO_IO_URING", &inside))
        return false;
    store_relaxed(&wanted, outside);
    store_relaxed(&wanted_in_sandbox, inside);
    return true;
}

static unsigned *field(const struct accept_ring *ring, unsigned offset)
{
    return (unsigned *)(ring->queues + offset);
}

static int submit(struct accept_ring *ring, int listener, struct sockaddr *peer, socklen_t *size,
                  int flags)
{
    *ring->request = (struct io_uring_sqe){.opcode = IORING_OP_ACCEPT,
                                           .ioprio = ACCEPT_DONTWAIT,
                                           .fd = listener,
                                           .addr = (uintptr_t)peer,
                                           .addr2 = (uintptr_t)size,
                                           .accept_flags = (unsigned)flags};
    ++*field(ring, ring->layout.sq_off.tail);
    if (sys(SYS_io_uring_enter, ring->index, 1, 1,
            IORING_ENTER_GETEVENTS | ENTER_REGISTERED_RING) != 1) {
        ring->index = -1;
        return -ENOSYS;
    }
    const struct io_uring_cqe *results = (void *)field(ring, ring->layout.cq_off.cqes);
    return results[(*field(ring, ring->layout.cq_off.head))++ % ring->layout.cq_entries].res;
}

/* The address is the last field of either kind of offsets, under a name that headers differ on. */
static void give_memory(void *offsets, size_t size, const void *memory)
{
    uint64_t address = (uintptr_t)memory;
    memcpy((char *)offsets + size - sizeof address, &address, sizeof address);
}

static struct accept_ring *open_ring(void)
{
    size_t page = (size_t)getpagesize();
    long memory = sys(SYS_mmap, NULL, PAGES * page, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory < 0)
        return NULL;
    struct accept_ring *ring = (void *)memory;
    ring->owner = sys(SYS_gettid);
    ring->request = (void *)((char *)ring + page);
    ring->queues = (char *)ring + 2 * page;
    ring->layout.flags = SETUP_NO_MMAP | SETUP_REGISTERED_FD_ONLY | SETUP_NO_SQARRAY;
    give_memory(&ring->layout.sq_off, sizeof ring->layout.sq_off, ring->request);
    give_memory(&ring->layout.cq_off, sizeof ring->layout.cq_off, ring->queues);
    ring->index = (int)sys(SYS_io_uring_setup, 1, &ring->layout);
    /* A kernel that does not know the flag refuses it before it looks at the descriptor. */
    if (ring->index >= 0 && submit(ring, -1, NULL, NULL, 0) != -EBADF)
        ring->index = -1;
    return ring;
}

int cogo_ring_accept(struct accept_ring **ring, int listener, struct sockaddr *peer,
                     socklen_t *size, int flags)
{
    if (!load_relaxed(&wanted) || (*ring && (*ring)->index < 0) ||
        (!load_relaxed(&wanted_in_sandbox) && is_sandboxed()))
        return -ENOSYS;
    if (!*ring)
        *ring = open_ring();
    if (!*ring || (*ring)->index < 0 || (*ring)->owner != sys(SYS_gettid))
        return -ENOSYS;
    return submit(*ring, listener, peer, size, flags);
}

void cogo_ring_free(struct accept_ring *ring)
{
    if (ring)
        sys(SYS_munmap, ring, PAGES * getpagesize());
}
