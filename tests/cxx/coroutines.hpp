// C++20 coroutines.
#pragma once

#include "harness.hpp"

#if COGO_HAS_COROUTINES
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/eventfd.h>
#include <thread>

static cogo::async<int> count_down(int depth)
{
    if (!depth) {
        co_await cogo::async_sleep(10us);
        co_return 0;
    }
    co_return 1 + co_await count_down(depth - 1);
}

TEST(coroutines_nest_without_growing_the_stack)
{
    CHECK_EQUAL(cogo::spawn(count_down(20000)).join(), 20000);
    CHECK_EQUAL(cogo::sync_wait(count_down(10)), 10);
    CHECK_EQUAL(cogo::spawn(cogo::options().shared_stack(), count_down, 10).join(), 10);
    CHECK_EQUAL(cogo::spawn(cogo::options().own_thread(), count_down, 10).join(), 10);
    if (tasks_have_identities())
        CHECK_EQUAL(cogo::spawn(cogo::options().own_signals(), count_down, 10).join(), 10);
    auto never_started = [](tracked) -> cogo::async<> { co_return; }(tracked());
}

TEST(a_coroutine_makes_ordinary_calls_too)
{
    static const cogo::local<tracked> own;
    cogo::mutex mutex;
    int count = 0;
    cogo::scope scope;
    for (int i = 0; i < 4; i++)
        scope.go([&, i]() -> cogo::async<> {
            own.emplace(i);
            std::lock_guard guard(mutex);
            cogo::scope inner;
            inner.go([&count]() -> cogo::async<> { count += co_await count_down(1); });
            CHECK_EQUAL(poll(nullptr, 0, 1), 0);
            co_await cogo::async_sleep(10us);
            CHECK_EQUAL(own->value(), i);
        });
    CHECK(scope.join() && count == 4);
}

TEST(a_coroutine_keeps_its_own_identity_without_a_stack)
{
    if (!tasks_have_identities())
        return;
    static thread_local volatile int own;
    cogo::scope scope;
    for (int i = 1; i <= 4; i++)
        scope.go(cogo::options().own_identity(), [i]() -> cogo::async<> {
            own = i;
            co_await cogo::async_sleep(100us);
            CHECK_EQUAL(own, i);
        });
}

static cogo::async<> relay_one(cogo::chan<tracked> to, tracked item)
{
    (co_await cogo::async_send(to, std::move(item))).value();
}

TEST(a_detached_coroutine_frees_its_frame_even_if_it_is_refused)
{
    cogo::chan<tracked> items;
    CHECK(!cogo::try_go(cogo::options().worker(-1), relay_one(items, tracked(1))));
    CHECK_EQUAL(tracked::live(), 0);
    cogo::go(relay_one(items, tracked(2)));
    CHECK_EQUAL(items.recv()->value(), 2);
}

TEST(coroutines_and_tasks_share_channels)
{
    cogo::chan<tracked> there, back;
    cogo::scope scope;
    scope.go([&, step = tracked(1)]() -> cogo::async<> {
        while (auto item = co_await cogo::async_recv(there)) {
            tracked next(item->value() + step.value());
            CHECK(co_await cogo::async_send(back, std::move(next)));
        }
    });
    tracked ball(0);
    for (int i = 0; i < 300; i++) {
        CHECK(there.send(std::move(ball)));
        ball = *back.recv();
    }
    CHECK_EQUAL(ball.value(), 300);
    there.close();
}

TEST(cancellation_and_limits_end_every_await)
{
    for (bool cancels : {false, true}) {
        auto ends = socket_pair();
        cogo::chan<tracked> idle;
        cogo::promise<int> promise;
        auto future = promise.get_future();
        auto wanted = cancels ? std::errc::operation_canceled : std::errc::timed_out;
        for (int which = 0; which < 6; which++) {
            auto waiter = cogo::spawn([&]() -> cogo::async<std::error_code> {
                cogo::limit brief(cancels ? cogo::forever : cogo::deadline(300us));
                tracked item(1);
                std::error_code error;
                if (which == 0)
                    error = (co_await cogo::async_sleep(1h)).error();
                else if (which == 1)
                    error = (co_await cogo::async_recv(idle)).error();
                else if (which == 2)
                    error = (co_await cogo::async_send(idle, std::move(item))).error();
                else if (which == 3)
                    error = (co_await cogo::async_readable(ends.first.fd())).error();
                else if (which == 4)
                    error = (co_await future).error();
                else if ((co_await cogo::spawn(hang)).cancelled())
                    error = cogo::this_task::checkpoint().error();
                CHECK_EQUAL(item.value(), 1); // NOLINT(bugprone-use-after-move): it is given back
                co_return error;
            });
            if (cancels && waiter.wait(300us).timed_out())
                waiter.cancel();
            CHECK(waiter.join() == wanted);
        }
    }
}

