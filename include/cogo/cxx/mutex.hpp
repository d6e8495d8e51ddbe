// Locks and condition variables that park only their task, and meet the standard's requirements.
// Cancellation and limits do not end lock() or wait(), which have no way to say so. They make a
// timed lock fail. None of these objects may be waited on while it lies in a shared stack.
#ifndef COGO_CXX_MUTEX_HPP
#define COGO_CXX_MUTEX_HPP

#include <cogo/cond.h>
#include <cogo/cxx/this_task.hpp>
#include <cogo/rwlock.h>

#include <condition_variable>
#include <mutex>
#include <shared_mutex>

namespace cogo
{

/// It may be held across any wait.
class mutex : detail::immovable
{
  public:
    using native_handle_type = co_mutex *;

    constexpr mutex() noexcept = default;

    void lock() noexcept
    {
        co_mutex_lock(&mutex_);
    }
    bool try_lock() noexcept
    {
        return !co_mutex_trylock(&mutex_);
    }
    bool try_lock_until(deadline until) noexcept
    {
        return try_lock() || !co_mutex_timedlock(&mutex_, until.native_handle());
    }
    bool try_lock_for(deadline span) noexcept
    {
        return try_lock_until(span);
    }
    void unlock() noexcept
    {
        co_mutex_unlock(&mutex_);
    }
    co_mutex *native_handle() noexcept
    {
        return &mutex_;
    }

  private:
    co_mutex mutex_{};
};

/// A mutex that the task that holds it may lock again.
class recursive_mutex : detail::immovable
{
  public:
    constexpr recursive_mutex() noexcept = default;

    void lock() noexcept
    {
        acquire([this] {
            mutex_.lock();
            return true;
        });
    }
    bool try_lock() noexcept
    {
        return acquire([this] { return mutex_.try_lock(); });
    }
    bool try_lock_until(deadline until) noexcept
    {
        return acquire([&] { return mutex_.try_lock_until(until); });
    }
    bool try_lock_for(deadline span) noexcept
    {
        return try_lock_until(span);
    }

    void unlock() noexcept
    {
        if (--depth_)
            return;
        owner_.store(nullptr, std::memory_order_relaxed);
        mutex_.unlock();
    }

  private:
    template <class F> bool acquire(F take) noexcept
    {
        const void *caller = co_self();
        if (!caller)
            caller = &errno; // each thread's is its own
        // Relaxed: only the caller itself can have stored this value.
        if (owner_.load(std::memory_order_relaxed) != caller) {
            if (!take())
                return false;
            owner_.store(caller, std::memory_order_relaxed);
        }
        depth_++;
        return true;
    }

    mutex mutex_;
    std::atomic<const void *> owner_{nullptr};
    size_t depth_ = 0;
};

/// For many readers or one writer. A waiting writer holds off new readers, so a reader must not
/// lock a second time.
class shared_mutex : detail::immovable
{
  public:
    using native_handle_type = co_rwlock *;

    constexpr shared_mutex() noexcept = default;

    void lock() noexcept
    {
        co_rwlock_wrlock(&lock_);
    }
    bool try_lock() noexcept
    {
        return !co_rwlock_trywrlock(&lock_);
    }
    bool try_lock_until(deadline until) noexcept
    {
        return try_lock() || !co_rwlock_timedwrlock(&lock_, until.native_handle());
    }
    bool try_lock_for(deadline span) noexcept
    {
        return try_lock_until(span);
    }
    void unlock() noexcept
    {
        co_rwlock_wrunlock(&lock_);
    }

    void lock_shared() noexcept
    {
        co_rwlock_rdlock(&lock_);
    }
    bool try_lock_shared() noexcept
    {
        return !co_rwlock_tryrdlock(&lock_);
    }
    bool try_lock_shared_until(deadline until) noexcept
    {
        return try_lock_shared() || !co_rwlock_timedrdlock(&lock_, until.native_handle());
    }
    bool try_lock_shared_for(deadline span) noexcept
    {
        return try_lock_shared_until(span);
    }
    void unlock_shared() noexcept
    {
        co_rwlock_rdunlock(&lock_);
    }

    co_rwlock *native_handle() noexcept
    {
        return &lock_;
    }

