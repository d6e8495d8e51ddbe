/* A stream reaches its descriptor through a table of functions, and libc accepts only tables of its
 * own. So we change two entries in those: wherever one holds _IO_file_read or _IO_file_write, which
 * libc exports, it gets a function that can park. The tables are found by those addresses, in the
 * part of libc that is read-only after relocation. */
#include "hooks/stdio/stream.h"

#include "base/futex.h"
#include "base/log.h"
#include "base/sys.h"
#include "hooks/pthread/cancel_state.h"
#include "hooks/pthread/holder.h"
#include "hooks/remainder.h"

#include <dlfcn.h>
#include <link.h>
#include <sys/mman.h>
#include <unistd.h>

typedef ssize_t stream_function(FILE *stream, void *buffer, ssize_t size);

static stream_function *libc_read, *libc_write;
static void *libc_file_table;

/* The bit of `_flags2` that fopen sets for a "c" in its mode. */
enum { NO_CANCELLATION_POINTS = 2 };

static bool may_cancel_in(const FILE *stream)
{
    return !(stream->_flags2 & NO_CANCELLATION_POINTS);
}

/* libc disables cancellation for its own ends where no hook sees that. */
static bool libc_allows_cancellation(void)
{
    int state;
    REAL(pthread_setcancelstate)(PTHREAD_CANCEL_DISABLE, &state);
    REAL(pthread_setcancelstate)(state, NULL);
    return state == PTHREAD_CANCEL_ENABLE;
}

/* On a thread, each read and write is a cancellation point, whether or not it waits. */
static void test_cancellation(const FILE *stream)
{
    const struct own_signals *own = current_own_signals();
    if (own && unlikely(cancellation_is_due(own, true)) && may_cancel_in(stream) && hooked_task() &&
        libc_allows_cancellation())
        cogo_test_cancellation(own->task, true);
}

/* NULL unless the call is to park. libc does well enough with a regular file. A call is tried even
 * if the task has been cancelled, so that it fails only where it would wait. */
static co_task *open_call(struct libc_call *call, FILE *stream, enum direction direction)
{
    co_task *self = stream == cogo_parking_stream ? hooked_task() : NULL;
    if (!self || cogo_call_open(call, fileno_unlocked(stream), direction))
        return NULL;
    enum descriptor_kind kind = call_kind(call);
    return kind == KIND_FILE || kind == KIND_UNKNOWN ? NULL : self;
}

/* A jump would leave the stream locked by an identity that the task gives up. So libc is left to
 * return first, and the task jumps at the end of the call. */
static long transfer(struct libc_call *call, const FILE *stream, void *buffer, ssize_t size)
{
    co_task *self = call->io.self;
    struct own_signals *suspended = may_cancel_in(stream) ? NULL : cancellation_suspend();
    long moved;
    do
        moved = cogo_call_transfer(call, &(struct iovec){buffer, (size_t)size}, 1, 0);
    while (moved < 0 && hook_is_diverted(self) && !jump_is_pending(self) &&
           cogo_hook_divert(self, true) && moved == -EINTR);
    cancellation_resume(suspended);
    return libc_result(moved);
}

static ssize_t read_stream(FILE *stream, void *buffer, ssize_t size)
{
    test_cancellation(stream);
    struct libc_call call;
    return open_call(&call, stream, READING) ? transfer(&call, stream, buffer, size)
                                             : libc_read(stream, buffer, size);
}

static ssize_t write_all(FILE *stream, char *buffer, ssize_t size)
{
    ssize_t written = 0;
    for (struct libc_call call; written < size;) {
        if (!open_call(&call, stream, WRITING))
            return written + libc_write(stream, buffer + written, size - written);
        long count = transfer(&call, stream, buffer + written, size - written);
        if (count < 0) {
            stream->_flags |= _IO_ERR_SEEN;
            break;
        }
        written += count;
    }
    return written;
}

/* Many tasks may share a stream for writing, so its holder is not made to yield. A write that fails
 * empties the buffer, and one task's cancellation must not lose the lines that others have printed.
 */
static ssize_t write_stream(FILE *stream, void *buffer, ssize_t size)
{
    test_cancellation(stream);
    co_task *self = stream == cogo_parking_stream ? hooked_task() : NULL;
    if (!self)
        return libc_write(stream, buffer, size);
    bool shielded = stream == stdout || stream == stderr;
    task_gains_thread_lock(self);
    if (shielded)
        co_shield_begin();
    ssize_t written = write_all(stream, buffer, size);
    if (shielded)
        co_shield_end();
    task_loses_thread_lock(self);
    return written;
}

static bool replace_entries(uintptr_t start, uintptr_t end)
{
    uintptr_t page = (uintptr_t)getpagesize();
    /* The dynamic linker leaves a last page that is only partly covered writable. */
    uintptr_t first = start & -page;
    size_t protected_size = (end & -page) - first;
    if (sys(SYS_mprotect, first, protected_size, PROT_READ | PROT_WRITE))
        return false;
    bool found = false;
    for (uintptr_t at = (start + sizeof at - 1) & -sizeof at; at + sizeof at <= end;
         at += sizeof at) {
        _Atomic(stream_function *) *entry = (void *)at;
        stream_function *function = load_relaxed(entry);
        if (function != libc_read && function != libc_write)
            continue;
        /* Release: a thread that calls through the entry finds libc_read and libc_write set. */
        atomic_store_explicit(entry, function == libc_read ? read_stream : write_stream,
                              memory_order_release);
        found = true;
    }
    sys(SYS_mprotect, first, protected_size, PROT_READ);
    return found;
}

static int divert_in_object(struct dl_phdr_info *object, size_t size, void *file_table)
{
    (void)size;
    for (int i = 0; i < object->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &object->dlpi_phdr[i];
        uintptr_t start = object->dlpi_addr + segment->p_vaddr;
        if (segment->p_type == PT_GNU_RELRO && (uintptr_t)file_table - start < segment->p_memsz)
            return replace_entries(start, start + segment->p_memsz);
    }
    return false;
}

/* dlsym forgets the error that dlerror has yet to report, and waits for any constructor that dlopen
 * is running. So only a stream call that comes before this one's turn looks for itself. */
__attribute__((constructor)) static void find_in_libc(void)
{
    static struct thread_lock finding;
    static bool searched;
    thread_lock(&finding);
    if (!searched) {
        int saved = errno;
        libc_read = (stream_function *)dlsym(RTLD_NEXT, "_IO_file_read");
        libc_write = (stream_function *)dlsym(RTLD_NEXT, "_IO_file_write");
        libc_file_table = dlsym(RTLD_NEXT, "_IO_file_jumps");
        dlerror();
        errno = saved;
    }
    searched = true;
    thread_unlock(&finding);
}

static COLD void divert(void)
{
    int saved = errno;
    switching_disable();
    find_in_libc();
    if (!libc_read || !libc_write || !dl_iterate_phdr(divert_in_object, libc_file_table)) {
        struct log_buffer line;
        cogo_log_begin(&line);
        cogo_log_add(&line, "this libc's streams cannot be hooked, so stdio blocks its worker");
        cogo_log_print(&line);
    }
    switching_enable();
    errno = saved;
}

void cogo_divert_streams(void)
{
    static _Atomic bool done;
    static struct thread_lock diverting;
    /* Acquire and release: the caller's own call is to find the new entries. */
    if (likely(atomic_load_explicit(&done, memory_order_acquire)))
        return;
    thread_lock(&diverting);
    if (!load_relaxed(&done))
        divert();
    atomic_store_explicit(&done, true, memory_order_release);
    thread_unlock(&diverting);
}
