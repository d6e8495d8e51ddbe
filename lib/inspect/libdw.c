#include "inspect/libdw.h"

#include <stddef.h>

#ifdef COGO_LIBDW

#include "base/memory.h"
#include "base/sys.h"

#include <dlfcn.h>
#include <dwarf.h>
#include <elfutils/libdwfl.h>
#include <sys/mman.h>
#include <unistd.h>

/* clang-format off */
#define LIBDW_FUNCTIONS(each) \
    each(dwarf_attr_integrate) each(dwarf_child) each(dwarf_filesrc) each(dwarf_formstring) \
    each(dwarf_formudata) each(dwarf_getsrc_die) each(dwarf_getsrcfiles) each(dwarf_haspc) \
    each(dwarf_lineno) each(dwarf_linesrc) each(dwarf_siblingof) each(dwarf_tag) \
    each(dwfl_addrmodule) each(dwfl_attach_state) each(dwfl_begin) \
    each(dwfl_build_id_find_debuginfo) each(dwfl_end) each(dwfl_frame_pc) \
    each(dwfl_getthread_frames) each(dwfl_linux_proc_find_elf) each(dwfl_linux_proc_report) \
    each(dwfl_module_addrdie) each(dwfl_module_addrinfo) each(dwfl_module_nextcu) \
    each(dwfl_module_getdwarf) each(dwfl_module_getsymtab) \
    each(dwfl_report_end) each(dwfl_thread_state_register_pc) each(dwfl_thread_state_registers)
/* clang-format on */

#define DECLARE(name) __typeof__(name) *name; /* NOLINT(bugprone-macro-parentheses) */
#define RESOLVE(name) &&(info->name = (__typeof__(name) *)dlsym(library, #name))

enum { DEEPEST_NESTING = 32 };

struct debug_info {
    LIBDW_FUNCTIONS(DECLARE)
    Dwfl_Callbacks callbacks;
    Dwfl *dwfl;
    bool has_plenty; /* of memory, so that no call need look */
    /* During an unwind. */
    const struct registers *registers;
    struct unwind_client *client;
};

/* libdw exits or crashes if an allocation fails, so it is called only while there is room. */
#define ROOM_FOR_A_CALL ((size_t)32 << 20)
#define PLENTY ((size_t)4 << 30)

