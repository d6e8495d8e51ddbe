#include "hooks/pthread/patience.h"

#include "base/sys.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <link.h>
#include <stdio.h>
#include <string.h>

enum { SLICES_BEFORE_ASKING = 2, SLICES_FOR_UNKNOWN_HOLDER = 20, MOST_SLICES = 100 };

bool cogo_program_has_allocator;

__attribute__((constructor)) static void find_allocator(void)
{
    Dl_info info;
    struct link_map *object;
    const ElfW(Sym) * symbol;
    void *function = dlsym(RTLD_DEFAULT, "malloc");
    /* A program that only takes its address has a stub there, under an undefined symbol. */
    cogo_program_has_allocator =
        !sanitizer_active() && dladdr1(function, &info, (void **)&object, RTLD_DL_LINKMAP) &&
        !object->l_name[0] && dladdr1(function, &info, (void **)&symbol, RTLD_DL_SYMENT) &&
        symbol && symbol->st_shndx != SHN_UNDEF;
}

/* If the kernel does not say, it is taken to be. */
static bool is_asleep(pid_t thread)
{
    char text[64];
    snprintf(text, sizeof text, "/proc/self/task/%d/stat", thread);
    long fd = sys(SYS_openat, AT_FDCWD, text, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return true;
    long length = sys(SYS_read, fd, text, sizeof text - 1);
    sys(SYS_close, fd);
    text[length > 0 ? length : 0] = '\0';
    const char *name_end = strrchr(text, ')');
    return !name_end || !strncmp(name_end, ") S", strlen(") S"));
}

bool cogo_patience_ends(struct patience *patience, const pid_t *held_by)
{
    if (++patience->slices < SLICES_BEFORE_ASKING)
        return false;
    pid_t holder = held_by ? __atomic_load_n(held_by, __ATOMIC_RELAXED) : 0;
    /* While the kernel was asked, the thread may have unlocked, and be asleep in line with us. */
    bool sleeps =
        !holder || (is_asleep(holder) && __atomic_load_n(held_by, __ATOMIC_RELAXED) == holder);
    patience->sleeps = sleeps ? patience->sleeps + 1 : 0;
    /* An allocator's holder sleeps when it waits for another of its locks. */
    if (cogo_program_has_allocator)
        return patience->sleeps >= MOST_SLICES;
    /* No holder is known in the moment between two of them either. */
    return patience->sleeps >= (holder ? 1 : SLICES_FOR_UNKNOWN_HOLDER) ||
           patience->slices >= MOST_SLICES;
}
