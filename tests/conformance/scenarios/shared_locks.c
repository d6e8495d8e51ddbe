/* Locks whose memory is mapped twice, used again or unmapped, and owners that die with several. */
#include "waiting.h"

#include <sys/wait.h>

enum { PAGE = 4096, ROBUST = 1, INHERITS = 2 };

static pthread_mutex_t *first, *second;
static int fd[2];

static void make(pthread_mutex_t *made, int type, int flags)
{
    pthread_mutexattr_t attributes;
    CHECK(!pthread_mutexattr_init(&attributes) && !pthread_mutexattr_settype(&attributes, type));
    CHECK(!pthread_mutexattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED));
    CHECK(!(flags & ROBUST) || !pthread_mutexattr_setrobust(&attributes, PTHREAD_MUTEX_ROBUST));
    CHECK(!(flags & INHERITS) || !pthread_mutexattr_setprotocol(&attributes, PTHREAD_PRIO_INHERIT));
    CHECK(!pthread_mutex_init(made, &attributes));
}

static pthread_mutex_t *new_robust(void)
{
    pthread_mutex_t *made = shared_memory(PAGE);
    make(made, PTHREAD_MUTEX_NORMAL, ROBUST);
    return made;
}

/* ThreadSanitizer knows a lock by its address, and reports what these scenarios do. */
static void prepare(void)
{
    skip_under_thread_sanitizer();
    skip_if_emulated();
    unix_pair(fd);
    first = shared_memory(PAGE);
    second = mremap(first, 0, PAGE, MREMAP_MAYMOVE);
    CHECK(second != MAP_FAILED);
}

static void find_taken(void *mutex)
{
    CHECK(pthread_mutex_trylock(mutex) == EBUSY);
    CHECK(pthread_mutex_timedlock(mutex, IN_MS(CLOCK_REALTIME, 1)) == ETIMEDOUT);
    CHECK(pthread_mutex_unlock(mutex) == EPERM);
}

static void find_free(void *mutex)
{
    CHECK(!pthread_mutex_trylock(mutex) && !pthread_mutex_unlock(mutex));
}

SCENARIO(a_mutex_at_two_addresses_has_one_owner)
{
    prepare();
    for (int flags = 0; flags <= (ROBUST | INHERITS); flags++) {
        make(first, PTHREAD_MUTEX_RECURSIVE, flags);
        CHECK(!pthread_mutex_lock(first) && !pthread_mutex_lock(second));
        CHECK(!pthread_mutex_unlock(first));
        join(spawn(find_taken, first));
        join(spawn(find_taken, second));
        CHECK(!pthread_mutex_unlock(second));
        join(spawn(find_free, first));

        make(first, PTHREAD_MUTEX_ERRORCHECK, flags);
        CHECK(!pthread_mutex_lock(first) && pthread_mutex_lock(second) == EDEADLK);
        join(spawn(find_taken, second));
        CHECK(!pthread_mutex_unlock(second));
        join(spawn(find_free, first));
    }
}

static void find_written(void *lock)
{
    CHECK(pthread_rwlock_tryrdlock(lock) == EBUSY && pthread_rwlock_trywrlock(lock) == EBUSY);
    CHECK(pthread_rwlock_timedrdlock(lock, IN_MS(CLOCK_REALTIME, 1)) == ETIMEDOUT);
    CHECK(pthread_rwlock_timedwrlock(lock, IN_MS(CLOCK_REALTIME, 1)) == ETIMEDOUT);
}

static void find_read(void *lock)
{
    CHECK(pthread_rwlock_timedwrlock(lock, IN_MS(CLOCK_REALTIME, 1)) == ETIMEDOUT);
    CHECK(!pthread_rwlock_rdlock(lock) && !pthread_rwlock_unlock(lock));
}

enum { WRITERS = 4, WRITES = 50 };

static int writes;

