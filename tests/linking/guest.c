/* A library that knows nothing of cogo, and that waits in calls which its host never makes. */
#include <poll.h>
#include <stddef.h>
#include <sys/select.h>

int guest_await(int fd);

int guest_await(int fd)
{
    fd_set readable;
    FD_ZERO(&readable);
    FD_SET(fd, &readable);
    struct pollfd watch[] = {{fd, POLLIN, 0}};
    volatile nfds_t count = 1;
    return select(fd + 1, &readable, NULL, NULL, NULL) == 1 && poll(watch, count, -1) == 1;
}
