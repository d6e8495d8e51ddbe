#include "hooks/pthread/private_memory.h"

#include "arch/compiler.h"
#include "base/sys.h"

#include <fcntl.h>
#include <link.h>
#include <sys/auxv.h>

/* Bits of an entry of the kernel's page map. */
#define PAGE_IS_PRESENT (UINT64_C(1) << 63)
#define PAGE_IS_FILE_OR_SHARED (UINT64_C(1) << 61)

static bool is_anonymous(uintptr_t address)
{
    long fd = sys(SYS_openat, AT_FDCWD, "/proc/thread-self/pagemap", O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return false;
    uint64_t entry = 0;
    sys(SYS_pread64, fd, &entry, sizeof entry, address / getauxval(AT_PAGESZ) * sizeof entry);
    sys(SYS_close, fd);
    return (entry & (PAGE_IS_PRESENT | PAGE_IS_FILE_OR_SHARED)) == PAGE_IS_PRESENT;
}

static int has_static_data_at(struct dl_phdr_info *object, size_t size, void *address)
{
    (void)size;
    for (int i = 0; i < object->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &object->dlpi_phdr[i];
        if (segment->p_type == PT_LOAD && segment->p_flags & PF_W &&
            (uintptr_t)address - object->dlpi_addr - segment->p_vaddr < segment->p_memsz)
            return 1;
    }
    return 0;
}

/* Static data that has not been written yet is still a page of its file. */
bool cogo_memory_is_private(const void *address)
{
    return dl_iterate_phdr(has_static_data_at, (void *)address) || is_anonymous((uintptr_t)address);
}
