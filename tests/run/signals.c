/* Where signals go, and what they do to waits. */
#include "scenarios.h"

#include <fcntl.h>
#include <poll.h>
#include <setjmp.h>
#include <sys/file.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/time.h>

static _Atomic int runs, ready, done;
static _Atomic pthread_t handled_by;
static int ends[2];
static sem_t semaphore;

static void note(int number)
{
    (void)number;
    handled_by = pthread_self();
    runs++;
}

enum wait {
    READ,
    STDIO,
    SEMAPHORE,
    CHILD,
    FILE_LOCK,
    RECORD_LOCK,
    TIMED_READ,
    POLL,
    SLEEP,
    SUSPEND,
    WAITS
};

static pid_t child;
static int file;
static const struct flock whole = {.l_type = F_WRLCK};

/* Returns the error, or 0. */
static void *wait_in(void *wait)
{
    char byte;
    sigset_t none;
    sigemptyset(&none);
    long result;
    switch (AS_NUMBER(wait)) {
    case TIMED_READ:
        setsockopt(ends[0], SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){1000, 0},
                   sizeof(struct timeval));
        /* fall through */
    case READ:
        result = read(ends[0], &byte, 1);
        break;
    case STDIO:
        result = getc(fdopen(ends[0], "r"));
        break;
    case SEMAPHORE:
        result = sem_wait(&semaphore);
        break;
    case CHILD:
        result = waitpid(child, NULL, 0);
        break;
    case FILE_LOCK:
        result = flock(file, LOCK_EX);
        break;
    case RECORD_LOCK:
        result = fcntl(file, F_SETLKW, &whole);
        break;
    case POLL:
        result = poll(&(struct pollfd){ends[0], POLLIN, 0}, 1, -1);
        break;
    case SLEEP:
        result = nanosleep(&(struct timespec){1000, 0}, NULL);
        break;
    default:
        result = sigsuspend(&none);
    }
    done = 1;
    return AS_POINTER(result < 0 ? errno : 0);
}

static void prepare_wait(enum wait wait)
{
    runs = done = 0;
    CHECK(!socketpair(AF_UNIX, SOCK_STREAM, 0, ends) && !sem_init(&semaphore, 0, 0));
    if (wait < CHILD || wait > RECORD_LOCK)
        return;
    /* The child holds both kinds of lock until it is sent a byte. */
    char byte, path[] = "/tmp/cogo-lock-XXXXXX";
    file = mkstemp(path);
    if (!(child = fork())) {
        int other = open(path, O_RDWR);
        CHECK(!flock(other, LOCK_EX) && !fcntl(other, F_SETLK, &whole) && !close(ends[1]));
        _exit(write(ends[0], "x", 1) != 1 || read(ends[0], &byte, 1) < 0);
    }
    CHECK(read(ends[1], &byte, 1) == 1 && !unlink(path));
}

SCENARIO(signal_interrupts_or_restarts)
{
    for (int i = 0; i < 4 * WAITS; i++) {
        enum wait wait = i / 4;
        bool restarts = i & 1 && wait < TIMED_READ;
        handle(SIGUSR1, note, i & 1 ? SA_RESTART : 0);
        prepare_wait(wait);
        change_mask(SIG_UNBLOCK, SIGUSR1);
        pthread_t thread = start(wait_in, AS_POINTER(wait));
        change_mask(SIG_BLOCK, SIGUSR1);
        /* The first signals may come before the wait. */
        do {
            usleep(500);
            CHECK(!(i & 2 ? pthread_kill(thread, SIGUSR1) : kill(getpid(), SIGUSR1)));
        } while (restarts ? runs < 5 : !done);
        CHECK(done == !restarts && pthread_equal(handled_by, thread));
        CHECK(write(ends[1], "x", 1) == 1 && !sem_post(&semaphore));
        CHECK_EQUAL(finish(thread), restarts ? 0 : EINTR);
    }
}

static sigjmp_buf way_out;

static void jump(int number)
{
    siglongjmp(way_out, number);
}

SCENARIO(signal_jumps_out_of_each_wait)
{
    handle(SIGALRM, jump, 0);
    for (volatile int wait = 0; wait < WAITS; wait++) {
        prepare_wait(wait);
        if (!sigsetjmp(way_out, true)) {
            ualarm(20000, 0);
            wait_in(AS_POINTER(wait));
        }
        CHECK(!done && !is_blocked(SIGALRM) && !usleep(100) && write(ends[1], "x", 1) == 1);
    }
}

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_barrier_t barrier;

static void *wait_through(void *is_barrier)
{
    if (is_barrier)
        pthread_barrier_wait(&barrier);
    else
        CHECK(!pthread_mutex_lock(&mutex));
    done = 1;
    return NULL;
}

