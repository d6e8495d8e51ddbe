/* Calls that wait for a time, a signal, a child or a lock. Each of these ends by itself. */
#include "sequence.h"

#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <sys/wait.h>

enum { LOCK_CALLS = 6 };

static clockid_t draw_clock(struct call *call)
{
    return (clockid_t)ONE_OF(call, CLOCK_REALTIME, CLOCK_REALTIME, CLOCK_MONOTONIC, CLOCK_MONOTONIC,
                             CLOCK_BOOTTIME, CLOCK_TAI, CLOCK_MONOTONIC_RAW, CLOCK_REALTIME_COARSE,
                             CLOCK_THREAD_CPUTIME_ID, 77);
}

/* A time that has passed, is about to, or is invalid. */
static struct timespec draw_deadline(struct call *call, clockid_t clock)
{
    struct timespec deadline = draw_short_timeout(call);
    struct timespec now;
    if (deadline.tv_nsec == 200000 && clock_gettime(clock, &now) == 0) {
        deadline.tv_sec = now.tv_sec + (now.tv_nsec + deadline.tv_nsec) / 1000000000;
        deadline.tv_nsec = (now.tv_nsec + deadline.tv_nsec) % 1000000000;
    }
    return deadline;
}

static bool has_passed(clockid_t clock, struct timespec time)
{
    struct timespec now;
    return clock_gettime(clock, &now) == 0 &&
           (now.tv_sec != time.tv_sec ? now.tv_sec > time.tv_sec : now.tv_nsec >= time.tv_nsec);
}

/* For the calls that return their error. None may time out early. */
static void note_status(struct call *call, int status, clockid_t clock, struct timespec deadline)
{
    describe(call, "= %d; ", status);
    digest_number(call, status);
    digest_number(call, status == ETIMEDOUT && has_passed(clock, deadline));
}

void make_sleep(struct call *call)
{
    clockid_t clock = draw_clock(call);
    int flags = (int)ONE_OF(call, 0, TIMER_ABSTIME, 2, TIMER_ABSTIME | 2);
    struct timespec left = {7, 7};
    struct timespec time =
        flags & TIMER_ABSTIME ? draw_deadline(call, clock) : draw_short_timeout(call);
    if (!flags && one_in(call, 2)) {
        describe(call, "nanosleep");
        RETURNS(call, nanosleep(&time, &left));
    } else {
        describe(call, "clock_nanosleep on %d, flags %d", clock, flags);
        if (RETURNS(call, clock_nanosleep(clock, flags, &time, &left)) == 0 &&
            flags & TIMER_ABSTIME)
            digest_number(call, has_passed(clock, time));
    }
    digest(call, &left, sizeof left);
}

void make_signal_wait(struct call *call)
{
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, (int)ONE_OF(call, SIGUSR2, SIGUSR2, SIGKILL));
    bool is_sent = one_in(call, 2);
    if (is_sent)
        sigqueue(getpid(), SIGUSR2, (union sigval){.sival_int = 77});
    struct timespec timeout = draw_short_timeout(call);
    siginfo_t info = {0};
    describe(call, "sigtimedwait, sent %d", is_sent);
    RETURNS(call, sigtimedwait(&set, &info, &timeout));
    digest_number(call, info.si_code + info.si_value.sival_int);
    sigaddset(&set, SIGUSR2);
    digest_number(call, sigtimedwait(&set, NULL, &(struct timespec){0}));
}

void make_child_wait(struct call *call)
{
    /* A child has copies of the descriptors, so it is reaped before the sequence goes on. */
    pid_t child = one_in(call, 4) ? _Fork() : -1;
    if (child == 0)
        _exit(7);
    long which = ONE_OF(call, 0, 0, 0, 1, 2, 3);
    int options = (int)ONE_OF(call, 0, 0, WUNTRACED, WCONTINUED, __WALL, __WCLONE, WNOWAIT, 1 << 8);
    describe(call, "child %d, choice %ld, options %#x ", child > 0, which, (unsigned)options);
    pid_t own = child > 0 ? child : getpid();
    if (one_in(call, 2)) {
        int status = 77;
        describe(call, "waitpid");
        if (RETURNS(call, waitpid((pid_t[]){own, -1, 0, INT32_MIN}[which], &status, options)) > 0)
            call->outcome.result = call->outcome.result == child;
        digest_number(call, status);
    } else {
        siginfo_t info = {.si_code = 77};
        describe(call, "waitid");
        RETURNS(call,
                waitid((idtype_t[]){P_PID, P_ALL, P_PGID, 77}[which], which ? 0 : (id_t)own, &info,
                       options | (one_in(call, 8) && options != WUNTRACED && options != WCONTINUED
                                      ? 0
                                      : WEXITED)));
        digest_number(call, info.si_code + info.si_status);
    }
    if (child > 0)
        digest_number(call, waitpid(child, NULL, 0) == child);
}

