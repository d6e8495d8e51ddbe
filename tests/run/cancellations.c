/* Where pthread_cancel takes effect, and what it leaves behind. */
#include "scenarios.h"

#include <malloc.h>
#include <poll.h>

static _Atomic int ready, went_on;

static void expect_cancelled(pthread_t thread)
{
    CHECK(finish(thread) == AS_NUMBER(PTHREAD_CANCELED));
}

static pthread_mutex_t mutex = PTHREAD_ERRORCHECK_MUTEX_INITIALIZER_NP;
static pthread_cond_t condition;
static int waiters;
static bool signalled;

static void unlock(void *unused)
{
    (void)unused;
    CHECK(!pthread_mutex_unlock(&mutex));
}

static void *wait_on_condition(void *is_victim)
{
    CHECK(!pthread_mutex_lock(&mutex));
    pthread_cleanup_push(unlock, NULL);
    waiters++;
    while (is_victim || !signalled) {
        CHECK(!pthread_cond_wait(&condition, &mutex));
        /* The signal may come before the request takes effect. */
        if (is_victim)
            CHECK(!pthread_cond_signal(&condition));
    }
    pthread_cleanup_pop(true);
    return NULL;
}

static pthread_t start_waiter(bool is_victim)
{
    int wanted = waiters + 1;
    pthread_t thread = start(wait_on_condition, AS_POINTER(is_victim));
    for (bool waits = false; !waits; usleep(200)) {
        CHECK(!pthread_mutex_lock(&mutex));
        waits = waiters == wanted;
        unlock(NULL);
    }
    return thread;
}

SCENARIO(cancelled_waiter_swallows_no_signal)
{
    for (int i = 0; i < 100; i++) {
        pthread_condattr_t attributes;
        pthread_condattr_init(&attributes);
        pthread_condattr_setpshared(&attributes,
                                    i % 4 ? PTHREAD_PROCESS_SHARED : PTHREAD_PROCESS_PRIVATE);
        CHECK(!pthread_cond_init(&condition, &attributes));
        signalled = false;
        pthread_t victim = start_waiter(true), other = start_waiter(false);
        CHECK(!pthread_mutex_lock(&mutex));
        signalled = true;
        CHECK(i % 2 || !pthread_cancel(victim));
        CHECK(!pthread_cond_signal(&condition));
        CHECK(i % 2 == 0 || !pthread_cancel(victim));
        unlock(NULL);
        expect_cancelled(victim);
        CHECK(!finish(other) && !pthread_cond_destroy(&condition));
    }
}

static void *wait_uncancelled(void *unused)
{
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, NULL);
    wait_on_condition(NULL);
    went_on = 1;
    pthread_setcancelstate(PTHREAD_CANCEL_ENABLE, NULL);
    pthread_testcancel();
    return unused;
}

SCENARIO(cancelled_waiter_may_have_that_disabled)
{
    pthread_condattr_t attributes;
    pthread_condattr_init(&attributes);
    pthread_condattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
    CHECK(!pthread_cond_init(&condition, &attributes));
    pthread_t thread = start(wait_uncancelled, NULL);
    while (!signalled) {
        CHECK(!usleep(200) && !pthread_mutex_lock(&mutex));
        signalled = waiters;
        CHECK(!signalled || (!pthread_cancel(thread) && !pthread_cond_signal(&condition)));
        unlock(NULL);
    }
    expect_cancelled(thread);
    CHECK(went_on);
}

enum { WIDE = 1 << 20 };

static void *scan(void *stream)
{
    char word[8];
    CHECK(fscanf(stream, "%7s", word) == 1);
    return NULL;
}

static void *print(void *stream)
{
    CHECK(fprintf(stream, "%*d", WIDE, 1) == WIDE);
    return NULL;
}

static void cancel_in_stream(void *(*call)(void *), FILE *stream)
{
    pthread_t thread = start(call, stream);
    while (!ftrylockfile(stream)) {
        funlockfile(stream);
        usleep(200);
    }
    CHECK(!pthread_cancel(thread));
    expect_cancelled(thread);
    CHECK(!ftrylockfile(stream));
    funlockfile(stream);
}