TEST(coroutines_accept_read_and_write)
{
    cogo::socket listener = *cogo::listen("tcp", "127.0.0.1:0");
    const std::string sent(6 << 20, 'x');
    auto server = cogo::spawn([&]() -> cogo::async<cogo::status> {
        cogo::socket served = *co_await cogo::async_accept(listener);
        CHECK(co_await cogo::async_writable(served.fd()));
        co_return co_await cogo::async_write(served, sent);
    });
    auto client = cogo::spawn([&]() -> cogo::async<size_t> {
        cogo::socket connection = *cogo::dial("tcp", listener.local_address()->text());
        std::vector<char> bytes(1 << 16);
        size_t total = 0;
        while (size_t size = *co_await cogo::async_read(connection, bytes.data(), bytes.size()))
            total += size;
        CHECK(co_await server);
        co_return total;
    });
    CHECK_EQUAL(client.join(), sent.size());
}

/// An eventfd polls as writable while it has room for 1, and this is too much for it.
TEST(a_coroutine_waits_for_a_descriptor_that_only_seems_ready)
{
    cogo::descriptor counter(eventfd(1, EFD_CLOEXEC | EFD_NONBLOCK));
    const uint64_t most = UINT64_MAX - 1;
    auto add = [&](cogo::deadline until) -> cogo::async<cogo::status> {
        co_return co_await cogo::async_write(
            counter, {reinterpret_cast<const char *>(&most), sizeof most}, until);
    };
    CHECK(cogo::spawn(add(cogo::nowait)).join().timed_out());
    CHECK(cogo::spawn(add(200us)).join().timed_out());
    CHECK(cogo::sync_wait(add(200us)).timed_out());
    auto adder = cogo::spawn(add(cogo::forever));
    CHECK(adder.wait(200us).timed_out());
    uint64_t count = 0;
    CHECK(counter.read(&count, sizeof count) && count == 1);
    CHECK(adder.join());
    CHECK(counter.read(&count, sizeof count) && count == most);
}

/// Its peer reads nothing, so the kernel soon gives it the error ETIMEDOUT.
static cogo::socket doomed_connection(const cogo::socket &listener)
{
    cogo::socket connection = *cogo::dial("tcp", listener.local_address()->text());
    cogo::status written = connection.write(std::string(1 << 16, 'x'), cogo::nowait);
    CHECK(written || written.timed_out());
    const int ms = 1;
    CHECK(!setsockopt(connection.fd(), IPPROTO_TCP, TCP_USER_TIMEOUT, &ms, sizeof ms));
    return connection;
}

TEST_ALONE(a_coroutine_hears_of_the_kernels_timeout)
{
    cogo::socket listener = *cogo::listen("tcp", "127.0.0.1:0");
    const int room = 1024;
    CHECK(!setsockopt(listener.fd(), SOL_SOCKET, SO_RCVBUF, &room, sizeof room));
    cogo::scope scope;
    scope.go([&]() -> cogo::async<> {
        cogo::socket connection = doomed_connection(listener);
        char byte;
        CHECK((co_await cogo::async_read(connection, &byte, 1)).timed_out());
    });
    scope.go([&]() -> cogo::async<> {
        cogo::socket connection = doomed_connection(listener);
        const std::string bytes(16 << 20, 'x');
        CHECK((co_await cogo::async_write(connection, bytes)).timed_out());
    });
}

/// As another library's might, it resumes its awaiter on a thread of its own.
struct on_thread {
    bool await_ready() const noexcept
    {
        return false;
    }
    void await_suspend(std::coroutine_handle<> awaiter) const
    {
        std::thread([awaiter] { awaiter.resume(); }).detach();
    }
    tracked await_resume() const
    {
        return tracked(9);
    }
};