void make_mutex_calls(struct call *call)
{
    static pthread_mutex_t mutex;
    static pthread_cond_t condition = PTHREAD_COND_INITIALIZER;
    pthread_mutexattr_t attributes;
    int type = (int)ONE_OF(call, PTHREAD_MUTEX_NORMAL, PTHREAD_MUTEX_RECURSIVE,
                           PTHREAD_MUTEX_ERRORCHECK, PTHREAD_MUTEX_ADAPTIVE_NP);
    bool is_robust = one_in(call, 3), is_shared = one_in(call, 3);
    pthread_mutexattr_init(&attributes);
    pthread_mutexattr_settype(&attributes, type);
    pthread_mutexattr_setrobust(&attributes, is_robust);
    pthread_mutexattr_setpshared(&attributes, is_shared);
    REQUIRE(pthread_mutex_init(&mutex, &attributes) == 0);
    describe(call, "mutex %d, robust %d, shared %d: ", type, is_robust, is_shared);
    bool checks = type == PTHREAD_MUTEX_RECURSIVE || type == PTHREAD_MUTEX_ERRORCHECK;
    int depth = 0;
    for (int i = 0; i < LOCK_CALLS; i++) {
        clockid_t clock = draw_clock(call);
        struct timespec deadline = draw_deadline(call, clock);
        uint64_t form = draw(call, 4);
        int status = 0;
        if (form == 0)
            status = pthread_mutex_trylock(&mutex);
        else if (form == 1)
            status = pthread_mutex_clocklock(&mutex, clock, &deadline);
        else if (form == 2 && (depth || checks))
            depth -= !(status = pthread_mutex_unlock(&mutex));
        else if (form == 3 && (depth == 1 || (!depth && checks)))
            status = pthread_cond_clockwait(&condition, &mutex, clock, &deadline);
        depth += form < 2 && !status;
        describe(call, "%s ", (const char *[]){"try", "lock", "unlock", "wait"}[form]);
        note_status(call, status, clock, deadline);
    }
    for (; depth; depth--)
        digest_number(call, pthread_mutex_unlock(&mutex));
    RETURNS(call, pthread_mutex_destroy(&mutex));
}

void make_rwlock_calls(struct call *call)
{
    static pthread_rwlock_t lock;
    pthread_rwlockattr_t attributes;
    pthread_rwlockattr_init(&attributes);
    pthread_rwlockattr_setpshared(&attributes, one_in(call, 3));
    REQUIRE(pthread_rwlock_init(&lock, &attributes) == 0);
    describe(call, "rwlock: ");
    int depth = 0;
    for (int i = 0; i < LOCK_CALLS; i++) {
        clockid_t clock = draw_clock(call);
        struct timespec deadline = draw_deadline(call, clock);
        uint64_t form = draw(call, depth ? 5 : 4);
        int status = form == 0   ? pthread_rwlock_tryrdlock(&lock)
                     : form == 1 ? pthread_rwlock_trywrlock(&lock)
                     : form == 2 ? pthread_rwlock_clockrdlock(&lock, clock, &deadline)
                     : form == 3 ? pthread_rwlock_clockwrlock(&lock, clock, &deadline)
                                 : pthread_rwlock_unlock(&lock);
        depth += form == 4 ? -1 : !status;
        describe(call, "%s ", (const char *[]){"tryrd", "trywr", "rd", "wr", "unlock"}[form]);
        note_status(call, status, clock, deadline);
    }
    for (; depth; depth--)
        digest_number(call, pthread_rwlock_unlock(&lock));
    RETURNS(call, pthread_rwlock_destroy(&lock));
}

void make_semaphore_calls(struct call *call)
{
    static sem_t semaphore;
    bool is_shared = one_in(call, 3);
    REQUIRE(sem_init(&semaphore, is_shared, (unsigned)ONE_OF(call, 0, 0, 1, INT32_MAX)) == 0);
    describe(call, "semaphore, shared %d: ", is_shared);
    for (int i = 0; i < LOCK_CALLS; i++) {
        clockid_t clock = draw_clock(call);
        struct timespec deadline = draw_deadline(call, clock);
        bool posts = one_in(call, 3);
        describe(call, posts ? "post " : "wait ");
        int failed = posts ? sem_post(&semaphore) : sem_clockwait(&semaphore, clock, &deadline);
        note_status(call, failed ? errno : 0, clock, deadline);
    }
    int value = 0;
    sem_getvalue(&semaphore, &value);
    RETURNS(call, value);
}