static bool has_room(size_t size)
{
    long memory = sys(SYS_mmap, NULL, size, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    return memory >= 0 && !sys(SYS_munmap, memory, size);
}

/* The module that holds the address, or NULL. Mapping its files uses room up, so that comes first.
 */
static Dwfl_Module *open_module(struct debug_info *info, uintptr_t address)
{
    Dwfl_Module *module = info ? info->dwfl_addrmodule(info->dwfl, address) : NULL;
    if (!module || info->has_plenty)
        return module;
    if (!has_room(ROOM_FOR_A_CALL))
        return NULL;
    Dwarf_Addr bias;
    info->dwfl_module_getsymtab(module);
    info->dwfl_module_getdwarf(module, &bias);
    return has_room(ROOM_FOR_A_CALL) ? module : NULL;
}

static bool may_unwind_from(struct debug_info *info, uintptr_t pc)
{
    return info->has_plenty || open_module(info, pc) || has_room(ROOM_FOR_A_CALL);
}

static pid_t no_more_threads(Dwfl *dwfl, void *info, void **thread)
{
    (void)dwfl, (void)info, (void)thread;
    return 0;
}

static bool any_thread(Dwfl *dwfl, pid_t id, void *info, void **thread)
{
    (void)dwfl, (void)id;
    *thread = info;
    return true;
}

static bool read_word(Dwfl *dwfl, Dwarf_Addr address, Dwarf_Word *result, void *arg)
{
    (void)dwfl;
    struct debug_info *info = arg;
    uintptr_t word = 0;
    bool readable = info->client->read(info->client, (uintptr_t)address, &word);
    *result = word;
    return readable;
}

static bool set_registers(Dwfl_Thread *thread, void *arg)
{
    struct debug_info *info = arg;
    for (int number = 0; number < 32; number++) {
        Dwarf_Word value = info->registers->values[number];
        if (info->registers->known >> number & 1)
            info->dwfl_thread_state_registers(thread, number, 1, &value);
    }
    info->dwfl_thread_state_register_pc(thread, info->registers->pc);
    return true;
}

/* Separate debug files are found by build id alone: the wider search may go to the network. */
static bool begin(struct debug_info *info)
{
    static const Dwfl_Thread_Callbacks task_callbacks = {
        .next_thread = no_more_threads,
        .get_thread = any_thread,
        .memory_read = read_word,
        .set_initial_registers = set_registers,
    };
    info->has_plenty = has_room(PLENTY);
    if (!info->has_plenty && !has_room(2 * ROOM_FOR_A_CALL))
        return false;
    /* Naming dlopen would make the linker warn of every fully static program. */
    __typeof__(dlopen) *load = (__typeof__(dlopen) *)dlsym(RTLD_DEFAULT, "dlopen");
    void *library = load ? load("libdw.so.1", RTLD_NOW | RTLD_LOCAL) : NULL;
    if (!(library LIBDW_FUNCTIONS(RESOLVE)))
        return false;
    info->callbacks.find_elf = info->dwfl_linux_proc_find_elf;
    info->callbacks.find_debuginfo = info->dwfl_build_id_find_debuginfo;
    info->dwfl = info->dwfl_begin(&info->callbacks);
    return info->dwfl && !info->dwfl_linux_proc_report(info->dwfl, gettid()) &&
           !info->dwfl_report_end(info->dwfl, NULL, NULL) &&
           info->dwfl_attach_state(info->dwfl, NULL, getpid(), &task_callbacks, info);
}

struct debug_info *cogo_debug_open(void)
{
    struct debug_info *info = cogo_alloc_aligned(sizeof *info);
    if (info && begin(info))
        return info;
    cogo_debug_close(info);
    return NULL;
}

void cogo_debug_close(struct debug_info *info)
{
    if (info && info->dwfl)
        info->dwfl_end(info->dwfl);
    cogo_free(info);
}

static int on_frame(Dwfl_Frame *frame, void *arg)
{
    struct debug_info *info = arg;
    Dwarf_Addr pc;
    return info->dwfl_frame_pc(frame, &pc, NULL) &&
                   info->client->frame(info->client, (uintptr_t)pc) &&
                   may_unwind_from(info, (uintptr_t)pc)
               ? DWARF_CB_OK
               : DWARF_CB_ABORT;
}

void cogo_debug_unwind(struct debug_info *info, const struct registers *registers,
                       struct unwind_client *client)
{
    if (!info || !may_unwind_from(info, registers->pc))
        return;
    info->registers = registers;
    info->client = client;
    info->dwfl_getthread_frames(info->dwfl, 1, on_frame, info);
}

/* Clang emits no index of addresses, so its units have to be searched. */
static Dwarf_Die *find_unit(struct debug_info *info, Dwfl_Module *module, uintptr_t pc,
                            Dwarf_Addr *bias)
{
    Dwarf_Die *unit = info->dwfl_module_addrdie(module, pc, bias);
    if (unit && info->dwarf_haspc(unit, pc - *bias) > 0)
        return unit;
    for (unit = NULL; (unit = info->dwfl_module_nextcu(module, unit, bias));)
        if (info->dwarf_haspc(unit, pc - *bias) > 0)
            break;
    return unit;
}

/* Lists the functions around `pc`, from the outermost in. C++ defines some inside others, in
 * classes and in namespaces, none of which need contain the address themselves. */
static int find_functions(struct debug_info *info, Dwarf_Die *parent, Dwarf_Addr pc,
                          Dwarf_Die *found, int room)
{
    Dwarf_Die die;
    for (int end = !room || info->dwarf_child(parent, &die); !end;
         end = info->dwarf_siblingof(&die, &die)) {
        int tag = info->dwarf_tag(&die);
        bool function = tag == DW_TAG_subprogram || tag == DW_TAG_inlined_subroutine;
        if (function && info->dwarf_haspc(&die, pc) > 0) {
            *found = die;
            return 1 + find_functions(info, &die, pc, found + 1, room - 1);
        }
        bool nests = tag == DW_TAG_subprogram || tag == DW_TAG_lexical_block ||
                     tag == DW_TAG_namespace || tag == DW_TAG_structure_type ||
                     tag == DW_TAG_class_type;
        int count = nests ? find_functions(info, &die, pc, found, room - 1) : 0;
        if (count)
            return count;
    }
    return 0;
}

static const char *name_of(struct debug_info *info, Dwarf_Die *function)
{
    Dwarf_Attribute name;
    return info->dwarf_attr_integrate(function, DW_AT_linkage_name, &name) ||
                   info->dwarf_attr_integrate(function, DW_AT_name, &name)
               ? info->dwarf_formstring(&name)
               : NULL;
}

static Dwarf_Word number_of(struct debug_info *info, Dwarf_Die *die, unsigned name)
{
    Dwarf_Attribute attribute;
    Dwarf_Word number = 0;
    info->dwarf_formudata(info->dwarf_attr_integrate(die, name, &attribute), &number);
    return number;
}

static int places_in_unit(struct debug_info *info, Dwarf_Die *unit, Dwarf_Addr pc,
                          struct source_place *places, int most)
{
    struct source_place place = {0};
    Dwarf_Line *line = info->dwarf_getsrc_die(unit, pc);
    if (line && !info->dwarf_lineno(line, &place.line))
        place.file = info->dwarf_linesrc(line, NULL, NULL);
    Dwarf_Files *files = NULL;
    info->dwarf_getsrcfiles(unit, &files, NULL);

    Dwarf_Die functions[DEEPEST_NESTING];
    int count = 0;
    for (int i = find_functions(info, unit, pc, functions, DEEPEST_NESTING); i-- > 0;) {
        place.function = name_of(info, &functions[i]);
        if (!i || count < most - 1)
            places[count++] = place;
        place.file =
            info->dwarf_filesrc(files, number_of(info, &functions[i], DW_AT_call_file), NULL, NULL);
        place.line = (int)number_of(info, &functions[i], DW_AT_call_line);
    }
    return count;
}

const char *cogo_debug_symbol(struct debug_info *info, uintptr_t address, uintptr_t *start)
{
    Dwfl_Module *module = open_module(info, address);
    GElf_Off offset = 0;
    GElf_Sym symbol;
    const char *name =
        module ? info->dwfl_module_addrinfo(module, address, &offset, &symbol, NULL, NULL, NULL)
               : NULL;
    *start = address - (uintptr_t)offset;
    return name;
}

int cogo_debug_places(struct debug_info *info, uintptr_t pc, struct source_place *places, int most)
{
    Dwfl_Module *module = open_module(info, pc);
    if (!module)
        return 0;
    Dwarf_Addr bias;
    Dwarf_Die *unit = find_unit(info, module, pc, &bias);
    int count = unit ? places_in_unit(info, unit, pc - bias, places, most) : 0;
    if (count)
        return count;
    uintptr_t start;
    *places = (struct source_place){.function = cogo_debug_symbol(info, pc, &start)};
    return places->function != NULL;
}

#else

struct debug_info *cogo_debug_open(void)
{
    return NULL;
}

void cogo_debug_close(struct debug_info *info)
{
    (void)info;
}

void cogo_debug_unwind(struct debug_info *info, const struct registers *registers,
                       struct unwind_client *client)
{
    (void)info, (void)registers, (void)client;
}

const char *cogo_debug_symbol(struct debug_info *info, uintptr_t address, uintptr_t *start)
{
    (void)info;
    *start = address;
    return NULL;
}

int cogo_debug_places(struct debug_info *info, uintptr_t pc, struct source_place *places, int most)
{
    (void)info, (void)pc, (void)places, (void)most;
    return 0;
}

#endif