SCENARIO(signal_leaves_a_lock_waiting)
{
    handle(SIGUSR1, note, 0);
    pthread_barrier_init(&barrier, NULL, 2);
    pthread_mutex_lock(&mutex);
    pthread_t threads[] = {start(wait_through, NULL), start(wait_through, &barrier)};
    for (int i = 0; i < 10; i++) {
        runs = 0;
        CHECK(!usleep(500) && !pthread_kill(threads[i % 2], SIGUSR1));
        await_flag(&runs);
        CHECK(!done && pthread_equal(handled_by, threads[i % 2]));
    }
    pthread_mutex_unlock(&mutex);
    pthread_barrier_wait(&barrier);
    CHECK(!finish(threads[0]) && !finish(threads[1]));
}

static void *post_later(void *unused)
{
    CHECK(!usleep(2000) && !sem_post(&semaphore));
    return unused;
}

/* POSIX allows a barrier to break here, but nothing else may. */
SCENARIO(signal_jumps_out_of_a_barrier)
{
    handle(SIGALRM, jump, 0);
    pthread_barrier_init(&barrier, NULL, 2);
    sem_init(&semaphore, 0, 0);
    if (!sigsetjmp(way_out, true)) {
        ualarm(20000, 0);
        pthread_barrier_wait(&barrier);
    }
    pthread_t threads[] = {start(wait_through, &barrier), start(post_later, NULL)};
    CHECK(!sem_wait(&semaphore) && !finish(threads[1]));
}

static void *spin(void *unused)
{
    ready = 1;
    while (!done)
        ;
    return unused;
}

static void *signal_process(void *unused)
{
    while (!done)
        CHECK(!usleep(1000) && !kill(getpid(), SIGUSR1));
    return unused;
}

SCENARIO(signal_reaches_a_running_thread_and_prefers_main)
{
    handle(SIGUSR1, note, 0);
    pthread_t thread = start(spin, NULL);
    await_flag(&ready);
    CHECK(!pthread_kill(thread, SIGUSR1));
    await_flag(&runs);
    CHECK(pthread_equal(handled_by, thread));
    done = 1;
    finish(thread);
    done = 0;
    thread = start(signal_process, NULL);
    CHECK(pause() < 0);
    done = 1;
    finish(thread);
}

static void *await_three(void *unused)
{
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, SIGRTMIN);
    sigaddset(&set, SIGTERM);
    CHECK(!sem_wait(&semaphore));
    siginfo_t info;
    for (int i = 0; i < 3; i++)
        CHECK(sigwaitinfo(&set, &info) == SIGRTMIN && info.si_code == SI_QUEUE && info.si_int == i);
    ready = 1;
    CHECK(sigwaitinfo(&set, &info) == SIGTERM && info.si_code == SI_USER &&
          info.si_pid == getpid());
    CHECK(sigtimedwait(&set, NULL, &(struct timespec){0, 1000}) < 0 && errno == EAGAIN);
    return unused;
}

SCENARIO(signal_waits_in_order_for_sigwait)
{
    change_mask(SIG_BLOCK, SIGRTMIN);
    change_mask(SIG_BLOCK, SIGTERM);
    sem_init(&semaphore, 0, 0);
    pthread_t thread = start(await_three, NULL);
    for (int i = 0; i < 3; i++)
        CHECK(!pthread_sigqueue(thread, SIGRTMIN, (union sigval){i}));
    sigset_t pending;
    CHECK(!sigpending(&pending) && !sigismember(&pending, SIGRTMIN) && !sem_post(&semaphore));
    await_flag(&ready);
    CHECK(!usleep(2000) && !kill(getpid(), SIGTERM) && !finish(thread));

    struct signalfd_siginfo info;
    sigaddset(&pending, SIGTERM);
    CHECK(!kill(getpid(), SIGTERM) && !usleep(2000));
    CHECK(read(signalfd(-1, &pending, 0), &info, sizeof info) > 0 && info.ssi_code == SI_USER);
}

static void *admit_for_a_while(void *unused)
{
    change_mask(SIG_UNBLOCK, SIGUSR1);
    change_mask(SIG_UNBLOCK, SIGPIPE);
    CHECK(!usleep(1000));
    return unused;
}

