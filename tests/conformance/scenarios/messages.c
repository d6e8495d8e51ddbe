/* Datagrams, batches of them, and control messages. */
#include "../harness.h"

static int fd[2];

SCENARIO(recvfrom_waits_for_a_datagram)
{
    struct sockaddr_storage from = {0};
    socklen_t size = sizeof from;
    char buffer[16];
    udp_pair(fd);
    task *sender = soon(send_x, AS_ARG(fd[1]));
    CHECK(recvfrom(fd[0], buffer, sizeof buffer, 0, (struct sockaddr *)&from, &size) == 1);
    CHECK(from.ss_family == AF_INET && size == sizeof(struct sockaddr_in));
    join(sender);
}

static void send_empty_then_long(void *to)
{
    CHECK(write(AS_INT(to), "", 0) == 0);
    nap();
    for (int i = 0; i < 3; i++)
        CHECK(send(AS_INT(to), "long", 4, 0) == 4);
}

SCENARIO(datagrams_keep_their_bounds)
{
    char buffer[16];
    struct msghdr message = {.msg_iov = &(struct iovec){buffer, 2}, .msg_iovlen = 1};
    udp_pair(fd);
    task *sender = soon(send_empty_then_long, AS_ARG(fd[1]));
    CHECK(read(fd[0], buffer, sizeof buffer) == 0);
    CHECK(recv(fd[0], buffer, sizeof buffer, MSG_WAITALL) == 4);
    CHECK(recv(fd[0], buffer, 1, MSG_TRUNC) == 4);
    CHECK(recvmsg(fd[0], &message, 0) == 2 && message.msg_flags == MSG_TRUNC);
    join(sender);
}

SCENARIO(a_refused_datagram_wakes_the_reader)
{
    char c;
    udp_pair(fd);
    close(fd[1]);
    task *sender = soon(send_x, AS_ARG(fd[0]));
    CHECK_FAILS(recv(fd[0], &c, 1, 0), ECONNREFUSED);
    join(sender);
}

static void shut_down_reading(void *which)
{
    CHECK(shutdown(AS_INT(which), SHUT_RD) == 0);
}

SCENARIO(shutdown_wakes_a_datagram_reader)
{
    char c;
    udp_pair(fd);
    task *closer = soon(shut_down_reading, AS_ARG(fd[0]));
    CHECK(recv(fd[0], &c, 1, 0) == 0);
    join(closer);
}

SCENARIO(sendto_waits_for_room_at_a_unix_receiver)
{
    struct sockaddr_un name;
    socklen_t size;
    int receiver = unix_bound(SOCK_DGRAM, &name, &size);
    int filler = socket(AF_UNIX, SOCK_DGRAM, 0), sender = socket(AF_UNIX, SOCK_DGRAM, 0);
    while (sendto(filler, "x", 1, MSG_DONTWAIT, (struct sockaddr *)&name, size) == 1)
        continue;
    task *reader = soon(expect_x, AS_ARG(receiver));
    CHECK(sendto(sender, "x", 1, 0, (struct sockaddr *)&name, size) == 1);
    join(reader);
}

struct batch {
    char bytes[3];
    struct iovec parts[3];
    struct mmsghdr messages[3];
};

static struct mmsghdr *new_batch(void)
{
    static struct batch batch;
    for (int i = 0; i < 3; i++) {
        batch.bytes[i] = 'x';
        batch.parts[i] = (struct iovec){&batch.bytes[i], 1};
        batch.messages[i] =
            (struct mmsghdr){.msg_hdr = {.msg_iov = &batch.parts[i], .msg_iovlen = 1}};
    }
    return batch.messages;
}

SCENARIO(recvmmsg_waits_for_the_whole_batch)
{
    skip_if_emulated();
    struct mmsghdr *batch = new_batch();
    udp_pair(fd);
    task *sender = soon(send_x_twice, AS_ARG(fd[1]));
    CHECK(recvmmsg(fd[0], batch, 2, 0, NULL) == 2 && batch[1].msg_len == 1);
    join(sender);
    CHECK_FAILS(recvmmsg(fd[0], batch, 2, MSG_DONTWAIT, NULL), EAGAIN);
    CHECK_FAILS(recvmmsg(fd[0], batch, 2, 0, &(struct timespec){0, -1}), EINVAL);
}

