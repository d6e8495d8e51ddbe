// Channels, select and futures.
#pragma once

#include "harness.hpp"

#include <array>

// NOLINTBEGIN(bugprone-use-after-move): a send that fails gives the value back

/// `make` turns a number into an item, and `read` turns it back.
template <class Make, class Read> static void follow_items(Make make, Read read)
{
    using item = decltype(make(0));
    cogo::chan<item> buffered(2), copy;
    copy = buffered;
    CHECK(buffered.send(make(1)) && copy.try_send(make(2)) && buffered.size() == 2);
    item refused = make(3);
    CHECK(buffered.send(std::move(refused), 100us).timed_out());
    CHECK(buffered.try_send(std::move(refused)).error() == std::errc::device_or_resource_busy);
    CHECK(buffered.close() && !copy.close());
    CHECK(buffered.send(std::move(refused)).closed());
    CHECK_EQUAL(read(refused), 3);
    CHECK_EQUAL(read(*copy.recv()), 1); // the second stays in the buffer
}

TEST(every_kind_of_item_is_received_given_back_or_destroyed)
{
    follow_items([](int n) { return n; }, [](int n) { return n; });
    follow_items([](int n) { return tracked(n); },
                 [](const tracked &item) { return item.value(); });
    follow_items([](int n) { return std::make_unique<tracked>(n); },
                 [](const auto &item) { return item->value(); });
    follow_items([](int n) { return std::to_string(n); },
                 [](const std::string &text) { return std::stoi(text); });
    follow_items([](int n) { return std::array<int, 500>{n}; },
                 [](const auto &item) { return item[0]; });
    CHECK_EQUAL(tracked::live(), 0);
}

TEST(a_channel_is_a_range)
{
    cogo::chan<std::unique_ptr<tracked>> jobs(16);
    cogo::scope scope;
    scope.go([jobs] {
        for (int i = 0; i < 100; i++)
            CHECK(jobs.send(std::make_unique<tracked>(i)));
        jobs.close();
    });
    int next = 0;
    for (auto &&job : jobs)
        CHECK_EQUAL(job->value(), next++);
    CHECK_EQUAL(next, 100);
    CHECK(jobs.recv().closed() && jobs.try_recv().closed());
    CHECK(cogo::chan<int>(nullptr).send(1).error() == std::errc::invalid_argument);
}

TEST(a_channel_carries_channels_and_closures)
{
    cogo::chan<cogo::chan<tracked>> channels(1);
    cogo::chan<tracked> inner(1);
    CHECK(inner.send(tracked()) && channels.send(std::move(inner)));
    auto closure = [item = tracked(4)] { return item.value(); };
    cogo::chan<decltype(closure)> closures(1);
    CHECK(closures.send(std::move(closure)));
    CHECK_EQUAL((*closures.recv())(), 4);
}

TEST(select_carries_out_one_case_and_gives_the_other_items_back)
{
    cogo::chan<tracked> full, roomy(1), none = nullptr;
    tracked first(1), second(2);
    int chosen = 0;
    CHECK(cogo::select(cogo::on_send(full, std::move(first), [&] { chosen = 1; }),
                       cogo::on_send(roomy, std::move(second), [&] { chosen = 2; }),
                       cogo::on_recv(none)));
    CHECK(chosen == 2 && first.value() == 1 && second.value() == -1);
    CHECK(cogo::select(cogo::nowait, cogo::on_send(roomy, std::move(first))).timed_out());
    CHECK(cogo::select(1h, cogo::on_recv(roomy, [&](auto &&item) { chosen = item.value() * 10; })));
    CHECK_EQUAL(chosen, 20);
    roomy.close();
    CHECK(cogo::select(cogo::on_send(roomy, std::move(first))).closed());
    CHECK_EQUAL(first.value(), 1);
    CHECK(cogo::select(cogo::on_recv(roomy, [](tracked) { CHECK(false); })).closed());
    CHECK(cogo::select(
        cogo::on_recv(roomy, [&](cogo::result<tracked> got) { chosen = got.closed(); })));
    CHECK_EQUAL(chosen, 1);
}

