// Tasks, scopes, races, guards and shared stacks.
#pragma once

#include "harness.hpp"

#include <unistd.h>

TEST(go_owns_its_closure_and_arguments)
{
    cogo::chan<int> seen(4);
    cogo::go(
        [state = tracked(1), seen]() mutable { seen.send(tracked(std::move(state)).value()); });
    CHECK_EQUAL(*seen.recv(), 1);
    cogo::go([](tracked item, const cogo::chan<int> &to) { to.send(item.value()); }, tracked(2),
             seen);
    CHECK_EQUAL(*seen.recv(), 2);
    cogo::go([&seen] { cogo::chan<int>(seen).send(3); });
    CHECK_EQUAL(*seen.recv(), 3);
    struct alignas(128) wide {
        int number = 4;
    };
    cogo::go([each = wide(), seen] { seen.send(AS_NUMBER(&each) % 128 ? 0 : each.number); });
    CHECK_EQUAL(*seen.recv(), 4);
}

TEST(join_gives_values_and_references)
{
    CHECK(cogo::spawn([] { return std::string(40, 'x'); }).join() == std::string(40, 'x'));
    CHECK_EQUAL(
        cogo::spawn([item = tracked(5)]() mutable { return std::move(item); }).join().value(), 5);
    CHECK_EQUAL(tracked::live(), 0);
    int target = 0;
    CHECK(&cogo::spawn([](int &same) -> int & { return same; }, std::ref(target)).join() ==
          &target);
    auto named = cogo::spawn(cogo::options().name("reader").worker(0), [] {
        return std::string(cogo::this_task::name()) + std::to_string(co_worker_index());
    });
    CHECK(named.wait() && named.joinable() && named.id());
    CHECK(named.join() == "reader0" && !named.joinable());
}

TEST(a_task_with_its_own_identity_has_its_own_thread_local_objects)
{
    if (!tasks_have_identities())
        return;
    cogo::scope scope;
    for (int i = 1; i <= 4; i++)
        scope.go(cogo::options().own_identity(), [i] {
            static thread_local tracked own;
            CHECK_EQUAL(own.value(), 0);
            own = tracked(i);
            cogo::sleep_for(100us);
            CHECK_EQUAL(own.value(), i);
        });
    CHECK(scope.join());
    CHECK_EQUAL(tracked::live(), 0);
}

TEST(a_task_may_have_its_own_thread)
{
    cogo::chan<tracked> items;
    auto alone = cogo::spawn(cogo::options().own_thread(), [items] {
        pid_t thread = gettid();
        tracked item = *items.recv();
        CHECK(gettid() == thread && co_worker_index() < 0);
        return item;
    });
    CHECK(items.send(tracked(3)));
    CHECK_EQUAL(alone.join().value(), 3);
    CHECK(!cogo::try_go(cogo::options().own_thread().shared_stack(), [] {}));
    CHECK(!cogo::try_go(cogo::options().own_signals().shared_stack(), [] {}));
}

TEST(priorities_are_set_and_inherited)
{
    auto of_a_child = [] { return cogo::spawn(cogo::this_task::priority).join(); };
    auto urgent = cogo::options().priority(cogo::priority::urgent);
    CHECK(cogo::spawn(urgent, of_a_child).join() == cogo::priority::urgent);
    CHECK(cogo::this_task::set_priority(cogo::priority::background));
    CHECK(of_a_child() == cogo::priority::background);
    CHECK(cogo::this_task::set_priority(cogo::priority::normal));
}

TEST_ALONE(the_number_of_workers_can_change)
{
    CHECK(cogo::start() && cogo::set_worker_count(3) && cogo::worker_count() == 3);
    CHECK(cogo::set_worker_count(0).error() == std::errc::invalid_argument);
}

TEST_ALONE(processor_time_is_counted_on_request)
{
    co_cpu_time_enable(true);
    auto busy = cogo::spawn([] {
        while (cogo::this_task::cpu_time() < 1ms)
            cogo::this_task::yield();
    });
    CHECK(busy.wait() && busy.cpu_time() >= 1ms);
    co_cpu_time_enable(false);
}

TEST(a_refused_spawn_destroys_its_closure)
{
    auto refused = cogo::try_go(cogo::options().worker(-3), [item = tracked()] {});
    CHECK(refused.error() == std::errc::invalid_argument);
    CHECK(!cogo::try_spawn(cogo::options().stack_size(SIZE_MAX), [item = tracked()] {}));
    CHECK_EQUAL(tracked::live(), 0);
}

TEST(a_handle_cancels_and_waits_unless_detached)
{
    bool cancelled = false;
    {
        auto hanging = cogo::spawn([&] { cancelled = hang().cancelled(); });
        CHECK(hanging.wait(1ms).timed_out());
    }
    CHECK(cancelled);
    cogo::chan<int> gate;
    cogo::spawn([gate] { return tracked(gate.recv().value()); }).detach();
    CHECK(gate.send(1));
    cogo::limit brief(1ms);
    CHECK(cogo::spawn(hang).join().cancelled());
}

