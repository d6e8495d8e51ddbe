#include "hooks/allocator.h"

#include <dlfcn.h>
#include <link.h>
#include <stdlib.h>

THREAD_LOCAL bool cogo_probing_allocator;

struct code {
    uintptr_t start, size;
    bool is_program;
};

/* All set before main. */
static struct code allocator;
static const void *lock_sites[32];
static size_t lock_site_count;
/* Bounded, for an allocator that only ever tries. */
static int refusals_left = 5000;

static bool contains(const struct code *code, const void *address)
{
    return (uintptr_t)address - code->start < code->size;
}

static bool is_lock_site(const void *address)
{
    for (size_t i = 0; i < lock_site_count; i++)
        if (lock_sites[i] == address)
            return true;
    return false;
}

bool cogo_is_allocator_code(const void *address)
{
    return contains(&allocator, address) && (!allocator.is_program || is_lock_site(address));
}

bool cogo_may_be_allocator_code(const void *address)
{
    return contains(&allocator, address);
}

bool cogo_allocator_uses_mutexes(void)
{
    return lock_site_count != 0;
}

bool cogo_probe_refuses_try(void)
{
    return refusals_left-- > 0;
}

void cogo_probe_note_lock(const void *caller)
{
    if (!is_lock_site(caller) && lock_site_count < ARRAY_LENGTH(lock_sites))
        lock_sites[lock_site_count++] = caller;
}

/* The program's malloc is called by its address, which keeps the compiler from leaving calls out.
 */
static void probe(void *(*allocate)(size_t size), void (*release)(void *block))
{
    cogo_probing_allocator = true;
    for (size_t size = 16; size <= 1 << 20; size *= 16) {
        void *blocks[8];
        for (size_t i = 0; i < ARRAY_LENGTH(blocks); i++)
            blocks[i] = allocate(size);
        for (size_t i = 0; i < ARRAY_LENGTH(blocks); i++)
            release(blocks[i]);
    }
    cogo_probing_allocator = false;
}

static int find_segment(struct dl_phdr_info *object, size_t size, void *function)
{
    (void)size;
    for (int i = 0; i < object->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &object->dlpi_phdr[i];
        struct code code = {object->dlpi_addr + segment->p_vaddr, segment->p_memsz,
                            !object->dlpi_name[0]};
        if (segment->p_type == PT_LOAD && contains(&code, function)) {
            allocator = code;
            return 1;
        }
    }
    return 0;
}

/* A program that only takes malloc's address has a stub for it, under an undefined symbol. */
static void *find_malloc(void)
{
    Dl_info info;
    const ElfW(Sym) * symbol;
    void *function = dlsym(RTLD_DEFAULT, "malloc");
    bool is_stub = dladdr1(function, &info, (void **)&symbol, RTLD_DL_SYMENT) && symbol &&
                   symbol->st_shndx == SHN_UNDEF;
    return is_stub ? dlsym(RTLD_NEXT, "malloc") : function;
}

__attribute__((constructor)) static void find_allocator(void)
{
    /* A sanitizer's calls are the program's, passed on. */
    extern char __interceptor_malloc[] __attribute__((weak, visibility("default")));
    if (__interceptor_malloc)
        return;
    int saved = errno;
    void *function = find_malloc();
    dl_iterate_phdr(find_segment, function);
    if (contains(&allocator, dlsym(RTLD_DEFAULT, "gnu_get_libc_version")))
        allocator.size = 0;
    else if (allocator.is_program)
        probe((void *(*)(size_t))function, free);
    errno = saved;
}
