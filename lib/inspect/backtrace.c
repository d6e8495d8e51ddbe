/* Unwinding a million stacks with libdw would take a minute. But a return address fixes the size
 * of its frame, and so the place of the next. A stack that has the same return addresses at the
 * same offsets as one that was unwound before thus has the same backtrace. */
#include "inspect/backtrace.h"

#include "base/memory.h"
#include "inspect/peek.h"
#include "inspect/symbols.h"
#include "sched/shared_stack.h"

#include <string.h>

enum { WINDOW_WORDS = 128, READS_REMEMBERED = 32, SHAPES_TRIED = 32, MOST_NESTED = 16 };

/* AArch64 may sign a return address in the bits above these. */
#define ADDRESS_BITS (UINTPTR_MAX >> (sizeof(uintptr_t) > 4 ? 16 : 0))

struct shape {
    struct shape *next;
    struct backtrace trace, shown;
    uintptr_t offsets[MOST_FRAMES]; /* from the stack pointer; the first is unused */
};

struct window {
    struct stack_image image;
    uintptr_t start;
    size_t count;
    uintptr_t words[WINDOW_WORDS];
};

struct walk {
    struct unwind_client client;
    struct window *window;
    uintptr_t sp;
    struct shape shape;
    bool repeatable; /* each return address was found in the stack */
    size_t read_count;
    struct {
        uintptr_t address, word;
    } reads[READS_REMEMBERED];
};

static bool window_read(struct window *window, uintptr_t address, uintptr_t *word)
{
    if (address % sizeof *word || address >= window->image.end)
        return false;
    if ((address - window->start) / sizeof *word >= window->count) {
        window->start = address;
        window->count =
            cogo_peek(window->words, address + window->image.shift, sizeof window->words) /
            sizeof *word;
        if (!window->count)
            return false;
    }
    *word = window->words[(address - window->start) / sizeof *word];
    return true;
}

static bool walk_read(struct unwind_client *client, uintptr_t address, uintptr_t *word)
{
    struct walk *walk = container_of(client, struct walk, client);
    if (!window_read(walk->window, address, word))
        return false;
    if (walk->read_count < READS_REMEMBERED) {
        walk->reads[walk->read_count].address = address;
        walk->reads[walk->read_count++].word = *word;
    }
    return true;
}

static bool walk_frame(struct unwind_client *client, uintptr_t pc)
{
    struct walk *walk = container_of(client, struct walk, client);
    struct backtrace *trace = &walk->shape.trace;
    int matches = 0;
    for (size_t i = 0; i < walk->read_count; i++) {
        if (!((walk->reads[i].word ^ pc) & ADDRESS_BITS)) {
            walk->shape.offsets[trace->count] = walk->reads[i].address - walk->sp;
            matches++;
        }
    }
    walk->read_count = 0;
    walk->repeatable &= !trace->count || matches == 1;
    trace->pcs[trace->count] = (pc & ADDRESS_BITS) - (trace->count > 0);
    return ++trace->count < MOST_FRAMES;
}

static void append(struct backtrace *trace, const struct backtrace *more)
{
    for (size_t i = 0; i < more->count && trace->count < MOST_FRAMES; i++)
        trace->pcs[trace->count++] = more->pcs[i];
}

/* A stack that changed under us may have ended the walk early, and its shape would match many. */
static bool is_whole(const struct backtrace *trace)
{
    return trace->count == MOST_FRAMES ||
           (trace->count && is_context_entry(trace->pcs[trace->count - 1]));
}

static uintptr_t frame_to_show(struct unwinder *unwinder, uintptr_t pc)
{
    struct known_frame *known = &unwinder->frames[pc % KNOWN_FRAMES];
    if (known->pc != pc)
        *known = (struct known_frame){pc, cogo_frame_to_show(unwinder->info, pc)};
    return known->shown;
}

