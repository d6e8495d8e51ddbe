/* Waits with equal keys take turns, so that one thread serves them however many they are. */
#pragma once

#include "offload/offload.h"

struct turn;

/* For a deadline on a clock that can be set. Gives the time at which to ask again, or 0 once the
 * deadline has passed. The argument is the job's request. */
typedef int64_t deadline_reading(const void *request);

/* Returns 0 once it is the caller's turn, or what has ended the wait for that. `*turn` is NULL if
 * memory is short, and the caller then goes ahead without one. `*waited` says whether it parked.
 * If there is a `reading`, it is asked at the deadline, and the caller may keep its place. */
int cogo_turn_take(co_task *self, const struct job *job, int64_t deadline,
                   deadline_reading *reading, struct turn **turn, bool *waited);
void cogo_turn_pass(struct turn *turn);

/* In a child of fork. */
void cogo_turns_forget(void);
