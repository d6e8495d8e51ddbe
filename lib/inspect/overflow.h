/* The SIGSEGV handler that names a task whose stack has overflowed. Other faults go on to the
 * handler that the program had. */
#pragma once

void cogo_overflow_install(void);
/* Leaves a handler alone that the program has installed since. */
void cogo_overflow_uninstall(void);