SCENARIO(cancelled_call_unlocks_its_stream)
{
    int ends[2];
    CHECK(!pipe(ends));
    cancel_in_stream(scan, fdopen(ends[0], "r"));
    cancel_in_stream(print, fdopen(ends[1], "w"));
    _exit(0); /* exit would flush into the full pipe */
}

enum stream_call { GET, PUT, FLUSH, FLUSH_ALL, CLOSE, STREAM_CALLS };

static FILE *subject;

static void *call_when_cancelled(void *call)
{
    CHECK(AS_NUMBER(call) == GET || fputs("buffered", subject) >= 0);
    CHECK(!pthread_cancel(pthread_self()));
    switch (AS_NUMBER(call)) {
    case GET:
        (void)getc(subject);
        break;
    case PUT:
        (void)fprintf(subject, "%*d", 2 * BUFSIZ, 1);
        break;
    case FLUSH:
    case FLUSH_ALL:
        (void)fflush(AS_NUMBER(call) == FLUSH ? subject : NULL);
        break;
    default:
        (void)fclose(subject);
    }
    return NULL;
}

SCENARIO(cancelled_in_stdio_that_does_not_wait)
{
    for (int i = 0; i < 2 * STREAM_CALLS; i++) {
        CHECK((subject = i % 2 ? tmpfile() : fopen("/dev/zero", "r+")));
        expect_cancelled(start(call_when_cancelled, AS_POINTER(i / 2)));
        CHECK(!fflush(NULL) && (i / 2 == CLOSE || !fclose(subject)));
    }
}

static void *read_when_cancelled(void *stream)
{
    CHECK(!pthread_cancel(pthread_self()));
    ready = 1;
    return AS_POINTER(getc(stream));
}

SCENARIO(cancelled_in_no_stream_that_forbids_it)
{
    int ends[2];
    FILE *stream = fopen("/dev/null", "rc");
    CHECK(stream && !pipe(ends) && dup2(ends[0], fileno(stream)) >= 0);
    pthread_t thread = start(read_when_cancelled, stream);
    await_flag(&ready);
    CHECK(write(ends[1], "x", 1) == 1 && finish(thread) == 'x');
}

static void *print_to_descriptor(void *fd)
{
    dprintf((int)AS_NUMBER(fd), "%*d", WIDE, 1);
    return NULL;
}

static size_t allocated(void)
{
    struct mallinfo2 info = mallinfo2();
    return info.uordblks + info.hblkhd;
}

SCENARIO(cancelled_dprintf_keeps_no_text)
{
    int ends[2];
    CHECK(!pipe(ends));
    size_t before = allocated();
    pthread_t thread = start(print_to_descriptor, AS_POINTER(ends[1]));
    CHECK(poll(&(struct pollfd){ends[0], POLLIN, 0}, 1, -1) == 1 && !pthread_cancel(thread));
    expect_cancelled(thread);
    CHECK(allocated() < before + WIDE / 2);
    _exit(0); /* exit would find the stream that libc made on the thread's stack */
}

static void *give_back(void *value)
{
    return value;
}

static void *try_to_join(void *unused)
{
    (void)unused;
    void *result;
    pthread_t other = start(give_back, AS_POINTER(7));
    CHECK(!pthread_cancel(pthread_self()));
    while (pthread_tryjoin_np(other, &result))
        sched_yield();
    return result;
}

SCENARIO(cancelled_in_no_attempt_to_join)
{
    CHECK_EQUAL(finish(start(try_to_join, NULL)), 7);
}

static void *defer_for_a_while(void *unused)
{
    int type;
    pthread_setcanceltype(PTHREAD_CANCEL_ASYNCHRONOUS, NULL); // NOLINT(cert-pos47-c)
    pthread_cleanup_push_defer_np(unlock, NULL);
    CHECK(!pthread_setcanceltype(PTHREAD_CANCEL_DEFERRED, &type));
    CHECK_EQUAL(type, PTHREAD_CANCEL_DEFERRED);
    CHECK(!pthread_cancel(pthread_self()));
    went_on = 1;
    pthread_cleanup_pop_restore_np(false);
    went_on = 2;
    return unused;
}

SCENARIO(cancelled_once_its_type_is_restored)
{
    expect_cancelled(start(defer_for_a_while, NULL));
    CHECK_EQUAL(went_on, 1);
}
