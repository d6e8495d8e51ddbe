/* The program that the Python tests look into. Usage: subject SCENARIO [NUMBER] */
#include "subject.h"

#include <alloca.h>
#include <signal.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#define FRAME __attribute__((noinline))
/* After a call, keeps it from being a tail call. */
#define KEEP_FRAME() __asm__ volatile("" ::: "memory")

static co_chan *silent;
static atomic_bool released;
static atomic_int arrived;
static long number;

co_task *spawn_named(const char *name, co_fn fn, void *arg)
{
    co_task *task;
    CHECK_EQUAL(co_spawn(&task, &(co_attr){.name = name}, fn, arg), 0);
    return task;
}

void await_waiting(uint64_t count)
{
    for (co_stats stats; !co_stats_read(CO_ALL_WORKERS, &stats) && stats.waiting < count;)
        co_sleep(CO_MS(2));
}

static inline __attribute__((always_inline)) void inlined_wait(void)
{
    int item;
    co_chan_recv(silent, &item, CO_FOREVER);
    KEEP_FRAME();
}

static FRAME void inner_call(void)
{
    inlined_wait();
}

/* Its frame can be found only through the frame pointer. */
static FRAME void outer_call(size_t size)
{
    __asm__ volatile("" : : "r"(alloca(size)) : "memory");
    inner_call();
    KEEP_FRAME();
}

static FRAME void other_call(size_t size)
{
    __asm__ volatile("" : : "r"(alloca(size)) : "memory");
    inner_call();
    __asm__ volatile("nop");
}

static void *parked_task(void *other)
{
    if (other)
        other_call((size_t)number % 7 + 40);
    else
        outer_call((size_t)number % 7 + 40);
    KEEP_FRAME();
    return NULL;
}

static int generator_body(void *unused)
{
    (void)unused;
    inner_call();
    KEEP_FRAME();
    return 0;
}

static void *generator_user(void *unused)
{
    co_generator *generator = co_generator_new(generator_body, NULL, 0);
    CHECK(generator);
    co_generator_resume(generator, NULL, NULL);
    co_generator_free(generator);
    return unused;
}

static void *reader(void *fd)
{
    char byte;
    return AS_POINTER(co_read((int)AS_NUMBER(fd), &byte, 1, CO_FOREVER));
}

static void *brief(void *unused)
{
    return unused;
}

static FRAME void spin_here(void)
{
    while (!atomic_load_explicit(&released, memory_order_relaxed))
        continue;
}

static void *spinner(void *unused)
{
    arrived++;
    spin_here();
    KEEP_FRAME();
    return unused;
}

/* Unhooked, and fails if any signal handler runs on its thread. */
static void *blocker(void *unused)
{
    arrived++;
    CHECK_EQUAL(syscall(SYS_nanosleep, &(struct timespec){.tv_sec = 100}, NULL), 0);
    return unused;
}

static FRAME void spawn_parked(const char *name, bool shared, co_fn fn, void *arg)
{
    co_attr attr = {.name = name, .shared_stack = shared, .worker = shared ? CO_WORKER(0) : 0};
    CHECK_EQUAL(co_spawn(NULL, &attr, fn, arg), 0);
}

static void park_assorted(void)
{
    spawn_parked("private", false, parked_task, NULL);
    spawn_parked("elsewhere", false, parked_task, "");
    spawn_parked("copied", true, parked_task, NULL);
    spawn_parked("generating", true, generator_user, NULL);
    await_waiting(4);
    spawn_parked("occupant", true, parked_task, "");
    spawn_parked(AWKWARD_NAME, false, generator_user, NULL);
    await_waiting(6);
}

static void await_stuck(int count)
{
    co_stats stats;
    while (!co_stats_read(CO_ALL_WORKERS, &stats) &&
           (arrived < count || stats.stuck_workers < (uint64_t)count))
        co_sleep(CO_MS(2));
}

/* Says that it is ready, and goes on when standard input ends. */
static void stand_by(void)
{
    puts("ready");
    fflush(stdout);
    CHECK(getchar() == EOF && !ferror(stdin));
    puts("went on");
}

static void assorted(void)
{
    int ends[2];
    CHECK(!pipe(ends) && dup2(ends[0], 77) == 77);
    spawn_named("forgotten", brief, NULL);
    park_assorted();
    spawn_named("reader", reader, AS_POINTER(77));
    await_waiting(7);
    co_sleep(CO_MS(300));
    /* The reader may wake once, on a timer, to check its descriptor. */
    for (co_stats stats; !co_stats_read(CO_ALL_WORKERS, &stats) && stats.timers;)
        co_sleep(CO_MS(10));
    await_waiting(7);
    CHECK_EQUAL(co_dump(NULL, 0), 0);
}

