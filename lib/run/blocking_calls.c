/* Cancellation points that cogo cannot park. They block the worker, for which a spare stands in. */
#include "run/thread.h"

#include "hooks/in_place.h"

#include <mqueue.h>
#include <sys/msg.h>
#include <termios.h>

HOOK ssize_t mq_receive(mqd_t queue, char *message, size_t size, unsigned *priority)
{
    return CANCELLATION_POINT(REAL(mq_receive)(queue, message, size, priority));
}

HOOK ssize_t mq_timedreceive(mqd_t queue, char *message, size_t size, unsigned *priority,
                             const struct timespec *until)
{
    return CANCELLATION_POINT(REAL(mq_timedreceive)(queue, message, size, priority, until));
}

HOOK int mq_send(mqd_t queue, const char *message, size_t size, unsigned priority)
{
    return CANCELLATION_POINT(REAL(mq_send)(queue, message, size, priority));
}

HOOK int mq_timedsend(mqd_t queue, const char *message, size_t size, unsigned priority,
                      const struct timespec *until)
{
    return CANCELLATION_POINT(REAL(mq_timedsend)(queue, message, size, priority, until));
}

HOOK ssize_t msgrcv(int queue, void *message, size_t size, long type, int flags)
{
    return CANCELLATION_POINT(REAL(msgrcv)(queue, message, size, type, flags));
}

HOOK int msgsnd(int queue, const void *message, size_t size, int flags)
{
    return CANCELLATION_POINT(REAL(msgsnd)(queue, message, size, flags));
}

HOOK int tcdrain(int fd)
{
    return CANCELLATION_POINT(REAL(tcdrain)(fd));
}
