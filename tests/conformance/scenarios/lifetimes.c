/* Once, keys, joining and exiting. */
#include "waiting.h"

#include <limits.h>
#include <stdatomic.h>
#include <threads.h>

static pthread_once_t once = PTHREAD_ONCE_INIT;
static once_flag c11_once = ONCE_FLAG_INIT;
static atomic_int begun, ended;

static void initialise(void)
{
    begun++;
    nap();
    nap();
    ended++;
}

static void need_initialisation(void *unused)
{
    CHECK(pthread_once(&once, initialise) == 0 && ended >= 1);
    call_once(&c11_once, initialise);
    CHECK(ended == 2);
}

SCENARIO(a_routine_that_waits_runs_once_and_is_waited_for)
{
    run_mixed(8, need_initialisation);
    CHECK(begun == 2);
}

static void exit_the_first_time(void)
{
    nap();
    if (begun++ == 0)
        pthread_exit(NULL);
}

static void try_initialisation(void *unused)
{
    CHECK(pthread_once(&once, exit_the_first_time) == 0);
    ended++;
}

SCENARIO(a_routine_that_exits_is_left_to_the_next_caller)
{
    skip_under_thread_sanitizer();
    run_many(4, try_initialisation);
    CHECK(begun == 2 && ended == 3);
}

static pthread_key_t key;
static tss_t c11_key;
static atomic_int destroyed;

static void destroy(void *value)
{
    CHECK(pthread_getspecific(key) != value);
    poll(NULL, 0, 1);
    destroyed += AS_INT(value);
}

static void keep_values(void *index)
{
    void *mine = AS_ARG(AS_INT(index) + 1);
    CHECK(!pthread_getspecific(key) && !tss_get(c11_key));
    CHECK(pthread_setspecific(key, mine) == 0 && tss_set(c11_key, AS_ARG(100)) == thrd_success);
    nap();
    CHECK(pthread_getspecific(key) == mine && tss_get(c11_key) == AS_ARG(100));
}

SCENARIO(the_value_of_a_key_belongs_to_the_task)
{
    CHECK(pthread_key_create(&key, destroy) == 0 && tss_create(&c11_key, destroy) == thrd_success);
    run_mixed(8, keep_values);
    CHECK(destroyed == 55 + 1000);
    tss_delete(c11_key);
}

static void set_again(void *value)
{
    destroyed++;
    CHECK(pthread_setspecific(key, value) == 0);
}

SCENARIO(a_destructor_that_sets_its_key_again_is_repeated)
{
    CHECK(pthread_key_create(&key, set_again) == 0);
    join(spawn(set_again, &key));
    CHECK(destroyed == 1 + PTHREAD_DESTRUCTOR_ITERATIONS);
}

static void set_and_replace_key(void *unused)
{
    CHECK(pthread_key_create(&key, destroy) == 0 && pthread_setspecific(key, AS_ARG(1)) == 0);
    CHECK(pthread_key_delete(key) == 0 && pthread_setspecific(key, AS_ARG(2)) == EINVAL);
    CHECK(pthread_key_create(&key, destroy) == 0 && !pthread_getspecific(key));
}

SCENARIO(a_deleted_key_takes_its_values_with_it)
{
    join(spawn(set_and_replace_key, NULL));
    CHECK(destroyed == 0);
}

SCENARIO(a_child_of_fork_keeps_the_values_of_keys)
{
    CHECK(pthread_key_create(&key, NULL) == 0 && pthread_setspecific(key, AS_ARG(7)) == 0);
    pid_t child = fork();
    if (child == 0)
        _exit(AS_INT(pthread_getspecific(key)));
    expect_exit(child, 7);
}

static int fd[2];

static void *end_when_told(void *result)
{
    expect_x(AS_ARG(fd[0]));
    pthread_exit(result);
}

static int c11_end_when_told(void *unused)
{
    expect_x(AS_ARG(fd[0]));
    thrd_exit(-3);
}

