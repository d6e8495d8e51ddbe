/* Planted bugs, and correct code that looks like them: `bugs CASE PLACE`. Each case runs in the
 * given place, and parks half-way while other tasks use the worker and its shared stack. */
#include "check.h"

#include <cogo.h>

#include <netdb.h>
#include <setjmp.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define KEPT_APART __attribute__((noinline))

static volatile size_t zero;
static _Thread_local long per_worker;
static long shared_counter;
static void (*body)(void);

/* Keeps the object in memory, and the compiler from knowing what becomes of it. */
static void escape(void *object)
{
    __asm__ volatile("" : : "r"(object) : "memory");
}

KEPT_APART static void *scribble(void *unused)
{
    for (int i = 0; i < 2; i++) {
        char bytes[3000];
        memset(bytes, 1, sizeof bytes);
        escape(bytes);
        if (co_self())
            co_gosched();
    }
    return unused;
}

static void step_aside(void)
{
    co_task *others[2];
    for (int i = 0; i < 2; i++)
        CHECK_EQUAL(co_spawn(&others[i], &(co_attr){.shared_stack = i}, scribble, NULL), 0);
    co_generator_yield(NULL, NULL);
    for (int i = 0; i < 2; i++)
        CHECK_EQUAL(co_join(others[i], NULL, CO_FOREVER), 0);
}

KEPT_APART static void overrun_local(void)
{
    char bytes[16] = {0};
    escape(bytes);
    step_aside();
    bytes[sizeof bytes + zero] = 1;
    escape(bytes);
}

KEPT_APART static void use_after_free(void)
{
    char *volatile bytes = malloc(16);
    free(bytes);
    step_aside();
    *(volatile char *)bytes = 1; // NOLINT(clang-analyzer-unix.Malloc)
}

KEPT_APART static void point_at_local(char *volatile *pointer)
{
    char bytes[16] = {0};
    *pointer = bytes;
    step_aside(); // NOLINT(clang-analyzer-core.StackAddressEscape)
}

KEPT_APART static void use_after_return(void)
{
    char *volatile bytes;
    point_at_local(&bytes);
    *(volatile char *)bytes = 1;
}

KEPT_APART static void use_uninitialised(void)
{
    int numbers[4];
    escape(numbers);
    step_aside();
    if (numbers[zero] == 12345) // NOLINT(clang-analyzer-core.UndefinedBinaryOperatorResult)
        puts("unlucky");
}

KEPT_APART static void read_too_much(void)
{
    int fds[2];
    char *bytes = malloc(8);
    CHECK(!pipe(fds) && !co_write(fds[1], "0123456789", 10, NULL, CO_FOREVER));
    co_read(fds[0], bytes, 10, CO_FOREVER);
    free(bytes);
}

KEPT_APART static void receive_too_much(void)
{
    co_chan *chan = co_chan_new(8, 1);
    char *bytes = malloc(4);
    CHECK_EQUAL(co_chan_send(chan, "1234567", CO_FOREVER), 0);
    co_chan_recv(chan, bytes, CO_FOREVER);
    free(bytes);
    co_chan_release(chan);
}

/* So many that a stale register or two cannot hide them all. */
KEPT_APART static void leak(void)
{
    void *blocks[8];
    for (int i = 0; i < 8; i++)
        blocks[i] = malloc(1000);
    escape(blocks);
    step_aside();
}

KEPT_APART static void overflow(void) // NOLINT(misc-no-recursion)
{
    char bytes[200];
    escape(bytes);
    if (!zero)
        overflow();
    escape(bytes);
}

static void *count_too(void *unused)
{
    shared_counter++;
    return unused;
}

KEPT_APART static void race(void)
{
    co_task *other;
    CHECK_EQUAL(co_spawn(&other, &(co_attr){.name = "rival"}, count_too, NULL), 0);
    shared_counter++;
    CHECK_EQUAL(co_join(other, NULL, CO_FOREVER), 0);
}

static co_waitgroup holding;

/* The program exits while it holds the only pointers. */
KEPT_APART static void hold(void)
{
    void *blocks[8];
    for (int i = 0; i < 8; i++)
        blocks[i] = malloc(1000);
    escape(blocks);
    step_aside();
    co_waitgroup_done(&holding);
    if (!co_self())
        exit(0);
    co_sleep_until(CO_FOREVER);
    escape(blocks);
}

KEPT_APART static void jump_out(jmp_buf target)
{
    char bytes[100] = {0};
    escape(bytes);
    step_aside();
    longjmp(target, 1);
}

