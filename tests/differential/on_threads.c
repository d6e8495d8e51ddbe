/* The reference run. One thread makes call after call. When the kernel shows it asleep in one, it
 * is left there, and a new thread goes on with the next. */
#include "sequence.h"

#include <pthread.h>
#include <signal.h>

static struct {
    struct sequence *sequence;
    _Atomic int current; /* the index of the call that is being made */
    _Atomic bool is_over;
    _Atomic pid_t callers[MOST_CALLS];
    pthread_t waiters[MOST_CALLS];
    bool is_waiting[MOST_CALLS];
} run;

static bool is_asleep(pid_t thread)
{
    char text[128] = "";
    REQUIRE(snprintf(text, sizeof text, "/proc/self/task/%d/stat", thread) > 0);
    long fd = syscall(SYS_openat, AT_FDCWD, text, O_RDONLY);
    long size = syscall(SYS_read, fd, text, sizeof text - 1);
    syscall(SYS_close, fd);
    return size > 0 && memmem(text, (size_t)size, ") S ", 4);
}

static bool is_at_rest(int index)
{
    struct call *call = &run.sequence->calls[index];
    return call->is_over || (is_asleep(run.callers[index]) && call->state == BLOCKED);
}

/* One waiter may wake another that has been looked at already, so it takes two looks. */
static bool are_all_at_rest(int count)
{
    for (int look = 0; look < 2; look++)
        for (int i = 0; i < count; i++)
            if (run.is_waiting[i] && !is_at_rest(i))
                return false;
    return true;
}

static void finish_call(int index)
{
    struct call *calls = run.sequence->calls;
    call_deliver(&calls[index]);
    while (!are_all_at_rest(index))
        usleep(10);
    for (int i = 0; i < index; i++) {
        if (run.is_waiting[i] && calls[i].is_over) {
            REQUIRE(pthread_join(run.waiters[i], NULL) == 0);
            run.is_waiting[i] = false;
            call_note_end(&calls[i], index);
        }
    }
    call_finish(&calls[index]);
    run.sequence->length = index + 1;
}

static void *make_calls(void *unused)
{
    pid_t self = gettid();
    for (int index = run.sequence->length; index < MOST_CALLS; index++) {
        struct call *call = &run.sequence->calls[index];
        run.callers[index] = self;
        run.current = index;
        call_make(call);
        bool was_left = call->blocked;
        call->is_over = true;
        if (was_left)
            return unused;
        call_note_end(call, index);
        finish_call(index);
    }
    run.is_over = true;
    return unused;
}

/* Returns the index of the call in which the thread has blocked, or -1 at the sequence's end. */
static int watch_caller(void)
{
    while (!run.is_over) {
        usleep(50);
        int index = run.current;
        enum call_state calling = CALLING;
        struct call *call = &run.sequence->calls[index];
        if (call->state == CALLING && is_asleep(run.callers[index]) && are_all_at_rest(index) &&
            is_asleep(run.callers[index]) &&
            atomic_compare_exchange_strong(&call->state, &calling, BLOCKED))
            return index;
    }
    return -1;
}

void run_on_threads(struct sequence *sequence, uint64_t seed)
{
    sequence_begin(sequence, seed);
    memset(&run, 0, sizeof run);
    run.sequence = sequence;
    for (;;) {
        pthread_t caller;
        REQUIRE(pthread_create(&caller, NULL, make_calls, NULL) == 0);
        int index = watch_caller();
        if (index < 0) {
            REQUIRE(pthread_join(caller, NULL) == 0);
            break;
        }
        run.waiters[index] = caller;
        run.is_waiting[index] = true;
        if (!call_leave_waiting(&sequence->calls[index]))
            break;
        finish_call(index);
    }
    for (int i = 0; i < MOST_CALLS; i++) {
        if (!run.is_waiting[i])
            continue;
        for (; !sequence->calls[i].is_over; usleep(20))
            pthread_kill(run.waiters[i], SIGUSR1);
        REQUIRE(pthread_join(run.waiters[i], NULL) == 0);
    }
    sequence_end(sequence);
}
