/* Priorities. A delay is counted in turns of the crowd, of which a task without a higher class
 * would wait for a hundred or more. A loaded machine can stretch any one wait, so medians count. */
#include "support.h"

#include <pthread.h>
#include <unistd.h>

enum { CROWD = 200, ROUNDS = 15, FEW_TURNS = 20 };

static atomic_long turns;
static atomic_bool over;

static co_task *spawn_in(co_priority priority, co_fn fn, void *arg)
{
    return spawn_with(&(co_attr){.priority = priority}, fn, arg);
}

static void *crowd_member(void *unused)
{
    while (!over) {
        turns++;
        for (int64_t until = co_now() + CO_US(200); co_now() < until;)
            continue;
        co_gosched();
    }
    return unused;
}

static void start_crowd(int workers, co_priority priority)
{
    over = false;
    start_runtime(workers, CO_NO_SPARES);
    for (int i = 0; i < CROWD; i++)
        co_detach(spawn_in(priority, crowd_member, NULL));
}

static void end_crowd(void)
{
    over = true;
    stop_runtime();
}

static void *sleep_among_crowd(void *unused)
{
    (void)unused;
    int prompt = 0;
    for (int i = 0; i < ROUNDS; i++) {
        long before = turns;
        CHECK_EQUAL(co_sleep(CO_US(200)), 0);
        prompt += turns - before <= FEW_TURNS;
    }
    return AS_POINTER(prompt);
}

static void check_sleeper(co_priority crowd, co_attr sleeper)
{
    for (int workers = 1; workers <= 2; workers++) {
        start_crowd(workers, crowd);
        cr_assert_gt(join(spawn_with(&sleeper, sleep_among_crowd, NULL)), ROUNDS / 2);
        end_crowd();
    }
}

Test(priorities, an_urgent_task_passes_normal_ones)
{
    check_sleeper(CO_PRIORITY_NORMAL, (co_attr){.priority = CO_PRIORITY_URGENT});
}

Test(priorities, so_does_one_that_is_pinned)
{
    check_sleeper(CO_PRIORITY_NORMAL,
                  (co_attr){.priority = CO_PRIORITY_URGENT, .worker = CO_WORKER(0)});
}

Test(priorities, a_normal_task_passes_background_ones)
{
    check_sleeper(CO_PRIORITY_BACKGROUND, (co_attr){0});
}

static co_mutex mutex;
static co_rwlock rwlock;
static pthread_mutex_t libc_mutex = PTHREAD_MUTEX_INITIALIZER;
static co_waitgroup holding;

enum lock_kind { MUTEX, LIBC_MUTEX, READ_LOCK };

static void take_lock(enum lock_kind kind, bool holder)
{
    if (kind == MUTEX)
        co_mutex_lock(&mutex);
    else if (kind == LIBC_MUTEX)
        CHECK_EQUAL(pthread_mutex_lock(&libc_mutex), 0);
    else
        (holder ? co_rwlock_rdlock : co_rwlock_wrlock)(&rwlock);
}

static void release_lock(enum lock_kind kind, bool holder)
{
    if (kind == MUTEX)
        co_mutex_unlock(&mutex);
    else if (kind == LIBC_MUTEX)
        CHECK_EQUAL(pthread_mutex_unlock(&libc_mutex), 0);
    else
        (holder ? co_rwlock_rdunlock : co_rwlock_wrunlock)(&rwlock);
}

struct inversion {
    enum lock_kind kind;
    co_priority holder;
};

/* It begins as an urgent task only so that the test need not wait for it. */
static void *hold_lock(void *arg)
{
    const struct inversion *inversion = arg;
    take_lock(inversion->kind, true);
    CHECK_EQUAL(co_priority_set(inversion->holder), 0);
    co_waitgroup_done(&holding);
    co_gosched();
    CHECK_EQUAL(co_sleep(CO_US(100)), 0);
    release_lock(inversion->kind, true);
    return NULL;
}

static void *want_lock(void *arg)
{
    const struct inversion *inversion = arg;
    int prompt = 0;
    for (int i = 0; i < ROUNDS; i++) {
        co_waitgroup_add(&holding, 1);
        co_task *holder = spawn_in(CO_PRIORITY_URGENT, hold_lock, arg);
        CHECK_EQUAL(co_waitgroup_wait(&holding, CO_FOREVER), 0);
        long before = turns;
        take_lock(inversion->kind, false);
        prompt += turns - before <= FEW_TURNS;
        release_lock(inversion->kind, false);
        join(holder);
    }
    return AS_POINTER(prompt);
}

Test(priorities, a_locks_holder_is_not_left_behind_the_crowd)
{
    static const co_priority cases[][3] = {
        /* the waiter, the holder and the crowd */
        {CO_PRIORITY_URGENT, CO_PRIORITY_NORMAL, CO_PRIORITY_NORMAL},
        {CO_PRIORITY_URGENT, CO_PRIORITY_BACKGROUND, CO_PRIORITY_NORMAL},
        {CO_PRIORITY_NORMAL, CO_PRIORITY_BACKGROUND, CO_PRIORITY_BACKGROUND},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        start_crowd(1, cases[i][2]);
        for (enum lock_kind kind = MUTEX; kind <= READ_LOCK; kind++) {
            struct inversion inversion = {kind, cases[i][1]};
            cr_assert_gt(join(spawn_in(cases[i][0], want_lock, &inversion)), ROUNDS / 2,
                         "case %zu, lock %d", i, kind);
        }
        end_crowd();
    }
}

