/* Telling the program's own calls from its libraries'. */
#pragma once

enum caller {
    CALLER_PROGRAM,   /* the executable, and every shared object that links cogo */
    CALLER_LIBRARY,   /* any other shared object */
    CALLER_UNFAILING, /* a library that aborts if a wait fails with anything but EINTR */
};

/* `address` is the return address of a hook that is still running on this stack. */
enum caller cogo_caller_at(const void *address);
