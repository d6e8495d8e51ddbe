#include "inspect/folded.h"

#include "base/memory.h"
#include "inspect/report.h"
#include "inspect/symbols.h"

#include <inttypes.h>
#include <search.h>
#include <string.h>

/* A frame, whose number is its address, or a stack, whose number is its count. */
struct item {
    uint64_t number;
    char *text;
};

static int by_number(const void *one, const void *other)
{
    uint64_t a = ((const struct item *)one)->number;
    uint64_t b = ((const struct item *)other)->number;
    return (a > b) - (a < b);
}

static int by_text(const void *one, const void *other)
{
    return strcmp(((const struct item *)one)->text, ((const struct item *)other)->text);
}

static void free_item(void *item)
{
    cogo_free(((struct item *)item)->text);
    cogo_free(item);
}

/* Takes over the text. Returns the item in the tree, or NULL if memory is short. */
static struct item *insert(void **tree, struct item wanted,
                           int (*compare)(const void *, const void *))
{
    struct item *item = cogo_alloc(sizeof *item);
    if (item)
        *item = wanted;
    struct item **node = item ? tsearch(item, tree, compare) : NULL;
    if (!node || *node != item) {
        cogo_free(wanted.text);
        cogo_free(item);
    }
    return node ? *node : NULL;
}

/* Ends a text that was printed with a line for each frame. Names have their line ends escaped, but
 * may hold semicolons. Returns NULL if memory was short. */
static char *close_frames(FILE *out, struct text *text)
{
    if (!cogo_text_close(out) || !text->bytes) {
        cogo_free(text->bytes);
        return NULL;
    }
    for (char *each = text->bytes; (each = strchr(each, ';'));)
        *each = ',';
    return text->bytes;
}

static const char *text_of_frame(struct folded_stacks *folded, struct debug_info *info,
                                 uintptr_t pc)
{
    if (pc == MORE_FRAMES)
        return "\n[more frames]";
    struct item wanted = {.number = pc};
    struct item **known = tfind(&wanted, &folded->frames, by_number);
    if (known)
        return (*known)->text;
    struct text text = {0};
    FILE *out = cogo_text_open(&text);
    if (out)
        cogo_print_functions_at(out, info, pc);
    wanted.text = close_frames(out, &text);
    const struct item *item = wanted.text ? insert(&folded->frames, wanted, by_number) : NULL;
    return item ? item->text : NULL;
}

bool cogo_folded_add(struct folded_stacks *folded, struct debug_info *info, const char *label,
                     const struct backtrace *trace, uint64_t count)
{
    struct text text = {0};
    FILE *out = cogo_text_open(&text);
    if (!out)
        return false;
    cogo_print_escaped(out, label);
    /* A label that ends in a number must not run into the count. */
    if (!trace->count)
        fputs("\n[runtime]", out);
    for (size_t i = trace->count; i--;) {
        const char *frame = text_of_frame(folded, info, trace->pcs[i]);
        fputs(frame ? frame : "\n[unknown]", out);
    }
    char *line = close_frames(out, &text);
    for (char *each = line; each && (each = strchr(each, '\n'));)
        *each = ';';
    struct item *stack = line ? insert(&folded->stacks, (struct item){0, line}, by_text) : NULL;
    if (stack)
        stack->number += count;
    return stack;
}

static void print_stack(const void *node, VISIT visit, void *out)
{
    const struct item *stack = *(struct item *const *)node;
    if (visit == postorder || visit == leaf)
        fprintf(out, "%s %" PRIu64 "\n", stack->text, stack->number);
}

void cogo_folded_print(const struct folded_stacks *folded, FILE *out)
{
    twalk_r(folded->stacks, print_stack, out);
}

void cogo_folded_forget_addresses(struct folded_stacks *folded)
{
    tdestroy(folded->frames, free_item);
    folded->frames = NULL;
}

void cogo_folded_free(struct folded_stacks *folded)
{
    cogo_folded_forget_addresses(folded);
    tdestroy(folded->stacks, free_item);
    *folded = (struct folded_stacks){0};
}
