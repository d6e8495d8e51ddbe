/* Regular files, their locks, and transfers between two descriptors. */
#include "../harness.h"

#include <sys/file.h>
#include <sys/ioctl.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <sys/uio.h>

static int fd[2];

SCENARIO(a_regular_file_round_trips)
{
    char c;
    int file = bulk_file();
    CHECK(fsync(file) == 0 && fdatasync(file) == 0);
    CHECK(sync_file_range(file, 0, 0, SYNC_FILE_RANGE_WAIT_AFTER) == 0);
    expect_bulk(AS_ARG(file));
    CHECK(read(file, &c, 1) == 0);
    CHECK_FAILS(fsync(-1), EBADF);
}

SCENARIO(a_file_that_is_partly_cached_is_read_whole)
{
    static char copy[BULK + 1];
    char on_stack[4096];
    int file = bulk_file();
    CHECK(fdatasync(file) == 0 && posix_fadvise(file, BULK / 3, 0, POSIX_FADV_DONTNEED) == 0);
    set_nonblocking(file, true);
    CHECK(read(file, copy, sizeof copy) == BULK && memcmp(copy, bulk_data(), BULK) == 0);
    CHECK(posix_fadvise(file, 0, 0, POSIX_FADV_DONTNEED) == 0);
    CHECK(pread(file, on_stack, sizeof on_stack, 77) == sizeof on_stack);
    CHECK(memcmp(on_stack, bulk_data() + 77, sizeof on_stack) == 0);
}

static void write_and_read_own_block(void *index)
{
    char out[512], in[512];
    struct iovec parts[] = {{in, 12}, {in + 12, 500}};
    off_t at = AS_INT(index) * (off_t)sizeof out;
    memset(out, AS_INT(index), sizeof out);
    CHECK(pwrite(fd[0], out, 12, at) == 12);
    CHECK(pwritev(fd[0], &(struct iovec){out + 12, 500}, 1, at + 12) == 500);
    CHECK(preadv(fd[0], parts, 2, at) == sizeof in && memcmp(in, out, sizeof in) == 0);
}

SCENARIO(positioned_io_leaves_the_offset_alone)
{
    fd[0] = open(scratch_path("blocks"), O_RDWR | O_CREAT | O_DSYNC, 0600);
    run_many(4, write_and_read_own_block);
    CHECK(lseek(fd[0], 0, SEEK_CUR) == 0);
}

SCENARIO(open_passes_its_mode_and_takes_the_lowest_number)
{
    struct stat status;
    umask(0);
    int lowest = dup(0);
    close(lowest);
    CHECK(open(scratch_path("file"), O_WRONLY | O_CREAT | O_APPEND, 0641) == lowest);
    CHECK(fstat(lowest, &status) == 0 && (status.st_mode & 0777) == 0641);
    CHECK(fcntl(lowest, F_GETFD) == 0 && !kernel_says_nonblocking(lowest));
    CHECK_FAILS(open(scratch_path("missing"), O_RDONLY), ENOENT);
}

static void open_twice(void)
{
    for (int i = 0; i < 2; i++)
        fd[i] = open(scratch_path("lock"), O_RDWR | O_CREAT, 0600);
}

SCENARIO(flock_waits_for_another_task)
{
    open_twice();
    CHECK(flock(fd[0], LOCK_EX) == 0);
    CHECK_FAILS(flock(fd[1], LOCK_SH | LOCK_NB), EWOULDBLOCK);
    task *releaser = soon(close_fd, AS_ARG(fd[0]));
    CHECK(flock(fd[1], LOCK_SH) == 0);
    join(releaser);
}

static const char *lock_path;

static void hold_lock_briefly(void *index)
{
    int file = open(lock_path, O_RDWR | O_CREAT, 0600);
    CHECK(flock(file, LOCK_EX) == 0);
    usleep(500);
    CHECK(fsync(file) == 0 && flock(file, LOCK_UN) == 0);
}

SCENARIO(waiters_for_flock_do_not_starve_its_holder)
{
    lock_path = scratch_path("lock");
    run_many(80, hold_lock_briefly);
}

SCENARIO(a_record_lock_waits_for_another_task)
{
    struct flock whole = {.l_type = F_WRLCK};
    for (int way = 0; way < 3; way++) {
        open_twice();
        CHECK(fcntl(fd[0], F_OFD_SETLKW, &whole) == 0);
        task *releaser = soon(close_fd, AS_ARG(fd[0]));
        CHECK(way != 0 || fcntl(fd[1], F_OFD_SETLKW, &whole) == 0);
        CHECK(way != 1 || fcntl(fd[1], F_SETLKW, &whole) == 0);
        CHECK(way != 2 || lockf(fd[1], F_LOCK, 0) == 0);
        join(releaser);
        close(fd[1]);
    }
}

SCENARIO(sendfile_sends_everything)
{
    off_t offset = 0;
    int file = bulk_file();
    tcp_pair(fd);
    task *reader = soon(expect_bulk, AS_ARG(fd[0]));
    CHECK(sendfile(fd[1], file, &offset, BULK + 1) == BULK && offset == BULK);
    CHECK(lseek(file, 0, SEEK_CUR) == 0 && !kernel_says_nonblocking(fd[1]));
    join(reader);
    unix_pair(fd);
    reader = soon(expect_bulk, AS_ARG(fd[0]));
    CHECK(sendfile(fd[1], file, NULL, BULK) == BULK && lseek(file, 0, SEEK_CUR) == BULK);
    CHECK(sendfile(fd[1], file, NULL, 1) == 0);
    join(reader);
}

