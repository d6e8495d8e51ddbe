/* C++'s locks, waits, initialisers and exceptions. */
#include "../harness.h"

#include <atomic>
#include <barrier>
#include <chrono>
#include <condition_variable>
#include <future>
#include <latch>
#include <mutex>
#include <semaphore>
#include <shared_mutex>
#include <stdexcept>
#include <string>
#include <thread>

using namespace std::chrono_literals;

namespace
{

int counter;
std::atomic<int> runs;

template <typename Mutex> void count_slowly(void *)
{
    static Mutex mutex;
    std::lock_guard<Mutex> guard(mutex);
    int before = counter;
    std::this_thread::sleep_for(1ms);
    counter = before + 1;
}

struct Slow {
    int value;
    Slow()
    {
        nap();
        if (++runs < 3)
            throw std::runtime_error("not yet");
        value = 42;
    }
};

/* Each of tasks and threads has a turn at being the first. */
void run_with_threads(task_fn fn)
{
    std::thread early(fn, AS_ARG(8));
    pthread_t late = soon_on_thread(fn, AS_ARG(9));
    run_many(8, fn);
    early.join();
    CHECK(pthread_join(late, nullptr) == 0);
}

struct WaitsWhileUnwinding {
    int expected;
    ~WaitsWhileUnwinding()
    {
        nap();
        CHECK(std::uncaught_exceptions() == expected);
        runs++;
    }
};

} // namespace

SCENARIO(standard_mutexes_may_be_held_across_a_wait)
{
    run_with_threads(count_slowly<std::mutex>);
    run_with_threads(count_slowly<std::recursive_timed_mutex>);
    run_with_threads(count_slowly<std::shared_mutex>);
    CHECK(counter == 30);
}

SCENARIO(a_condition_variable_waits_and_times_out)
{
    static std::mutex mutex;
    static std::condition_variable changed;
    static std::condition_variable_any any;
    std::unique_lock<std::mutex> lock(mutex);
    CHECK(!changed.wait_for(lock, 2ms, [] { return counter > 0; }));
    task *other = soon(
        [](void *) {
            for (int i = 0; i < 2; i++, nap()) {
                std::lock_guard<std::mutex> guard(mutex);
                counter++;
                changed.notify_one();
                any.notify_all();
            }
        },
        nullptr);
    changed.wait(lock, [] { return counter > 0; });
    CHECK(any.wait_for(lock, 1min, [] { return counter > 1; }));
    lock.unlock();
    join(other);
}

SCENARIO(a_static_initialiser_may_wait_and_throw)
{
    /* gcc 12's sanitizer has guards of its own, which wake nobody after a throw. */
    if (tasks_are_threads)
        skip_under_thread_sanitizer();
    static std::atomic<int> failures;
    run_with_threads([](void *) {
        try {
            static Slow slow;
            CHECK(slow.value == 42);
        } catch (const std::runtime_error &) {
            failures++;
        }
    });
    CHECK(runs == 3 && failures == 2);
}

SCENARIO(call_once_runs_the_function_of_whoever_comes_after_a_throw)
{
    skip_under_thread_sanitizer();
    static std::once_flag flag;
    run_many(8, [](void *index) {
        int ran_for = -1;
        try {
            std::call_once(flag, [&ran_for, index] {
                ran_for = AS_INT(index);
                counter = Slow().value;
            });
            CHECK(counter == 42 && (ran_for == -1 || ran_for == AS_INT(index)));
        } catch (const std::runtime_error &) {
            CHECK(ran_for == AS_INT(index));
        }
    });
    CHECK(runs == 3);
}

SCENARIO(exceptions_are_in_flight_and_being_caught_across_waits)
{
    run_many(8, [](void *index) {
        std::string mine = std::to_string(AS_INT(index));
        try {
            try {
                WaitsWhileUnwinding waits{1};
                throw std::runtime_error(mine);
            } catch (...) {
                nap();
                CHECK(std::uncaught_exceptions() == 0);
                throw;
            }
        } catch (const std::runtime_error &error) {
            nap();
            CHECK(error.what() == mine);
        }
        CHECK(!std::current_exception());
    });
    CHECK(runs == 8);
}

SCENARIO(pthread_exit_runs_destructors_and_passes_through_catch_all)
{
    struct Waits {
        ~Waits()
        {
            nap();
            runs++;
        }
    };
    run_many(4, [](void *) {
        CHECK(std::uncaught_exceptions() == 0);
        Waits outer;
        pthread_cleanup_push([](void *) { runs += 10; }, nullptr);
        try {
            Waits inner;
            pthread_exit(nullptr);
        } catch (...) {
            runs += 100;
            throw;
        }
        pthread_cleanup_pop(0);
    });
    CHECK(runs == 4 * 112);
    run_many(4, [](void *) { CHECK(std::uncaught_exceptions() == 0); });
}

SCENARIO(a_future_is_fulfilled_by_a_task_and_by_a_thread)
{
    skip_without_futex_hook();
    static std::promise<int> promise;
    static std::shared_future<int> future = promise.get_future();
    CHECK(future.wait_for(2ms) == std::future_status::timeout);
    CHECK(future.wait_until(std::chrono::system_clock::now() + 2ms) == std::future_status::timeout);
    task *setter = soon([](void *) { promise.set_value(5); }, nullptr);
    run_with_threads([](void *) { CHECK(std::shared_future<int>(future).get() == 5); });
    join(setter);

    static int fd[2];
    unix_pair(fd);
    task *teller = soon(send_x, AS_ARG(fd[1]));
    CHECK(std::async(std::launch::async, [] { return expect_x(AS_ARG(fd[0])), 6; }).get() == 6);
    join(teller);
}

SCENARIO(latches_barriers_semaphores_and_atomics_wait)
{
    skip_without_futex_hook();
    static std::latch latch(10);
    static std::barrier<> barrier(10);
    run_with_threads([](void *) {
        runs++;
        latch.arrive_and_wait();
        CHECK(runs >= 10);
        runs++;
        barrier.arrive_and_wait();
        CHECK(runs == 20);
    });

    static std::binary_semaphore semaphore(0);
    CHECK(!semaphore.try_acquire_for(2ms));
    task *waker = soon(
        [](void *) {
            runs = 0;
            runs.notify_one();
            nap();
            semaphore.release();
        },
        nullptr);
    runs.wait(20);
    semaphore.acquire();
    join(waker);
}
