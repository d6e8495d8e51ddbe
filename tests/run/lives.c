/* Creating, joining and cancelling threads, and what each has for itself. */
#include "scenarios.h"

#include <poll.h>
#include <sys/mman.h>
#include <sys/msg.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <threads.h>

enum { CROWD = 300 };

static __thread intptr_t mine = 7;
static _Atomic int count, ready;
static pthread_barrier_t barrier;
static pthread_key_t key;
static int ids[CROWD];

static void count_one(void *unused)
{
    (void)unused;
    count++;
}

static void *join_crowd(void *number)
{
    CHECK(is_task() == expects_tasks && mine == 7);
    mine = AS_NUMBER(number);
    ids[mine] = gettid();
    pthread_setspecific(key, &key);
    pthread_barrier_wait(&barrier);
    pthread_barrier_wait(&barrier);
    CHECK(ids[mine] == gettid() && ids[mine] == syscall(SYS_gettid));
    if (mine % 2)
        pthread_exit(AS_POINTER(mine));
    return AS_POINTER(mine);
}

SCENARIO(life_of_a_crowd)
{
    pthread_t threads[CROWD];
    CHECK_EQUAL(gettid(), getpid());
    pthread_key_create(&key, count_one);
    pthread_barrier_init(&barrier, NULL, CROWD + 1);
    for (int i = 0; i < CROWD; i++)
        threads[i] = start(join_crowd, AS_POINTER(i));
    pthread_barrier_wait(&barrier);
    CHECK_EQUAL(kernel_threads() < CROWD / 2, expects_tasks);
    CHECK_EQUAL(pthread_tryjoin_np(threads[0], NULL), EBUSY);
    CHECK_EQUAL(pthread_timedjoin_np(threads[0], NULL, &(struct timespec){1, 0}), ETIMEDOUT);
    CHECK_EQUAL(pthread_join(pthread_self(), NULL), EDEADLK);
    CHECK(!pthread_detach(threads[1]) && pthread_join(threads[1], NULL) == EINVAL);
    for (int i = 0; i < CROWD; i++)
        for (int j = 0; j < i; j++)
            CHECK(ids[i] != ids[j] && !pthread_equal(threads[i], threads[j]));
    pthread_barrier_wait(&barrier);
    for (int i = 0; i < CROWD; i++)
        CHECK(i == 1 || finish(threads[i]) == i);
    CHECK(count >= CROWD - 1);
}

static int negate(void *number)
{
    CHECK_EQUAL(is_task(), expects_tasks);
    return -(int)AS_NUMBER(number);
}

SCENARIO(life_of_a_c11_thread)
{
    thrd_t thread;
    int result;
    CHECK(thrd_create(&thread, negate, AS_POINTER(5)) == thrd_success);
    CHECK(thrd_join(thread, &result) == thrd_success && result == -5);
}

static void *outlive_main(void *main_thread)
{
    CHECK_EQUAL(finish(*(pthread_t *)main_thread), 3);
    ready = 1;
    return NULL;
}

static void check_ready(void)
{
    CHECK(ready);
}

SCENARIO(life_after_main)
{
    static pthread_t main_thread;
    main_thread = pthread_self();
    CHECK(!atexit(check_ready));
    start(outlive_main, &main_thread);
    pthread_exit(AS_POINTER(3));
}

static void *use_stack(void *size)
{
    pthread_attr_t attributes;
    char *bottom;
    size_t found;
    CHECK(!pthread_getattr_np(pthread_self(), &attributes));
    CHECK(!pthread_attr_getstack(&attributes, (void **)&bottom, &found));
    CHECK(found >= (size_t)size && (size_t)((char *)&found - bottom) < found);
    CHECK(!usleep(100));
    memset(bottom, 1, (size_t)size / 2);
    pthread_exit(bottom);
}