SCENARIO(recvmmsg_can_wait_for_one)
{
    udp_pair(fd);
    task *sender = soon(send_x, AS_ARG(fd[1]));
    CHECK(recvmmsg(fd[0], new_batch(), 3, MSG_WAITFORONE, NULL) == 1);
    join(sender);
}

SCENARIO(recvmmsg_looks_at_its_timeout_after_each_datagram)
{
    skip_if_emulated();
    struct timespec timeout = {0, 1};
    udp_pair(fd);
    task *sender = soon(send_x, AS_ARG(fd[1]));
    CHECK(recvmmsg(fd[0], new_batch(), 3, 0, &timeout) == 1 && timeout.tv_nsec == 0);
    join(sender);
}

SCENARIO(sendmmsg_sends_the_whole_batch)
{
    struct mmsghdr *batch = new_batch();
    CHECK(socketpair(AF_UNIX, SOCK_DGRAM, 0, fd) == 0);
    fill(fd[1]);
    task *reader = soon(drain, AS_ARG(fd[0]));
    CHECK(sendmmsg(fd[1], batch, 3, 0) == 3 && batch[2].msg_len == 1);
    join(reader);
}

SCENARIO(sendmmsg_sends_all_of_each_message_on_a_stream)
{
    struct mmsghdr *batch = new_batch();
    for (size_t i = 0; i < 3; i++)
        *batch[i].msg_hdr.msg_iov = (struct iovec){bulk_data() + i * (BULK / 3), BULK / 3};
    unix_pair(fd);
    task *reader = soon(expect_bulk, AS_ARG(fd[0]));
    CHECK(sendmmsg(fd[1], batch, 3, 0) == 3 && batch[0].msg_len == BULK / 3);
    join(reader);
}

static int passed[2];

union control {
    struct cmsghdr header;
    char bytes[CMSG_SPACE(sizeof(int))];
};

static void send_descriptor_with(void *size)
{
    union control control = {.bytes = {0}};
    control.header.cmsg_len = CMSG_LEN(sizeof(int));
    control.header.cmsg_level = SOL_SOCKET;
    control.header.cmsg_type = SCM_RIGHTS;
    memcpy(CMSG_DATA(&control.header), &passed[0], sizeof(int));
    struct iovec part = {bulk_data(), (size_t)AS_INT(size)};
    struct msghdr message = {.msg_iov = &part,
                             .msg_iovlen = 1,
                             .msg_control = &control,
                             .msg_controllen = sizeof control};
    CHECK(sendmsg(fd[1], &message, 0) == AS_INT(size));
}

/* Stores the descriptor that came with the bytes, or -1. */
static ssize_t receive_descriptor(int *received, int flags)
{
    static char buffer[1 << 16];
    union control control;
    struct iovec part = {buffer, sizeof buffer};
    struct msghdr message = {.msg_iov = &part,
                             .msg_iovlen = 1,
                             .msg_control = &control,
                             .msg_controllen = sizeof control};
    ssize_t count = recvmsg(fd[0], &message, flags);
    *received = -1;
    if (count > 0 && message.msg_controllen)
        memcpy(received, CMSG_DATA(&control.header), sizeof(int));
    return count;
}

SCENARIO(a_passed_descriptor_can_be_waited_on)
{
    int stale[2];
    unix_pair(fd);
    CHECK(pipe(passed) == 0);
    unix_pair(stale);
    wait_once(stale);
    CHECK(syscall(SYS_close, stale[0]) == 0);
    task *sender = soon(send_descriptor_with, AS_ARG(1));
    int ends[2] = {-1, passed[1]};
    CHECK(receive_descriptor(&ends[0], MSG_WAITALL) == 1 && ends[0] >= 0);
    join(sender);
    wait_once(ends);
}

SCENARIO(a_long_message_passes_its_descriptor_once)
{
    int descriptors = 0, received;
    unix_pair(fd);
    CHECK(pipe(passed) == 0);
    task *sender = spawn(send_descriptor_with, AS_ARG(BULK));
    for (ssize_t left = BULK; left > 0; descriptors += received >= 0) {
        ssize_t count = receive_descriptor(&received, 0);
        CHECK(count > 0);
        left -= count;
    }
    CHECK(descriptors == 1);
    join(sender);
}
