/* A program written for libco. It ends only if a plain read suspends its coroutine. */
#include <co_routine.h>

#include <stdio.h>
#include <sys/socket.h>
#include <unistd.h>

static int ends[2];
static char line[8];

static void *receive(void *unused)
{
    co_enable_hook_sys();
    if (read(ends[0], line, sizeof line - 1) < 0)
        line[0] = '?';
    return unused;
}

static int until_received(void *unused)
{
    (void)unused;
    return line[0] ? -1 : 0;
}

int main(void)
{
    struct stCoRoutine_t *receiver;
    if (socketpair(AF_UNIX, SOCK_STREAM, 0, ends) || co_create(&receiver, NULL, receive, NULL))
        return 1;
    co_resume(receiver);
    if (write(ends[1], "served", 6) != 6)
        return 1;
    co_eventloop(co_get_epoll_ct(), until_received, NULL);
    co_release(receiver);
    puts(line);
    return 0;
}
