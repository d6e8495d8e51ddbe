/* The blocking pool: threads that run jobs, and end after a second without one. */
#pragma once

#include "offload/offload.h"

/* For offload.c. Returns 0 if the job has run and left its result, or else an error. */
int cogo_pool_run(co_task *self, const struct job *job, int64_t deadline, long *result);

int cogo_pool_threads(void);
/* Ends the idle threads. Those in an abandoned job end when it does. */
void cogo_pool_drain(void);
/* In a child of fork. */
void cogo_pool_forget(void);
