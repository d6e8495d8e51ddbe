#include "hooks/signal_fd.h"

#include "base/memory.h"
#include "base/thread.h"
#include "hooks/handlers.h"
#include "io/lifetime.h"

#include <fcntl.h>
#include <sys/eventfd.h>
#include <sys/signalfd.h>

static struct thread_lock lock; /* guards the list, its records and the opening of the bell */
static struct signal_fd *first;

/* What the bell's descriptor, and any that has vanished, have for an owner. */
static const char anybody, nobody;

static long copy_bell(void)
{
    static uint8_t epoch;
    struct internal_fd *bell = &cogo_handler_runs.bell;
    if (epoch != cogo_fork_epoch)
        *bell = (struct internal_fd){0};
    epoch = cogo_fork_epoch;
    int error = internal_fd_glance(bell)
                    ? 0
                    : cogo_internal_fd_open(bell, sys(SYS_eventfd2, 0, EFD_CLOEXEC), NULL);
    if (error)
        return error;
    struct held_number held = internal_fd_hold(bell);
    long fd = sys(SYS_fcntl, held.fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    internal_fd_release(bell, held);
    return fd;
}

static struct signal_fd *find(const void *owner, uint64_t set)
{
    struct signal_fd *each = first;
    while (each && (each->owner != owner || each->set != set || watch_is_closed(&each->file)))
        each = each->next;
    return each;
}

static int create(const void *owner, uint64_t set, struct signal_fd **created)
{
    int fd = cogo_move_off_stdio(
        owner == &anybody ? copy_bell() : sys(SYS_signalfd4, -1, &set, sizeof set, SFD_CLOEXEC));
    if (fd < 0)
        return fd;
    cogo_descriptor_created(fd, KIND_UNKNOWN);
    struct signal_fd *it = cogo_alloc(sizeof *it);
    int error = it ? watch_open(&it->file, fd, EPOLLIN) : -ENOMEM;
    if (error) {
        cogo_descriptor_close(fd);
        cogo_free(it);
        return error;
    }
    *it = (struct signal_fd){it->file, owner, set, .next = first};
    *created = first = it;
    return 0;
}

static int share(const void *owner, uint64_t set, struct signal_fd **shared)
{
    switching_disable();
    thread_lock(&lock);
    int error = (*shared = find(owner, set)) ? 0 : create(owner, set, shared);
    if (!error)
        (*shared)->users++;
    thread_unlock(&lock);
    switching_enable();
    return error;
}

int cogo_signal_fd_open(const co_task *self, uint64_t set, struct signal_fd **shared)
{
    return share(on_executor() ? (const void *)current_executor() : self, set, shared);
}

int cogo_signal_fd_open_bell(struct signal_fd **shared)
{
    return share(&anybody, 0, shared);
}

void cogo_signal_fd_release(struct signal_fd *shared, bool vanished)
{
    thread_lock(&lock);
    if (vanished)
        shared->owner = &nobody;
    bool is_last = !--shared->users;
    struct signal_fd **link = &first;
    while (is_last && *link && *link != shared)
        link = &(*link)->next;
    /* It is not in the list if a handler has forked during the wait, and this is the child. */
    if (is_last && *link)
        *link = shared->next;
    thread_unlock(&lock);
    if (!is_last)
        return;
    if (shared->owner != &nobody && !watch_is_closed(&shared->file))
        cogo_descriptor_close(shared->file.entry->fd);
    cogo_free(shared);
}

static void forget(void)
{
    lock = (struct thread_lock){0};
    first = NULL;
    store_relaxed(&cogo_handler_runs.suspenders, 0);
}

__attribute__((constructor)) static void watch_for_forks(void)
{
    pthread_atfork(NULL, NULL, forget);
}
