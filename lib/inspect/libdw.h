/* Unwinding and symbols, from elfutils' libdw. It is loaded when it is first needed, so that no
 * program pays for it at start-up or needs it to run. */
#pragma once

#include "arch/registers.h"

#include <stdbool.h>

/* The modules of this process. It belongs to one thread at a time. */
struct debug_info;

/* NULL if libdw is not built in or not installed, or memory is short. The rest accept NULL. */
struct debug_info *cogo_debug_open(void);
void cogo_debug_close(struct debug_info *info);

struct unwind_client {
    bool (*read)(struct unwind_client *client, uintptr_t address, uintptr_t *word);
    /* Gets the registers' pc and then each return address, for as long as it returns true. */
    bool (*frame)(struct unwind_client *client, uintptr_t pc);
};

void cogo_debug_unwind(struct debug_info *info, const struct registers *registers,
                       struct unwind_client *client);

/* The name of the symbol that contains an address, or NULL. *start receives its address. */
const char *cogo_debug_symbol(struct debug_info *info, uintptr_t address, uintptr_t *start);

/* The strings last until the debug_info is closed. What is not known is NULL or 0. */
struct source_place {
    const char *function;
    const char *file;
    int line;
};

/* Finds the functions that contain an instruction: those inlined there, from the innermost out,
 * and last the real one. Returns how many: at most `most`, and 0 if nothing is known. */
int cogo_debug_places(struct debug_info *info, uintptr_t pc, struct source_place *places, int most);