SCENARIO(a_thread_that_is_joined_may_need_a_task)
{
    unix_pair(fd);
    CHECK_MISUSE(pthread_join(pthread_self(), NULL) == EDEADLK);
    /* Sanitizers do not know pthread_clockjoin_np. */
    for (int timed = 0; timed < (is_sanitized() ? 1 : 2); timed++) {
        pthread_t thread;
        void *result = NULL;
        CHECK(pthread_create(&thread, NULL, end_when_told, &key) == 0);
        CHECK_TIMES_OUT(pthread_timedjoin_np(thread, &result, IN_MS(CLOCK_REALTIME, SHORT_MS)) ==
                        ETIMEDOUT);
        task *teller = soon(send_x, AS_ARG(fd[1]));
        CHECK((timed ? pthread_clockjoin_np(thread, &result, CLOCK_MONOTONIC,
                                            IN_MS(CLOCK_MONOTONIC, LONG_MS))
                     : pthread_join(thread, &result)) == 0);
        CHECK(result == &key);
        join(teller);
    }
}

SCENARIO(so_may_a_c11_thread)
{
    skip_under_thread_sanitizer();
    unix_pair(fd);
    thrd_t thread;
    int result;
    CHECK(thrd_create(&thread, c11_end_when_told, NULL) == thrd_success);
    task *teller = soon(send_x, AS_ARG(fd[1]));
    CHECK(thrd_join(thread, &result) == thrd_success && result == -3);
    join(teller);
}

static char trails[8][8];

static void leave_mark(void *trail)
{
    nap();
    ((char *)trail)[strlen(trail)] = pthread_getspecific(key) ? 'h' : 'k';
}

__attribute__((noinline)) static void exit_from_depth(char *trail)
{
    pthread_cleanup_push_defer_np(leave_mark, trail);
    nap();
    pthread_exit(NULL);
    pthread_cleanup_pop_restore_np(0);
}

static void exit_with_handlers(void *index)
{
    char *trail = trails[AS_INT(index)];
    CHECK(pthread_setspecific(key, trail) == 0);
    pthread_cleanup_push(leave_mark, trail);
    pthread_cleanup_push(leave_mark, trail);
    pthread_cleanup_push_defer_np(leave_mark, trail);
    nap();
    pthread_cleanup_pop_restore_np(0);
    pthread_cleanup_pop(0);
    pthread_cleanup_push(leave_mark, trail);
    exit_from_depth(trail);
    pthread_cleanup_pop(0);
    pthread_cleanup_pop(0);
    CHECK(!"returned");
}

SCENARIO(pthread_exit_runs_handlers_and_then_destructors)
{
    CHECK(pthread_key_create(&key, leave_mark) == 0);
    run_mixed(6, exit_with_handlers);
    for (int i = 0; i < 8; i++)
        CHECK(strcmp(trails[i], "hhhk") == 0);
}

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;

static void unlock(void *unused)
{
    CHECK(pthread_mutex_unlock(&mutex) == 0);
}

static void wait_for_ever(void *unused)
{
    static pthread_cond_t never = PTHREAD_COND_INITIALIZER;
    CHECK(pthread_mutex_lock(&mutex) == 0);
    pthread_cleanup_push(unlock, NULL);
    send_x(AS_ARG(fd[1]));
    while (pthread_cond_wait(&never, &mutex) == 0)
        continue;
    pthread_cleanup_pop(1);
}

SCENARIO(a_thread_may_be_cancelled_in_a_wait)
{
    unix_pair(fd);
    void *result;
    pthread_t thread = soon_on_thread(wait_for_ever, NULL);
    expect_x(AS_ARG(fd[0]));
    CHECK(pthread_mutex_lock(&mutex) == 0 && pthread_cancel(thread) == 0);
    nap();
    unlock(NULL);
    CHECK(pthread_join(thread, &result) == 0 && result == PTHREAD_CANCELED);
    CHECK(pthread_mutex_trylock(&mutex) == 0);
    unlock(NULL);
}