/// Another library's coroutine, which starts at once.
struct eager {
    struct promise_type {
        eager get_return_object() const noexcept
        {
            return {};
        }
        std::suspend_never initial_suspend() const noexcept
        {
            return {};
        }
        std::suspend_never final_suspend() const noexcept
        {
            return {};
        }
        void return_void() const noexcept
        {
        }
        void unhandled_exception() const noexcept
        {
            std::abort();
        }
    };
};

static eager forward_one(cogo::chan<int> from, cogo::chan<int> to)
{
    int number = *co_await cogo::async_recv(from);
    number += co_await count_down(2);
    co_await cogo::async_send(to, number);
}

TEST(other_libraries_awaitables_and_coroutines_mix_with_ours)
{
    CHECK_EQUAL(cogo::sync_wait(on_thread()).value(), 9);
    cogo::sync_wait(std::suspend_never());
    auto comes_back = cogo::spawn([]() -> cogo::async<bool> {
        uint64_t id = cogo::this_task::id();
        tracked got = co_await on_thread();
        co_return got.value() == 9 && cogo::this_task::id() == id;
    });
    comes_back.cancel();
    CHECK(comes_back.join());
    cogo::chan<int> from, to;
    forward_one(from, to);
    CHECK(from.send(5) && *to.recv() == 7);
}

TEST_ALONE(a_parked_coroutine_holds_no_stack)
{
    cogo::chan<int> gate;
    cogo::scope scope;
    for (int i = 0; i < 100; i++)
        scope.go([&]() -> cogo::async<> { CHECK((co_await cogo::async_recv(gate)).closed()); });
    await_parked(CO_WAIT_RECEIVE, 100);
    // The last to park may still be on its way off its stack.
    while (await_parked(CO_WAIT_RECEIVE, 100).stack_bytes)
        cogo::this_task::yield();
    gate.close();
}

#if defined(__cpp_exceptions)
static cogo::async<int> fail_later(tracked item)
{
    co_await cogo::async_sleep(10us);
    throw mishap{item.value()};
}

TEST_ALONE(a_detached_coroutine_may_leave_by_its_cancellation)
{
    cogo::go(relay_one(cogo::chan<tracked>(), tracked()));
    CHECK(cogo::stop());
}

TEST_REFUSAL(a_detached_coroutines_exception_ends_the_program, "mishap")
{
    cogo::go([]() -> cogo::async<> { co_await fail_later(tracked()); }());
    cogo::drain();
}

using tracked_lease = cogo::pool<tracked>::lease;

static cogo::async<> use_lease(tracked_lease, bool fails)
{
    co_await cogo::async_sleep(10us);
    if (fails)
        throw mishap{1};
}

TEST(a_lease_is_discarded_when_the_coroutine_that_was_given_it_throws)
{
    cogo::pool<tracked> pool({1}, [] { return tracked(); });
    for (bool fails : {true, false}) {
        auto expect = [&](auto run) {
            CHECK_EQUAL(thrown_by(run), fails);
            CHECK(!pool.stats().in_use && pool.stats().idle == !fails);
        };
        expect([&] { cogo::sync_wait(use_lease(*pool.acquire(), fails)); });
        expect([&] { cogo::spawn(use_lease(*pool.acquire(), fails)).join(); });
        expect([&] { cogo::spawn(use_lease, *pool.acquire(), fails).join(); });
        expect([&] {
            cogo::spawn([lease = *pool.acquire(), fails]() -> cogo::async<> {
                co_await use_lease({}, fails);
            }).join();
        });
        expect([&] {
            cogo::spawn([lease = *pool.acquire(), fails] {
                cogo::sync_wait(use_lease({}, fails));
            }).join();
        });
    }
}

TEST(a_coroutines_exception_reaches_whoever_waits)
{
    CHECK_EQUAL(thrown_by([] { return cogo::sync_wait(fail_later(tracked(1))); }), 1);
    CHECK_EQUAL(thrown_by([] {
                    cogo::scope scope;
                    scope.go([]() -> cogo::async<> { (co_await cogo::async_sleep(1h)).value(); });
                    scope.go(
                        []() -> cogo::async<> { co_await cogo::spawn(fail_later, tracked(2)); });
                }),
                2);
}
#endif
#endif
