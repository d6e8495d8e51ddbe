// Producers and consumers of every style, under random cancellation, limits and failures. Each
// object must be destroyed once, and each item that was sent must be received once or be left in
// the buffer. A simulation repeats exactly from its seed; on real workers the seed fixes the plan.
#pragma once

#include "harness.hpp"

#include <random>

namespace lifetimes
{

constexpr int producers = 4, consumers = 3, items_each = 6;

struct market {
    explicit market(size_t capacity) : items(capacity)
    {
    }

    void note_send(const cogo::status &done, const tracked &item, int number)
    {
        CHECK_EQUAL(item.value(), done ? -1 : number);
        (done ? sent : refused).fetch_add(1, std::memory_order_relaxed);
        if (done)
            balance[number].fetch_add(1, std::memory_order_relaxed);
    }

    void note_receive(const tracked &item)
    {
        CHECK(item.value() >= 0);
        balance[item.value()].fetch_sub(1, std::memory_order_relaxed);
    }

    cogo::chan<tracked> items, never;
    std::atomic<int> balance[producers * items_each]{};
    static inline std::atomic<long> sent{0}, refused{0};
};

using dice = std::minstd_rand;

std::chrono::microseconds a_while(dice &roll)
{
    return std::chrono::microseconds(roll() % 200);
}

// NOLINTBEGIN(bugprone-use-after-move): a send that fails gives the value back
cogo::status produce(market &shared, int first, dice roll, const tracked &)
{
    for (int number = first; number < first + items_each; number++) {
        tracked item(number);
        cogo::limit brief(a_while(roll));
        shared.note_send(roll() % 2 ? shared.items.send(std::move(item))
                                    : cogo::select(cogo::on_send(shared.never, tracked()),
                                                   cogo::on_send(shared.items, std::move(item))),
                         item, number);
    }
#if defined(__cpp_exceptions)
    if (roll() % 8 == 0)
        throw mishap{1};
#endif
    return roll() % 8 ? cogo::status() : cogo::failure(std::errc::io_error);
}

#if COGO_HAS_COROUTINES
cogo::async<> produce_without_stack(market &shared, int first, dice roll, tracked)
{
    for (int number = first; number < first + items_each; number++) {
        tracked item(number);
        cogo::status done = co_await cogo::async_send(shared.items, std::move(item), a_while(roll));
        shared.note_send(done, item, number);
    }
}

cogo::async<tracked> consume_without_stack(market &shared, dice roll)
{
    while (auto item = co_await cogo::async_recv(shared.items, a_while(roll)))
        shared.note_receive(*item);
    co_return tracked();
}
#endif
// NOLINTEND(bugprone-use-after-move)

tracked consume(market &shared, dice roll)
{
    cogo::limit brief(a_while(roll));
    if (roll() % 2)
        for (auto &&item : shared.items)
            shared.note_receive(item);
    while (
        cogo::select(cogo::on_recv(shared.items, [&](tracked item) { shared.note_receive(item); })))
        cogo::sleep_for(a_while(roll));
    return tracked();
}

void trade(market &shared, dice roll)
{
    std::vector<cogo::task<tracked>> buyers;
    cogo::scope scope(roll() % 3);
    for (int i = 0; i < consumers; i++) {
        auto how = cogo::options().shared_stack(roll() % 3 == 0);
#if COGO_HAS_COROUTINES
        if (roll() % 2) {
            buyers.push_back(
                cogo::spawn(how, consume_without_stack, std::ref(shared), dice(roll())));
            continue;
        }
#endif
        buyers.push_back(cogo::spawn(how, consume, std::ref(shared), dice(roll())));
    }
    for (int first = 0; first < producers * items_each; first += items_each) {
        auto how = cogo::options().shared_stack(roll() % 3 == 0);
#if COGO_HAS_COROUTINES
        if (roll() % 2) {
            scope.go(how, produce_without_stack, std::ref(shared), first, dice(roll()), tracked());
            continue;
        }
#endif
        scope.go(how, produce, std::ref(shared), first, dice(roll()), tracked());
    }
    cogo::sleep_for(a_while(roll));
    buyers[roll() % consumers].cancel();
    if (roll() % 4 == 0)
        shared.items.close();
    if (roll() % 2)
        buyers[roll() % consumers].join();
    scope.join();
}

void play(dice roll)
{
    {
        market shared(roll() % 4);
        auto trader = cogo::spawn(trade, std::ref(shared), dice(roll()));
        if (!trader.wait(a_while(roll) * 3))
            roll() % 2 ? trader.cancel() : trader.force_cancel();
#if defined(__cpp_exceptions)
        CHECK(thrown_by([&] { trader.join(); }) >= 0);
#else
        trader.join();
#endif
        size_t left = 0;
        for (const auto &owed : shared.balance) {
            CHECK(owed == 0 || owed == 1);
            left += owed == 1;
        }
        CHECK_EQUAL(left, shared.items.size());
        CHECK_EQUAL(tracked::live(), left);
    }
    CHECK_EQUAL(tracked::live(), 0);
}

TEST_ALONE(lifetimes_balance_in_simulations)
{
    co_simulation how{};
    how.seed = 1;
    how.seeds = std::getenv("COGO_SEEDS") ? 0 : 150;
    CHECK(!cogo::explore([] { play(dice(1 + co_simulation_draw(1 << 30))); }, how));
    std::fprintf(stderr, "    %ld items sent, %ld refused\n", market::sent.load(),
                 market::refused.load());
    CHECK(std::getenv("COGO_SEED") || (market::sent && market::refused));
}

TEST(lifetimes_balance_on_workers)
{
    static dice seeds; // so that each of the six runs has plans of its own
    for (int round = 0; round < 25; round++)
        play(dice(seeds() / 2));
}

} // namespace lifetimes
