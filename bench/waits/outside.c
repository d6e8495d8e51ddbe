/* The waits for what lies outside the runtime: signals, children, threads, file locks, a listener's
 * backlog and the blocking pool. */
#include "waits.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

enum { AWAITED = SIGUSR1, HANDLED = SIGUSR2 };

static sigset_t awaited;

static void handle(int number)
{
    (void)number;
}

void prepare_signals(void)
{
    sigaddset(&awaited, AWAITED);
    OK(pthread_sigmask(SIG_BLOCK, &awaited, NULL));
    sys(sigaction(HANDLED, &(struct sigaction){.sa_handler = handle}, NULL), "sigaction");
}

static void send_awaited(struct object *object)
{
    (void)object;
    sys(kill(getpid(), AWAITED), "kill");
}

static void send_handled(struct object *object)
{
    (void)object;
    sys(kill(getpid(), HANDLED), "kill");
}

static void subscribe(struct object *object)
{
    must(co_signals_open(&object->subscription, &(int){AWAITED}, 1), "co_signals_open");
}

static void await_subscription(struct object *object)
{
    check((uint64_t)co_signals_wait(object->subscription, CO_FOREVER), AWAITED);
}

static void unsubscribe(struct object *object)
{
    co_signals_close(object->subscription);
}

static void take_signal(struct object *object)
{
    (void)object;
    check((uint64_t)sys(sigwaitinfo(&awaited, NULL), "sigwaitinfo"), AWAITED);
}

static void suspend(struct object *object)
{
    (void)object;
    if (sigsuspend(&awaited) != -1 || errno != EINTR)
        die("sigsuspend: %s", strerror(errno));
}

static void await_handler(struct object *object)
{
    (void)object;
    if (pause() != -1 || errno != EINTR)
        die("pause: %s", strerror(errno));
}

static void start_child(struct object *object)
{
    char *arguments[] = {"sleep", "60", NULL};
    OK(posix_spawnp(&object->child, arguments[0], NULL, NULL, arguments, environ));
}

static void end_child(struct object *object)
{
    sys(kill(object->child, SIGKILL), "kill");
}

static void reap(struct object *object)
{
    must(co_child_wait(object->child, NULL, CO_FOREVER), "co_child_wait");
}

static void await_end(struct object *object)
{
    sys(waitid(P_PID, (id_t)object->child, &(siginfo_t){0}, WEXITED | WNOWAIT), "waitid");
}

static void *await_post(void *semaphore)
{
    sys(sem_wait(semaphore), "sem_wait");
    return NULL;
}

static void call_blocking(struct object *object)
{
    must(co_blocking_call(await_post, &object->libc_semaphore, NULL), "co_blocking_call");
}

static void start_thread(struct object *object)
{
    open_semaphore(object);
    OK(pthread_create(&object->thread, NULL, await_post, &object->libc_semaphore));
}

static void join_thread(struct object *object)
{
    OK(pthread_join(object->thread, NULL));
}

/* A lock is held through the first descriptor, and waited for through the second. */
static void open_twice(struct object *object)
{
    char path[32];
    object->ends[0] = (int)sys(memfd_create("locked", 0), "memfd_create");
    snprintf(path, sizeof path, "/proc/self/fd/%d", object->ends[0]);
    object->ends[1] = (int)sys(open(path, O_RDWR), "open");
}

static void lock_file(struct object *object)
{
    open_twice(object);
    sys(flock(object->ends[0], LOCK_EX), "flock");
}

static void share_file(struct object *object)
{
    sys(flock(object->ends[1], LOCK_SH), "flock");
}

static void unlock_file(struct object *object)
{
    sys(flock(object->ends[0], LOCK_UN), "flock");
}

static void lock_record(struct object *object)
{
    open_twice(object);
    sys(fcntl(object->ends[0], F_OFD_SETLK, &(struct flock){.l_type = F_WRLCK}), "fcntl");
}

static void share_record(struct object *object)
{
    sys(fcntl(object->ends[1], F_SETLKW, &(struct flock){.l_type = F_RDLCK}), "fcntl");
}

static void unlock_record(struct object *object)
{
    sys(fcntl(object->ends[0], F_OFD_SETLK, &(struct flock){.l_type = F_UNLCK}), "fcntl");
}

/* The kernel admits one connection more than the backlog. */
static void fill_backlog(struct object *object)
{
    open_listener(object);
    connect_to(object);
    connect_to(object);
}

static void lengthen_backlog(struct object *object)
{
    sys(listen(object->fd, object->waiters + 1), "listen");
}

const struct kind native_outside_kinds[] = {
    {"co_signals_wait", subscribe, await_subscription, send_awaited, true, unsubscribe, 3},
    {"co_child_wait", start_child, reap, end_child, true, NULL, 1},
    {"co_blocking_call", open_semaphore, call_blocking, post, true, NULL, 0},
    {0},
};

const struct kind hooked_outside_kinds[] = {
    {"sigwait", NULL, take_signal, send_awaited, true, NULL, 1},
    {"sigsuspend", NULL, suspend, send_handled, false, NULL, 1},
    {"pause", NULL, await_handler, send_handled, false, NULL, 0},
    {"waitid", start_child, await_end, end_child, false, reap, 1},
    {"pthread_join", start_thread, join_thread, post, true, NULL, 0},
    {"flock", lock_file, share_file, unlock_file, false, close_ends, 2},
    {"fcntl", lock_record, share_record, unlock_record, false, close_ends, 2},
    {"connect", fill_backlog, connect_to, lengthen_backlog, false, close_descriptor, 2},
    {0},
};
