/* Calls that move data. Their buffers lie in the caller's stack, which may be a shared one. */
#include "sequence.h"

#include <limits.h>
#include <poll.h>
#include <pthread.h>
#include <sys/ioctl.h>
#include <sys/sendfile.h>
#include <sys/uio.h>

enum { PARTS = 4, BATCH = 3, BULK_SIZE = 400000 };

#define SOCKETS ((1U << (TCP_LISTENER + 1)) - (1U << UNIX_STREAM))
#define PIPES (1U << PIPE | 1U << FIFO)

struct data {
    char bytes[BUFFER_SIZE];
    struct iovec parts[PARTS];
    int count;
};

static size_t draw_size(struct call *call)
{
    return (size_t)ONE_OF(call, 0, 1, 1, 2, 7, 8, 8, 8, 9, 100, 100, 1000, 4096, 4097, BUFFER_SIZE);
}

/* Eight of the bytes never add up to a number that could fill an eventfd. */
static void draw_data(struct call *call, struct data *data, int count)
{
    uint64_t start = draw(call, 256);
    for (size_t i = 0; i < BUFFER_SIZE; i++)
        data->bytes[i] = (char)((start + i * 7 + i / 256) % 2);
    data->count = count;
    size_t used = 0;
    for (int i = 0; i < count; i++) {
        size_t size = draw_size(call);
        size = size > BUFFER_SIZE - used ? 0 : size;
        data->parts[i] = (struct iovec){data->bytes + used, size};
        used += size;
        describe(call, "%s%zu", i ? "+" : "", size);
    }
    describe(call, count ? " bytes " : "no parts ");
    if (count == 1 && one_in(call, 30)) {
        data->parts[0].iov_base = NULL;
        describe(call, "at NULL ");
    }
}

static int draw_vector(struct call *call, struct data *data)
{
    draw_data(call, data, (int)draw(call, PARTS + 1));
    if (!one_in(call, 20))
        return data->count;
    if (data->count && one_in(call, 2)) {
        data->parts[data->count - 1].iov_len = SIZE_MAX;
        describe(call, "ending in SIZE_MAX ");
        return data->count;
    }
    describe(call, "with a bad count ");
    return (int)ONE_OF(call, -1, IOV_MAX + 1);
}

/* What a socket's reader gets is a race with a writer that its reading wakes. */
static bool may_read(struct end end)
{
    return !is_awaited(end) &&
           !(end.pair->is_full && end.pair->waiter && is_socket(end.pair->kind));
}

/* Only for a terminal's first input is there a way to wait until it has arrived. */
static bool may_write(struct end end)
{
    int queued = 0;
    if (end.pair->kind == TERMINAL)
        ioctl(end.pair->fd[!end.side], FIONREAD, &queued);
    return !queued && !end.pair->is_lent &&
           !(end.pair->kind == TERMINAL && end.pair->waiter && is_awaited(end));
}

/* A terminal passes data on in pieces. */
static bool is_too_much(struct end end, const struct data *data)
{
    size_t size = 0;
    int used = 0;
    for (int i = 0; i < data->count; i++) {
        size += data->parts[i].iov_len % SIZE_MAX;
        used += data->parts[i].iov_len != 0;
    }
    return end.pair->kind == TERMINAL && (size > 100 || used > 1);
}

