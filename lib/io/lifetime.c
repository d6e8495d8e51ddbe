#include "io/lifetime.h"

#include "base/sys.h"
#include "io/linger.h"
#include "io/reactor.h"
#include "io/sanitizer.h"

#include <cogo/io.h>

void cogo_descriptor_forget_file(struct descriptor *entry, struct task_list *claimed)
{
    store_relaxed(&entry->kind, KIND_UNKNOWN);
    store_relaxed(&entry->lacks_nowait[READING], false);
    store_relaxed(&entry->lacks_nowait[WRITING], false);
    store_relaxed(&entry->eventful, false);
    store_relaxed(&entry->drained_at, 0);
    store_relaxed(&entry->written, false);
    store_relaxed(&entry->broken_inode, 0);
    store_relaxed(&entry->consumed_events, 0);
    store_relaxed(&entry->cannot_be_polled, false);
    entry->needs_poll_thread = false;
    entry->strays = 0;
    entry->has_one_number = false;
    descriptor_forget_mode(entry);
    descriptor_claim_all(entry, claimed);
}

/* With a live duplicate a registration would outlast the close, and could never be removed. */
static void retire_file(struct descriptor *entry, enum descriptor_kind next)
{
    struct task_list claimed = {0};
    spin_lock(&entry->lock);
    cogo_reactor_unregister(entry);
    cogo_descriptor_forget_file(entry, &claimed);
    store_relaxed(&entry->kind, (uint8_t)next);
    entry->has_one_number = next == KIND_TCP;
    spin_unlock(&entry->lock);
    cogo_wait_wake_all(claimed);
}

void cogo_descriptor_begin_close(struct descriptor *entry)
{
    if (!entry)
        return;
    unsigned attempts = 0;
    for (;; cogo_backoff(&attempts)) {
        uint64_t use = load_relaxed(&entry->use) & ~USE_CLOSING;
        /* Acquire: pairs with the release that ended the last close. */
        if (atomic_compare_exchange_strong_explicit(&entry->use, &use,
                                                    use + USE_GENERATION + USE_CLOSING,
                                                    memory_order_acquire, memory_order_relaxed))
            break;
    }
    /* Acquire: pairs with descriptor_leave. */
    while (atomic_load_explicit(&entry->use, memory_order_acquire) % USE_CLOSING)
        cogo_backoff(&attempts);
    retire_file(entry, KIND_UNKNOWN);
}

void cogo_descriptor_end_close(struct descriptor *entry)
{
    chaos_point();
    /* Release: pairs with descriptor_begin_call. */
    if (entry)
        atomic_fetch_sub_explicit(&entry->use, USE_CLOSING, memory_order_release);
}

void cogo_descriptor_created(int fd, enum descriptor_kind kind)
{
    struct descriptor *entry = cogo_descriptor_find(fd);
    if (!entry && (kind == KIND_UNKNOWN || cogo_descriptor_get(fd, &entry)))
        return;
    atomic_fetch_add_explicit(&entry->use, USE_GENERATION, memory_order_relaxed);
    retire_file(entry, kind);
}

int cogo_descriptor_close(int fd)
{
    struct descriptor *entry = NULL;
    cogo_descriptor_get(fd, &entry);
    cogo_descriptor_begin_close(entry);
    if (sanitizer_active())
        cogo_io_note_closing(fd, true);
    int error = (int)sys(SYS_close, fd);
    cogo_descriptor_end_close(entry);
    return error == -EINTR ? 0 : error;
}

int co_close(int fd)
{
    co_task *self = switchable_task();
    int kept = self ? cogo_linger_keep(fd) : -1;
    int error = cogo_descriptor_close(fd);
    if (kept >= 0)
        cogo_linger_finish(self, kept);
    return error;
}
