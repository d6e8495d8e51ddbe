/* What has no counterpart on threads. An argument of "core" leaves out what needs the hooks. */
#include <cogo.h>

#include "check.h"

#include <atomic>
#include <csignal>
#include <cstring>
#include <exception>
#include <mutex>
#include <poll.h>
#include <semaphore.h>
#include <stdexcept>
#include <string>
#include <sys/time.h>
#include <sys/wait.h>
#include <thread>
#include <unistd.h>
#include <vector>

namespace
{

void *run(co_fn fn, const char *name = nullptr, bool shared_stack = false)
{
    co_attr attr{};
    attr.name = name;
    attr.shared_stack = shared_stack;
    co_task *task;
    void *result;
    CHECK_EQUAL(co_spawn(&task, &attr, fn, nullptr), 0);
    CHECK_EQUAL(co_join(task, &result, CO_FOREVER), 0);
    return result;
}

void run_many(int count, co_fn fn)
{
    std::vector<co_task *> tasks(count);
    for (co_task *&task : tasks)
        CHECK_EQUAL(co_spawn(&task, nullptr, fn, nullptr), 0);
    for (co_task *task : tasks)
        CHECK_EQUAL(co_join(task, nullptr, CO_FOREVER), 0);
}

/* Runs a task in a child, and checks that the child aborts with both texts on standard error. */
void check_aborts(co_fn fn, bool shared_stack, const char *first, const char *second)
{
    int ends[2];
    CHECK_EQUAL(pipe(ends), 0);
    pid_t child = fork();
    if (child == 0) {
        dup2(ends[1], STDERR_FILENO);
        run(fn, "culprit", shared_stack);
        _exit(0);
    }
    close(ends[1]);
    std::string text;
    for (char byte; read(ends[0], &byte, 1) == 1;)
        text += byte;
    close(ends[0]);
    int status;
    CHECK_EQUAL(waitpid(child, &status, 0), child);
    CHECK(WIFSIGNALED(status) && WTERMSIG(status) == SIGABRT);
    CHECK(text.find("task \"culprit\"") != std::string::npos);
    CHECK(text.find(first) != std::string::npos && text.find(second) != std::string::npos);
}

void *let_exception_escape(void *)
{
    co_sleep(CO_MS(1));
    throw std::runtime_error("the reason");
}

void *wait_on_own_stack(void *)
{
    sem_t semaphore;
    sem_init(&semaphore, 0, 0);
    sem_wait(&semaphore);
    return nullptr;
}

void *swallow_exit(void *)
{
    try {
        pthread_exit(nullptr);
    } catch (...) {
    }
    return nullptr;
}

std::mutex mutex;

void *ignore_cancellation_and_limits(void *)
{
    static sem_t semaphore;
    sem_init(&semaphore, 0, 0);
    mutex.lock();
    std::thread helper([] {
        poll(nullptr, 0, 5);
        sem_post(&semaphore);
        std::lock_guard<std::mutex> guard(mutex);
        poll(nullptr, 0, 5);
    });
    co_cancel(co_self());
    co_limit_begin(CO_NOWAIT);
    CHECK_EQUAL(sem_wait(&semaphore), 0);
    mutex.unlock();
    helper.join();
    return nullptr;
}

std::atomic<bool> other_ran;

void *hold_past_time_slice(void *)
{
    co_attr here{};
    here.worker = CO_WORKER(co_worker_index());
    std::unique_lock<std::mutex> lock(mutex);
    co_fn other = [](void *) -> void * { return other_ran = true, nullptr; };
    CHECK_EQUAL(co_spawn(nullptr, &here, other, nullptr), 0);
    for (int64_t until = co_after(CO_MS(10)).ns; co_now() < until;)
        co_checkpoint();
    CHECK(!other_ran);
    lock.unlock();
    while (!other_ran)
        co_checkpoint();
    return nullptr;
}

/* A task that has a thread identity of its own takes that along instead. */
void *stay_while_holding(void *)
{
    const char *identity = getenv("COGO_THREAD_IDENTITY");
    bool may_move = identity && strcmp(identity, "task") == 0;
    pthread_t (*volatile self)() = pthread_self;
    std::recursive_mutex own;
    for (int i = 0; i < 50; i++) {
        std::lock_guard<std::recursive_mutex> guard(own);
        int worker = co_worker_index();
        pthread_t thread = self();
        co_gosched();
        co_sleep(CO_US(20));
        CHECK(self() == thread && (may_move || co_worker_index() == worker));
    }
    return nullptr;
}

/* As an allocator does: what is the thread's stays consistent only if no other task runs between.
 * That is promised until some task has waited for about 100 ms. */
[[maybe_unused]] void *refill_thread_cache(void *)
{
    static thread_local volatile bool refilling;
    static const int64_t promised_until = co_after(CO_MS(95)).ns;
    for (int i = 0; i < 200; i++) {
        CHECK(!refilling || co_now() > promised_until);
        refilling = true;
        mutex.lock();
        for (int64_t until = co_after(CO_US(5)).ns; co_now() < until;)
            continue;
        mutex.unlock();
        refilling = false;
    }
    return nullptr;
}

std::atomic<int> late_comers;

/* It is never seen with the mutex free, so only a waiter that is let in first can end it. */
void *relock_until_another_has_locked(void *)
{
    co_attr here{};
    here.worker = CO_WORKER(co_worker_index());
    co_fn other = [](void *) -> void * {
        std::lock_guard<std::mutex> guard(mutex);
        return late_comers++, nullptr;
    };
    std::unique_lock<std::mutex> lock(mutex);
    CHECK_EQUAL(co_spawn(nullptr, &here, other, nullptr), 0);
    for (int round = 0; !late_comers; round++) {
        CHECK(round < 100);
        co_sleep(CO_MS(1));
        lock.unlock();
        lock.lock();
    }
    return nullptr;
}

sem_t posts;
std::atomic<int> posted, taken;

/* The handler often interrupts its own thread in the middle of a wait on the semaphore. */
void *take_posts(void *)
{
    while (taken < 2000) {
        timespec passed{};
        taken += sem_timedwait(&posts, &passed) == 0;
    }
    return nullptr;
}

void *post_into_waits(void *)
{
    sem_init(&posts, 0, 0);
    signal(SIGALRM, [](int) { posted++, sem_post(&posts); });
    co_task *waiter;
    co_fn wait_for_posts = [](void *) -> void * {
        for (; taken < 2000; taken++)
            CHECK_EQUAL(sem_wait(&posts), 0);
        return nullptr;
    };
    itimerval often{{0, 50}, {0, 50}};
    CHECK_EQUAL(co_spawn(&waiter, nullptr, wait_for_posts, nullptr), 0);
    CHECK_EQUAL(setitimer(ITIMER_REAL, &often, nullptr), 0);
    take_posts(nullptr);
    CHECK_EQUAL(co_join(waiter, nullptr, CO_FOREVER), 0);
    often = {};
    CHECK_EQUAL(setitimer(ITIMER_REAL, &often, nullptr), 0);
    CHECK(taken <= posted);
    return nullptr;
}

/* Blocks outlive their tasks, and are freed by others, on other workers. */
void *churn_memory(void *)
{
    static std::atomic<char *> blocks[64];
    for (size_t i = 0; i < 2000; i++) {
        size_t size = size_t{16} << i % 13;
        char *block = new char[size];
        memset(block, 'x', size);
        block = blocks[i * 7 % 64].exchange(block);
        CHECK(!block || block[15] == 'x');
        delete[] block;
        if (i % 100 == 0)
            co_gosched();
    }
    return nullptr;
}

} // namespace