static void transfer(struct call *call, struct end end, bool writing)
{
    struct data data;
    int form = (int)ONE_OF(call, 0, 0, 0, 0, 1, 1, 1, 2, 3, 4, 4);
    static const char *const names[][2] = {{"read", "write"},
                                           {"readv", "writev"},
                                           {"pread", "pwrite"},
                                           {"preadv", "pwritev"},
                                           {"preadv2", "pwritev2"}};
    describe(call, "%s ", names[form][writing]);
    int count = 1;
    if (form == 0 || form == 2)
        draw_data(call, &data, 1);
    else
        count = draw_vector(call, &data);
    off_t offset = form < 2 ? 0 : ONE_OF(call, -1, -1, -1, -2, 0, 5, 9003, 20000);
    int flags = form < 4 ? 0 : (int)ONE_OF(call, 0, 0, RWF_HIPRI, RWF_APPEND, RWF_NOWAIT, 1 << 30);
    /* Whether a file can be used without waiting is up to the page cache. With that flag
     * /dev/zero stops short whenever the kernel wants to switch threads. */
    if (end.pair->kind == REGULAR_FILE || end.pair->kind == DEVICES)
        flags &= ~RWF_NOWAIT;
    if (form >= 2)
        describe(call, "at %ld, flags %#x", offset, (unsigned)flags);
    if (writing && is_too_much(end, &data))
        return;
    heed_timeout(call, end, writing ? SO_SNDTIMEO : SO_RCVTIMEO);
    int fd = end.fd;
    void *buffer = data.parts[0].iov_base;
    size_t size = data.parts[0].iov_len;
    if (form == 0)
        MAY_BLOCK(call, writing ? write(fd, buffer, size) : read(fd, buffer, size));
    else if (form == 1)
        MAY_BLOCK(call, (writing ? writev : readv)(fd, data.parts, count));
    else if (form == 2)
        MAY_BLOCK(call,
                  writing ? pwrite(fd, buffer, size, offset) : pread(fd, buffer, size, offset));
    else if (form == 3)
        MAY_BLOCK(call, (writing ? pwritev : preadv)(fd, data.parts, count, offset));
    else
        MAY_BLOCK(call, (writing ? pwritev2 : preadv2)(fd, data.parts, count, offset, flags));
    digest(call, data.bytes, sizeof data.bytes);
}

void make_read(struct call *call)
{
    struct end end = draw_end(call);
    if (may_read(end))
        transfer(call, end, false);
}

void make_write(struct call *call)
{
    struct end end = draw_end(call);
    if (may_write(end))
        transfer(call, end, true);
}

static int draw_flags(struct call *call, const int *flags, size_t count)
{
    int drawn = 0;
    for (long left = ONE_OF(call, 0, 0, 1, 1, 1, 2); left > 0; left--)
        drawn |= flags[draw(call, count)];
    return drawn;
}

/* One message to each part. */
static unsigned split_into_batch(struct call *call, struct data *data, struct mmsghdr *batch)
{
    /* What a waiter sees of a batch is a race. */
    draw_data(call, data, (int)draw(call, anyone_waits(call) ? 2 : BATCH + 1));
    for (int i = 0; i < data->count; i++)
        batch[i] = (struct mmsghdr){{.msg_iov = &data->parts[i], .msg_iovlen = 1}, 77};
    return (unsigned)data->count;
}

/* TCP ends a wait for no bytes at any wake-up, and then leaves an error to the next call. A task's
 * wait takes the error, as a thread's would if it had begun a moment later. */
static int unless_empty(struct end end, const struct data *data)
{
    bool is_empty = !data->count;
    for (int i = 0; i < data->count; i++)
        is_empty |= !data->parts[i].iov_len;
    return is_empty && (end.pair->kind == TCP || end.pair->kind == TCP_LISTENER) ? MSG_DONTWAIT : 0;
}

static void receive_batch(struct call *call, struct end end, struct data *data, int flags)
{
    struct mmsghdr batch[BATCH];
    unsigned count = split_into_batch(call, data, batch);
    flags |= unless_empty(end, data);
    flags |= one_in(call, 2) ? MSG_WAITFORONE : 0;
    describe(call, "recvmmsg, flags %#x ", (unsigned)flags);
    struct timespec timeout = {ONE_OF(call, 0, 1000, 1000, -1), 0};
    bool is_timed = one_in(call, 3);
    if (is_timed)
        describe(call, "%ld s", timeout.tv_sec);
    long received =
        MAY_BLOCK(call, recvmmsg(end.fd, batch, count, flags, is_timed ? &timeout : NULL));
    for (long i = 0; i < received; i++) {
        digest_number(call, batch[i].msg_len);
        digest_number(call, batch[i].msg_hdr.msg_flags);
    }
}

