/* The watcher: a thread that dumps on a signal, checks for deadlock and writes the trace. It exists
 * only if one of those is asked for. */
#pragma once

/* Starts it, or makes it notice a new trace. Returns 0 or a negative errno value. */
int cogo_watcher_need(void);
void cogo_watcher_stop(void);
/* In a child of fork. */
void cogo_watcher_forget(void);