TEST(a_forced_cancellation_still_waits_for_a_joined_task)
{
    bool ended = false;
    cogo::chan<int> shielded;
    auto outer = cogo::spawn([&] {
        cogo::spawn([&] {
            cogo::shield guard;
            shielded.send(0);
            ended = hang().cancelled();
        }).join();
        CHECK(ended);
    });
    CHECK(shielded.recv());
    outer.force_cancel();
    outer.join();
}

TEST(guards_nest_and_end)
{
    {
        cogo::limit passed(0s);
        CHECK(hang().timed_out() && cogo::this_task::checkpoint().timed_out());
        {
            cogo::shield guard;
            CHECK(cogo::sleep_for(10us));
        }
        {
            cogo::interruption later(cogo::interruption::deferred);
            CHECK(cogo::sleep_for(10us));
        }
        CHECK(hang().timed_out());
    }
    CHECK(cogo::this_task::limit() == cogo::clock::time_point::max());
    cogo::pin here;
    int worker = co_worker_index();
    for (int i = 0; i < 10; i++)
        CHECK(cogo::sleep_for(10us) && co_worker_index() == worker);
}

TEST_ALONE(times_round_up_and_saturate)
{
    auto ns = [](cogo::deadline when) { return when.native_handle().ns; };
    CHECK_EQUAL(ns(std::chrono::hours::max()), INT64_MAX);
    CHECK_EQUAL(ns(std::chrono::duration<double>(1e300)), INT64_MAX);
    CHECK_EQUAL(ns(std::chrono::system_clock::time_point::max()), INT64_MAX);
    CHECK_EQUAL(ns(std::chrono::steady_clock::time_point::max()), INT64_MAX);
    CHECK(ns(std::chrono::hours::min()) <= co_now());
    CHECK(ns(std::chrono::system_clock::time_point::min()) <= co_now());
    using picoseconds = std::chrono::duration<int64_t, std::pico>;
    CHECK_EQUAL(ns(std::chrono::time_point<cogo::clock, picoseconds>(picoseconds(1001))), 2);
    auto slept_an_hour = [] {
        auto start = cogo::clock::now();
        return cogo::sleep_for(0.5h) && cogo::sleep_until(start + 1h) &&
               cogo::clock::now() - start >= 1h;
    };
    co_simulation few{};
    few.seeds = 3;
    CHECK(!cogo::explore(slept_an_hour, few));
}

TEST(a_scope_waits_and_keeps_its_cap)
{
    std::atomic<int> running{0}, ended{0};
    {
        cogo::scope scope(2);
        for (int i = 0; i < 8; i++)
            scope.go([&] {
                CHECK(++running <= 2);
                cogo::sleep_for(50us);
                running--;
                ended++;
            });
    }
    CHECK_EQUAL(ended, 8);
}

TEST(a_childs_error_cancels_its_scope_which_can_begin_again)
{
    cogo::scope scope;
    scope.go(hang);
    CHECK(scope.drain(100us).timed_out());
    scope.go([]() -> cogo::result<int> { return cogo::failure(std::errc::bad_message); });
    CHECK(hang().cancelled());
    CHECK(scope.join().error() == std::errc::bad_message);
    CHECK(!cogo::this_task::cancelled());
    CHECK(scope.go([] {}) && scope.join());
}

TEST(a_race_gives_the_first_value_and_destroys_the_others)
{
    cogo::race<tracked> race;
    race.go([]() -> cogo::result<tracked> { return cogo::failure(std::errc::io_error); });
    race.go([] { return hang(), tracked(1); });
    race.go(cogo::options().name("quick"), [] { return tracked(2); });
    CHECK_EQUAL(race.join()->value(), 2);
    CHECK_EQUAL(tracked::live(), 0);
    cogo::race<> lost(1h);
    lost.go([] { return cogo::status(cogo::failure(std::errc::io_error)); });
    CHECK(lost.join().error() == std::errc::io_error);
}

TEST(blocking_runs_off_the_workers)
{
    CHECK_EQUAL(*cogo::blocking([item = tracked(3)] { return item.value() + co_worker_index(); }),
                2);
}

TEST(shared_stacks_carry_items_scopes_and_results)
{
    auto shared = cogo::options().shared_stack().worker(0);
    cogo::chan<tracked> items;
    auto consumer = cogo::spawn(shared, [items] {
        int sum = 0;
        for (int i = 0; i < 5; i++)
            CHECK(cogo::select(cogo::on_recv(items, [&](tracked item) { sum += item.value(); })));
        for (auto &&item : items)
            sum += item.value();
        return sum + cogo::spawn([] { return tracked(100); }).join().value() +
               *cogo::blocking([] { return 1000; });
    });
    cogo::spawn(shared, [items] {
        cogo::scope scope;
        for (int i = 1; i <= 10; i++)
            scope.go(cogo::options().shared_stack(), [items, i] { return items.send(tracked(i)); });
    }).join();
    items.close();
    CHECK_EQUAL(consumer.join(), 1155);
}

