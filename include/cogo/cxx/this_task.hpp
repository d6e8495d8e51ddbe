// What a task asks about itself, and the guards that change how it waits. They work on a plain
// thread too.
#ifndef COGO_CXX_THIS_TASK_HPP
#define COGO_CXX_THIS_TASK_HPP

#include <cogo/cxx/time.hpp>
#include <cogo/hooks.h>
#include <cogo/profile.h>
#include <cogo/task.h>

#include <string_view>

namespace cogo
{

/// A task's class, as co_priority describes.
enum class priority {
    background = CO_PRIORITY_BACKGROUND,
    normal = CO_PRIORITY_NORMAL,
    urgent = CO_PRIORITY_URGENT
};

namespace this_task
{

inline cogo::priority priority() noexcept
{
    return static_cast<cogo::priority>(co_priority_get());
}

/// The tasks that the caller spawns from now on inherit it.
inline status set_priority(cogo::priority level) noexcept
{
    return detail::status_of(co_priority_set(static_cast<co_priority>(level)));
}

/// 0 on a plain thread.
inline uint64_t id() noexcept
{
    return co_task_id(co_self());
}

inline std::string_view name() noexcept
{
    return co_task_name(co_self());
}

/// Whether the caller has been cancelled, and no shield masks that.
inline bool cancelled() noexcept
{
    return co_cancelled();
}

/// The limit that bounds the caller's waits; clock::time_point::max() if there is none.
inline clock::time_point limit() noexcept
{
    return deadline(co_limit_get()).time_point();
}

/// As co_task_cpu_time, which counts only while co_cpu_time_enable has turned it on.
inline std::chrono::nanoseconds cpu_time() noexcept
{
    return std::chrono::nanoseconds(co_task_cpu_time(co_self()));
}

inline void yield() noexcept
{
    co_gosched();
}

/// For long loops: yields if the time slice is spent, and fails once the caller is cancelled or
/// its limit has passed.
inline status checkpoint() noexcept
{
    return detail::status_of(co_limit_checkpoint());
}

inline status sleep_until(deadline moment) noexcept
{
    return detail::status_of(co_sleep_until(moment.native_handle()));
}

template <class Rep, class Period>
status sleep_for(std::chrono::duration<Rep, Period> span) noexcept
{
    return detail::status_of(co_sleep(detail::nanoseconds(span)));
}

template <class T, std::enable_if_t<std::is_arithmetic_v<T>, int> = 0> status sleep_for(T) noexcept
{
    static_assert(!sizeof(T),
                  "cogo: give a time with its unit, such as std::chrono::milliseconds(100)");
    return {};
}

} // namespace this_task

using this_task::sleep_for;
using this_task::sleep_until;

namespace detail
{

struct immovable {
    constexpr immovable() noexcept = default;
    immovable(const immovable &) = delete;
    immovable &operator=(const immovable &) = delete;
};

} // namespace detail

/// While it lives, it bounds all of the caller's waits, hooked calls included. A limit only
/// tightens.
class limit : detail::immovable
{
  public:
    [[nodiscard]] explicit limit(deadline until) noexcept
        : outer_(co_limit_begin(until.native_handle()))
    {
    }
    ~limit()
    {
        co_limit_end(outer_);
    }

  private:
    co_deadline outer_;
};

/// While it lives, it masks cancellation and the limits begun before it, so that clean-up can wait.
class shield : detail::immovable
{
  public:
    [[nodiscard]] shield() noexcept
    {
        co_shield_begin();
    }
    ~shield()
    {
        co_shield_end();
    }
};

/// While it lives, the calling task stays on its thread.
class pin : detail::immovable
{
  public:
    [[nodiscard]] pin() noexcept
    {
        co_pin_begin();
    }
    ~pin()
    {
        co_pin_end();
    }
};

/// While it lives, the calling task's libc calls are plain ones, which block its worker.
class unhooked : detail::immovable
{
  public:
    [[nodiscard]] unhooked() noexcept : before_(co_hooks_enable(false))
    {
    }
    ~unhooked()
    {
        co_hooks_enable(before_);
    }

  private:
    bool before_;
};

/// While it lives, the caller's hooked calls are interrupted as co_interrupt_mode describes.
class interruption : detail::immovable
{
  public:
    enum mode {
        by_default = CO_INTERRUPT_DEFAULT,
        fails = CO_INTERRUPT_FAIL,
        breaks = CO_INTERRUPT_BREAK,
        deferred = CO_INTERRUPT_DEFER
    };

    [[nodiscard]] explicit interruption(mode how) noexcept
        : outer_(co_interrupt_begin(static_cast<co_interrupt_mode>(how)))
    {
    }
    ~interruption()
    {
        co_interrupt_end(outer_);
    }

  private:
    co_interrupt_mode outer_;
};

} // namespace cogo

#endif
