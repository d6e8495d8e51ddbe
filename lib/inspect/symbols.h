/* Addresses in code, as text. Without debug information they are offsets into a module, which
 * addr2line accepts. */
#pragma once

#include "inspect/libdw.h"

#include <stdio.h>

/* The name of the function that starts at `address`. */
void cogo_print_function(FILE *out, struct debug_info *info, uintptr_t address);
/* `function (file:line)`, for the instruction at `pc`. */
void cogo_print_site(FILE *out, struct debug_info *info, uintptr_t pc);
/* Whether two instructions come from one line of source, as in a loop that was unrolled. */
bool cogo_is_same_line(struct debug_info *info, uintptr_t one, uintptr_t other);

/* The runtime's own frames differ with how a task happened to be switched out, and would split its
 * group. So this gives 0 for one of those, the function's start for a public one, and else `pc`. */
uintptr_t cogo_frame_to_show(struct debug_info *info, uintptr_t pc);
/* A line for each function at such an address, inlined ones too. */
void cogo_print_frame(FILE *out, struct debug_info *info, uintptr_t pc);
/* Only the names of those functions, outermost first, with a line end before each. Code that has no
 * name appears as its module, so that a profile adds it up. */
void cogo_print_functions_at(FILE *out, struct debug_info *info, uintptr_t pc);
