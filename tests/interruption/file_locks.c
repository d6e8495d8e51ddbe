/* What ends a wait for a file's lock. */
#include "support.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <unistd.h>

static int open_again(int fd)
{
    char path[32];
    snprintf(path, sizeof path, "/proc/self/fd/%d", fd);
    return open(path, O_RDWR);
}

static void *share_file(void *fd)
{
    return AS_POINTER(flock((int)AS_NUMBER(fd), LOCK_SH) ? errno : 0);
}

static void *share_record(void *fd)
{
    return AS_POINTER(
        fcntl((int)AS_NUMBER(fd), F_SETLKW, &(struct flock){.l_type = F_RDLCK}) ? errno : 0);
}

/* The second waiter queues behind the first, and has its turn only after the dup2. */
Test(file_locks, a_queued_wait_never_locks_its_numbers_next_file)
{
    start_runtime(1, 0);
    for (int records = 0; records < 2; records++) {
        int holder = memfd_create("locked", 0), other = memfd_create("other", 0);
        CHECK(!flock(holder, LOCK_EX) &&
              !fcntl(holder, F_OFD_SETLK, &(struct flock){.l_type = F_WRLCK}));
        int fds[2];
        co_task *tasks[2];
        for (int i = 0; i < 2; i++) {
            fds[i] = open_again(holder);
            await_parked(tasks[i] = spawn(records ? share_record : share_file, AS_POINTER(fds[i])));
        }
        CHECK(dup2(other, fds[1]) == fds[1] && !close(holder));
        CHECK_EQUAL(join(tasks[0]), 0);
        CHECK_EQUAL(join(tasks[1]), EBADF);
    }
    stop_runtime();
}
