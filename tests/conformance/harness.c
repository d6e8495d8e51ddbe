/* The actions and fixtures that scenarios share. */
#include "harness.h"

#include <pty.h>
#include <stdatomic.h>
#include <sys/wait.h>

enum { NAP_MS = 20, MOST_TASKS = 128, CHUNK = 8192, PERIOD = 251 };

struct action {
    task_fn fn;
    void *arg;
};

struct action *new_action(task_fn fn, void *arg)
{
    struct action *action = malloc(sizeof *action);
    CHECK(action);
    *action = (struct action){fn, arg};
    return action;
}

void nap(void)
{
    poll(NULL, 0, NAP_MS);
}

void *run_action(void *action)
{
    struct action taken = *(struct action *)action;
    free(action);
    taken.fn(taken.arg);
    return NULL;
}

static void nap_then_act(void *action)
{
    nap();
    run_action(action);
}

static void *nap_then_act_on_thread(void *arg)
{
    nap_then_act(arg);
    return NULL;
}

task *soon(task_fn fn, void *arg)
{
    return spawn(nap_then_act, new_action(fn, arg));
}

pthread_t soon_on_thread(task_fn fn, void *arg)
{
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, nap_then_act_on_thread, new_action(fn, arg)) == 0);
    return thread;
}

void run_many(int count, task_fn fn)
{
    task *tasks[MOST_TASKS];
    CHECK(count <= MOST_TASKS);
    for (int i = 0; i < count; i++)
        tasks[i] = spawn(fn, AS_ARG(i));
    for (int i = 0; i < count; i++)
        join(tasks[i]);
}

static void raise_flag(void *flag)
{
    atomic_store((atomic_bool *)flag, true);
}

void repeat_until_another_runs(task_fn fn, void *arg)
{
    static atomic_bool ran;
    ran = false;
    task *other = spawn(raise_flag, &ran);
    do
        fn(arg);
    while (!ran);
    join(other);
}

void send_x(void *fd)
{
    CHECK(write(AS_INT(fd), "x", 1) == 1);
}

void send_x_twice(void *fd)
{
    send_x(fd);
    nap();
    send_x(fd);
}

void expect_x(void *fd)
{
    char c = 0;
    CHECK(read(AS_INT(fd), &c, 1) == 1 && c == 'x');
}

void close_fd(void *fd)
{
    CHECK(close(AS_INT(fd)) == 0);
}

void reset_connection(void *fd)
{
    struct linger at_once = {.l_onoff = 1};
    CHECK(setsockopt(AS_INT(fd), SOL_SOCKET, SO_LINGER, &at_once, sizeof at_once) == 0);
    close_fd(fd);
}

/* The runner makes the first call, before there is any task. */
char *bulk_data(void)
{
    static char data[BULK];
    if (!data[1])
        for (size_t i = 0; i < BULK; i++)
            data[i] = (char)(i % PERIOD);
    return data;
}

void expect_bulk(void *fd)
{
    char chunk[CHUNK];
    for (size_t seen = 0; seen < BULK;) {
        ssize_t n = read(AS_INT(fd), chunk, sizeof chunk);
        CHECK(n > 0 && seen + (size_t)n <= BULK);
        CHECK(memcmp(chunk, bulk_data() + seen, (size_t)n) == 0);
        seen += (size_t)n;
    }
}

int bulk_file(void)
{
    int file = open(scratch_path("bulk"), O_RDWR | O_CREAT | O_EXCL, 0600);
    CHECK(file >= 0 && unlink(scratch_path("bulk")) == 0);
    CHECK(write(file, bulk_data(), BULK) == BULK && lseek(file, 0, SEEK_SET) == 0);
    return file;
}

