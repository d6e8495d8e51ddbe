/* A profile's samples, counted by stack, and their text in the folded format: on each line the
 * frames from the outermost in, with semicolons between them, and then a space and the count. */
#pragma once

#include "inspect/backtrace.h"

#include <stdio.h>

/* Valid when zeroed. Both are trees of <search.h>. */
struct folded_stacks {
    void *frames; /* the text of each address that was seen */
    void *stacks;
};

/* The stack's outermost frame is `label`. Returns false if memory is short. */
bool cogo_folded_add(struct folded_stacks *folded, struct debug_info *info, const char *label,
                     const struct backtrace *trace, uint64_t count);
/* For when libraries have come or gone, so that an address may mean something else. */
void cogo_folded_forget_addresses(struct folded_stacks *folded);
void cogo_folded_print(const struct folded_stacks *folded, FILE *out);
void cogo_folded_free(struct folded_stacks *folded);
