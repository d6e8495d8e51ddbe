#include "base/thread.h"

#include "base/log.h"
#include "base/sanitizer.h"
#include "base/text_file.h"

#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

int cogo_thread_start_with_stack(pthread_t *thread, void *(*main)(void *), void *arg, size_t size)
{
    if (chaos_shortage())
        return -EAGAIN;
    int saved = errno;
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    if (size)
        pthread_attr_setstacksize(&attributes, size);
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int error = pthread_create(thread, size ? &attributes : NULL, main, arg);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    pthread_attr_destroy(&attributes);
    errno = saved;
    return -error;
}

int cogo_thread_start(pthread_t *thread, void *(*main)(void *), void *arg)
{
    return cogo_thread_start_with_stack(thread, main, arg, 0);
}

static struct departure replace_last(struct departures *departures, struct departure last)
{
    thread_lock(&departures->lock);
    struct departure before = departures->last;
    departures->last = last;
    thread_unlock(&departures->lock);
    return before;
}

struct departure cogo_departure_begin(struct departures *departures, bool unawaited)
{
    if (unawaited && cogo_thread_has_children() && !pthread_detach(pthread_self()))
        return (struct departure){.has_children = true};
    /* ThreadSanitizer would report the last one as a leak at exit. */
    if (unawaited && sanitizer_present(SANITIZER_THREAD) && !pthread_detach(pthread_self()))
        return (struct departure){0};
    return replace_last(departures, (struct departure){.exists = true, .thread = pthread_self()});
}

/* No event tells when a child that has ended is reaped. */
static void outlive_children(void)
{
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, NULL);
    siginfo_t info;
    while (sys(SYS_waitid, P_ALL, 0, &info, WEXITED | WNOWAIT | __WNOTHREAD | __WALL) != -ECHILD)
        sys(SYS_nanosleep, &(struct timespec){.tv_sec = 1}, NULL);
}

void cogo_departure_end(struct departure before)
{
    if (before.has_children)
        outlive_children();
    if (before.exists)
        pthread_join(before.thread, NULL);
}

void cogo_departures_join(struct departures *departures)
{
    cogo_departure_end(replace_last(departures, (struct departure){0}));
}

int64_t cogo_thread_cpu_time(int thread)
{
    /* The thread's pthread_t may be gone. */
    struct timespec used = {0};
    sys(SYS_clock_gettime, thread_cpu_clock(thread), &used);
    return used.tv_sec * SECOND + used.tv_nsec;
}

static void open_state(struct internal_fd *file, int thread)
{
    struct log_buffer path = {0};
    cogo_log_add(&path, "/proc/self/task/");
    cogo_log_add_number(&path, (uint64_t)thread);
    cogo_log_add(&path, "/stat");
    cogo_text_file_open(file, path.text);
}

void cogo_thread_state_open(struct internal_fd *file, pthread_t thread)
{
    /* The clock's number holds the kernel's id, which a new thread has yet to tell. */
    clockid_t clock;
    if (!pthread_getcpuclockid(thread, &clock))
        open_state(file, ~clock / 8);
}

enum thread_state cogo_thread_state(struct internal_fd *kept, int thread)
{
    /* It begins "id (name) state", and the name has at most 15 bytes. */
    char text[40];
    if (internal_fd_glance(kept)) {
        cogo_text_file_read(kept, text, sizeof text);
    } else {
        struct internal_fd file = {0};
        open_state(&file, thread);
        cogo_text_file_read(&file, text, sizeof text);
        cogo_internal_fd_close(&file);
    }
    const char *name_end = strrchr(text, ')');
    if (!name_end || !name_end[1])
        return THREAD_STATE_UNKNOWN;
    return name_end[2] == 'S' || name_end[2] == 'D' ? THREAD_SLEEPS : THREAD_IS_RUNNABLE;
}

void cogo_thread_name(const char *name)
{
    sys(SYS_prctl, PR_SET_NAME, name);
}

bool cogo_thread_has_children(void)
{
    siginfo_t info;
    return !sys(SYS_waitid, P_ALL, 0, &info, WEXITED | WNOHANG | WNOWAIT | __WNOTHREAD | __WALL);
}

int cogo_lowest_own_descriptor;

int cogo_move_off_stdio(long fd)
{
    long high = fd >= 0 && fd < cogo_lowest_own_descriptor
                    ? sys(SYS_fcntl, fd, F_DUPFD_CLOEXEC, cogo_lowest_own_descriptor)
                    : -1;
    if (high >= 0) {
        sys(SYS_close, fd);
        return (int)high;
    }
    if (fd < 0 || fd > STDERR_FILENO)
        return (int)fd;
    long moved = sys(SYS_fcntl, fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    sys(SYS_close, fd);
    return (int)moved;
}