SCENARIO(sendfile_honours_the_mode_and_the_timeout)
{
    int file = bulk_file();
    for (int by_mode = 0; by_mode < 2; by_mode++) {
        off_t offset = 0;
        unix_pair(fd);
        set_nonblocking(fd[1], by_mode);
        set_timeout(fd[1], SO_SNDTIMEO, by_mode ? 0 : 20);
        ssize_t sent = sendfile(fd[1], file, &offset, BULK);
        CHECK(sent > 0 && sent < BULK && offset == sent);
        fill(fd[1]);
        set_nonblocking(fd[1], by_mode);
        CHECK_FAILS(sendfile(fd[1], file, &offset, BULK), EAGAIN);
    }
}

SCENARIO(sendfile_fills_a_pipe)
{
    int file = bulk_file();
    CHECK(pipe(fd) == 0);
    task *reader = soon(expect_bulk, AS_ARG(fd[0]));
    for (ssize_t left = BULK, sent; left > 0; left -= sent) {
        sent = sendfile(fd[1], file, NULL, (size_t)left);
        CHECK(sent > 0);
    }
    join(reader);
}

SCENARIO(files_are_copied_within_the_kernel)
{
    off_t offset = 0;
    int from = bulk_file(), to = open(scratch_path("copy"), O_RDWR | O_CREAT, 0600);
    CHECK(sendfile(to, from, &offset, 1000) == 1000);
    CHECK(copy_file_range(from, &offset, to, NULL, BULK, 0) == BULK - 1000 && offset == BULK);
    CHECK(lseek(to, 0, SEEK_SET) == 0);
    expect_bulk(AS_ARG(to));
}

static void send_bulk(void *to)
{
    CHECK(write(AS_INT(to), bulk_data(), BULK) == BULK);
}

SCENARIO(splice_relays_between_sockets)
{
    int in[2], out[2];
    tcp_pair(in);
    unix_pair(out);
    CHECK(pipe(fd) == 0);
    task *sender = soon(send_bulk, AS_ARG(in[1])), *reader = soon(expect_bulk, AS_ARG(out[0]));
    for (ssize_t left = BULK, moved; left > 0; left -= moved) {
        moved = splice(in[0], NULL, fd[1], NULL, BULK, 0);
        CHECK(moved > 0 && splice(fd[0], NULL, out[1], NULL, BULK, 0) == moved);
    }
    join(sender);
    join(reader);
}

SCENARIO(splice_and_tee_wait_for_both_pipes)
{
    int other[2];
    CHECK(pipe(fd) == 0 && pipe(other) == 0);
    CHECK_FAILS(splice(fd[0], NULL, other[1], NULL, 1, SPLICE_F_NONBLOCK), EAGAIN);
    CHECK_FAILS(splice(fd[0], NULL, fd[1], NULL, 1, 0), EINVAL);
    task *helper = soon(send_x, AS_ARG(fd[1]));
    CHECK(tee(fd[0], other[1], 8, 0) == 1);
    join(helper);
    fill(other[1]);
    helper = soon(drain, AS_ARG(other[0]));
    CHECK(splice(fd[0], NULL, other[1], NULL, 8, 0) == 1);
    join(helper);
}

SCENARIO(splice_moves_between_a_pipe_and_a_file)
{
    char c;
    off_t offset = 5;
    int file = open(scratch_path("file"), O_RDWR | O_CREAT, 0600);
    CHECK(pipe(fd) == 0);
    task *sender = soon(send_x, AS_ARG(fd[1]));
    CHECK(splice(fd[0], NULL, file, &offset, 8, 0) == 1 && offset-- == 6);
    CHECK(splice(file, &offset, fd[1], NULL, 8, 0) == 1 && read(fd[0], &c, 1) == 1 && c == 'x');
    join(sender);
}

SCENARIO(vmsplice_waits_in_both_directions)
{
    static char c;
    CHECK(pipe(fd) == 0);
    task *helper = soon(send_x, AS_ARG(fd[1]));
    CHECK(vmsplice(fd[0], &(struct iovec){&c, 1}, 1, 0) == 1 && c == 'x');
    join(helper);
    fill(fd[1]);
    helper = soon(drain, AS_ARG(fd[0]));
    CHECK(vmsplice(fd[1], &(struct iovec){&c, 1}, 1, 0) == 1);
    join(helper);
}

SCENARIO(a_nonblocking_splice_waits_for_tcp_but_not_for_a_unix_socket)
{
    int in[2];
    CHECK(pipe(fd) == 0);
    unix_pair(in);
    CHECK_FAILS(splice(in[0], NULL, fd[1], NULL, 1, SPLICE_F_NONBLOCK), EAGAIN);
    tcp_pair(in);
    task *sender = soon(send_x, AS_ARG(in[1]));
    CHECK(splice(in[0], NULL, fd[1], NULL, 1, SPLICE_F_NONBLOCK) == 1);
    join(sender);
}

SCENARIO(a_splice_under_a_timeout_leaves_any_rest_in_its_pipe)
{
    int out[2], left, least = 1;
    CHECK(pipe(fd) == 0);
    ssize_t held = (ssize_t)fill(fd[1]);
    unix_pair(out);
    CHECK(setsockopt(out[0], SOL_SOCKET, SO_SNDBUF, &least, sizeof least) == 0);
    set_timeout(out[0], SO_SNDTIMEO, 10);
    ssize_t moved = splice(fd[0], NULL, out[0], NULL, BULK, 0);
    CHECK(moved > 0 && ioctl(fd[0], FIONREAD, &left) == 0 && moved + left == held);
}
