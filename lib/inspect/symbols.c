#include "inspect/symbols.h"

#include "arch/compiler.h"
#include "base/memory.h"
#include "inspect/report.h"

#include <dlfcn.h>
#include <inttypes.h>
#include <link.h>
#include <string.h>

enum { MOST_INLINED = 12 };

/* Present when the program uses C++. */
extern char *__cxa_demangle(const char *name, char *buffer, size_t *size, int *status) // NOLINT
    __attribute__((weak));

static void print_address(FILE *out, uintptr_t address)
{
    Dl_info symbol;
    struct link_map *module;
    if (!dladdr1((void *)address, &symbol, (void **)&module, RTLD_DL_LINKMAP)) {
        fprintf(out, "%#" PRIxPTR, address);
        return;
    }
    cogo_print_escaped(out, basename(symbol.dli_fname));
    fprintf(out, "+%#" PRIxPTR, address - (uintptr_t)module->l_addr);
}

static void print_name(FILE *out, const char *name, uintptr_t address)
{
    if (!name) {
        print_address(out, address);
        return;
    }
    int status;
    char *plain = __cxa_demangle && !strncmp(name, "_Z", 2)
                      ? __cxa_demangle(name, NULL, NULL, &status)
                      : NULL;
    cogo_print_escaped(out, plain ? plain : name);
    cogo_free(plain);
}

static void print_place(FILE *out, const struct source_place *place, uintptr_t pc)
{
    print_name(out, place->function, pc);
    if (!place->file)
        return;
    fputs(" (", out);
    cogo_print_escaped(out, place->file);
    fprintf(out, ":%d)", place->line);
}

void cogo_print_function(FILE *out, struct debug_info *info, uintptr_t address)
{
    struct source_place place = {0};
    cogo_debug_places(info, address, &place, 1);
    print_name(out, place.function, address);
}

void cogo_print_site(FILE *out, struct debug_info *info, uintptr_t pc)
{
    struct source_place places[MOST_INLINED] = {0};
    cogo_debug_places(info, pc, places, MOST_INLINED);
    print_place(out, places, pc);
}

bool cogo_is_same_line(struct debug_info *info, uintptr_t one, uintptr_t other)
{
    struct source_place a[MOST_INLINED] = {0};
    struct source_place b[MOST_INLINED] = {0};
    cogo_debug_places(info, one, a, MOST_INLINED);
    cogo_debug_places(info, other, b, MOST_INLINED);
    return a->file && b->file && a->line == b->line && !strcmp(a->file, b->file);
}

static bool starts_with(const char *text, const char *start)
{
    return text && !strncmp(text, start, strlen(start));
}

/* Linked statically, the runtime is told from the program by where its sources were. */
static bool is_in_runtime(struct debug_info *info, uintptr_t pc)
{
    Dl_info module;
    if (dladdr((void *)pc, &module) && starts_with(basename(module.dli_fname), "libcogo"))
        return true;
    static const char *const rooms[] = {"arch",  "base",   "inspect", "io",
                                        "sched", "select", "service", "sync"};
    struct source_place place = {0};
    cogo_debug_places(info, pc, &place, 1);
    for (size_t i = 0; place.file && i < ARRAY_LENGTH(rooms); i++) {
        char folder[sizeof __FILE__];
        (void)snprintf(folder, sizeof folder, "%.*s%s/",
                       (int)(sizeof __FILE__ - sizeof "inspect/symbols.c"), __FILE__, rooms[i]);
        if (strstr(place.file, folder))
            return true;
    }
    return starts_with(place.function, "cogo_");
}

uintptr_t cogo_frame_to_show(struct debug_info *info, uintptr_t pc)
{
    if (!is_in_runtime(info, pc))
        return pc;
    uintptr_t start;
    const char *name = cogo_debug_symbol(info, pc, &start);
    Dl_info exported;
    bool public = (starts_with(name, "co_") && !strchr(name, '.')) ||
                  (dladdr((void *)pc, &exported) && exported.dli_sname);
    return name && public ? start : 0;
}

/* The functions at `pc`, innermost first. Returns their number, which is at least 1. */
static int places_at(struct debug_info *info, uintptr_t pc, struct source_place *places)
{
    uintptr_t start;
    int count = 1;
    if (is_in_runtime(info, pc))
        places->function = cogo_debug_symbol(info, pc, &start);
    else
        count = cogo_debug_places(info, pc, places, MOST_INLINED);
    return count + !count;
}

void cogo_print_frame(FILE *out, struct debug_info *info, uintptr_t pc)
{
    struct source_place places[MOST_INLINED] = {0};
    int count = places_at(info, pc, places);
    for (int i = 0; i < count; i++) {
        fputs("    at ", out);
        print_place(out, &places[i], pc);
        fputc('\n', out);
    }
}

void cogo_print_functions_at(FILE *out, struct debug_info *info, uintptr_t pc)
{
    struct source_place places[MOST_INLINED] = {0};
    for (int i = places_at(info, pc, places); i--;) {
        Dl_info module;
        fputc('\n', out);
        if (places[i].function || !dladdr((void *)pc, &module)) {
            print_name(out, places[i].function, pc);
        } else {
            fputc('[', out);
            cogo_print_escaped(out, basename(module.dli_fname));
            fputc(']', out);
        }
    }
}