TEST(select_offers_one_item_to_several_channels)
{
    cogo::chan<tracked> full, roomy(1);
    for (int place = 0; place < 3; place++) {
        tracked item(7);
        auto offer = [&] {
            return cogo::select(cogo::nowait,
                                cogo::on_send(place == 0 ? roomy : full, std::move(item)),
                                cogo::on_send(place == 1 ? roomy : full, std::move(item)),
                                cogo::on_send(place == 2 ? roomy : full, std::move(item)));
        };
        CHECK(offer() && item.value() == -1);
        item = tracked(8);
        CHECK(offer().timed_out() && item.value() == 8);
        CHECK_EQUAL(roomy.recv()->value(), 7);
    }
    cogo::chan<std::string> idle, open(1);
    std::string text = "kept";
    CHECK(cogo::select(cogo::on_send(idle, std::move(text)), cogo::on_send(open, text)));
    CHECK(text == "kept" && *open.recv() == "kept");
    open.close();
    CHECK(cogo::select(cogo::on_send(idle, std::move(text)), cogo::on_send(open, std::move(text)))
              .closed());
    CHECK(text == "kept");
}

#if defined(__cpp_exceptions)
TEST(select_refuses_to_move_both_an_item_and_a_part_of_it)
{
    cogo::chan<std::pair<tracked, tracked>> wholes;
    cogo::chan<tracked> parts(1);
    std::pair<tracked, tracked> item(1, 2);
    for (tracked *part : {&item.first, &item.second})
        CHECK_EQUAL(thrown_by([&] {
                        return cogo::select(cogo::on_send(wholes, std::move(item)),
                                            cogo::on_send(parts, std::move(*part)));
                    }),
                    -EINVAL);
    CHECK(item.first.value() == 1 && item.second.value() == 2);
}
#endif

// NOLINTEND(bugprone-use-after-move)

TEST(select_waits_for_timers_descriptors_tasks_and_futures)
{
    auto ends = socket_pair();
    cogo::timer timer;
    cogo::promise<> promise;
    auto future = promise.get_future();
    auto task = cogo::spawn(hang);
    auto choose = [&] {
        char chosen = 0;
        CHECK(cogo::select(
            cogo::on_tick(timer, [&] { chosen = 't'; }),
            cogo::on_readable(ends.first.fd(), [&] { CHECK(ends.first.read(&chosen, 1)); }),
            cogo::on_ready(future, [&] { chosen = future.get() ? 'f' : '?'; }),
            cogo::on_ready(task, [&] { chosen = task.join().cancelled() ? 'j' : '?'; })));
        return chosen;
    };
    timer.reset(100us);
    CHECK_EQUAL(choose(), 't');
    promise.set_value();
    CHECK_EQUAL(choose(), 'f');
    task.cancel();
    CHECK_EQUAL(choose(), 'j');
    CHECK(cogo::select(cogo::on_writable(ends.second.fd(), [&] { ends.second.write("r"); })));
    CHECK_EQUAL(choose(), 'r');
    auto ticker = cogo::timer::every(100us);
    auto tick = *ticker.wait();
    CHECK(*ticker.wait() >= tick + 100us);
}

TEST(cancellation_and_limits_end_the_wait_for_a_future)
{
    cogo::promise<tracked> promise;
    auto future = promise.get_future();
    {
        cogo::limit brief(100us);
        CHECK(future.get().timed_out() && future.valid());
    }
    auto waiter = cogo::spawn([&] { return future.get().cancelled(); });
    waiter.cancel();
    CHECK(waiter.join());
    cogo::go([kept = std::move(promise)]() mutable { kept.set_value(6); });
    CHECK_EQUAL(future.get()->value(), 6);
    CHECK(!future.valid());
    auto orphan = cogo::promise<int>().get_future();
    CHECK(orphan.get().closed());
}

#if defined(__cpp_exceptions)
TEST(a_future_rethrows)
{
    cogo::promise<int> promise;
    auto future = promise.get_future();
    promise.set_exception(std::make_exception_ptr(mishap{3}));
    CHECK_EQUAL(thrown_by([&] { return future.get(); }), 3);
    CHECK_EQUAL(thrown_by([&] { promise.set_value(1); }), -EINVAL);
}

/// Its move throws when the fuse has burnt down.
struct brittle : tracked {
    explicit brittle(int *countdown) : fuse(countdown)
    {
    }
    // NOLINTNEXTLINE(bugprone-exception-escape,performance-noexcept-move-constructor)
    brittle(brittle &&other) : tracked(), fuse(other.fuse)
    {
        if (!--*fuse)
            throw mishap{4};
    }
    int *fuse;
};

TEST(a_move_that_throws_leaks_nothing)
{
    for (int moves = 1; moves <= 4; moves++) {
        int fuse = moves;
        CHECK_EQUAL(thrown_by([&] {
                        cogo::chan<brittle> items(2), other(1);
                        items.send(brittle(&fuse));
                        static_cast<void>(items.recv());
                        cogo::select(cogo::on_send(items, brittle(&fuse)),
                                     cogo::on_send(other, brittle(&fuse)));
                    }),
                    4);
        CHECK_EQUAL(tracked::live(), 0);
    }
}
#endif