static void receive_message(struct call *call, struct end end, struct data *data, int flags)
{
    struct sockaddr_storage peer;
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(int))];
    struct msghdr message = {.msg_iov = data->parts, .msg_flags = 77};
    message.msg_iovlen = (size_t)draw_vector(call, data);
    flags |= unless_empty(end, data);
    if (one_in(call, 2)) {
        message.msg_name = &peer;
        message.msg_namelen = (socklen_t)ONE_OF(call, 0, 1, sizeof peer, -1);
        message.msg_control = control;
        message.msg_controllen = (size_t)ONE_OF(call, 0, 1, sizeof control, sizeof control);
    }
    describe(call, "recvmsg, flags %#x, name %d, control %zu", (unsigned)flags,
             (int)message.msg_namelen, message.msg_controllen);
    if (MAY_BLOCK(call, recvmsg(end.fd, &message, flags)) < 0)
        return;
    digest_number(call, message.msg_flags);
    digest_number(call, message.msg_namelen);
    digest_number(call, (long)message.msg_controllen);
    struct cmsghdr *header = CMSG_FIRSTHDR(&message);
    if (header && header->cmsg_type == SCM_RIGHTS && header->cmsg_len == CMSG_LEN(sizeof(int))) {
        int passed;
        memcpy(&passed, CMSG_DATA(header), sizeof passed);
        close(passed);
    }
}

void make_receive(struct call *call)
{
    static const int all_flags[] = {MSG_DONTWAIT, MSG_PEEK,     MSG_WAITALL,
                                    MSG_WAITALL,  MSG_TRUNC,    MSG_OOB,
                                    MSG_ERRQUEUE, MSG_NOSIGNAL, MSG_CMSG_CLOEXEC};
    struct end end = draw_end_among(call, SOCKETS);
    if (!may_read(end))
        return;
    heed_timeout(call, end, SO_RCVTIMEO);
    int flags = draw_flags(call, all_flags, LENGTH(all_flags));
    /* Once urgent data has been read, nothing shows that it still ends a peek. */
    if (end.pair->may_have_read_urgent && flags & MSG_PEEK)
        flags |= MSG_DONTWAIT;
    end.pair->may_have_read_urgent |= flags & MSG_OOB && end.pair->kind == TCP;
    struct data data;
    uint64_t form = draw(call, 6);
    if (form == 0) {
        receive_batch(call, end, &data, flags);
    } else if (form <= 2) {
        receive_message(call, end, &data, flags);
    } else {
        struct sockaddr_storage peer;
        socklen_t size = (socklen_t)ONE_OF(call, 0, 1, sizeof peer, sizeof peer, -1);
        draw_data(call, &data, 1);
        flags |= unless_empty(end, &data);
        describe(call, form == 3 ? "recvfrom, flags %#x, name %d" : "recv, flags %#x",
                 (unsigned)flags, (int)size);
        struct iovec part = data.parts[0];
        MAY_BLOCK(call, form == 3 ? recvfrom(end.fd, part.iov_base, part.iov_len, flags,
                                             (struct sockaddr *)&peer, &size)
                                  : recv(end.fd, part.iov_base, part.iov_len, flags));
        digest_number(call, size);
    }
    digest(call, data.bytes, sizeof data.bytes);
}

static void send_message(struct call *call, int fd, struct data *data, int flags)
{
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(int))] = {0};
    struct msghdr message = {.msg_iov = data->parts};
    message.msg_iovlen = (size_t)draw_vector(call, data);
    int passed = -1;
    describe(call, "sendmsg, flags %#x", (unsigned)flags);
    if (one_in(call, 3)) {
        passed = one_in(call, 8) ? -1 : (int)syscall(SYS_openat, AT_FDCWD, "/dev/null", O_RDONLY);
        message.msg_control = control;
        message.msg_controllen = sizeof control;
        struct cmsghdr *header = CMSG_FIRSTHDR(&message);
        *header = (struct cmsghdr){CMSG_LEN(sizeof passed), SOL_SOCKET, SCM_RIGHTS};
        memcpy(CMSG_DATA(header), &passed, sizeof passed);
        describe(call, ", with a%s descriptor", passed < 0 ? " bad" : "");
    }
    MAY_BLOCK(call, sendmsg(fd, &message, flags));
    close(passed);
}