static void *take_some_turns(void *unused)
{
    for (int i = 0; i < 5; i++)
        co_gosched();
    return unused;
}

static void *check_forever(void *unused)
{
    while (!co_checkpoint())
        continue;
    return unused;
}

TEST_IN_TASKS(priorities, lower_classes_advance_beside_higher_ones_that_never_wait)
{
    co_task *busy[4];
    for (int i = 0; i < 4; i++)
        busy[i] = spawn_in(i % 2 ? CO_PRIORITY_URGENT : CO_PRIORITY_NORMAL, check_forever, NULL);
    join(spawn_in(CO_PRIORITY_BACKGROUND, take_some_turns, NULL));
    for (int i = 0; i < 4; i++) {
        co_cancel(busy[i]);
        join(busy[i]);
    }
}

static void *own_class(void *unused)
{
    (void)unused;
    return AS_POINTER(co_priority_get());
}

static int check_own_and_childs_class(void *unused)
{
    CHECK_EQUAL(co_priority_get(), CO_PRIORITY_BACKGROUND);
    CHECK_EQUAL(join(spawn(own_class, unused)), CO_PRIORITY_BACKGROUND);
    return 0;
}

TEST_EVERYWHERE(priorities, are_inherited_through_spawns_and_scopes)
{
    CHECK_EQUAL(co_priority_get(), CO_PRIORITY_NORMAL);
    CHECK_EQUAL(co_priority_set(CO_PRIORITY_BACKGROUND), 0);
    co_scope *scope = co_scope_begin(0);
    CHECK_EQUAL(co_scope_go(scope, check_own_and_childs_class, NULL), 0);
    CHECK_EQUAL(co_scope_end(scope), 0);
    CHECK_EQUAL(join(spawn_in(CO_PRIORITY_URGENT, own_class, NULL)), CO_PRIORITY_URGENT);
    CHECK_EQUAL(co_priority_set(CO_PRIORITY_NORMAL), 0);
    CHECK_EQUAL(join(spawn(own_class, NULL)), CO_PRIORITY_NORMAL);

    CHECK_EQUAL(co_priority_set(CO_PRIORITY_INHERIT), -EINVAL);
    CHECK_EQUAL(co_priority_set(CO_PRIORITY_URGENT + 1), -EINVAL);
    CHECK_EQUAL(co_spawn(NULL, &(co_attr){.priority = -1}, own_class, NULL), -EINVAL);
}

static int ends[2];

static void *read_byte(void *unused)
{
    (void)unused;
    char byte = 0;
    CHECK_EQUAL(co_read(ends[0], &byte, 1, CO_FOREVER), 1);
    return AS_POINTER(byte);
}

static void *write_two_bytes(void *unused)
{
    CHECK_EQUAL(write(ends[1], "12", 2), 2);
    return unused;
}

Test(priorities, an_urgent_reader_does_not_wait_for_an_older_one_in_the_background)
{
    unix_pair(ends);
    start_runtime(1, CO_NO_SPARES);
    int firsts = 0;
    for (int i = 0; i < ROUNDS; i++) {
        co_task *older = spawn_in(CO_PRIORITY_BACKGROUND, read_byte, NULL);
        await_parked(older);
        co_task *urgent = spawn_in(CO_PRIORITY_URGENT, read_byte, NULL);
        await_parked(urgent);
        join(spawn(write_two_bytes, NULL));
        firsts += join(urgent) == '1';
        join(older);
    }
    cr_assert_gt(firsts, ROUNDS / 2);
}

enum { URGENT_LINE, NORMAL_LINE, FIRST_LINE, SECOND_LINE, LINES };

static int lines[LINES][2];
static atomic_int readers_served;

static void *write_to_two_lines(void *first)
{
    for (intptr_t i = AS_NUMBER(first); i < AS_NUMBER(first) + 2; i++)
        CHECK_EQUAL(co_write(lines[i][1], "x", 1, NULL, CO_FOREVER), 0);
    return NULL;
}

/* Returns its place in the order of service. The second to be served wakes the other two. */
static void *read_line(void *line)
{
    char byte;
    CHECK_EQUAL(co_read(lines[AS_NUMBER(line)][0], &byte, 1, CO_FOREVER), 1);
    int place = ++readers_served;
    if (place == 2)
        write_to_two_lines(AS_POINTER(URGENT_LINE));
    return AS_POINTER(place);
}

Test(priorities, hold_among_the_events_of_a_worker_that_has_run_dry_under_load)
{
    for (int i = 0; i < LINES; i++)
        unix_pair(lines[i]);
    start_runtime(2, CO_NO_SPARES);
    int firsts = 0;
    for (int round = 0; round < ROUNDS; round++) {
        co_task *readers[LINES];
        co_attr attr = {.worker = CO_WORKER(0)};
        readers_served = 0;
        for (intptr_t i = 0; i < LINES; i++) {
            attr.priority = i == URGENT_LINE ? CO_PRIORITY_URGENT : CO_PRIORITY_NORMAL;
            await_parked(readers[i] = spawn_with(&attr, read_line, AS_POINTER(i)));
        }
        join(spawn_with(&attr, write_to_two_lines, AS_POINTER(FIRST_LINE)));
        firsts += join(readers[URGENT_LINE]) == 3;
        for (int i = NORMAL_LINE; i < LINES; i++)
            join(readers[i]);
    }
    cr_assert_gt(firsts, ROUNDS / 2);
}
