/* system for a task with signals of its own. It waits in the task, whose handlers run meanwhile. */
#pragma once

int cogo_system_in_place(const char *text);
