// Locks, task-local values, generators, sockets, parallel loops and pools.
#pragma once

#include "harness.hpp"

#include <csignal>
#include <list>
#include <numeric>
#include <unistd.h>

TEST(the_standards_guards_take_the_locks)
{
    cogo::mutex plain;
    cogo::recursive_mutex recursive;
    cogo::shared_mutex shared;
    int count = 0;
    cogo::scope scope;
    for (int i = 0; i < 20; i++)
        scope.go([&] {
            {
                std::scoped_lock all(plain, recursive, shared);
                std::lock_guard again(recursive);
                int before = count;
                cogo::this_task::yield();
                count = before + 1;
            }
            std::shared_lock reading(shared);
            CHECK(count > 0);
        });
    CHECK(scope.join() && count == 20);
    std::scoped_lock all(plain, recursive, shared);
    scope.go([&] {
        CHECK(!std::unique_lock(plain, 100us) && !std::shared_lock(shared, 100us));
        CHECK(!std::unique_lock(recursive, std::chrono::system_clock::now() + 100us));
    });
    CHECK(scope.join());
}

template <class Condition, class Mutex> static void use_condition()
{
    Mutex mutex;
    Condition changed;
    bool ready = false;
    auto is_ready = [&] { return ready; };
    auto waiter = cogo::spawn([&] {
        std::unique_lock lock(mutex);
        CHECK(changed.await(lock, is_ready).cancelled());
        changed.wait(lock, is_ready); // which cancellation does not end
        return ready;
    });
    waiter.cancel();
    {
        std::unique_lock lock(mutex);
        auto start = std::chrono::steady_clock::now();
        CHECK(!changed.wait_for(lock, 1ms, is_ready));
        CHECK(std::chrono::steady_clock::now() - start >= 1ms);
        CHECK(changed.wait_until(lock, start) == std::cv_status::timeout);
    }
    await_parked(CO_WAIT_CONDITION, 1);
    CHECK(waiter.wait(1ms).timed_out());
    {
        std::lock_guard guard(mutex);
        ready = true;
    }
    changed.notify_all();
    CHECK(waiter.join());
}

TEST(conditions_wait_as_the_standards_do)
{
    use_condition<cogo::condition_variable, cogo::mutex>();
    use_condition<cogo::condition_variable_any, cogo::shared_mutex>();
}

static const cogo::local<tracked> own_value;
static const cogo::inherited<tracked> request;

TEST(locals_are_private_and_inherited_values_are_shared)
{
    own_value.emplace(1);
    request.emplace(2);
    cogo::spawn([] {
        CHECK(!own_value.get() && own_value->value() == 0 && request.get()->value() == 2);
        request.emplace(3);
        CHECK_EQUAL(cogo::spawn([] { return request.get()->value(); }).join(), 3);
    }).join();
    CHECK(tracked::live() == 2 && own_value->value() == 1 && request.get()->value() == 2);
    own_value.reset();
    request.reset();
}

TEST(semaphores_groups_and_rates_wait_until_their_deadline)
{
    cogo::semaphore permits(2);
    CHECK(permits.acquire(2) && !permits.try_acquire() && permits.acquire(100us).timed_out());
    cogo::wait_group group(1);
    CHECK(group.wait(100us).timed_out());
    cogo::go([&] { group.done(); });
    CHECK(group.wait());
    cogo::rate_limiter rate(0, 2);
    CHECK(rate.acquire(2) && !rate.try_acquire() && rate.acquire(100us).timed_out());
    rate.set(1e6, 1);
    CHECK(rate.acquire());
    cogo::once once;
    int calls = 0;
    CHECK(once.call([] { return cogo::status(cogo::failure(std::errc::io_error)); }).error() ==
          std::errc::io_error);
    for (int i = 0; i < 2; i++)
        CHECK(once.call([&] { calls++; }) && calls == 1);
}

TEST(a_generator_is_a_range_that_unwinds_when_dropped)
{
    cogo::generator<int> three([](auto &yield) {
        for (int i = 1; i <= 3 && cogo::sleep_for(10us) && yield(i); i++) {
        }
    });
    CHECK(std::vector<int>(three.begin(), three.end()) == std::vector<int>({1, 2, 3}));
    CHECK(!three.next());
    {
        cogo::generator<tracked> endless([](auto &yield) {
            tracked held;
            for (int i = 0; yield(tracked(i)); i++) {
            }
        });
        for (tracked &item : endless)
            if (item.value() == 5)
                break;
        CHECK_EQUAL(endless.next()->value(), 6);
    }
    CHECK_EQUAL(tracked::live(), 0);
}

TEST(sockets_read_lines_and_close_themselves)
{
    cogo::socket listener = *cogo::listen("tcp", "127.0.0.1:0");
    CHECK(listener.accept(100us).timed_out());
    std::string place = listener.local_address()->text();
    CHECK(cogo::lookup("tcp", place)->at(0).text() == place);
    auto client = cogo::spawn([&] {
        cogo::socket connection = *cogo::dial("tcp", place);
        CHECK(connection.peer_address()->text() == place);
        cogo::writer out(connection);
        CHECK(out.write("one\r\ntwo;;") && out.write("xyz") && out.buffered() == 13 && out.flush());
    });
    cogo::socket served = *listener.accept();
    cogo::reader in(served);
    CHECK(*in.line() == "one" && *in.record(";;") == "two" && *in.peek(3) == "xyz");
    CHECK(in.exact(nullptr, 3) && in.line().closed());
    client.join();
    CHECK(cogo::dial("pigeon", place).error() == std::errc::protocol_not_supported);
}

