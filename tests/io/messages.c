/* Datagrams, and messages with control data. */
#include "ends.h"

static co_address receiver_address;

static void *echo_once(void *fd)
{
    char buffer[16];
    co_address peer = {.size = sizeof peer.storage};
    ssize_t got =
        co_recvfrom((int)AS_NUMBER(fd), buffer, sizeof buffer, 0, &peer.any, &peer.size, IN_TIME);
    if (got >= 0)
        got = co_sendto((int)AS_NUMBER(fd), buffer, (size_t)got, 0, &peer.any, peer.size, IN_TIME);
    return AS_POINTER(got);
}

TEST_EVERYWHERE(messages, datagrams_keep_their_bounds_and_senders)
{
    int server = co_listen("udp", "127.0.0.1:0", IN_TIME);
    char text[CO_ADDRESS_TEXT_SIZE];
    CHECK(!co_local_address(server, &receiver_address) &&
          co_address_text(&receiver_address, text, sizeof text) > 0);
    int client = co_dial("udp", text, IN_TIME);
    CHECK_EQUAL(co_recvfrom(client, text, sizeof text, 0, NULL, NULL, SOON), -ETIMEDOUT);
    CHECK_EQUAL(co_recvfrom(client, text, 1, MSG_DONTWAIT, NULL, NULL, CO_FOREVER), -ETIMEDOUT);
    CHECK_EQUAL(co_recvfrom(client, text, 1, MSG_WAITALL, NULL, NULL, CO_FOREVER), -EINVAL);
    CHECK_EQUAL(cancel_and_join(parked(echo_once, server)), -ECANCELED);
    for (int size = 0; size <= 8; size += 4) {
        co_task *echo = parked(echo_once, server);
        CHECK_EQUAL(co_sendto(client, "datagram", size, 0, NULL, 0, IN_TIME), size);
        CHECK_EQUAL(co_recvfrom(client, text, 2, MSG_PEEK | MSG_TRUNC, NULL, NULL, IN_TIME), size);
        CHECK_EQUAL(co_recvfrom(client, text, sizeof text, 0, NULL, NULL, IN_TIME), size);
        CHECK(!memcmp(text, "datagram", size) && join(echo) == size);
    }
    CHECK_EQUAL(co_sendto(client, pattern(), 70000, 0, NULL, 0, IN_TIME), -EMSGSIZE);
    co_task *echo = parked(echo_once, server);
    close_ends((struct ends){server, client});
    CHECK_EQUAL(join(echo), -EBADF);
}

static ssize_t send_to_receiver(int fd, co_deadline deadline)
{
    return co_sendto(fd, "!", 1, 0, &receiver_address.any, receiver_address.size, deadline);
}

static void *send_one(void *fd)
{
    return AS_POINTER(send_to_receiver((int)AS_NUMBER(fd), IN_TIME));
}

/* Nothing of the second sender's is queued, so the kernel tells it nothing when there is room. */
TEST_EVERYWHERE(messages, a_unix_receiver_that_others_have_filled_is_waited_out)
{
    int receiver = co_listen("unixgram", fresh_unix_name(), IN_TIME);
    CHECK_EQUAL(co_local_address(receiver, &receiver_address), 0);
    struct ends senders = {-1, socket(AF_UNIX, SOCK_DGRAM, 0)};
    for (int sent = 1; sent; co_close(senders.in)) {
        senders.in = socket(AF_UNIX, SOCK_DGRAM, 0);
        for (sent = 0; send_to_receiver(senders.in, CO_NOWAIT) == 1;)
            sent++;
    }
    CHECK_EQUAL(send_to_receiver(senders.out, SOON), -ETIMEDOUT);
    CHECK_EQUAL(cancel_and_join(parked(send_one, senders.out)), -ECANCELED);
    co_task *sender = parked(send_one, senders.out);
    CHECK_EQUAL(read_byte(AS_POINTER(receiver)), '!');
    void *sent;
    CHECK(!co_join(sender, &sent, co_after(CO_SEC(20))) && AS_NUMBER(sent) == 1);
    close_ends((struct ends){receiver, senders.out});
}

union control {
    struct cmsghdr header;
    char bytes[CMSG_SPACE(sizeof(int))];
};

static void *receive_descriptor(void *fd)
{
    char byte;
    union control control;
    struct iovec part = {&byte, 1};
    struct msghdr message = {.msg_iov = &part,
                             .msg_iovlen = 1,
                             .msg_control = &control,
                             .msg_controllen = sizeof control};
    CHECK_EQUAL(co_recvmsg((int)AS_NUMBER(fd), &message, 0, IN_TIME), 1);
    int received;
    memcpy(&received, CMSG_DATA(&control.header), sizeof received);
    return AS_POINTER(received);
}

TEST_EVERYWHERE(messages, carry_descriptors)
{
    struct ends sockets = open_ends(UNIX);
    struct ends pipes = open_ends(PIPE);
    co_task *receiver = parked(receive_descriptor, sockets.in);
    union control control = {.header = {.cmsg_len = CMSG_LEN(sizeof(int)), SOL_SOCKET, SCM_RIGHTS}};
    memcpy(CMSG_DATA(&control.header), &pipes.in, sizeof pipes.in);
    struct iovec part = {"!", 1};
    struct msghdr message = {NULL, 0, &part, 1, &control, sizeof control, 0};
    CHECK_EQUAL(co_sendmsg(pipes.out, &message, 0, IN_TIME), -ENOTSOCK);
    CHECK_EQUAL(co_sendmsg(sockets.out, &message, 0, IN_TIME), 1);
    int received = (int)join(receiver);
    CHECK_EQUAL(fcntl(received, F_GETFD), FD_CLOEXEC);
    put(pipes.out, "?");
    CHECK_EQUAL(read_byte(AS_POINTER(received)), '?');
    CHECK_EQUAL(co_close(received), 0);
    close_ends(sockets);
    close_ends(pipes);
}
