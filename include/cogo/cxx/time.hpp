// The clock, deadlines in std::chrono's terms, and timers.
#ifndef COGO_CXX_TIME_HPP
#define COGO_CXX_TIME_HPP

#include <cogo/cxx/result.hpp>
#include <cogo/timer.h>

#include <algorithm>
#include <chrono>

namespace cogo
{

/// The runtime's steady clock. In a simulation it gives the virtual time.
struct clock {
    using duration = std::chrono::nanoseconds;
    using rep = duration::rep;
    using period = duration::period;
    using time_point = std::chrono::time_point<clock>;
    static constexpr bool is_steady = true;

    static time_point now() noexcept
    {
        return time_point(duration(co_now()));
    }
};

namespace detail
{

/// Rounds up and saturates, so that `hours::max()` means for ever. Not a number counts as 0.
template <class Rep, class Period>
constexpr int64_t nanoseconds(std::chrono::duration<Rep, Period> span) noexcept
{
    using scale = std::ratio_divide<Period, std::nano>;
    if constexpr (std::is_integral_v<Rep> && scale::den == 1) {
        int64_t product = 0;
        if (!__builtin_mul_overflow(span.count(), scale::num, &product))
            return product;
        return span.count() > 0 ? INT64_MAX : INT64_MIN;
    } else {
        long double wide = std::chrono::duration<long double, std::nano>(span).count();
        if (wide >= static_cast<long double>(INT64_MAX))
            return INT64_MAX;
        if (!(wide > static_cast<long double>(INT64_MIN)))
            return wide < 0 ? INT64_MIN : 0;
        auto whole = static_cast<int64_t>(wide);
        return whole + (static_cast<long double>(whole) < wide);
    }
}

/// The nanoseconds that are left until a moment of any clock, or 0.
template <class Clock, class Duration>
int64_t time_left(std::chrono::time_point<Clock, Duration> moment)
{
    int64_t then = nanoseconds(moment.time_since_epoch()), left = 0;
    int64_t now = nanoseconds(Clock::now().time_since_epoch());
    if (then <= now)
        return 0;
    return then == INT64_MAX || __builtin_sub_overflow(then, now, &left) ? INT64_MAX : left;
}

} // namespace detail

/// When a wait gives up. It converts from any duration, counted from now, and from a time point of
/// any clock. A call whose deadline has passed tries once.
class deadline
{
  public:
    constexpr deadline(co_deadline moment) noexcept : moment_(moment)
    {
    }

    template <class Rep, class Period>
    deadline(std::chrono::duration<Rep, Period> span) noexcept
        : moment_(co_after(std::max<int64_t>(detail::nanoseconds(span), 0)))
    {
    }

    template <class Duration>
    constexpr deadline(std::chrono::time_point<clock, Duration> moment) noexcept
        : moment_{std::max<int64_t>(detail::nanoseconds(moment.time_since_epoch()), 0)}
    {
    }

    /// The other clock is read once, so a later change to it does not move the deadline.
    template <class Clock, class Duration>
    deadline(std::chrono::time_point<Clock, Duration> moment)
        : moment_(co_after(detail::time_left(moment)))
    {
    }

    constexpr clock::time_point time_point() const noexcept
    {
        return clock::time_point(clock::duration(moment_.ns));
    }

    constexpr co_deadline native_handle() const noexcept
    {
        return moment_;
    }

  private:
    co_deadline moment_;
};

inline constexpr deadline forever{CO_FOREVER};
inline constexpr deadline nowait{CO_NOWAIT};

/// Ticks once or periodically. Each tick goes to one waiter.
class timer
{
  public:
    /// Ticks once, at `when`. By default it is stopped.
    explicit timer(deadline when = forever)
        : timer_(detail::created(co_timer_new(when.native_handle()), "timer"))
    {
    }

    /// Makes a timer that ticks every `period` from now. A slow reader gets one tick for all that
    /// it has missed.
    template <class Rep, class Period> static timer every(std::chrono::duration<Rep, Period> period)
    {
        timer made;
        made.repeat(period);
        return made;
    }

    /// Takes a tick, and gives the moment for which it was set.
    result<clock::time_point> wait(deadline until = forever) const
    {
        int64_t tick;
        if (int error = co_timer_wait(timer_.get(), &tick, until.native_handle()))
            return detail::failed(error);
        return clock::time_point(clock::duration(tick));
    }

    /// These three drop a tick that has not been taken. Each says whether one was due or to come.
    bool reset(deadline when) noexcept
    {
        return co_timer_reset(timer_.get(), when.native_handle()) > 0;
    }

    template <class Rep, class Period> bool repeat(std::chrono::duration<Rep, Period> period)
    {
        int pending = co_ticker_reset(timer_.get(), detail::nanoseconds(period));
        if (pending < 0)
            detail::raise("a timer's period must be above 0", pending);
        return pending > 0;
    }

    bool stop() noexcept
    {
        return co_timer_stop(timer_.get()) > 0;
    }

    co_timer *native_handle() const noexcept
    {
        return timer_.get();
    }

  private:
    detail::handle<co_timer, co_timer_free> timer_;
};

} // namespace cogo

#endif
