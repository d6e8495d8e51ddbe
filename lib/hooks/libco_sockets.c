/* A note names the file that it is about, by the descriptor's generation and the fork epoch. So it
 * lapses by itself when the number is closed, and in a child of fork. The accesses to notes are
 * relaxed, as the program orders a socket's making before its use. */
#include "hooks/libco_sockets.h"

#include "base/memory.h"

#include <limits.h>

enum { NOTES_PER_PAGE = 1 << 16, FLAG_BITS = 8 };

_Atomic bool cogo_libco_sockets_exist, cogo_default_timeouts_are_off;

/* Each is mapped when it is first needed, and stays for the life of the process. */
static _Atomic(_Atomic uint64_t *) pages[INT_MAX / NOTES_PER_PAGE + 1];

static uint64_t file_of(struct descriptor *entry)
{
    return (uint64_t)descriptor_generation(entry) << 8 | cogo_fork_epoch;
}

/* NULL if its page has not been mapped. */
static _Atomic uint64_t *note_of(int fd)
{
    /* Acquire: pairs with the CAS in map_page. */
    _Atomic uint64_t *page =
        atomic_load_explicit(&pages[fd / NOTES_PER_PAGE], memory_order_acquire);
    return page ? &page[fd % NOTES_PER_PAGE] : NULL;
}

static void map_page(int fd)
{
    _Atomic uint64_t *none = NULL;
    _Atomic uint64_t *page = cogo_map_data(NOTES_PER_PAGE * sizeof *page);
    if (page && !atomic_compare_exchange_strong(&pages[fd / NOTES_PER_PAGE], &none, page))
        cogo_unmap((void *)page, NOTES_PER_PAGE * sizeof *page);
}

int cogo_socket_adopt(int fd)
{
    struct descriptor *entry;
    if (cogo_descriptor_get(fd, &entry))
        return fd;
    if (!note_of(fd))
        map_page(fd);
    _Atomic uint64_t *note = note_of(fd);
    if (!note)
        return fd;
    uint64_t flags = LIBCO_SOCKET;
    if (!load_relaxed(&cogo_default_timeouts_are_off))
        flags |= LIBCO_DEFAULT_TIMEOUT << READING | LIBCO_DEFAULT_TIMEOUT << WRITING;
    store_relaxed(note, file_of(entry) << FLAG_BITS | flags);
    if (!load_relaxed(&cogo_libco_sockets_exist))
        store_relaxed(&cogo_libco_sockets_exist, true);
    return fd;
}

void cogo_drop_default_timeout(struct descriptor *entry, enum direction direction)
{
    if (has_default_timeout(entry, direction))
        atomic_fetch_and_explicit(note_of(entry->fd),
                                  ~((uint64_t)LIBCO_DEFAULT_TIMEOUT << direction),
                                  memory_order_relaxed);
}

unsigned cogo_libco_socket_flags(struct descriptor *entry)
{
    _Atomic uint64_t *place = note_of(entry->fd);
    uint64_t note = place ? load_relaxed(place) : 0;
    return note >> FLAG_BITS == file_of(entry) ? (unsigned)(note % (1 << FLAG_BITS)) : 0;
}
