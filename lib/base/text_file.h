/* Small files of /proc and /sys, which the monitor reads again and again. They are kept open, as
 * opening one takes the lowest free number for a moment, and a program that has just closed a
 * descriptor may count on getting that number next. These calls take none of libc's locks. */
#pragma once

#include "base/internal_fd.h"

#include <stddef.h>

/* Does nothing if the file is open, or cannot be opened. */
void cogo_text_file_open(struct internal_fd *file, const char *path);

/* Reads the file's start as a string, which is empty after an error or if the file is not open.
 * A file that has been removed from its cgroup is closed. */
void cogo_text_file_read(struct internal_fd *file, char *text, size_t size);
