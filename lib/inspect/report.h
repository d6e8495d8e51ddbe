/* Putting a report together and delivering it. That takes long, and libdw needs far more stack
 * than a task may have, so it never happens on a task's stack. */
#pragma once

#include <cogo/task.h>

#include <stdio.h>

/* Writes a report's text. Returns 0 or a negative errno value. */
typedef int report_writer(FILE *out, unsigned flags);

/* From a task or a plain thread. A NULL stream means standard error. Leaves errno alone. */
int cogo_report(FILE *stream, report_writer *writer, unsigned flags);
/* To standard error, from a thread's own stack: that of a worker's scheduler too. */
int cogo_report_here(report_writer *writer, unsigned flags);

/* Runs fn on a thread's stack without switching tasks, for a caller on its way to exit. */
void cogo_run_aside_at_exit(co_fn fn);

/* Opens a file for a trace or a profile, empties it, and returns its descriptor or an error. A
 * child inherits the variable that names the file, and must not write over its parent's. So if
 * another process has the file open, this one's id is added to the name. */
int cogo_output_open(const char *path);

/* Valid when zeroed. `bytes` ends with a zero, or is NULL, and is released with cogo_free. */
struct text {
    char *bytes;
    size_t size, capacity;
};

/* A stream that adds to a text, or NULL. Closing returns false if memory was short. */
FILE *cogo_text_open(struct text *text);
bool cogo_text_close(FILE *stream);

/* Foreign text, with control characters, quotes and invalid UTF-8 escaped. */
void cogo_print_quoted(FILE *out, const char *text);
void cogo_print_escaped(FILE *out, const char *text);

/* Makes room for one more item in an array that has `count`. Returns false if memory is short. */
bool cogo_array_grow(void *array_pointer, size_t count, size_t item_size);

#define ARRAY_GROW(array, count) cogo_array_grow(&(array), count, sizeof *(array))