/* Adds the new shape to `list`, unless that is NULL. */
static void unwind(struct unwinder *unwinder, const struct registers *registers,
                   struct window *window, struct shape **list, struct backtrace *trace)
{
    struct walk walk = {.client = {walk_read, walk_frame},
                        .window = window,
                        .sp = registers->values[REGISTER_SP],
                        .repeatable = true};
    cogo_debug_unwind(unwinder->info, registers, &walk.client);
    struct backtrace *shown = &walk.shape.shown;
    for (size_t i = 0; i < walk.shape.trace.count; i++) {
        shown->pcs[shown->count] =
            i == MOST_FRAMES - 1 ? MORE_FRAMES : frame_to_show(unwinder, walk.shape.trace.pcs[i]);
        shown->count += shown->pcs[shown->count] != 0;
    }
    append(trace, shown);
    struct shape *shape =
        list && walk.repeatable && is_whole(&walk.shape.trace) ? cogo_alloc(sizeof *shape) : NULL;
    if (shape) {
        *shape = walk.shape;
        shape->next = *list;
        *list = shape;
    }
}

static bool has_shape(struct window *window, const struct registers *registers,
                      const struct shape *shape)
{
    for (size_t i = 1; i < shape->trace.count; i++) {
        uintptr_t word;
        if (!window_read(window, registers->values[REGISTER_SP] + shape->offsets[i], &word) ||
            (word & ADDRESS_BITS) != shape->trace.pcs[i] + 1)
            return false;
    }
    return shape->trace.pcs[0] == registers->pc;
}

static void unwind_context(struct unwinder *unwinder, const co_task *task, uintptr_t address,
                           struct stack_image image, struct backtrace *trace)
{
    struct window window;
    window.image = image;
    window.start = window.count = 0;
    uintptr_t frame[CONTEXT_WORDS];
    for (size_t i = 0; i < CONTEXT_WORDS; i++)
        if (!window_read(&window, address + i * sizeof *frame, &frame[i]))
            return;
    struct registers registers = {0};
    registers_of_context(&registers, frame, address);
    if (!registers.pc)
        return;
    registers.pc = (registers.pc & ADDRESS_BITS) - 1;

    struct shape **list = &unwinder->shapes[(registers.pc + (uintptr_t)task->fn) % SHAPE_LISTS];
    struct shape **link = list;
    for (int tried = 0; *link && tried < SHAPES_TRIED; tried++, link = &(*link)->next) {
        struct shape *shape = *link;
        if (has_shape(&window, &registers, shape)) {
            *link = shape->next;
            shape->next = *list;
            *list = shape;
            append(trace, &shape->shown);
            return;
        }
    }
    cogo_free(*link);
    *link = NULL;
    unwind(unwinder, &registers, &window, list, trace);
}

void cogo_backtrace_task(struct unwinder *unwinder, const co_task *task, bool copied_out,
                         struct backtrace *trace)
{
    if (!unwinder->info)
        return;
    uintptr_t address = (uintptr_t)task->context;
    struct nested_stack nested = {.outer = task->nested};
    uintptr_t skew = 0;
    for (int depth = 0; nested.outer; depth++, skew = JUMP_SKEW) {
        unwind_context(unwinder, task, address - skew, STACK_IN_PLACE, trace);
        if (depth == MOST_NESTED || !PEEK(&nested, nested.outer))
            return;
        address = (uintptr_t)nested.resumer;
    }
    struct stack_image image = STACK_IN_PLACE;
    if (copied_out)
        image.shift = (uintptr_t)shared_stack_copy(task) - address;
    unwind_context(unwinder, task, address - skew, image, trace);
}

void cogo_backtrace_thread(struct unwinder *unwinder, const struct registers *registers,
                           struct stack_image image, struct backtrace *trace)
{
    unwind(unwinder, registers, &(struct window){.image = image}, NULL, trace);
}

void cogo_unwinder_close(struct unwinder *unwinder)
{
    for (size_t i = 0; i < SHAPE_LISTS; i++) {
        for (struct shape *shape; (shape = unwinder->shapes[i]);) {
            unwinder->shapes[i] = shape->next;
            cogo_free(shape);
        }
    }
    cogo_debug_close(unwinder->info);
}
