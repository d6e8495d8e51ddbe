/* Coroutines beside tasks and other threads. */
#include "driving.h"

#include "native.h"

#include <fcntl.h>

TestSuite(mixing, .timeout = 60);

static int ends[2];

static void *ask_a_task(void *unused)
{
    pid_t thread = gettid();
    static co_chan *pairs[12][2];
    static int used;
    co_chan **chans = pairs[used++];
    chans[0] = co_chan_new(sizeof(int), 0);
    chans[1] = co_chan_new(sizeof(int), 0);
    native_start_doubler(chans);
    for (int i = 0, answer; i < 200; i++) {
        CHECK_EQUAL(co_chan_send(chans[0], &i, CO_FOREVER), 0);
        CHECK_EQUAL(co_chan_recv(chans[1], &answer, CO_FOREVER), 0);
        CHECK_EQUAL(answer, 2 * i);
        CHECK_EQUAL(gettid(), thread);
    }
    tell('d');
    return unused;
}

Test(mixing, channels_reach_tasks_across_restarts)
{
    stShareStack_t *stacks = co_alloc_sharestack(1, 128 << 10);
    for (int workers = 1; workers <= 8; workers *= workers == 1 ? 2 : 4) {
        native_start(workers);
        memset(story, 0, sizeof story);
        for (int i = 0; i < 4; i++)
            start_on(i ? stacks : NULL, ask_a_task, NULL);
        run_until("dddd");
        native_stop();
    }
}

static void *read_once(void *step)
{
    co_enable_hook_sys();
    CHECK_EQUAL(read(ends[0], &(char){0}, 1), 1);
    if (step)
        tell((char)AS_NUMBER(step));
    return NULL;
}

static void *write_later(void *unused)
{
    /* After the reader's one check of its registration, which would hide a lost event. */
    usleep(700000);
    CHECK_EQUAL(write(ends[1], "x", 1), 1);
    return unused;
}

static void with_a_late_writer(void (*fn)(int fd))
{
    pthread_t writer;
    pthread_create(&writer, NULL, write_later, NULL);
    fn(ends[0]);
    pthread_join(writer, NULL);
}

Test(mixing, coroutines_outlast_a_stop)
{
    cr_assert_eq(pipe(ends), 0);
    start(read_once, AS_POINTER('a'));
    native_stop();
    start(read_once, AS_POINTER('b'));
    cr_assert_eq(write(ends[1], "xx", 2), 2);
    run_until("ab");
}

Test(mixing, a_task_takes_a_descriptor_over_from_an_idle_loop)
{
    cr_assert_eq(pipe(ends), 0);
    start(read_once, NULL);
    with_a_late_writer(native_read);
}

static void *read_in_a_loop(void *unused)
{
    start(read_once, AS_POINTER('a'));
    run_until("a");
    return unused;
}

static void read_on_a_thread(int fd)
{
    (void)fd;
    pthread_t reader;
    pthread_create(&reader, NULL, read_in_a_loop, NULL);
    pthread_join(reader, NULL);
}

Test(mixing, a_loop_does_not_depend_on_another)
{
    cr_assert_eq(pipe(ends), 0);
    start(read_once, NULL);
    with_a_late_writer(read_on_a_thread);
}

static void *read_the_disk(void *path)
{
    char bytes[100000];
    char copy[sizeof bytes];
    co_enable_hook_sys();
    int fd = open(path, O_TMPFILE | O_RDWR, 0600);
    memset(bytes, fd, sizeof bytes);
    CHECK_EQUAL(write(fd, bytes, sizeof bytes), sizeof bytes);
    CHECK_EQUAL(pread(fd, copy, sizeof copy, 0), sizeof copy);
    CHECK(copy[0] == fd && !memcmp(bytes, copy, sizeof bytes));
    tell('f');
    return NULL;
}

Test(mixing, the_pool_never_sees_a_shared_stack)
{
    stShareStack_t *stacks = co_alloc_sharestack(1, 512 << 10);
    for (int i = 0; i < 4; i++)
        start_on(stacks, read_the_disk, "/tmp");
    run_until("ffff");
}

static __attribute__((noinline)) void *yield_for_good(void *unused)
{
    co_yield_ct();
    tell('!');
    return unused;
}

Test(mixing, dumps_show_coroutines)
{
    stShareStack_t *stacks = co_alloc_sharestack(1, 64 << 10);
    for (int i = 0; i < 3; i++)
        start_on(i ? stacks : NULL, yield_for_good, NULL);
    char *dump = native_dump();
    cr_assert(strstr(dump, "1 task waiting in co_yield"), "%s", dump);
    cr_assert(strstr(dump, "2 shared-stack tasks waiting in co_yield"), "%s", dump);
    cr_assert(strstr(dump, "no backtraces") || strstr(dump, "yield_for_good"), "%s", dump);
    free(dump);
}
