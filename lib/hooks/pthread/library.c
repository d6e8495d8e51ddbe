#include "hooks/pthread/library.h"

#include "arch/compiler.h"

#include <link.h>
#include <string.h>

struct search {
    uintptr_t address;
    const char *name;
};

static int holds_address(struct dl_phdr_info *object, size_t size, void *arg)
{
    (void)size;
    const struct search *search = arg;
    for (int i = 0; i < object->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &object->dlpi_phdr[i];
        if (segment->p_type == PT_LOAD &&
            search->address - object->dlpi_addr - segment->p_vaddr < segment->p_memsz)
            return strncmp(basename(object->dlpi_name), search->name, strlen(search->name)) ? -1
                                                                                            : 1;
    }
    return 0;
}

bool cogo_is_in_library(const void *address, const char *name)
{
    return dl_iterate_phdr(holds_address, &(struct search){(uintptr_t)address, name}) > 0;
}