static void write_at_either(void *index)
{
    void *addresses[] = {first, second};
    for (int i = 0; i < WRITES; i++) {
        CHECK(!pthread_rwlock_wrlock(addresses[AS_INT(index) % 2]));
        int before = writes;
        CHECK(!sched_yield());
        writes = before + 1;
        CHECK(!pthread_rwlock_unlock(addresses[i % 2]));
    }
}

SCENARIO(a_read_write_lock_at_two_addresses_has_one_writer)
{
    prepare();
    pthread_rwlock_t *one = (void *)first, *other = (void *)second;
    pthread_rwlockattr_t attributes;
    CHECK(!pthread_rwlockattr_init(&attributes));
    CHECK(!pthread_rwlockattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED));
    CHECK(!pthread_rwlock_init(one, &attributes) && !pthread_rwlock_wrlock(one));
    CHECK(pthread_rwlock_wrlock(other) == EDEADLK && pthread_rwlock_rdlock(other) == EDEADLK);
    join(spawn(find_written, one));
    join(spawn(find_written, other));
    CHECK(!pthread_rwlock_unlock(other) && !pthread_rwlock_rdlock(one));
    join(spawn(find_read, other));
    CHECK(!pthread_rwlock_unlock(other));
    run_mixed(WRITERS, write_at_either);
    CHECK(writes == (WRITERS + 2) * WRITES);
}

SCENARIO(a_mutex_may_move_while_it_is_held)
{
    prepare();
    for (int flags = 0; flags <= (ROBUST | INHERITS); flags++) {
        first = mremap(second, 0, PAGE, MREMAP_MAYMOVE);
        make(first, PTHREAD_MUTEX_ERRORCHECK, flags);
        CHECK(!pthread_mutex_lock(first) && !mprotect(first, PAGE, PROT_NONE));
        CHECK(!pthread_mutex_unlock(second));
        join(spawn(find_free, second));
    }
}

static void unlock(void *mutex)
{
    CHECK(!pthread_mutex_unlock(mutex));
}

SCENARIO(a_mutex_that_a_thread_has_unlocked_is_free)
{
    prepare();
    make(first, PTHREAD_MUTEX_NORMAL, 0);
    CHECK(!pthread_mutex_lock(first) && !pthread_join(soon_on_thread(unlock, first), NULL));
    join(spawn(find_free, first));
}

static void hold_until_told(void *mutex)
{
    CHECK(!pthread_mutex_lock(mutex));
    send_x(AS_ARG(fd[0]));
    expect_x(AS_ARG(fd[0]));
}

static task *start_holder(pthread_mutex_t *mutex)
{
    task *holder = spawn(hold_until_told, mutex);
    expect_x(AS_ARG(fd[1]));
    return holder;
}

static void end_holder(task *holder)
{
    send_x(AS_ARG(fd[1]));
    join(holder);
}

SCENARIO(a_mutex_that_is_made_again_is_free)
{
    prepare();
    for (int flags = 0; flags <= ROBUST; flags++) {
        make(first, PTHREAD_MUTEX_RECURSIVE, flags);
        task *holder = start_holder(first);
        make(first, PTHREAD_MUTEX_RECURSIVE, flags);
        CHECK(!pthread_mutex_trylock(first));
        end_holder(holder);
        join(spawn(find_taken, first));
        unlock(first);
    }
}

SCENARIO(a_robust_mutex_that_is_unmapped_harms_no_other_owner)
{
    prepare();
    pthread_mutex_t *older = new_robust(), *gone = new_robust(), *newer = new_robust();
    CHECK(!pthread_mutex_lock(older));
    task *holder = start_holder(gone);
    CHECK(!mprotect(gone, PAGE, PROT_NONE));
    join(spawn(find_free, newer));
    unlock(older);
    CHECK(!munmap(gone, PAGE));
    end_holder(holder);
    find_free(newer);
}

static void lock(void *mutex)
{
    CHECK(!pthread_mutex_lock(mutex));
}

