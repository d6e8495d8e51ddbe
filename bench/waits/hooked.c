/* The waits of libc's interface. */
#include "waits.h"

#include <errno.h>
#include <limits.h>
#include <linux/futex.h>
#include <poll.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/select.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

static void lock(struct object *object)
{
    OK(pthread_mutex_lock(&object->libc_mutex));
}

static void unlock(struct object *object)
{
    OK(pthread_mutex_unlock(&object->libc_mutex));
}

static void pass_mutex(struct object *object)
{
    lock(object);
    unlock(object);
}

/* With one each, a single task holds all of these at once. */
static void lock_shared(struct object *object)
{
    pthread_mutexattr_t attributes;
    OK(pthread_mutexattr_init(&attributes));
    OK(pthread_mutexattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED));
    OK(pthread_mutex_init(&object->libc_mutex, &attributes));
    lock(object);
}

static void write_lock(struct object *object)
{
    OK(pthread_rwlock_wrlock(&object->libc_rwlock));
}

static void unlock_rwlock(struct object *object)
{
    OK(pthread_rwlock_unlock(&object->libc_rwlock));
}

static void pass_writing(struct object *object)
{
    write_lock(object);
    unlock_rwlock(object);
}

static void pass_reading(struct object *object)
{
    OK(pthread_rwlock_rdlock(&object->libc_rwlock));
    unlock_rwlock(object);
}

static void begin_spinlock(struct object *object)
{
    OK(pthread_spin_init(&object->spinlock, PTHREAD_PROCESS_PRIVATE));
    OK(pthread_spin_lock(&object->spinlock));
}

static void unlock_spinlock(struct object *object)
{
    OK(pthread_spin_unlock(&object->spinlock));
}

static void pass_spinlock(struct object *object)
{
    OK(pthread_spin_lock(&object->spinlock));
    unlock_spinlock(object);
}

static pthread_mutex_t guard = PTHREAD_MUTEX_INITIALIZER;

static void await_signal(struct object *object)
{
    OK(pthread_mutex_lock(&guard));
    while (!object->signals)
        OK(pthread_cond_wait(&object->libc_cond, &guard));
    object->signals--;
    OK(pthread_mutex_unlock(&guard));
}

static void signal_one(struct object *object)
{
    OK(pthread_mutex_lock(&guard));
    object->signals++;
    OK(pthread_mutex_unlock(&guard));
    OK(pthread_cond_signal(&object->libc_cond));
}

static void open_shared_condition(struct object *object)
{
    pthread_condattr_t attributes;
    OK(pthread_condattr_init(&attributes));
    OK(pthread_condattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED));
    OK(pthread_cond_init(&object->libc_cond, &attributes));
}

void open_semaphore(struct object *object)
{
    sys(sem_init(&object->libc_semaphore, 0, 0), "sem_init");
}

static void open_shared_semaphore(struct object *object)
{
    sys(sem_init(&object->libc_semaphore, 1, 0), "sem_init");
}

static void take_post_in_time(struct object *object)
{
    struct timespec until = {.tv_sec = co_now() / CO_SEC(1) + 600};
    sys(sem_clockwait(&object->libc_semaphore, CLOCK_MONOTONIC, &until), "sem_clockwait");
}

static void take_post(struct object *object)
{
    sys(sem_wait(&object->libc_semaphore), "sem_wait");
}

void post(struct object *object)
{
    sys(sem_post(&object->libc_semaphore), "sem_post");
}

static void open_barrier(struct object *object)
{
    OK(pthread_barrier_init(&object->barrier, NULL, (unsigned)object->waiters + 1));
}

static void open_shared_barrier(struct object *object)
{
    pthread_barrierattr_t attributes;
    OK(pthread_barrierattr_init(&attributes));
    OK(pthread_barrierattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED));
    OK(pthread_barrier_init(&object->barrier, &attributes, (unsigned)object->waiters + 1));
}

static void meet(struct object *object)
{
    pthread_barrier_wait(&object->barrier);
}

static void call_once(struct object *object)
{
    OK(pthread_once(&object->libc_once, initialise_slowly));
}

static void *call_first(void *object)
{
    call_once(object);
    return NULL;
}

static void begin_once(struct object *object)
{
    start_initialiser(call_first, object);
}

static void await_wake(struct object *object)
{
    sys(syscall(SYS_futex, &object->word, FUTEX_WAIT_PRIVATE, 0, NULL), "syscall");
}

/* The waiter may not have parked yet. */
static void wake_one(struct object *object)
{
    while (!sys(syscall(SYS_futex, &object->word, FUTEX_WAKE_PRIVATE, 1), "syscall"))
        co_gosched();
}

/* The calls that libstdc++ makes for std::latch, which are not marked private. */
static void await_latch(struct object *object)
{
    while (!object->word)
        syscall(SYS_futex, &object->word, FUTEX_WAIT, 0, NULL);
}

static void open_latch(struct object *object)
{
    object->word = 1;
    sys(syscall(SYS_futex, &object->word, FUTEX_WAKE, INT_MAX), "syscall");
}