SCENARIO(life_on_sized_and_given_stacks)
{
    enum { SIZE = 20 << 20, GIVEN = 1 << 20 };
    pthread_t thread;
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, SIZE);
    CHECK(!pthread_create(&thread, &attributes, use_stack, AS_POINTER(SIZE)) && finish(thread));
    for (int i = 0; i < 100; i++) {
        void *given = mmap(NULL, GIVEN, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        pthread_attr_setstack(&attributes, given, GIVEN);
        CHECK(!pthread_create(&thread, &attributes, use_stack, AS_POINTER(GIVEN)));
        CHECK(finish(thread) == AS_NUMBER(given) && !munmap(given, GIVEN));
    }
}

static int64_t read_clock(clockid_t clock)
{
    struct timespec time;
    CHECK(!clock_gettime(clock, &time));
    return time.tv_sec * 1000000000 + time.tv_nsec;
}

static void *work_and_wait(void *works)
{
    char name[16];
    CHECK(!prctl(PR_GET_NAME, name) && !strcmp(name, "parent"));
    while (read_clock(CLOCK_THREAD_CPUTIME_ID) < (works ? 40000000 : 0))
        sched_yield();
    pthread_barrier_wait(&barrier);
    pthread_barrier_wait(&barrier);
    CHECK(!pthread_getname_np(pthread_self(), name, sizeof name));
    return AS_POINTER(strcmp(name, works ? "busy" : "parent"));
}

SCENARIO(life_with_a_name_and_a_clock)
{
    clockid_t idle_clock, busy_clock;
    pthread_barrier_init(&barrier, NULL, 3);
    CHECK(!pthread_setname_np(pthread_self(), "parent"));
    pthread_t idle = start(work_and_wait, NULL), busy = start(work_and_wait, &busy_clock);
    CHECK(!pthread_getcpuclockid(idle, &idle_clock) && !pthread_getcpuclockid(busy, &busy_clock));
    pthread_barrier_wait(&barrier);
    int64_t before = read_clock(idle_clock);
    for (int64_t began = read_clock(CLOCK_THREAD_CPUTIME_ID);
         read_clock(CLOCK_THREAD_CPUTIME_ID) - began < 20000000;)
        ;
    CHECK(read_clock(busy_clock) >= 40000000 && read_clock(idle_clock) - before < 20000000);
    CHECK(!pthread_setname_np(busy, "busy") &&
          pthread_setname_np(busy, "sixteen letters!") == ERANGE);
    pthread_barrier_wait(&barrier);
    CHECK(!finish(idle) && !finish(busy));
}

static void *report_cores(void *unused)
{
    (void)unused;
    cpu_set_t cores;
    await_flag(&ready);
    CHECK(!usleep(100) && !sched_getaffinity(0, sizeof cores, &cores));
    CHECK(CPU_ISSET(sched_getcpu(), &cores));
    return AS_POINTER(CPU_COUNT(&cores));
}

static void *bind_self(void *one)
{
    pthread_t self = pthread_self();
    mine = 9;
    CHECK(!sched_setaffinity(0, sizeof(cpu_set_t), one));
    CHECK(mine == 9 && pthread_equal(self, pthread_self()));
    CHECK_EQUAL(finish(start(report_cores, NULL)), 1);
    count = 1;
    CHECK(pause() < 0);
    change_mask(SIG_BLOCK, SIGUSR1);
    return report_cores(NULL);
}

static void ignore(int number)
{
    (void)number;
}

SCENARIO(life_on_one_core)
{
    cpu_set_t all, one;
    CHECK(!sched_getaffinity(0, sizeof all, &all));
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    pthread_t early, late = start(report_cores, NULL), unbound = start(report_cores, NULL);
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setaffinity_np(&attributes, sizeof one, &one);
    CHECK(!pthread_create(&early, &attributes, report_cores, NULL));
    CHECK(!pthread_setaffinity_np(late, sizeof one, &one));
    ready = 1;
    CHECK(finish(early) == 1 && finish(late) == 1 && finish(unbound) == CPU_COUNT(&all));

    handle(SIGUSR1, ignore, 0);
    pthread_t self_bound = start(bind_self, &one);
    await_flag(&count);
    void *cores;
    while (pthread_tryjoin_np(self_bound, &cores))
        CHECK(!pthread_kill(self_bound, SIGUSR1) && !usleep(1000));
    CHECK(AS_NUMBER(cores) == 1 && AS_NUMBER(report_cores(NULL)) == CPU_COUNT(&all));
}