SCENARIO(nobody_can_unlock_for_an_owner_that_has_ended)
{
    prepare();
    for (int flags = ROBUST; flags <= (ROBUST | INHERITS); flags += INHERITS) {
        make(first, PTHREAD_MUTEX_RECURSIVE, flags);
        join(spawn(lock, first));
        CHECK(pthread_mutex_unlock(first) == EPERM && pthread_mutex_trylock(first) == EOWNERDEAD);
        CHECK(!pthread_mutex_consistent(first) && !pthread_mutex_unlock(first));
    }
}

SCENARIO(a_mutex_that_its_owner_has_lost_lets_nobody_in)
{
    prepare();
    for (int type = PTHREAD_MUTEX_RECURSIVE; type <= PTHREAD_MUTEX_ERRORCHECK; type++) {
        first = mremap(second, 0, PAGE, MREMAP_MAYMOVE);
        make(first, type, ROBUST);
        task *holder = start_holder(first);
        CHECK(!mprotect(first, PAGE, PROT_NONE));
        end_holder(holder);
        find_taken(second);
    }
}

static pthread_key_t key;

static void leave_to_destructor(void *mutex)
{
    CHECK(!pthread_setspecific(key, mutex) && !pthread_mutex_lock(mutex));
}

SCENARIO(the_destructor_of_a_key_may_unlock_a_robust_mutex)
{
    prepare();
    make(first, PTHREAD_MUTEX_NORMAL, ROBUST);
    CHECK(!pthread_key_create(&key, unlock));
    join(spawn(leave_to_destructor, first));
    find_free(first);
}

enum { OWNERS = 3, EACH = 4 };

static pthread_mutex_t (*owned)[EACH];

/* It is left with the first and the last. */
static void take_several(void *mutexes)
{
    pthread_mutex_t *mine = mutexes;
    for (int i = 0; i < EACH; i++)
        CHECK(!pthread_mutex_lock(&mine[i]) && !sched_yield());
    for (int i = 1; i < EACH - 1; i++)
        CHECK(!pthread_mutex_unlock(&mine[i]) && !sched_yield());
    send_x(AS_ARG(fd[0]));
    expect_x(AS_ARG(fd[0]));
}

static void end_with_several(bool kills_process)
{
    task *owners[OWNERS];
    for (int i = 0; i < OWNERS; i++)
        owners[i] = spawn(take_several, owned[i]);
    for (int i = 0; i < OWNERS; i++)
        expect_x(AS_ARG(fd[1]));
    if (kills_process)
        (void)raise(SIGKILL);
    for (int i = 0; i < OWNERS; i++)
        send_x(AS_ARG(fd[1]));
    for (int i = 0; i < OWNERS; i++)
        join(owners[i]);
}

static void make_several(int flags_of_last)
{
    owned = shared_memory(PAGE);
    for (int i = 0; i < OWNERS * EACH; i++)
        make(&owned[i / EACH][i % EACH], PTHREAD_MUTEX_NORMAL,
             ROBUST | (i % EACH >= EACH - 2 ? flags_of_last : 0));
}

static void inherit_several(void)
{
    for (int i = 0; i < OWNERS * EACH; i++)
        CHECK(pthread_mutex_trylock(&owned[i / EACH][i % EACH]) ==
              (i % EACH == 0 || i % EACH == EACH - 1 ? EOWNERDEAD : 0));
}

SCENARIO(owners_that_end_leave_all_their_robust_mutexes)
{
    prepare();
    for (int flags = 0; flags <= INHERITS; flags += INHERITS) {
        make_several(flags);
        end_with_several(false);
        inherit_several();
    }
}

static void die_with_several(void *unused)
{
    end_with_several(true);
}

SCENARIO(a_process_that_dies_leaves_those_of_all_its_owners)
{
    prepare();
    make_several(INHERITS);
    int status;
    pid_t child = fork();
    if (!child)
        join(spawn(die_with_several, NULL));
    CHECK(waitpid(child, &status, 0) == child && status == SIGKILL);
    inherit_several();
}