static void crowd(void)
{
#pragma GCC unroll 4
    for (long i = 0; i < number; i++) {
        char name[32];
        snprintf(name, sizeof name, "connection %ld", i);
        co_attr attr = {.name = i % 2 ? name : "alike", .shared_stack = true};
        CHECK_EQUAL(co_spawn(NULL, &attr, parked_task, i % 2 ? "" : NULL), 0);
    }
    await_waiting((uint64_t)number);
    CHECK_EQUAL(co_dump(NULL, 0), 0);
    if (number <= 1000)
        CHECK_EQUAL(co_dump(stdout, CO_DUMP_EVERY_TASK), 0);
}

static void stuck(void)
{
    park_assorted();
    spawn_named("spinner", spinner, NULL);
    spawn_named("blocker", blocker, NULL);
    await_stuck(2);
    stand_by();
}

static void *dump_to_text(void *unused)
{
    char *text;
    size_t size;
    FILE *stream = open_memstream(&text, &size);
    co_cancel(co_self());
    errno = EDOM;
    CHECK_EQUAL(co_dump(stream, 0), 0);
    CHECK_EQUAL(errno, EDOM);
    fputs(text, stdout);
    fclose(stream);
    free(text);
    return unused;
}

static void from_tasks(void)
{
    CHECK_EQUAL(co_dump(NULL, 0), -ESRCH);
    CHECK_EQUAL(co_dump(NULL, 2), -EINVAL);
    const co_attr attrs[] = {{.name = "small", .stack_size = 16 << 10},
                             {.name = "shared", .shared_stack = true}};
    for (int i = 0; i < 2; i++) {
        co_task *task;
        CHECK_EQUAL(co_spawn(&task, &attrs[i], dump_to_text, NULL), 0);
        CHECK_EQUAL(co_join(task, NULL, CO_FOREVER), 0);
    }
    FILE *full = fopen("/dev/full", "w");
    CHECK_EQUAL(co_dump(full, 0), -ENOSPC);
    fclose(full);
}

static void *churner(void *depth)
{
    co_attr attr = {.name = "churner", .shared_stack = AS_NUMBER(depth) % 2};
    co_task *children[2] = {0};
    for (int i = 0; AS_NUMBER(depth) && i < 2; i++)
        CHECK_EQUAL(co_spawn(&children[i], &attr, churner, AS_POINTER(AS_NUMBER(depth) - 1)), 0);
    co_sleep(CO_US(20));
    for (int i = 0; i < 2 && children[i]; i++)
        CHECK_EQUAL(co_join(children[i], NULL, CO_FOREVER), 0);
    return NULL;
}

static void *churn_until_released(void *unused)
{
    while (!released)
        churner(AS_POINTER(6));
    return unused;
}

static void under_churn(void)
{
    co_task *task = spawn_named("root", churn_until_released, NULL);
    for (long i = 0; i < number; i++)
        CHECK(!co_dump(stdout, 0) && !co_stats_print(stdout));
    released = true;
    CHECK_EQUAL(co_join(task, NULL, CO_FOREVER), 0);
}

static void metrics(void)
{
    park_assorted();
    CHECK_EQUAL(co_stats_print(stdout), 0);
}

static void *echo(void *chan)
{
    for (int item; !co_chan_recv(chan, &item, CO_FOREVER);)
        continue;
    return NULL;
}

static void *spin_until_stolen(void *unused)
{
    co_task *loot = spawn_named("loot", brief, NULL);
    for (co_stats stats; !co_stats_read(CO_ALL_WORKERS, &stats) && !stats.steals;) {
        co_detach(loot);
        loot = spawn_named("loot", brief, NULL);
    }
    CHECK_EQUAL(co_join(loot, NULL, CO_FOREVER), 0);
    return unused;
}

static void *converse(void *unused)
{
    co_chan *chan = co_chan_new(sizeof(int), 0);
    co_task *partner = spawn_named(AWKWARD_NAME, echo, chan);
    for (int i = 0; i < number; i++)
        CHECK_EQUAL(co_chan_send(chan, &i, CO_FOREVER), 0);
    co_sleep(CO_MS(1));
    co_chan_close(chan);
    CHECK_EQUAL(co_join(partner, NULL, CO_FOREVER), 0);
    co_chan_release(chan);
    return unused;
}

static void conversation(void)
{
    CHECK_EQUAL(co_join(spawn_named(NULL, converse, NULL), NULL, CO_FOREVER), 0);
}

static void theft(void)
{
    CHECK_EQUAL(co_join(spawn_named(NULL, spin_until_stolen, NULL), NULL, CO_FOREVER), 0);
}