static int never_end(void *unused)
{
    char bytes[100] = {0};
    escape(bytes);
    for (;;)
        co_generator_yield(unused, NULL);
    return 0;
}

/* Each of these leaves frames behind without returning from them, or reuses their memory. */
KEPT_APART static void behave(void)
{
    for (int round = 0; round < 5; round++) {
        long words[32];
        for (int i = 0; i < 32; i++)
            words[i] = round + i;
        escape(words);
        jmp_buf target;
        if (!setjmp(target))
            jump_out(target);
        co_generator *dropped = co_generator_new(never_end, NULL, 0);
        CHECK_EQUAL(co_generator_resume(dropped, NULL, NULL), 1);
        co_generator_free(dropped);
        scribble(NULL);
        step_aside();
        for (int i = 0; i < 32; i++)
            CHECK_EQUAL(words[i], round + i);
    }
}

static void *use_thread_locals(void *unused)
{
    per_worker++;
    errno = 0;
    CHECK(close(-1) && errno == EBADF);
    return unused;
}

static void *resolve(void *unused)
{
    struct addrinfo *found;
    CHECK_EQUAL(getaddrinfo("localhost", "80", NULL, &found), 0);
    freeaddrinfo(found);
    return unused;
}

static int count_threads(void)
{
    struct stat status;
    CHECK_EQUAL(stat("/proc/self/task", &status), 0);
    return (int)status.st_nlink;
}

/* Look-ups share libc's state across the pool's threads, which end before the program does. */
KEPT_APART static void outlive_pool(void)
{
    co_task *tasks[8];
    int threads = count_threads();
    for (int i = 0; i < 8; i++)
        CHECK_EQUAL(co_spawn(&tasks[i], NULL, resolve, NULL), 0);
    for (int i = 0; i < 8; i++)
        CHECK_EQUAL(co_join(tasks[i], NULL, CO_FOREVER), 0);
    while (count_threads() > threads)
        co_sleep(CO_MS(20));
}

static void *set_counter(void *unused)
{
    shared_counter = 1;
    return unused;
}

static int run_body(void *unused)
{
    (void)unused;
    body();
    return 0;
}

static void *run_in(void *generator_wanted)
{
    if (!generator_wanted)
        return AS_POINTER(run_body(NULL));
    co_generator *generator = co_generator_new(run_body, NULL, 0);
    while (co_generator_resume(generator, NULL, NULL) == 1)
        scribble(NULL);
    co_generator_free(generator);
    return NULL;
}

static const struct {
    const char *name;
    void (*body)(void);
} cases[] = {
    {"overrun_local", overrun_local},
    {"use_after_free", use_after_free},
    {"use_after_return", use_after_return},
    {"use_uninitialised", use_uninitialised},
    {"read_too_much", read_too_much},
    {"receive_too_much", receive_too_much},
    {"leak", leak},
    {"overflow", overflow},
    {"race", race},
    {"hold", hold},
    {"outlive_pool", outlive_pool},
    {"behave", behave},
};

/* PLACE is private, shared or thread, with "+generator" for a generator that is resumed there. */
int main(int argc, char **argv)
{
    CHECK_EQUAL(argc, 3);
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++)
        body = strcmp(argv[1], cases[i].name) ? body : cases[i].body;
    CHECK(body);
    void *in_generator = strchr(argv[2], '+') ? &body : NULL;
    co_attr attr = {.name = "subject", .shared_stack = !strncmp(argv[2], "shared", 6)};
    co_waitgroup_add(&holding, 1);
    co_task *task = NULL;
    if (strncmp(argv[2], "thread", 6) != 0)
        CHECK_EQUAL(co_spawn(&task, &attr, run_in, in_generator), 0);
    else
        run_in(in_generator);
    if (body == hold) {
        CHECK_EQUAL(co_waitgroup_wait(&holding, CO_FOREVER), 0);
        /* Moves its frames off the shared stack. */
        step_aside();
        return 0;
    }
    CHECK(!task || !co_join(task, NULL, CO_FOREVER));
    if (body != behave)
        return 0;
    CHECK(!co_spawn(&task, NULL, use_thread_locals, NULL) && !co_join(task, NULL, CO_FOREVER));
    for (int i = 0; i < 4; i++)
        CHECK_EQUAL(co_go(i ? use_thread_locals : set_counter, NULL), 0);
    CHECK_EQUAL(co_stop(CO_FOREVER), 0);
    CHECK_EQUAL(shared_counter, 1);
    return 0;
}
