/* A scenario is ordinary blocking POSIX code. It must give the same result on tasks as on threads.
 * Whatever two tasks share is static or on the heap, so that scenarios also run on shared stacks.
 * Another task ends each wait, so a call that blocks its worker hangs the run on one worker. */
#ifndef CONFORMANCE_HARNESS_H
#define CONFORMANCE_HARNESS_H

#include <arpa/inet.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <time.h>
#include <unistd.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef void (*task_fn)(void *arg);

/* Supplied by a file in backends/. */
typedef struct task task;
task *spawn(task_fn fn, void *arg);
void join(task *t);
extern const bool tasks_are_threads;

/* For the back ends: run_action runs fn(arg), and frees the action. */
struct action *new_action(task_fn fn, void *arg);
void *run_action(void *action);

/* Runs fn(arg) in a new task after a short sleep, by when the caller is already blocked. */
task *soon(task_fn fn, void *arg);
/* The same from a plain thread, which the runtime knows nothing of. */
pthread_t soon_on_thread(task_fn fn, void *arg);
/* Runs fn(AS_ARG(index)) in `count` tasks, at most 128, and waits for them. */
void run_many(int count, task_fn fn);
/* Repeats fn(arg) until another task has run meanwhile, for waits that only time ends. */
void repeat_until_another_runs(task_fn fn, void *arg);
void nap(void);

#define AS_ARG(n) ((void *)(intptr_t)(n))
#define AS_INT(arg) ((int)(intptr_t)(arg))

/* Ready-made actions; each takes AS_ARG(fd). */
void send_x(void *fd);
void send_x_twice(void *fd);
void expect_x(void *fd);
void close_fd(void *fd);
void reset_connection(void *fd);

/* More than any socket or pipe buffers. */
enum { BULK = 6 << 20 };
char *bulk_data(void);
void expect_bulk(void *fd);
/* An unnamed regular file that holds bulk_data(), positioned at its start. */
int bulk_file(void);

int tcp_listener(struct sockaddr_in *bound);
void tcp_pair(int fd[2]);
void unix_pair(int fd[2]);
void udp_pair(int fd[2]);
/* A bound unix socket with an abstract name. */
int unix_bound(int type, struct sockaddr_un *bound, socklen_t *size);
/* A raw terminal: fd[0] is the slave and fd[1] the master. */
void terminal_pair(int fd[2]);
/* A path in a folder that is the scenario's own. Valid until the next call. */
const char *scratch_path(const char *name);
/* Makes the runtime wait on fd[0] once, so that it has state about that descriptor. */
void wait_once(const int fd[2]);
/* Writes until the descriptor takes no more, and returns how much it took. */
size_t fill(int fd);
void drain(void *fd);
void set_timeout(int fd, int option, int ms);
void set_nonblocking(int fd, bool nonblocking);
bool kernel_says_nonblocking(int fd);
void expect_exit(pid_t child, int code);
double now_ms(void);

/* Every thread of a scenario starts with this signal blocked, and with SIGPIPE ignored. */
#define BLOCKED_SIGNAL SIGUSR2
sigset_t only_signal(int number);

/* Ends a scenario that cannot be held to on this system. */
__attribute__((noreturn)) void skip(void);
/* For what qemu-user lacks or does otherwise, such as vfork and recvmmsg. */
void skip_if_emulated(void);
/* The ucontext back end does not hook `syscall`. */
void skip_without_futex_hook(void);
bool is_sanitized(void);
/* For what ThreadSanitizer gets wrong on plain threads too, such as C11's threads, flockfile, and
 * an exit from pthread_once. */
void skip_under_thread_sanitizer(void);

void register_scenario(const char *name, task_fn fn);
__attribute__((noreturn)) void fail(const char *file, int line, const char *condition);

#ifdef __cplusplus
}
#endif

#define CHECK(condition) ((condition) ? (void)0 : fail(__FILE__, __LINE__, #condition))
/* ThreadSanitizer reports a misuse of a lock, even one that the lock is there to refuse. */
#define CHECK_MISUSE(condition) CHECK(is_sanitized() || (condition))
#define CHECK_FAILS(call, error) CHECK((call) == -1 && errno == (error))

#define SCENARIO(name)                                             \
    static void name(void *unused);                                \
    __attribute__((constructor)) static void register_##name(void) \
    {                                                              \
        register_scenario(#name, name);                            \
    }                                                              \
    static void name(void *unused __attribute__((unused)))

#endif