void make_send(struct call *call)
{
    static const int all_flags[] = {MSG_DONTWAIT, MSG_NOSIGNAL, MSG_OOB,     MSG_EOR,
                                    MSG_CONFIRM,  MSG_WAITALL,  MSG_ZEROCOPY};
    struct end end = draw_end_among(call, SOCKETS);
    heed_timeout(call, end, SO_SNDTIMEO);
    int flags = draw_flags(call, all_flags, LENGTH(all_flags));
    /* A waiter may or may not look between urgent data and the data before it. */
    if (end.pair->waiter)
        flags &= ~MSG_OOB;
    struct data data;
    uint64_t form = draw(call, 6);
    if (form == 0) {
        struct mmsghdr batch[BATCH];
        unsigned count = split_into_batch(call, &data, batch);
        describe(call, "sendmmsg, flags %#x", (unsigned)flags);
        MAY_BLOCK(call, sendmmsg(end.fd, batch, count, flags));
        for (unsigned i = 0; i < count; i++)
            digest_number(call, batch[i].msg_len);
    } else if (form <= 2) {
        send_message(call, end.fd, &data, flags);
    } else {
        draw_data(call, &data, 1);
        socklen_t size = (socklen_t)ONE_OF(call, 0, 1, end.pair->address_size, -1);
        describe(call, form == 3 ? "sendto, flags %#x, name %d" : "send, flags %#x",
                 (unsigned)flags, (int)size);
        struct iovec part = data.parts[0];
        MAY_BLOCK(call, form == 3 ? sendto(end.fd, part.iov_base, part.iov_len, flags,
                                           (struct sockaddr *)&end.pair->address, size)
                                  : send(end.fd, part.iov_base, part.iov_len, flags));
    }
}

void make_splice(struct call *call)
{
    bool from_pipe = one_in(call, 2);
    struct end from = draw_end_among(call, from_pipe ? PIPES : ~0U);
    struct end to = draw_end_among(call, from_pipe ? ~0U : PIPES);
    int low_water = 0;
    getsockopt(from.fd, SOL_SOCKET, SO_RCVLOWAT, &low_water, &(socklen_t){sizeof low_water});
    /* Once urgent data has been read, nothing shows that it is still in the way of a splice. */
    if (sockatmark(from.fd) == 1 && !(poll_now(from.fd, POLLPRI) & POLLPRI))
        return;
    /* With a timeout at one end only, there is no telling whether the call ends by itself. A splice
     * does not heed a unix socket's low-water mark, as docs/hooks.md says. */
    if (!may_read(from) || to.pair->is_lent || low_water > 1 || from.pair->waiter ||
        to.pair->waiter || to.pair->kind == TERMINAL || heed_timeout(call, from, SO_RCVTIMEO) ||
        heed_timeout(call, to, SO_SNDTIMEO))
        return;
    if (!(PIPES >> from.pair->kind & 1) && PIPES >> to.pair->kind & 1)
        call->locked_pipe = to.pair;
    if (PIPES >> from.pair->kind & 1 && !(PIPES >> to.pair->kind & 1))
        call->locked_pipe = from.pair;
    from.pair->is_lent |= from.pair->kind == REGULAR_FILE && to.pair->kind != REGULAR_FILE;
    size_t size = draw_size(call);
    unsigned flags =
        (unsigned)ONE_OF(call, 0, 0, 0, SPLICE_F_NONBLOCK, SPLICE_F_MOVE, 0, 0, 1 << 20);
    off64_t offsets[2];
    off64_t *places[2];
    for (int i = 0; i < 2; i++) {
        offsets[i] = ONE_OF(call, 0, 5, 9003, 20000, -1);
        places[i] = one_in(call, 6) ? &offsets[i] : NULL;
        if (places[i])
            describe(call, "%s %ld, ", i ? "to" : "from", offsets[i]);
    }
    static const char *const names[] = {"splice", "sendfile", "tee", "copy_file_range"};
    long form = ONE_OF(call, 0, 0, 0, 0, 1, 1, 2, 3);
    /* /dev/zero would give that much, and so would a file that is sent to itself. */
    bool is_endless =
        from.pair->kind == DEVICES || (from.pair->kind == REGULAR_FILE && from.pair == to.pair);
    /* Such a splice is refused late, as docs/hooks.md says. */
    bool may_wait_first = form == 0 && (is_socket(from.pair->kind) || from.pair->kind == TERMINAL);
    if (!is_endless && one_in(call, 8))
        size = (size_t)ONE_OF(call, may_wait_first ? LONG_MAX : -1, LONG_MAX);
    describe(call, "%s %zu bytes, flags %#x", names[form], size, flags);
    if (form == 0)
        MAY_BLOCK(call, splice(from.fd, places[0], to.fd, places[1], size, flags));
    else if (form == 1)
        MAY_BLOCK(call, sendfile(to.fd, from.fd, places[0], size));
    else if (form == 2)
        MAY_BLOCK(call, tee(from.fd, to.fd, size, flags));
    else
        MAY_BLOCK(call, copy_file_range(from.fd, places[0], to.fd, places[1], size, flags));
    digest(call, offsets, sizeof offsets);
}

