/* Changing a descriptor's mode and timeouts, and the rest of fcntl. */
#include "hooks/hook.h"

#include "base/sys.h"
#include "hooks/call.h"
#include "hooks/files.h"
#include "hooks/in_place.h"
#include "hooks/tracking.h"
#include "io/linger.h"

#include <fcntl.h>
#include <stdarg.h>
#include <string.h>
#include <sys/ioctl.h>

HOOK_FILE(modes);

/* In a variadic function whose last parameter is `last`. As in libc, a missing argument or an int
 * is read as a pointer and passed on unused or unchanged. */
#define READ_ARGUMENT(argument, last)      \
    do {                                   \
        va_list rest;                      \
        va_start(rest, last);              \
        (argument) = va_arg(rest, void *); \
        va_end(rest);                      \
    } while (0)

/* A connect has O_NONBLOCK set during its turn, which must neither be seen nor undo a change. */
static int access_mode(long number, int fd, unsigned long command, void *argument)
{
    struct descriptor *entry = tracked_entry(fd);
    bool may_connect = entry && load_relaxed(&entry->kind) <= KIND_TCP;
    if (may_connect)
        spin_lock(&entry->turns[WRITING]);
    long result = sys(number, fd, command, argument);
    if (may_connect)
        spin_unlock(&entry->turns[WRITING]);
    if (entry && command != F_GETFL)
        cogo_mode_changed(fd, false);
    return (int)libc_result(result);
}

HOOK int fcntl(int fd, int command, ...)
{
    void *argument;
    READ_ARGUMENT(argument, command);
    if ((command == F_GETFL || command == F_SETFL) && descriptors_are_in_use())
        return access_mode(SYS_fcntl, fd, (unsigned long)command, argument);
    bool waits = command == F_SETLKW || command == F_OFD_SETLKW;
    if (waits && current_own_signals())
        return CANCELLATION_POINT(REAL(fcntl)(fd, command, argument));
    co_task *self = waits ? hook_begin() : NULL;
    if (self)
        return (int)hook_end(self, cogo_lock_record(self, fd, command, argument));
    int result = REAL(fcntl)(fd, command, argument);
    if (command != F_DUPFD && command != F_DUPFD_CLOEXEC)
        return result;
    cogo_mode_changed(fd, true);
    return note_created(result);
}
HOOK_ALIAS(fcntl64, fcntl);

HOOK int ioctl(int fd, unsigned long request, ...)
{
    void *argument;
    READ_ARGUMENT(argument, request);
    if (request == FIONBIO && descriptors_are_in_use())
        return access_mode(SYS_ioctl, fd, request, argument);
    return REAL(ioctl)(fd, request, argument);
}

static bool is_negative(const void *timeout)
{
    struct timeval copy;
    memcpy(&copy, timeout, sizeof copy);
    return copy.tv_sec < 0;
}

HOOK int setsockopt(int fd, int level, int option, const void *value, socklen_t size)
{
    int result = REAL(setsockopt)(fd, level, option, value, size);
    if (result != 0 || level != SOL_SOCKET)
        return result;
    if (option == SO_RCVTIMEO_OLD || option == SO_RCVTIMEO_NEW)
        cogo_timeout_changed(fd, READING, is_negative(value));
    if (option == SO_SNDTIMEO_OLD || option == SO_SNDTIMEO_NEW)
        cogo_timeout_changed(fd, WRITING, is_negative(value));
    if (option == SO_RCVLOWAT)
        store_relaxed(&cogo_low_water_is_used, true);
    if (option == SO_LINGER) {
        struct linger linger;
        memcpy(&linger, value, sizeof linger);
        if (linger.l_onoff && linger.l_linger)
            store_relaxed(&cogo_linger_may_be_set, true);
    }
    return 0;
}