static int loopback_socket(int type, struct sockaddr_in *bound)
{
    *bound = (struct sockaddr_in){.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    socklen_t size = sizeof *bound;
    int fd = socket(AF_INET, type, 0);
    CHECK(bind(fd, (struct sockaddr *)bound, size) == 0);
    CHECK(getsockname(fd, (struct sockaddr *)bound, &size) == 0);
    return fd;
}

int tcp_listener(struct sockaddr_in *bound)
{
    int fd = loopback_socket(SOCK_STREAM, bound);
    CHECK(listen(fd, 512) == 0);
    return fd;
}

void tcp_pair(int fd[2])
{
    struct sockaddr_in address;
    int listener = tcp_listener(&address);
    fd[0] = socket(AF_INET, SOCK_STREAM, 0);
    CHECK(connect(fd[0], (struct sockaddr *)&address, sizeof address) == 0);
    fd[1] = accept(listener, NULL, NULL);
    CHECK(fd[1] >= 0 && close(listener) == 0);
    /* A fixed size keeps the kernel from growing the buffers to hold BULK. */
    for (int end = 0, size = 256 << 10; end < 2; end++)
        CHECK(setsockopt(fd[end], SOL_SOCKET, SO_SNDBUF, &size, sizeof size) == 0);
}

void unix_pair(int fd[2])
{
    CHECK(socketpair(AF_UNIX, SOCK_STREAM, 0, fd) == 0);
}

void udp_pair(int fd[2])
{
    struct sockaddr_in address[2];
    for (int end = 0; end < 2; end++)
        fd[end] = loopback_socket(SOCK_DGRAM, &address[end]);
    for (int end = 0; end < 2; end++)
        CHECK(connect(fd[end], (struct sockaddr *)&address[!end], sizeof *address) == 0);
}

int unix_bound(int type, struct sockaddr_un *bound, socklen_t *size)
{
    int fd = socket(AF_UNIX, type, 0);
    *bound = (struct sockaddr_un){.sun_family = AF_UNIX};
    *size = sizeof *bound;
    CHECK(bind(fd, (struct sockaddr *)bound, sizeof bound->sun_family) == 0);
    CHECK(getsockname(fd, (struct sockaddr *)bound, size) == 0);
    return fd;
}

void terminal_pair(int fd[2])
{
    struct termios mode;
    CHECK(openpty(&fd[1], &fd[0], NULL, NULL, NULL) == 0 && tcgetattr(fd[0], &mode) == 0);
    cfmakeraw(&mode);
    CHECK(tcsetattr(fd[0], TCSANOW, &mode) == 0);
}

void wait_once(const int fd[2])
{
    task *sender = soon(send_x, AS_ARG(fd[1]));
    expect_x(AS_ARG(fd[0]));
    join(sender);
}

size_t fill(int fd)
{
    size_t total = 0;
    set_nonblocking(fd, true);
    for (ssize_t n; (n = write(fd, bulk_data(), CHUNK)) > 0;)
        total += (size_t)n;
    CHECK(errno == EAGAIN);
    set_nonblocking(fd, false);
    return total;
}

void drain(void *fd)
{
    char chunk[CHUNK];
    struct pollfd watch = {AS_INT(fd), POLLIN, 0};
    while (poll(&watch, 1, 0) == 1 && read(watch.fd, chunk, sizeof chunk) > 0)
        continue;
}

void set_timeout(int fd, int option, int ms)
{
    struct timeval timeout = {ms / 1000, ms % 1000 * 1000L};
    CHECK(setsockopt(fd, SOL_SOCKET, option, &timeout, sizeof timeout) == 0);
}

void set_nonblocking(int fd, bool nonblocking)
{
    int flags = fcntl(fd, F_GETFL);
    CHECK(fcntl(fd, F_SETFL, nonblocking ? flags | O_NONBLOCK : flags & ~O_NONBLOCK) == 0);
}

bool kernel_says_nonblocking(int fd)
{
    return syscall(SYS_fcntl, fd, F_GETFL) & O_NONBLOCK;
}

void expect_exit(pid_t child, int code)
{
    int status;
    CHECK(waitpid(child, &status, 0) == child && WIFEXITED(status) && WEXITSTATUS(status) == code);
}

sigset_t only_signal(int number)
{
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, number);
    return set;
}

double now_ms(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec * 1e3 + (double)now.tv_nsec / 1e6;
}
