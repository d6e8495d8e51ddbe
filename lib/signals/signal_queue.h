/* Queues of signals, which handlers may use, as they call no allocator. The caller holds a lock for
 * the queue, with all signals blocked. An empty queue is NULL. */
#pragma once

#include <signal.h>
#include <stdbool.h>
#include <stdint.h>

struct queued_signal;

/* As in the kernel, a signal that is not a real-time one merges with its like. Returns false if
 * there is no room. */
bool cogo_signal_queue_add(struct queued_signal **queue, const siginfo_t *info);
/* Takes the oldest signal of the lowest number in `set`. Returns that number, or 0. */
int cogo_signal_queue_take(struct queued_signal **queue, uint64_t set, siginfo_t *info);
uint64_t cogo_signal_queue_numbers(const struct queued_signal *queue);

/* In a child of fork. */
void cogo_signal_queues_forget(void);
