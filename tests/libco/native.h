/* The part of a mixed program that is written for cogo. */
#pragma once

#include <cogo/chan.h>

/* Starts a task that answers each int on chans[0] with its double on chans[1], until it is closed.
 */
void native_start_doubler(co_chan **chans);
/* Has a task read a byte, and returns once it has. */
void native_read(int fd);
/* Tasks and coroutines that have not ended. */
int native_task_count(void);
/* The caller frees it. */
char *native_dump(void);
void native_start(int workers);
void native_stop(void);