enum wait {
    READ,
    POLL,
    SLEEP,
    STDIO,
    SEMAPHORE,
    CONDITION,
    JOIN,
    SIGNAL,
    QUEUE,
    TEST,
    YIELD,
    SPIN,
    WAITS
};

static pthread_mutex_t mutex = PTHREAD_ERRORCHECK_MUTEX_INITIALIZER_NP;
static pthread_t sleeper;
static int queue;

static void unlock(void *unused)
{
    (void)unused;
    CHECK(!pthread_mutex_unlock(&mutex));
}

static void *wait_for_ever(void *wait)
{
    static pthread_cond_t condition = PTHREAD_COND_INITIALIZER;
    int ends[2], number;
    sem_t semaphore;
    sigset_t none;
    CHECK(!pipe(ends) && !sem_init(&semaphore, 0, 0) && !sigemptyset(&none));
    pthread_mutex_lock(&mutex);
    pthread_cleanup_push(count_one, NULL);
    pthread_cleanup_push(unlock, NULL);
    ready = 1;
    for (;;) {
        switch (AS_NUMBER(wait)) {
        case READ:
            CHECK(read(ends[0], &number, 1) > 0);
            break;
        case POLL:
            CHECK(poll(&(struct pollfd){ends[0], POLLIN, 0}, 1, -1) > 0);
            break;
        case SLEEP:
            CHECK(!sleep(1000));
            break;
        case STDIO:
            CHECK(getc(fdopen(ends[0], "r")) != EOF);
            break;
        case SEMAPHORE:
            CHECK(!sem_wait(&semaphore));
            break;
        case CONDITION:
            pthread_cond_wait(&condition, &mutex);
            break;
        case JOIN:
            finish(sleeper);
            break;
        case SIGNAL:
            CHECK(!sigwait(&none, &number));
            break;
        case QUEUE:
            CHECK(msgrcv(queue, (long[2]){0}, 1, 0, 0) >= 0);
            break;
        case YIELD:
            pthread_setcanceltype(PTHREAD_CANCEL_ASYNCHRONOUS, NULL); // NOLINT(cert-pos47-c)
            while (ready)
                sched_yield();
            break;
        case TEST:
            pthread_testcancel();
            break;
        default:
            pthread_setcanceltype(PTHREAD_CANCEL_ASYNCHRONOUS, NULL); // NOLINT(cert-pos47-c)
            while (ready)
                ;
        }
    }
    pthread_cleanup_pop(false);
    pthread_cleanup_pop(false);
}

static void *sleep_uncancelled(void *unused)
{
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, NULL);
    pthread_barrier_wait(&barrier);
    while (count < 2 * WAITS)
        CHECK(!usleep(1000));
    pthread_setcancelstate(PTHREAD_CANCEL_ENABLE, NULL);
    count++;
    pause();
    return unused;
}

SCENARIO(life_ended_by_cancellation)
{
    pthread_barrier_init(&barrier, NULL, 2);
    queue = msgget(IPC_PRIVATE, 0600);
    sleeper = start(sleep_uncancelled, NULL);
    pthread_barrier_wait(&barrier);
    CHECK(!pthread_cancel(sleeper));
    /* The request comes once before the wait, most likely, and once during it. */
    for (int i = 0; i < 2 * WAITS - 1; i++) {
        ready = 0;
        pthread_t thread = start(wait_for_ever, AS_POINTER(i / 2));
        if (i % 2 == 0) {
            await_flag(&ready);
            usleep(2000);
        }
        CHECK(!pthread_cancel(thread) && finish(thread) == AS_NUMBER(PTHREAD_CANCELED));
        CHECK_EQUAL(count, i + 1);
    }
    count++;
    CHECK(finish(sleeper) == AS_NUMBER(PTHREAD_CANCELED) && count == 2 * WAITS + 1);
    CHECK(!msgctl(queue, IPC_RMID, NULL));
}
