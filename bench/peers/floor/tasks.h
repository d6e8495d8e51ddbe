/* The barest tasks that have stacks: one thread, no timers, no cancellation and no checks. */
#ifndef BENCH_FLOOR_TASKS_H
#define BENCH_FLOOR_TASKS_H

struct task {
    void *context;
    struct task *next;
    void (*body)(long argument);
    long argument;
};

extern struct task *running;

void spawn(void (*body)(long argument), long argument);
void park(void);
void wake(struct task *task);

/* Only a descriptor that is watched can be waited for. */
void watch(int fd);
void await_input(int fd);

/* Runs `first` as a task, and never returns. */
void run_tasks(void (*first)(long argument));

#endif
