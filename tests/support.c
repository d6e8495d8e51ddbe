#include "support.h"

#include "sched/task.h"

#include <dirent.h>
#include <pthread.h>
#include <sys/wait.h>
#include <unistd.h>

enum place { PRIVATE_STACK, SHARED_STACK, PLAIN_THREAD };

static bool on_shared_stacks;
static void (*current_body)(void);

void start_runtime(int workers, int spares)
{
    CHECK_EQUAL(co_start(&(co_config){.workers = workers, .spares = spares}), 0);
}

void stop_runtime(void)
{
    CHECK_EQUAL(co_stop(CO_FOREVER), 0);
}

co_task *spawn_with(const co_attr *attr, co_fn fn, void *arg)
{
    co_task *task;
    CHECK_EQUAL(co_spawn(&task, attr, fn, arg), 0);
    return task;
}

co_task *spawn(co_fn fn, void *arg)
{
    return spawn_with(on_shared_stacks ? &(co_attr){.shared_stack = true} : NULL, fn, arg);
}

intptr_t join(co_task *task)
{
    void *result;
    CHECK_EQUAL(co_join(task, &result, CO_FOREVER), 0);
    return AS_NUMBER(result);
}

void await_parked(co_task *task)
{
    while (atomic_load(&task->state) < TASK_WAITING || atomic_load(&task->on_stack)) {
        CHECK(atomic_load(&task->state) != TASK_DONE);
        CHECK_EQUAL(co_sleep(CO_US(50)), 0);
    }
}

static void *run_body(void *unused)
{
    current_body();
    return unused;
}

static void *do_nothing(void *unused)
{
    return unused;
}

/* A thread's first malloc may open a file for a moment, which a count of descriptors would see. */
static void await_workers(int workers)
{
    for (int i = 0; i < workers; i++)
        join(spawn_with(&(co_attr){.worker = CO_WORKER(i)}, do_nothing, NULL));
}

static void run_once(void (*body)(void), int workers, enum place place)
{
    current_body = body;
    on_shared_stacks = place == SHARED_STACK;
    start_runtime(workers, CO_NO_SPARES);
    await_workers(workers);
    if (place == PLAIN_THREAD)
        body();
    else
        join(spawn(run_body, NULL));
    stop_runtime();
}

static void run_up_to(void (*body)(void), enum place last)
{
    static const int worker_counts[] = {1, 2, 8};
    for (size_t i = 0; i < 3; i++)
        for (enum place place = PRIVATE_STACK; place <= last; place++)
            run_once(body, worker_counts[i], place);
}

void run_everywhere(void (*body)(void))
{
    run_up_to(body, PLAIN_THREAD);
}

void run_in_tasks(void (*body)(void))
{
    run_up_to(body, SHARED_STACK);
}

void run_on_one_worker(void (*body)(void))
{
    run_once(body, 1, PRIVATE_STACK);
}

struct child {
    void (*body)(void);
    int errors;
};

static void *fork_child(void *arg)
{
    struct child *child = arg;
    pid_t id = fork();
    if (id)
        return AS_POINTER(id);
    dup2(child->errors, STDERR_FILENO);
    child->body();
    _exit(0);
}

/* Under qemu 7 a child can start threads only if the newest thread has forked it. */
static pid_t fork_on_new_thread(void (*body)(void), int errors)
{
    pthread_t thread;
    void *id;
    struct child *child = malloc(sizeof *child);
    *child = (struct child){body, errors};
    CHECK(!pthread_create(&thread, NULL, fork_child, child) && !pthread_join(thread, &id));
    free(child);
    CHECK(AS_NUMBER(id) > 0);
    return (pid_t)AS_NUMBER(id);
}

const char *run_in_child(void (*body)(void), int signal)
{
    static char errors[1 << 16];
    int ends[2];
    CHECK_EQUAL(pipe(ends), 0);
    pid_t child = fork_on_new_thread(body, ends[1]);
    close(ends[1]);
    size_t length = 0;
    for (ssize_t got; (got = read(ends[0], errors + length, sizeof errors - 1 - length)) > 0;)
        length += (size_t)got;
    errors[length] = 0;
    close(ends[0]);
    int status;
    CHECK_EQUAL(waitpid(child, &status, 0), child);
    cr_assert(signal ? WIFSIGNALED(status) && WTERMSIG(status) == signal : !status,
              "status %#x, standard error: %s", status, errors);
    return errors;
}

int tcp_listener(struct sockaddr_in *address)
{
    *address = (struct sockaddr_in){.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    socklen_t size = sizeof *address;
    int fd = socket(AF_INET, SOCK_STREAM, 0);
    CHECK(fd >= 0 && !bind(fd, (struct sockaddr *)address, size) && !listen(fd, SOMAXCONN));
    CHECK_EQUAL(getsockname(fd, (struct sockaddr *)address, &size), 0);
    return fd;
}

void tcp_pair(int fds[2])
{
    struct sockaddr_in address;
    int listener = tcp_listener(&address);
    fds[0] = socket(AF_INET, SOCK_STREAM, 0);
    CHECK_EQUAL(co_connect(fds[0], (struct sockaddr *)&address, sizeof address, CO_FOREVER), 0);
    fds[1] = co_accept(listener, NULL, NULL, CO_FOREVER);
    CHECK(fds[1] >= 0);
    CHECK_EQUAL(co_close(listener), 0);
}

void unix_pair(int fds[2])
{
    CHECK_EQUAL(socketpair(AF_UNIX, SOCK_STREAM, 0, fds), 0);
}

int count_entries(const char *path)
{
    DIR *directory = opendir(path);
    CHECK(directory);
    int count = 0;
    for (struct dirent *entry; (entry = readdir(directory));)
        count += entry->d_name[0] != '.';
    closedir(directory);
    return count;
}
