/* Waits with equal keys take turns, so that one thread serves them however many they are. */
#pragma once

#include "offload/offload.h"

struct turn;

/* Returns 0 once it is the caller's turn, or what has ended the wait for that. `*turn` is NULL if
 * memory is short, and the caller then goes ahead without one. `*waited` says whether it parked. */
int cogo_turn_take(co_task *self, const struct job *job, int64_t deadline, struct turn **turn,
                   bool *waited);
void cogo_turn_pass(struct turn *turn);

/* In a child of fork. */
void cogo_turns_forget(void);
