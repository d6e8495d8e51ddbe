// Starting tasks, and handles that give their results.
#ifndef COGO_CXX_TASK_HPP
#define COGO_CXX_TASK_HPP

#include <cogo/blocking.h>
#include <cogo/cxx/launch.hpp>
#include <cogo/cxx/this_task.hpp>
#include <cogo/stackless.h>

namespace cogo
{

template <class T = void> class task;

namespace detail
{

struct detached_sink {
    using entry_result = void *;

    static int spawn(co_fn entry, void *arg, const co_attr *attr) noexcept
    {
        return attr ? co_spawn(nullptr, attr, entry, arg) : co_go(entry, arg);
    }

    template <class F> static void *complete(F &&produce)
    {
        absorb_cancellation(std::forward<F>(produce));
        return nullptr;
    }
};

/// What a task and its handle share.
template <class T> struct joint_state {
    /// The task calls this as it ends, and a handle as it detaches. The second call frees the
    /// state. An exception that nobody is left to see then ends the program, as with std::thread.
    void release() noexcept // NOLINT(bugprone-exception-escape)
    {
        // Acq_rel: pairs with the other call.
        if (!half_released.exchange(true, std::memory_order_acq_rel))
            return;
        block<joint_state> last(this);
        if (ending.exception && !left_by_cancellation)
            std::rethrow_exception(ending.exception);
    }

    co_task *handle = nullptr;
    outcome<T> ending;
    bool left_by_cancellation = false;
    std::atomic<bool> half_released{false};
};

template <class T> struct joinable_sink {
    using entry_result = void *;

    int spawn(co_fn entry, void *arg, const co_attr *attr) const noexcept
    {
        return co_spawn(&state->handle, attr, entry, arg);
    }

    template <class F> void *complete(F &&produce) const
    {
        finally done([this] { state->release(); });
        state->ending.capture(std::forward<F>(produce));
        if (std::exception_ptr thrown = state->ending.exception)
            state->left_by_cancellation = !attempt(
                [&thrown] { absorb_cancellation([&thrown] { std::rethrow_exception(thrown); }); });
        return nullptr;
    }

    joint_state<T> *state;
};

/// Cancels a task, waits until it has ended, and releases the handle.
inline void cancel_and_join(co_task *handle) noexcept
{
    co_cancel(handle);
    shield patience;
    if (!co_join(handle, nullptr, CO_FOREVER))
        return;
    co_force_cancel(handle); // as the caller has been
    co_suspend_until_ended(handle, nullptr, nullptr);
    co_detach(handle);
}

struct task_access;

} // namespace detail

/// The handle to a task whose function returns T. Like a std::jthread, a handle that is destroyed
/// or assigned to cancels its task and waits for it. The task's exception, if any, is then dropped.
template <class T> class [[nodiscard]] task
{
  public:
    using value_type = T;

    task() noexcept = default;
    task(task &&) noexcept = default;

    task &operator=(task &&other) noexcept
    {
        task old(std::move(other));
        swap(old);
        return *this;
    }

    ~task()
    {
        if (!state_)
            return;
        if (state_->handle == co_self())
            detach();
        else
            detail::cancel_and_join(state_->handle);
    }

    /// Waits for the task to end, and returns its result or rethrows its exception. If the caller
    /// is cancelled or reaches its limit meanwhile, that cancels the task, and the wait goes on.
    T join()
    {
        int error = co_join(native_handle(), nullptr, CO_FOREVER);
        if (error == -EINVAL || error == -EDEADLK)
            detail::raise("task::join", error);
        if (error)
            detail::cancel_and_join(state_->handle);
        auto ended = std::move(state_);
        // If the caller's own interruption ended the task, that is the thing to report.
        if (ended->left_by_cancellation)
            this_task::checkpoint().value();
        return ended->ending.deliver();
    }

    /// Waits for the task to end, and leaves it alone if the wait ends first. After a success,
    /// join has nothing to wait for.
    [[nodiscard]] status wait(deadline until = forever) const noexcept
    {
        return detail::status_of(
            co_suspend_join(native_handle(), until.native_handle(), nullptr, nullptr));
    }

    /// Lets the task go on by itself, as if cogo::go had started it.
    void detach() noexcept
    {
        if (!state_)
            return;
        co_detach(state_->handle);
        state_.release()->release();
    }

    void cancel() const noexcept
    {
        co_cancel(native_handle());
    }
    /// Cancels the task and its descendants so that no shield masks it.
    void force_cancel() const noexcept
    {
        co_force_cancel(native_handle());
    }
    bool joinable() const noexcept
    {
        return state_ != nullptr;
    }
    uint64_t id() const noexcept
    {
        return co_task_id(native_handle());
    }
    /// As this_task::cpu_time.
    std::chrono::nanoseconds cpu_time() const noexcept
    {
        return std::chrono::nanoseconds(co_task_cpu_time(native_handle()));
    }
    co_task *native_handle() const noexcept
    {
        return state_ ? state_->handle : nullptr;
    }
    void swap(task &other) noexcept
    {
        state_.swap(other.state_);
    }

  private:
    friend detail::task_access;

    detail::block<detail::joint_state<T>> state_;
};

namespace detail
{

struct task_access {
    template <class T, class F, class... A>
    static int start(task<T> &made, const options *how, F &&fn, A &&...args)
    {
        void *room = allocate_block<joint_state<T>>();
        if (!room)
            return -ENOMEM;
        auto state = construct_block<joint_state<T>>(room);
        int error = launch(joinable_sink<T>{state.get()}, how, std::forward<F>(fn),
                           std::forward<A>(args)...);
        if (!error)
            made.state_ = std::move(state);
        return error;
    }
};

inline status check_go(int error)
{
    if (__builtin_expect(error, 0) && error != -ESHUTDOWN)
        raise("cogo::go", error);
    return status_of(error);
}

} // namespace detail

/// Runs fn(args...) in a new detached task. The function and the arguments are copied or moved, as
/// by std::thread, and an exception that escapes ends the program. `fn` may also be a coroutine,
/// or return one. Never switches.
///
/// While the runtime stops, nothing is started and the status says "cancelled". Any other failure
/// throws.
template <class F, class... A, detail::unless_options<F> = 0>
status go([[maybe_unused]] F &&fn, [[maybe_unused]] A &&...args)
{
    detail::explain_wrong_launch<F, A...>();
    if constexpr (detail::is_launchable<F, A...>)
        return detail::check_go(detail::launch(detail::detached_sink(), nullptr,
                                               std::forward<F>(fn), std::forward<A>(args)...));
    else
        return {};
}

/// As go, but returns every failure.
template <class F, class... A>
[[nodiscard]] status try_go([[maybe_unused]] const options &how, [[maybe_unused]] F &&fn,
                            [[maybe_unused]] A &&...args)
{
    detail::explain_wrong_launch<F, A...>();
    if constexpr (detail::is_launchable<F, A...>)
        return detail::status_of(detail::launch(detail::detached_sink(), &how, std::forward<F>(fn),
                                                std::forward<A>(args)...));
    else
        return {};
}

template <class F, class... A> status go(const options &how, F &&fn, A &&...args)
{
    return detail::check_go(
        -try_go(how, std::forward<F>(fn), std::forward<A>(args)...).error().value());
}

/// As go, but returns a handle. It throws whenever no task is started.
template <class F, class... A, detail::unless_options<F> = 0>
task<detail::launch_result<F, A...>> spawn([[maybe_unused]] F &&fn, [[maybe_unused]] A &&...args)
{
    detail::explain_wrong_launch<F, A...>();
    task<detail::launch_result<F, A...>> made;
    if constexpr (detail::is_launchable<F, A...>)
        if (int error = detail::task_access::start(made, nullptr, std::forward<F>(fn),
                                                   std::forward<A>(args)...))
            detail::raise("cogo::spawn", error);
    return made;
}

/// As spawn, but returns every failure.
template <class F, class... A>
result<task<detail::launch_result<F, A...>>> try_spawn([[maybe_unused]] const options &how,
                                                       [[maybe_unused]] F &&fn,
                                                       [[maybe_unused]] A &&...args)
{
    detail::explain_wrong_launch<F, A...>();
    task<detail::launch_result<F, A...>> made;
    if constexpr (detail::is_launchable<F, A...>)
        if (int error = detail::task_access::start(made, &how, std::forward<F>(fn),
                                                   std::forward<A>(args)...))
            return detail::failed(error);
    return made;
}

template <class F, class... A>
task<detail::launch_result<F, A...>> spawn(const options &how, F &&fn, A &&...args)
{
    auto made = try_spawn(how, std::forward<F>(fn), std::forward<A>(args)...);
    if (!made)
        detail::raise("cogo::spawn", -made.error().value());
    return *std::move(made);
}

/// Runs fn() on a thread of the blocking pool, and returns its result or rethrows its exception.
/// It fails only if `fn` has not run; once it runs, it is waited for.
template <class F> auto blocking(F &&fn)
{
    using body = detail::closure_for<F>;
    using value = detail::detached_from_closure<std::invoke_result_t<body &>>;
    struct call {
        body *run;
        detail::outcome<value> ending;
    };
    auto lent = detail::lend_block<body>(false, std::in_place, std::forward<F>(fn));
    auto made = detail::make_block<call>();
    made->run = detail::created(lent.get(), "cogo::blocking");
    co_fn entry = [](void *arg) -> void * {
        auto *each = static_cast<call *>(arg);
        each->ending.capture(*each->run);
        return nullptr;
    };
    int error = co_blocking_call(entry, made.get(), nullptr);
    return error ? result<value>(detail::failed(error)) : made->ending.deliver_result();
}

} // namespace cogo

#endif
