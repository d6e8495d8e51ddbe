/* A program's own declaration of co_accept, in a file that has no header of libco's. */
#include <sys/socket.h>

int co_accept(int fd, struct sockaddr *peer, socklen_t *size);

int accept_by_own_declaration(int fd)
{
    return co_accept(fd, nullptr, nullptr);
}