// AddressSanitizer may move locals off the stack, where they are safe to share.
[[gnu::no_sanitize_address]] static void lend_locals(bool both)
{
    int first = 0, second = 0;
    cogo::scope scope;
    if (both)
        scope.go([&] { first = second; });
    else
        cogo::go([&] { first = 1; });
}

TEST_REFUSAL(a_shared_stack_lends_no_local_to_a_scope, "shared stack")
{
    cogo::spawn(cogo::options().shared_stack(), lend_locals, true).join();
}

TEST_REFUSAL(a_shared_stack_lends_no_local_to_go, "shared stack")
{
    cogo::spawn(cogo::options().shared_stack(), lend_locals, false).join();
}

#if defined(__cpp_exceptions)
TEST(join_and_blocking_rethrow)
{
    auto fail = [] { throw mishap{7}; };
    CHECK_EQUAL(thrown_by([&] { cogo::spawn(fail).join(); }), 7);
    CHECK_EQUAL(thrown_by([&] { return cogo::blocking(fail); }), 7);
    CHECK_EQUAL(thrown_by([] { cogo::task<>().join(); }), -EINVAL);
    cogo::limit brief(1ms);
    CHECK_EQUAL(thrown_by([] { cogo::spawn([] { hang().value(); }).join(); }), -ETIMEDOUT);
}

// libc++ cannot unwind for pthread_exit, and ThreadSanitizer takes the call for itself.
#if !defined(__clang__) && !defined(__SANITIZE_THREAD__)
TEST(pthread_exit_unwinds_a_task_and_leaves_no_result)
{
    auto exits = [held = tracked()]() -> int {
        tracked local;
        pthread_exit(nullptr);
    };
    CHECK_EQUAL(thrown_by([&] { return cogo::spawn(std::move(exits)).join(); }), -ECANCELED);
    CHECK_EQUAL(tracked::live(), 1); // what is left in `exits`
}
#endif

TEST(an_exception_stays_with_its_task_across_waits)
{
    cogo::scope scope;
    for (int i = 1; i <= 9; i++)
        scope.go(cogo::options().own_identity(i % 3 == 1).shared_stack(i % 3 == 2), [i] {
            auto wait_and_rethrow = [i] {
                try {
                    throw mishap{i};
                } catch (...) {
                    poll(nullptr, 0, 1);
                    cogo::sleep_for(100us);
                    throw;
                }
            };
            CHECK_EQUAL(thrown_by(wait_and_rethrow), i);
        });
}

TEST(a_childs_exception_reaches_the_owner)
{
    // However the owner takes its cancellation, the cause is what it sees.
    for (bool owner_throws : {false, true})
        CHECK_EQUAL(thrown_by([&] {
                        cogo::scope outer;
                        outer.go([] { hang().value(); });
                        outer.go([] {
                            cogo::scope inner;
                            inner.go([] { throw mishap{8}; });
                        });
                        if (cogo::status woken = hang(); owner_throws)
                            woken.value();
                    }),
                    8);
    CHECK(!cogo::this_task::cancelled());
    cogo::race<int> race;
    race.go([]() -> int { throw mishap{9}; });
    CHECK_EQUAL(thrown_by([&] { return race.join(); }), 9);
}

TEST(an_exception_that_leaves_a_scope_cancels_the_children)
{
    bool cancelled = false;
    CHECK_EQUAL(thrown_by([&] {
                    cogo::scope scope;
                    scope.go([&] {
                        cancelled = hang().cancelled();
                        throw mishap{2};
                    });
                    throw mishap{1};
                }),
                1);
    CHECK(cancelled && !std::uncaught_exceptions());
}

TEST(a_scope_in_a_destructor_is_not_cancelled_by_the_unwinding)
{
    struct tidy {
        ~tidy() // NOLINT(bugprone-exception-escape)
        {
            cogo::scope scope;
            scope.go([this] { *slept = cogo::sleep_for(100us).has_value(); });
        }
        bool *slept;
    };
    bool slept = false;
    CHECK_EQUAL(thrown_by([&] {
                    tidy last{&slept};
                    throw mishap{1};
                }),
                1);
    CHECK(slept);
}

TEST_ALONE(a_detached_task_may_leave_by_its_cancellation)
{
    cogo::go([item = tracked()] { hang().value(); });
    cogo::spawn([item = tracked()] { hang().value(); }).detach();
    CHECK(cogo::stop());
    CHECK_EQUAL(tracked::live(), 0);
}

TEST_REFUSAL(an_exception_that_nobody_can_see_ends_the_program, "mishap")
{
    cogo::spawn([] { throw mishap{1}; }).detach();
    cogo::drain();
}
#else
TEST_REFUSAL(a_missing_value_aborts_without_exceptions, "value() of a result that has none")
{
    static_cast<void>(*cogo::chan<int>().recv(cogo::nowait));
}
#endif
