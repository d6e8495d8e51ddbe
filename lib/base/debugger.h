/* What tools/gdb/cogo.py needs to know of the library. The facts lie in a section of their own,
 * which gdb finds even if the library has neither debug information nor symbols. */
#pragma once

#include "arch/compiler.h"

struct debugger_fact {
    const char *name;
    uintptr_t value; /* a number, an address, or a field's offset */
    size_t size;     /* of a field */
};

/* Begins the definition of an array of facts. */
#define DEBUGGER_FACTS \
    __attribute__((used, retain, aligned(8), section("cogo_facts"))) const struct debugger_fact

// clang-format off
#define FACT(name, value) {name, (uintptr_t)(value), 0}
#define CONSTANT_FACT(constant) FACT(#constant, constant)
#define SIZE_FACT(tag) FACT(#tag, sizeof(struct tag))
#define FIELD_FACT(tag, field) \
    {#tag "." #field, offsetof(struct tag, field), sizeof(__typeof__(((struct tag *)0)->field))}
// clang-format on

/* Naming this makes a static link take in inspect/debugger.c. */
extern HIDDEN const struct debugger_fact cogo_debugger_facts[];