SCENARIO(signal_stays_pending_for_its_own_thread)
{
    handle(SIGUSR1, note, 0);
    handle(SIGPIPE, note, 0);
    change_mask(SIG_BLOCK, SIGUSR1);
    change_mask(SIG_BLOCK, SIGPIPE);
    CHECK(!pipe(ends) && !close(ends[0]) && write(ends[1], "x", 1) < 0 && !raise(SIGUSR1));
    CHECK(!finish(start(admit_for_a_while, NULL)) && !runs);
    change_mask(SIG_UNBLOCK, SIGUSR1);
    CHECK_EQUAL(runs, 1);
    sigset_t none;
    sigemptyset(&none);
    CHECK(ppoll(NULL, 0, NULL, &none) < 0 && errno == EINTR && runs == 2 && is_blocked(SIGPIPE));
}

static char alternate[256 << 10];

static void check_stack(int number, siginfo_t *info, void *interrupted)
{
    CHECK(info->si_code == SI_USER && is_blocked(number));
    CHECK((size_t)((char *)interrupted - alternate) < sizeof alternate);
    runs++;
}

static void *find_no_stack(void *unused)
{
    stack_t stack;
    CHECK(!sigaltstack(NULL, &stack) && stack.ss_flags == SS_DISABLE);
    change_mask(SIG_BLOCK, SIGUSR1);
    CHECK(!usleep(2000) && !kill(getpid(), SIGUSR1));
    return unused;
}

SCENARIO(signal_obeys_its_flags)
{
    struct sigaction action = {.sa_sigaction = check_stack,
                               .sa_flags = (int)(SA_SIGINFO | SA_ONSTACK | SA_RESETHAND)};
    CHECK(!sigaltstack(&(stack_t){.ss_sp = alternate, .ss_size = sizeof alternate}, NULL));
    CHECK(!sigaction(SIGUSR1, &action, NULL) && !finish(start(find_no_stack, NULL)));
    await_flag(&runs);
    CHECK(!sigaction(SIGUSR1, NULL, &action) && action.sa_handler == SIG_DFL);
}

enum { BURST = 2000 };

static void expect_next(int number, siginfo_t *info, void *interrupted)
{
    (void)number, (void)interrupted;
    CHECK_EQUAL(info->si_int, runs);
    runs++;
}

static void *take_burst(void *unused)
{
    change_mask(SIG_UNBLOCK, SIGRTMIN);
    for (int turn = 0; runs < BURST; turn++) {
        change_mask(turn % 4 ? SIG_UNBLOCK : SIG_BLOCK, SIGRTMIN);
        usleep(turn % 3 * 20);
    }
    return unused;
}

SCENARIO(signal_of_real_time_keeps_its_order)
{
    CHECK(!sigaction(
        SIGRTMIN, &(struct sigaction){.sa_sigaction = expect_next, .sa_flags = SA_SIGINFO}, NULL));
    change_mask(SIG_BLOCK, SIGRTMIN);
    for (int to_process = 0; to_process < 2; to_process++) {
        runs = 0;
        pthread_t thread = start(take_burst, NULL);
        for (int i = 0; i < BURST; i++) {
            CHECK(!(to_process ? sigqueue(getpid(), SIGRTMIN, (union sigval){i})
                               : pthread_sigqueue(thread, SIGRTMIN, (union sigval){i})));
            while (i - runs > 8)
                sched_yield();
        }
        finish(thread);
    }
}

enum { PLAYERS = 6, VOLLEYS = 400 };

static pthread_t players[PLAYERS];
static __thread volatile sig_atomic_t caught;

static void catch_ball(int number)
{
    (void)number;
    caught++;
}

/* A single lost or misdirected signal stops the game. */
static void *play(void *place)
{
    sigset_t none;
    sigemptyset(&none);
    pthread_barrier_wait(&barrier);
    for (int volley = 0; volley < VOLLEYS; volley++) {
        while (caught == volley) {
            if (volley % 3) {
                sigsuspend(&none);
                continue;
            }
            change_mask(SIG_UNBLOCK, SIGUSR1);
            if (volley % 2)
                usleep(20);
            else
                sched_yield();
            change_mask(SIG_BLOCK, SIGUSR1);
        }
        CHECK_EQUAL(caught, volley + 1);
        CHECK(!pthread_kill(players[(AS_NUMBER(place) + 1) % PLAYERS], SIGUSR1));
    }
    pthread_barrier_wait(&barrier);
    return NULL;
}

SCENARIO(signal_is_never_lost)
{
    handle(SIGUSR1, catch_ball, 0);
    change_mask(SIG_BLOCK, SIGUSR1);
    pthread_barrier_init(&barrier, NULL, PLAYERS + 1);
    for (int i = 0; i < PLAYERS; i++)
        players[i] = start(play, AS_POINTER(i));
    pthread_barrier_wait(&barrier);
    CHECK(!pthread_kill(players[0], SIGUSR1));
    pthread_barrier_wait(&barrier);
}
