/* system, made of hooked calls. A task waits in place, and its own handlers run meanwhile. */
#pragma once

int cogo_system_in_place(const char *text);