  private:
    co_rwlock lock_{};
};

using timed_mutex = mutex;
using recursive_timed_mutex = recursive_mutex;
using shared_timed_mutex = shared_mutex;

namespace detail
{

/// The waits of a condition variable. `Derived` has `int park(Lock &, co_deadline)`, which is as
/// co_cond_wait.
template <class Derived> class condition_waits : immovable
{
  public:
    template <class Lock> void wait(Lock &lock)
    {
        park_shielded(lock, forever);
    }

    template <class Lock, class Predicate> void wait(Lock &lock, Predicate ready)
    {
        while (!ready())
            wait(lock);
    }

    template <class Lock, class Clock, class Duration>
    std::cv_status wait_until(Lock &lock, const std::chrono::time_point<Clock, Duration> &until)
    {
        // The given clock has the last word, as it may have been set back.
        bool late = park_shielded(lock, until) && !time_left(until);
        return late ? std::cv_status::timeout : std::cv_status::no_timeout;
    }

    template <class Lock, class Clock, class Duration, class Predicate>
    bool wait_until(Lock &lock, const std::chrono::time_point<Clock, Duration> &until,
                    Predicate ready)
    {
        while (!ready())
            if (wait_until(lock, until) == std::cv_status::timeout)
                return ready();
        return true;
    }

    template <class Lock, class Rep, class Period>
    std::cv_status wait_for(Lock &lock, const std::chrono::duration<Rep, Period> &span)
    {
        return wait_until(lock, deadline(span).time_point());
    }

    template <class Lock, class Rep, class Period, class Predicate>
    bool wait_for(Lock &lock, const std::chrono::duration<Rep, Period> &span, Predicate ready)
    {
        return wait_until(lock, deadline(span).time_point(), std::move(ready));
    }

    /// Waits until ready() holds. Unlike the standard's waits, cancellation and limits end this.
    template <class Lock, class Predicate>
    [[nodiscard]] status await(Lock &lock, Predicate ready, deadline until = forever)
    {
        while (!ready())
            if (int error = static_cast<Derived *>(this)->park(lock, until.native_handle()))
                return status_of(ready() ? 0 : error);
        return {};
    }

  private:
    /// Returns whether the wait ended without a notification.
    template <class Lock> bool park_shielded(Lock &lock, deadline until)
    {
        shield patience;
        int error = static_cast<Derived *>(this)->park(lock, until.native_handle());
        // A forced cancellation makes every wake-up a spurious one. The notifier needs its turn.
        if (error && error != -ETIMEDOUT) {
            lock.unlock();
            co_gosched();
            lock.lock();
        }
        return error != 0;
    }
};

} // namespace detail

/// As std::condition_variable, with a std::unique_lock<cogo::mutex>.
class condition_variable : public detail::condition_waits<condition_variable>
{
  public:
    using native_handle_type = co_cond *;

    void notify_one() noexcept
    {
        co_cond_signal(&cond_);
    }
    void notify_all() noexcept
    {
        co_cond_broadcast(&cond_);
    }
    co_cond *native_handle() noexcept
    {
        return &cond_;
    }

  private:
    friend condition_waits;

    template <class Lock>
    int park([[maybe_unused]] Lock &lock, [[maybe_unused]] co_deadline until) noexcept
    {
        constexpr bool fits = std::is_same_v<Lock, std::unique_lock<mutex>>;
        static_assert(fits, "cogo: condition_variable takes a std::unique_lock<cogo::mutex>; use "
                            "condition_variable_any for other locks");
        if constexpr (fits)
            return co_cond_wait(&cond_, lock.mutex()->native_handle(), until);
        else
            return 0;
    }

    co_cond cond_{};
};

/// As std::condition_variable_any, with any lock.
class condition_variable_any : public detail::condition_waits<condition_variable_any>
{
  public:
    void notify_one() noexcept
    {
        std::lock_guard<mutex> guard(state_->inner);
        co_cond_signal(&state_->cond);
    }

    void notify_all() noexcept
    {
        std::lock_guard<mutex> guard(state_->inner);
        co_cond_broadcast(&state_->cond);
    }

  private:
    friend condition_waits;

    struct state {
        mutex inner;
        co_cond cond{};
    };

    template <class Lock> int park(Lock &lock, co_deadline until)
    {
        // The variable may be destroyed as soon as its waiters have been notified.
        std::shared_ptr<state> kept = state_;
        std::unique_lock<mutex> inner(kept->inner);
        lock.unlock();
        int error = co_cond_wait(&kept->cond, kept->inner.native_handle(), until);
        inner.unlock();
        lock.lock();
        return error;
    }

    std::shared_ptr<state> state_ = std::make_shared<state>();
};

} // namespace cogo

#endif
