/* stdio at its edges. */
#include "../harness.h"

#include <gnu/libc-version.h>
#include <wchar.h>

static void find_unlocked(void *stream)
{
    CHECK(!ftrylockfile(stream));
    funlockfile(stream);
}

/* malloc gives the next stream the memory of the last. */
SCENARIO(a_stream_that_was_closed_under_its_lock_leaves_none)
{
    skip_under_thread_sanitizer();
    FILE *stream = fopen("/dev/null", "w");
    flockfile(stream);
    flockfile(stream);
    CHECK(!fclose(stream) && (stream = fopen("/dev/null", "w")));
    join(spawn(find_unlocked, stream));
    CHECK(!fclose(stream));
}

SCENARIO(dprintf_fails_as_libcs_does)
{
    int fd[2];
    char text[8];
    unix_pair(fd);
    CHECK(dprintf(fd[0], "%s", "") == 0);
    CHECK_FAILS(dprintf(fd[0], "abc%lc", (wint_t)0xd800), EILSEQ);
    ssize_t before_failure = recv(fd[1], text, sizeof text, MSG_DONTWAIT);
    /* glibc 2.37 has another dprintf, which need not do the same. */
    if (strverscmp(gnu_get_libc_version(), "2.37") < 0) {
        CHECK(before_failure == 3 && !close(fd[0]));
        CHECK_FAILS(dprintf(fd[0], "%s", ""), EBADF);
    }
}

enum { EXITS = 40 };

static int slow_ends[2];

static ssize_t write_when_told(void *unused, const char *text, size_t size)
{
    send_x(AS_ARG(slow_ends[0]));
    expect_x(AS_ARG(slow_ends[0]));
    return (ssize_t)size;
}

static void print_slowly(void *stream)
{
    CHECK(fprintf(stream, "%d\n", 1) == 2);
}

/* It overwrites what any task before it has left on the stack. */
static void exit_from_deep(void *unused)
{
    volatile char filler[24 << 10];
    for (size_t i = 0; i < sizeof filler; i++)
        filler[i] = 1;
    pthread_exit(NULL);
}

SCENARIO(pthread_exit_cleans_up_after_no_other_tasks_printf)
{
    skip_under_thread_sanitizer();
    unix_pair(slow_ends);
    FILE *stream = fopencookie(NULL, "w", (cookie_io_functions_t){.write = write_when_told});
    CHECK(stream && !setvbuf(stream, NULL, _IOLBF, 0));
    task *printer = spawn(print_slowly, stream);
    expect_x(AS_ARG(slow_ends[1]));
    for (int i = 0; i < EXITS; i++)
        join(spawn(exit_from_deep, NULL));
    send_x(AS_ARG(slow_ends[1]));
    join(printer);
    CHECK(!fclose(stream));
}
