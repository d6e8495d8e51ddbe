/* One line of a message for standard error. Safe in a signal handler. What does not fit is cut. */
#pragma once

#include <stddef.h>
#include <stdint.h>

struct line {
    size_t length;
    char text[760];
};

/* Starts the line with "cogo: ". */
void cogo_line_begin(struct line *line);
void cogo_line_add(struct line *line, const char *text);
void cogo_line_add_number(struct line *line, uint64_t number);
/* Adds foreign text in quotes, with control characters, quotes and invalid UTF-8 escaped. */
void cogo_line_add_quoted(struct line *line, const char *text);
/* Ends the line and writes it, in one piece. */
void cogo_line_print(struct line *line);

/* The length of the well-formed UTF-8 sequence that starts `text`, or 0 if there is none. */
size_t cogo_utf8_length(const char *text);
