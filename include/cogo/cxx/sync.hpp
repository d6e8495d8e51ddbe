// Semaphores, wait groups, one-time initialisation and rate limiters. Cancellation and limits end
// their waits. Only a rate limiter may be waited on while it lies in a shared stack.
#ifndef COGO_CXX_SYNC_HPP
#define COGO_CXX_SYNC_HPP

#include <cogo/cxx/this_task.hpp>
#include <cogo/once.h>
#include <cogo/rate.h>
#include <cogo/semaphore.h>
#include <cogo/waitgroup.h>

namespace cogo
{

/// A counting semaphore that serves its waiters in order.
class semaphore : detail::immovable
{
  public:
    explicit semaphore(int permits = 0) noexcept
    {
        release(permits);
    }

    [[nodiscard]] status acquire(deadline until = forever) noexcept
    {
        return acquire(1, until);
    }

    /// Takes all `count` permits at once, or none.
    [[nodiscard]] status acquire(int count, deadline until = forever) noexcept
    {
        return detail::status_of(co_semaphore_acquire(&semaphore_, count, until.native_handle()));
    }

    [[nodiscard]] bool try_acquire(int count = 1) noexcept
    {
        return !co_semaphore_tryacquire(&semaphore_, count);
    }
    void release(int count = 1) noexcept
    {
        co_semaphore_release(&semaphore_, count);
    }
    co_semaphore *native_handle() noexcept
    {
        return &semaphore_;
    }

  private:
    co_semaphore semaphore_{};
};

/// A count of jobs, and a wait until it is zero. Tasks that use the waiter's locals belong in a
/// scope, whose wait nothing ends early.
class wait_group : detail::immovable
{
  public:
    constexpr wait_group() noexcept = default;
    explicit wait_group(int count) noexcept
    {
        add(count);
    }

    void add(int count = 1) noexcept
    {
        co_waitgroup_add(&group_, count);
    }
    void done() noexcept
    {
        co_waitgroup_done(&group_);
    }

    [[nodiscard]] status wait(deadline until = forever) noexcept
    {
        return detail::status_of(co_waitgroup_wait(&group_, until.native_handle()));
    }

    co_waitgroup *native_handle() noexcept
    {
        return &group_;
    }

  private:
    co_waitgroup group_{};
};

/// Runs a function once. The function may wait.
class once : detail::immovable
{
  public:
    constexpr once() noexcept = default;

    /// Calls fn(), unless such a call has succeeded, and waits while another is under way. A call
    /// that throws or returns a failed status leaves the next caller to try afresh.
    template <class F> [[nodiscard]] status call(F &&fn, deadline until = forever)
    {
        std::exception_ptr thrown;
        auto body = [&] {
            int error = 0;
            thrown = detail::attempt([&] { error = detail::error_from(fn); });
            return thrown ? -ECHILD : error;
        };
        auto entry = [](void *arg) { return (*static_cast<decltype(body) *>(arg))(); };
        int error = co_once_call(&once_, entry, &body, until.native_handle());
        if (thrown)
            std::rethrow_exception(thrown);
        return detail::status_of(error);
    }

  private:
    co_once once_{};
};

/// A bucket of tokens that fills at a steady rate, and serves its waiters in order.
class rate_limiter
{
  public:
    /// It starts with `burst` tokens, which is also the most that it holds.
    rate_limiter(double per_second, int burst)
    {
        co_rate *made = nullptr;
        if (int error = co_rate_new(&made, per_second, burst))
            detail::raise("cogo::rate_limiter", error);
        rate_.reset(made);
    }

    [[nodiscard]] status acquire(deadline until = forever) noexcept
    {
        return acquire(1, until);
    }

    /// Takes all `count` tokens at once, or none.
    [[nodiscard]] status acquire(int count, deadline until = forever) noexcept
    {
        return detail::status_of(co_rate_acquire(rate_.get(), count, until.native_handle()));
    }

    [[nodiscard]] bool try_acquire(int count = 1) noexcept
    {
        return !co_rate_tryacquire(rate_.get(), count);
    }

    /// Changes the rate and the burst, for present waiters too.
    void set(double per_second, int burst)
    {
        if (int error = co_rate_set(rate_.get(), per_second, burst))
            detail::raise("rate_limiter::set", error);
    }

    co_rate *native_handle() const noexcept
    {
        return rate_.get();
    }

  private:
    detail::handle<co_rate, co_rate_free> rate_;
};

} // namespace cogo

#endif
