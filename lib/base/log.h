/* One line of a message for standard error. Safe in a signal handler. What does not fit is cut. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct log_buffer {
    size_t length;
    char text[760];
};

/* Starts the line with "cogo: ". */
void cogo_log_begin(struct log_buffer *line);
void cogo_log_add(struct log_buffer *line, const char *text);
void cogo_log_add_number(struct log_buffer *line, uint64_t number);
/* Adds foreign text in quotes, with control characters, quotes and invalid UTF-8 escaped. */
void cogo_log_add_quoted(struct log_buffer *line, const char *text);
/* Ends the line and writes it, in one piece. */
void cogo_log_print(struct log_buffer *line);
/* For a thread that must not block. Returns false, and prints nothing, if standard error is full.
 */
bool cogo_log_try_print(struct log_buffer *line);

/* The length of the well-formed UTF-8 sequence that starts `text`, or 0 if there is none. */
size_t cogo_utf8_length(const char *text);

/* Prints one line, and aborts. */
__attribute__((cold, noreturn)) void cogo_abort(const char *cause);
