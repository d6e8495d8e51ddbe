// A test runner that builds with any standard library, any sanitizer and without exceptions, which
// Criterion does not.
#pragma once

#include "check.h"

#include <cogo.hpp>

#include <atomic>
#include <string>
#include <vector>

using namespace std::chrono_literals;

enum class kind {
    anywhere, // runs in a task and on a plain thread, with 1, 2 and 8 workers
    alone,    // runs once, while the runtime is stopped
    refusal,  // runs in a process of its own, which must abort with a message
};

struct test_case {
    test_case(const char *title, kind how, void (*run)(), const char *message = nullptr) noexcept;

    const char *name;
    kind sort;
    void (*body)();
    const char *last_words;
    const test_case *next;
};

#define DEFINE_TEST(name, how, message)                                  \
    static void name();                                                  \
    static const test_case name##_case(#name, kind::how, name, message); \
    static void name()
#define TEST(name) DEFINE_TEST(name, anywhere, nullptr)
#define TEST_ALONE(name) DEFINE_TEST(name, alone, nullptr)
#define TEST_REFUSAL(name, message) DEFINE_TEST(name, refusal, message)

/// Counts its objects, and checks that each is used only at the address where it was made, and only
/// while it lives. The runner checks that none is left after each test.
class tracked
{
  public:
    static inline std::atomic<long> made{0}, destroyed{0};

    explicit tracked(int value = 0) noexcept : value_(value)
    {
        made.fetch_add(1, std::memory_order_relaxed);
    }
    tracked(tracked &&other) noexcept : tracked(other.take())
    {
    }

    tracked &operator=(tracked &&other) noexcept
    {
        CHECK(self_ == this);
        value_ = other.take();
        return *this;
    }

    ~tracked()
    {
        CHECK(self_ == this);
        self_ = nullptr;
        destroyed.fetch_add(1, std::memory_order_relaxed);
    }

    /// -1 after a move.
    int value() const noexcept
    {
        CHECK(self_ == this);
        return value_;
    }

    static long live() noexcept
    {
        return made - destroyed;
    }

  private:
    int take() noexcept
    {
        CHECK(self_ == this);
        return std::exchange(value_, -1);
    }

    tracked *volatile self_ = this;
    int value_;
};

/// Ends only by a cancellation or a limit.
inline cogo::status hang()
{
    return cogo::sleep_until(cogo::forever);
}

inline std::pair<cogo::socket, cogo::socket> socket_pair()
{
    int ends[2];
    CHECK(!socketpair(AF_UNIX, SOCK_STREAM, 0, ends));
    return {cogo::socket(ends[0]), cogo::socket(ends[1])};
}

/// They have none under a sanitizer, nor on the ucontext back end.
inline bool tasks_have_identities()
{
    cogo::spawn(cogo::options().own_identity(), [] {}).join();
    co_stats stats;
    CHECK(!co_stats_read(CO_ALL_WORKERS, &stats));
    return stats.identities_made > 0;
}

/// Waits until that many tasks are parked for the reason, and returns the statistics.
co_stats await_parked(co_wait_reason reason, uint64_t count);

#if defined(__cpp_exceptions)
struct mishap {
    int number;
};

/// The number of the mishap that `fn` throws, or minus the errno value of a std::system_error.
template <class F> int thrown_by(F fn)
{
    try {
        static_cast<void>(fn());
    } catch (const mishap &caught) {
        return caught.number;
    } catch (const std::system_error &caught) {
        return -caught.code().value();
    }
    return 0;
}
#endif
