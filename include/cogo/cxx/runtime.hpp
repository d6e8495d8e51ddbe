// Starting and stopping the runtime, and simulations.
#ifndef COGO_CXX_RUNTIME_HPP
#define COGO_CXX_RUNTIME_HPP

#include <cogo/cxx/time.hpp>
#include <cogo/runtime.h>
#include <cogo/simulation.h>

namespace cogo
{

/// Optional, as the first spawn starts the runtime with its defaults.
[[nodiscard]] inline status start(const co_config &config = {}) noexcept
{
    return detail::status_of(co_start(&config));
}

/// Waits until no task is left, and cancels none.
inline status drain(deadline until = forever) noexcept
{
    return detail::status_of(co_drain(until.native_handle()));
}

/// Cancels all tasks, waits for them and frees the runtime, which may then start again.
inline status stop(deadline until = forever) noexcept
{
    return detail::status_of(co_stop(until.native_handle()));
}

/// As stop, but no shield masks the cancellation.
inline status force_stop(deadline until = forever) noexcept
{
    return detail::status_of(co_force_stop(until.native_handle()));
}

/// 0 unless the runtime is running.
inline int worker_count() noexcept
{
    return co_worker_count();
}

/// As co_worker_count_set.
[[nodiscard]] inline status set_worker_count(int count) noexcept
{
    return detail::status_of(co_worker_count_set(count));
}

/// Simulates fn() with one seed after another, as co_explore does, until a run throws, returns
/// false or deadlocks. Gives that run's seed, or nothing if none failed. The runtime must not be
/// running.
template <class F> std::optional<uint64_t> explore(F fn, const co_simulation &how = {})
{
    co_fn entry = [](void *arg) -> void * {
        F &run = *static_cast<F *>(arg);
        bool passed = true;
        bool threw = detail::attempt([&] {
                         if constexpr (std::is_void_v<decltype(run())>)
                             run();
                         else
                             passed = static_cast<bool>(run());
                     }) != nullptr;
        return passed && !threw ? nullptr : arg;
    };
    uint64_t seed = 0;
    int found = co_explore(&how, entry, std::addressof(fn), &seed);
    if (found < 0)
        detail::raise("cogo::explore", found);
    return found ? std::optional<uint64_t>(seed) : std::nullopt;
}

} // namespace cogo

#endif