struct bulk {
    struct pair pair;
    char sent[BULK_SIZE], received[BULK_SIZE];
    size_t size;
};

static void *receive_bulk(void *arg)
{
    struct bulk *bulk = arg;
    for (long done = 0, got = 1; got > 0 && (size_t)done < bulk->size; done += got)
        got = read(bulk->pair.fd[0], bulk->received + done, bulk->size - (size_t)done);
    return NULL;
}

static void *send_bulk(void *arg)
{
    struct bulk *bulk = arg;
    send(bulk->pair.fd[1], bulk->sent, bulk->size, MSG_NOSIGNAL);
    return NULL;
}

/* More than the buffers hold, on a pair of its own whose other end a thread serves. */
void make_bulk_transfer(struct call *call)
{
    static struct bulk bulk;
    pair_open(&bulk.pair, (enum kind)ONE_OF(call, PIPE, FIFO, UNIX_STREAM, TCP));
    setsockopt(bulk.pair.fd[1], SOL_SOCKET, SO_SNDBUF, &(int){1 << 16}, sizeof(int));
    bulk.size = BULK_SIZE - draw(call, BULK_SIZE / 2);
    for (size_t i = 0; i < bulk.size; i++)
        bulk.sent[i] = (char)(i % 251);
    uint64_t form = draw(call, is_socket(bulk.pair.kind) ? 3 : 1);
    char *bytes = form == 2 ? bulk.received : bulk.sent;
    size_t cut = draw(call, bulk.size);
    struct iovec parts[] = {{bytes, cut}, {NULL, 0}, {bytes + cut, bulk.size - cut}, {NULL, 0}};
    struct msghdr message = {.msg_iov = parts, .msg_iovlen = LENGTH(parts)};
    describe(call, "%s of %zu bytes on a new %s",
             (const char *[]){"writev", "sendmsg", "recvmsg"}[form], bulk.size,
             kind_names[bulk.pair.kind]);
    pthread_t other_end;
    REQUIRE(pthread_create(&other_end, NULL, form == 2 ? send_bulk : receive_bulk, &bulk) == 0);
    RETURNS(call, form == 0   ? writev(bulk.pair.fd[1], parts, LENGTH(parts))
                  : form == 1 ? sendmsg(bulk.pair.fd[1], &message, 0)
                              : recvmsg(bulk.pair.fd[0], &message, MSG_WAITALL));
    /* This releases the thread if the call has stopped short. */
    close(bulk.pair.fd[form != 2]);
    bulk.pair.fd[form != 2] = -1;
    REQUIRE(pthread_join(other_end, NULL) == 0);
    digest_number(call, memcmp(bulk.sent, bulk.received, bulk.size) == 0);
    memset(bulk.received, 0, bulk.size);
    pair_close(&bulk.pair);
}