static void lock_stream(struct object *object)
{
    static char byte;
    if (!(object->stream = fmemopen(&byte, 1, "r")))
        die("fmemopen: %s", strerror(errno));
    flockfile(object->stream);
}

static void unlock_stream(struct object *object)
{
    funlockfile(object->stream);
}

static void pass_stream(struct object *object)
{
    flockfile(object->stream);
    unlock_stream(object);
}

static void open_stream(struct object *object)
{
    int ends[2];
    sys(pipe(ends), "pipe");
    object->writing_end = ends[1];
    if (!(object->stream = fdopen(ends[0], "r")))
        die("fdopen: %s", strerror(errno));
}

static void read_line(struct object *object)
{
    char line[8];
    check(fgets(line, sizeof line, object->stream) && !strcmp(line, "x\n"), true);
}

static void write_line(struct object *object)
{
    check((uint64_t)write(object->writing_end, "x\n", 2), 2);
}

static void close_stream(struct object *object)
{
    sys(fclose(object->stream), "fclose");
    close(object->writing_end);
}

static void read_counter(struct object *object)
{
    eventfd_t value;
    sys(read(object->fd, &value, sizeof value), "read");
}

static void poll_counter(struct object *object)
{
    check((uint64_t)poll(&(struct pollfd){.fd = object->fd, .events = POLLIN}, 1, -1), 1);
}

static void write_page(struct object *object)
{
    check((uint64_t)write(object->ends[1], page, PAGE), PAGE);
}

static void open_datagrams(struct object *object)
{
    sys(socketpair(AF_UNIX, SOCK_DGRAM, 0, object->ends), "socketpair");
}

static void receive_datagram(struct object *object)
{
    char byte;
    check((uint64_t)recv(object->ends[0], &byte, 1, 0), 1);
}

static void send_datagram(struct object *object)
{
    check((uint64_t)send(object->ends[1], "x", 1, 0), 1);
}

static void open_epoll(struct object *object)
{
    open_counter(object);
    object->ends[1] = (int)sys(epoll_create1(0), "epoll_create1");
    struct epoll_event event = {.events = EPOLLIN};
    sys(epoll_ctl(object->ends[1], EPOLL_CTL_ADD, object->fd, &event), "epoll_ctl");
}

static void collect_event(struct object *object)
{
    check((uint64_t)epoll_wait(object->ends[1], &(struct epoll_event){0}, 1, -1), 1);
}

static void select_counter(struct object *object)
{
    fd_set set;
    if (object->fd >= FD_SETSIZE)
        die("select takes no descriptor as high as %d", object->fd);
    FD_ZERO(&set);
    FD_SET(object->fd, &set);
    check((uint64_t)select(object->fd + 1, &set, NULL, NULL, NULL), 1);
}

static void accept_one(struct object *object)
{
    close((int)sys(accept(object->fd, NULL, NULL), "accept"));
}

/* flockfile's streams stay open, since libc searches a list of all streams to close one. */
const struct kind hooked_kinds[] = {
    {"mutex", lock, pass_mutex, unlock, false, NULL, 0},
    {"shared_mutex", lock_shared, pass_mutex, unlock, false, NULL, 0},
    {"rdlock", write_lock, pass_reading, unlock_rwlock, false, NULL, 0},
    {"wrlock", write_lock, pass_writing, unlock_rwlock, false, NULL, 0},
    {"spinlock", begin_spinlock, pass_spinlock, unlock_spinlock, false, NULL, 0},
    {"cond", NULL, await_signal, signal_one, true, NULL, 0},
    {"shared_cond", open_shared_condition, await_signal, signal_one, true, NULL, 0},
    {"sem", open_semaphore, take_post, post, true, NULL, 0},
    {"timed_sem", open_semaphore, take_post_in_time, post, true, NULL, 0},
    {"shared_sem", open_shared_semaphore, take_post, post, true, NULL, 0},
    {"barrier", open_barrier, meet, meet, false, NULL, 0},
    {"shared_barrier", open_shared_barrier, meet, meet, false, NULL, 0},
    {"once", begin_once, call_once, end_initialiser, false, NULL, 0},
    {"futex", NULL, await_wake, wake_one, true, NULL, 0},
    {"latch", NULL, await_latch, open_latch, false, NULL, 0},
    {"flockfile", lock_stream, pass_stream, unlock_stream, false, NULL, 0},
    {"fgets", open_stream, read_line, write_line, true, close_stream, 2},
    {"read", open_counter, read_counter, count_up, true, close_descriptor, 1},
    {"write", open_full_pipe, write_page, read_page, true, close_ends, 2},
    {"recv", open_datagrams, receive_datagram, send_datagram, true, close_ends, 2},
    {"select", open_counter, select_counter, count_up, false, close_descriptor, 1},
    {"epoll_wait", open_epoll, collect_event, count_up, false, close_ends, 2},
    {"poll", open_counter, poll_counter, count_up, false, close_descriptor, 1},
    {"accept", open_listener, accept_one, connect_to, true, close_descriptor, 1},
    {0},
};