int main(int argc, char **)
{
    bool hooks = argc == 1;
    for (bool shared_stack : {false, true})
        check_aborts(let_exception_escape, shared_stack, "an exception was not caught",
                     "the reason");
    if (!hooks)
        return 0;
    check_aborts(wait_on_own_stack, true, "semaphore", "lies in a shared stack");
    check_aborts(swallow_exit, false, "pthread_exit", "did not rethrow");

    for (bool shared_stack : {false, true})
        CHECK(run([](void *) -> void * { pthread_exit(&mutex); }, nullptr, shared_stack) == &mutex);
    run(ignore_cancellation_and_limits);
    run(hold_past_time_slice);
    run_many(16, stay_while_holding);
    run(relock_until_another_has_locked);
#ifndef __SANITIZE_THREAD__ /* whose own locks put the holder to sleep */
    run_many(16, refill_thread_cache);
#endif
    run_many(32, churn_memory);

    /* The workers have their mask already, so from here the signal goes to them. */
    sigset_t alarm;
    sigemptyset(&alarm);
    sigaddset(&alarm, SIGALRM);
    CHECK_EQUAL(pthread_sigmask(SIG_BLOCK, &alarm, nullptr), 0);
    run(post_into_waits);
    CHECK_EQUAL(co_stop(CO_FOREVER), 0);
}