static void lingering(void)
{
    conversation();
    stand_by();
}

static void traced_in_part(void)
{
    CHECK_EQUAL(co_trace_stop(), -ESRCH);
    CHECK_EQUAL(co_trace_start(NULL, 0), -EINVAL);
    CHECK_EQUAL(co_trace_start("part.json", 10), -EINVAL);
    CHECK_EQUAL(co_trace_start("no/such/folder", 0), -ENOENT);
    CHECK_EQUAL(co_join(spawn_named("before", brief, NULL), NULL, CO_FOREVER), 0);
    CHECK_EQUAL(co_trace_start("part.json", 0), 0);
    CHECK_EQUAL(co_trace_start("other.json", 0), -EALREADY);
    conversation();
    CHECK_EQUAL(co_trace_stop(), 0);
    CHECK_EQUAL(co_join(spawn_named("after", brief, NULL), NULL, CO_FOREVER), 0);
}

static void forking(void)
{
    conversation();
    pid_t child = fork();
    if (!child) {
        CHECK_EQUAL(co_join(spawn_named("in the child", brief, NULL), NULL, CO_FOREVER), 0);
        exit(EXIT_SUCCESS);
    }
    int status;
    CHECK(waitpid(child, &status, 0) == child && !status);
}

static FRAME void use_stack(size_t size)
{
    volatile char *block = alloca(size);
    for (size_t i = 0; i < size; i += 64)
        block[i] = 1;
}

static void *deep(void *size)
{
    use_stack((size_t)AS_NUMBER(size));
    co_gosched();
    return NULL;
}

static void *shallow(void *unused)
{
    co_gosched();
    return unused;
}

static void *deep_and_alive(void *unused)
{
    use_stack(40 << 10);
    inner_call();
    return unused;
}

static void stack_use(void)
{
    for (int shared = 0; shared < 2; shared++) {
        for (long size = 10 << 10; size <= 100 << 10; size += 30 << 10) {
            co_task *tasks[2];
            co_attr attr = {.name = AWKWARD_NAME, .shared_stack = shared, .worker = CO_WORKER(0)};
            CHECK_EQUAL(co_spawn(&tasks[0], &attr, deep, AS_POINTER(size)), 0);
            CHECK_EQUAL(co_join(tasks[0], NULL, CO_FOREVER), 0);
            CHECK_EQUAL(co_spawn(&tasks[1], &attr, shallow, NULL), 0);
            CHECK_EQUAL(co_join(tasks[1], NULL, CO_FOREVER), 0);
        }
    }
    spawn_named(NULL, deep_and_alive, NULL);
    await_waiting(1);
    CHECK_EQUAL(co_stack_report(stdout), getenv("COGO_REPORT_STACKS") ? 0 : -ENODATA);
}

static void debugged(void)
{
    park_assorted();
    spawn_named("spinner", spinner, NULL);
    await_stuck(1);
    raise(SIGTRAP);
}

static void profiled(void)
{
    for (int shared = 0; shared < 2; shared++) {
        released = false;
        arrived = 0;
        co_task *task;
        CHECK_EQUAL(co_spawn(&task, &(co_attr){.shared_stack = shared}, spinner, NULL), 0);
        await_stuck(1);
        co_sleep(CO_MS(100));
        released = true;
        CHECK_EQUAL(co_join(task, NULL, CO_FOREVER), 0);
    }
}

static void start(void)
{
    printf("%d\n", co_start(NULL));
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*run)(void);
    } scenarios[] = {
        {"assorted", assorted},
        {"crowd", crowd},
        {"stuck", stuck},
        {"from_tasks", from_tasks},
        {"under_churn", under_churn},
        {"metrics", metrics},
        {"conversation", conversation},
        {"theft", theft},
        {"lingering", lingering},
        {"traced_in_part", traced_in_part},
        {"forking", forking},
        {"stack_use", stack_use},
        {"debugged", debugged},
        {"profiled", profiled},
        {"trap_among_hooks", trap_among_hooks},
        {"work_between_hooks", work_between_hooks},
        {"start", start},
    };
    CHECK(argc > 1);
    number = argc > 2 ? strtol(argv[2], NULL, 10) : 0;
    silent = co_chan_new(sizeof(int), 0);
    for (size_t i = 0; i < sizeof scenarios / sizeof *scenarios; i++) {
        if (!strcmp(argv[1], scenarios[i].name)) {
            scenarios[i].run();
            return EXIT_SUCCESS;
        }
    }
    return run_deadlock_scenario(argv[1]) ? EXIT_SUCCESS : EXIT_FAILURE;
}
