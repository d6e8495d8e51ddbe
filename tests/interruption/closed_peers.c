/* What a send leaves behind when its peer's close ends it. That depends on its having waited, which
 * a scenario for threads cannot make sure of. */
#include "support.h"

#include <sys/socket.h>
#include <unistd.h>

static void *send_batch(void *fd)
{
    struct iovec parts[2] = {{"", 0}, {"x", 1}};
    struct mmsghdr batch[2] = {{.msg_hdr = {.msg_iov = &parts[0], .msg_iovlen = 1}},
                               {.msg_hdr = {.msg_iov = &parts[1], .msg_iovlen = 1}}};
    return AS_POINTER(sendmmsg((int)AS_NUMBER(fd), batch, 2, 0));
}

Test(closed_peers, a_batch_that_is_cut_short_uses_up_the_reset)
{
    start_runtime(1, 0);
    int fd[2];
    char bytes[4096] = {0};
    CHECK(!socketpair(AF_UNIX, SOCK_STREAM, 0, fd));
    while (send(fd[0], bytes, sizeof bytes, MSG_DONTWAIT) > 0)
        continue;
    co_task *sender = spawn(send_batch, AS_POINTER(fd[0]));
    await_parked(sender);
    CHECK(!close(fd[1]));
    CHECK_EQUAL(join(sender), 1);
    CHECK_EQUAL(recv(fd[0], bytes, 1, 0), 0);
    stop_runtime();
}