TEST(datagrams_and_signals_arrive)
{
    cogo::socket udp = *cogo::listen("udp", "127.0.0.1:0");
    cogo::address self = *udp.local_address(), sender;
    char bytes[8];
    CHECK(udp.send_to("ping", self) && *udp.receive_from(bytes, sizeof bytes, sender) == 4);
    CHECK(sender.text() == self.text());
    cogo::signals signals{SIGUSR1};
    CHECK(signals.wait(cogo::nowait).timed_out());
    CHECK(!raise(SIGUSR1) && *signals.wait() == SIGUSR1);
}

TEST(parallel_loops_visit_each_item_once_and_keep_the_order)
{
    for (size_t size : {0U, 1U, 7U, 1000U}) {
        std::vector<int> numbers(size);
        std::iota(numbers.begin(), numbers.end(), 0);
        CHECK(cogo::parallel_for_each(numbers, [](int &number) { number++; }));
        CHECK_EQUAL(*cogo::parallel_reduce(numbers, 5L), 5 + size * (size + 1) / 2);
        std::string wanted = ">";
        for (int number : numbers)
            wanted += std::to_string(number);
        std::list<int> linked(numbers.begin(), numbers.end());
        CHECK(wanted == *cogo::parallel_reduce(linked, std::string(">"), std::plus<>(),
                                               [](int n) { return std::to_string(n); }));
    }
    int three[] = {0, 1, 2};
    auto stop_at_last = [](int n) { return n == 2 ? cogo::failure(std::errc::io_error) : hang(); };
    CHECK(cogo::parallel_for_each(three, stop_at_last, 3).error() == std::errc::io_error);
    cogo::limit passed(0s);
    CHECK(cogo::parallel_for_each(three, [](int) {}).timed_out());
}

struct appending {
    std::vector<size_t> operator()(std::vector<size_t> list, size_t item) const
    {
        list.push_back(item);
        return list;
    }
    std::vector<size_t> operator()(std::vector<size_t> list, const std::vector<size_t> &more) const
    {
        list.insert(list.end(), more.begin(), more.end());
        return list;
    }
};

TEST(a_reduction_does_not_take_an_item_for_a_partial_result)
{
    for (size_t size : {0U, 1U, 7U, 300U}) {
        std::vector<size_t> numbers(size), none;
        std::iota(numbers.begin(), numbers.end(), 0);
        CHECK(*cogo::parallel_reduce(numbers, none, appending()) == numbers);
        CHECK(*cogo::parallel_reduce(numbers, none, appending(), [](size_t n) { return n; }) ==
              numbers);
        auto count_odd = [](size_t count, unsigned char byte) { return count + byte % 2U; };
        std::vector<unsigned char> bytes(size, 3);
        CHECK_EQUAL(*cogo::parallel_reduce(bytes, size_t{0}, count_odd), size);
        auto add = [](int64_t sum, int item) { return sum + item; };
        CHECK_EQUAL(*cogo::parallel_reduce(std::vector<int>(size, INT32_MAX), int64_t{0}, add),
                    size * INT32_MAX);
        auto any_negative = [](bool any, auto item) { return any || item < 0.0; };
        CHECK(!*cogo::parallel_reduce(std::vector<double>(size, 1), false, any_negative));
    }
    cogo::limit passed(0s);
    CHECK(cogo::parallel_reduce(std::vector<size_t>(1), std::vector<size_t>(), appending())
              .timed_out());
}

TEST_ALONE(work_that_a_stop_cuts_short_is_no_success)
{
    cogo::wait_group at_work(2);
    auto give_up_quietly = [&](int part) {
        at_work.done();
        CHECK(hang().cancelled());
        return part;
    };
    cogo::race<int> race;
    CHECK(race.go(give_up_quietly, 1));
    auto loop = cogo::spawn([&] {
        int one[] = {1};
        cogo::shield whole;
        return cogo::parallel_for_each(one, give_up_quietly);
    });
    CHECK(at_work.wait() && cogo::stop());
    CHECK(race.join().cancelled());
    CHECK(loop.join().cancelled());
}

TEST(a_pool_lends_checks_and_discards)
{
    int made = 0;
    cogo::pool<tracked> pool(
        {1}, [&] { return tracked(++made); }, [](tracked &each) { return each.value() != 2; });
    for (int i = 0; i < 2; i++) {
        auto lease = *pool.acquire();
        CHECK(lease->value() == 1 && pool.acquire(100us).timed_out());
    }
    pool.acquire()->discard();
    for (int wanted : {2, 3, 3})
        CHECK_EQUAL(pool.acquire().value()->value(), wanted);
    CHECK(pool.stats().destroyed == 2 && tracked::live() == 1);
    pool.close();
    CHECK(pool.acquire().closed() && !tracked::live());
}

#if defined(__cpp_exceptions)
TEST(exceptions_cross_generators_loops_and_pools)
{
    cogo::generator<int> failing([](auto &) { throw mishap{1}; });
    CHECK_EQUAL(thrown_by([&] { return failing.begin(); }), 1);
    int two[] = {2, 2};
    CHECK_EQUAL(
        thrown_by([&] { return cogo::parallel_for_each(two, [](int n) { throw mishap{n}; }); }), 2);
    cogo::once once;
    CHECK_EQUAL(thrown_by([&] { return once.call([] { throw mishap{3}; }); }), 3);
    int made = 0;
    cogo::pool<tracked> pool({1}, [&] { return made++ ? tracked() : throw mishap{4}; });
    CHECK_EQUAL(thrown_by([&] { return pool.acquire(); }), 4);
    CHECK_EQUAL(thrown_by([&] {
                    auto lease = pool.acquire();
                    throw mishap{5};
                }),
                5);
    CHECK(made == 2 && !tracked::live());
}
#endif
