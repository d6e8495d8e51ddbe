/* stdio at its edges. */
#include "../harness.h"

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
    if (!__GLIBC_PREREQ(2, 37)) {
        CHECK(before_failure == 3 && !close(fd[0]));
        CHECK_FAILS(dprintf(fd[0], "%s", ""), EBADF);
    }
}
