/* The dump of every task. */
#pragma once

#include <stdio.h>

/* A report_writer, whose flags are those of co_dump. */
int cogo_dump_write(FILE *out, unsigned flags);
/* In a child of fork. */
void cogo_dump_forget(void);
