// Scopes, whose tasks end before the block that started them does, and races.
#ifndef COGO_CXX_SCOPE_HPP
#define COGO_CXX_SCOPE_HPP

#include <cogo/cxx/launch.hpp>
#include <cogo/cxx/this_task.hpp>
#include <cogo/scope.h>

namespace cogo
{
namespace detail
{

/// The scope's error when a child has thrown. Only the exception is ever shown.
inline constexpr int child_threw = -ECHILD;

struct scope_state {
    int spawn(int (*entry)(void *), void *arg, const co_attr *attr) const noexcept
    {
        return co_scope_spawn(native, attr, entry, arg, CO_FOREVER);
    }

    /// Runs a child's `body`, which returns a negative error or 0, and returns the child's error.
    template <class F> int supervise(F &&body)
    {
        int error = -ECANCELED;
        std::exception_ptr thrown = attempt([&] { absorb_cancellation([&] { error = body(); }); });
        if (!thrown)
            return error;
        failures.offer(std::move(thrown));
        return child_threw;
    }

    void fail(int error) noexcept
    {
        if (error && error != -ECANCELED)
            failures.offer(-error);
        co_scope_fail(native, error);
    }

    co_scope *native = nullptr;
    first_failure failures;
};

struct child_sink {
    using entry_result = int;

    int spawn(int (*entry)(void *), void *arg, const co_attr *attr) const noexcept
    {
        return state->spawn(entry, arg, attr);
    }

    /// It does not return the error, which a coroutine could not.
    template <class F> int complete(F &&produce) const
    {
        state->fail(state->supervise([&] { return error_from(produce); }));
        return 0;
    }

    scope_state *state;
};

} // namespace detail

/// Owns tasks, its children. It belongs to the task or thread that made it, its owner.
///
/// A child fails by throwing, or by returning a cogo::result with an error. The first failure
/// cancels the other children, and the owner too until the scope ends. Cancelling the owner cancels
/// the scope. The children have the owner's limit.
class scope : detail::immovable
{
  public:
    /// At most `max_running` children run at once; 0 sets no cap.
    explicit scope(size_t max_running = 0) : max_running_(max_running)
    {
        open();
    }

    /// Waits for the children. If an exception is leaving, it cancels them first and drops their
    /// failures. Otherwise it throws the first child's exception, or else the first error as a
    /// bad_result. It does not throw a cancellation, nor a timeout once the owner's own limit has
    /// passed, as the owner's next wait reports those.
    ~scope() noexcept(false) // NOLINT(bugprone-exception-escape)
    {
        if (!state_)
            return;
        if (std::uncaught_exceptions() > exceptions_in_flight_) {
            cancel();
            close();
            return;
        }
        status ended = join();
        if (!ended.cancelled() && !(ended.timed_out() && this_task::limit() <= clock::now()))
            ended.value();
    }

    /// Runs fn(args...) in a new child, as cogo::go does. Children may call this too. It switches
    /// only to wait under the cap. If no child is started, the status says why, and the scope has
    /// failed with that error.
    template <class F, class... A, detail::unless_options<F> = 0> status go(F &&fn, A &&...args)
    {
        return fail_with(start(nullptr, std::forward<F>(fn), std::forward<A>(args)...));
    }

    template <class F, class... A> status go(const options &how, F &&fn, A &&...args)
    {
        return fail_with(start(&how, std::forward<F>(fn), std::forward<A>(args)...));
    }

    /// As go, but the scope goes on if no child is started, as a server that is short of memory
    /// would.
    template <class F, class... A>
    [[nodiscard]] status try_go(const options &how, F &&fn, A &&...args)
    {
        return detail::status_of(start(&how, std::forward<F>(fn), std::forward<A>(args)...));
    }

    /// Waits for the children, whatever cancellation and limits say. Rethrows the first exception,
    /// or else returns the first error. The next go begins afresh.
    status join()
    {
        if (!state_)
            return {};
        auto [error, exception] = close();
        if (exception)
            std::rethrow_exception(exception);
        return detail::status_of(error);
    }

    /// Waits until no child is running, up to the deadline and whatever cancellation and limits
    /// say. The scope stays as it is.
    [[nodiscard]] status drain(deadline until) noexcept
    {
        return detail::status_of(state_ ? co_scope_drain(state_->native, until.native_handle())
                                        : 0);
    }

    /// Cancels the children, and the owner until the scope ends.
    void cancel() noexcept
    {
        co_scope_cancel(native_handle());
    }
    /// As cancel, but no shield of a child masks it.
    void force_cancel() noexcept
    {
        co_scope_force_cancel(native_handle());
    }

    co_scope *native_handle() const noexcept
    {
        return state_ ? state_->native : nullptr;
    }

  private:
    static detail::first_failure *innermost() noexcept
    {
        return static_cast<detail::first_failure *>(co_local_get(&detail::open_scopes));
    }

    void open()
    {
        auto made = detail::make_block<detail::scope_state>();
        made->failures.outer = innermost();
        if (int error = co_local_set(&detail::open_scopes, &made->failures))
            detail::raise("cogo::scope", error);
        made->native = co_scope_begin(max_running_);
        if (!made->native)
            unlist(made->failures);
        detail::created(made->native, "cogo::scope");
        state_ = std::move(made);
    }

    /// Scopes need not end in the order of a stack.
    static void unlist(detail::first_failure &listed) noexcept
    {
        detail::first_failure *each = innermost();
        if (each == &listed)
            co_local_set(&detail::open_scopes, listed.outer);
        for (; each; each = each->outer)
            if (each->outer == &listed)
                each->outer = listed.outer;
    }

    std::pair<int, std::exception_ptr> close() noexcept
    {
        int error = co_scope_end(state_->native);
        auto ended = std::move(state_);
        unlist(ended->failures);
        return {error, ended->failures.exception()};
    }

    template <class F, class... A>
    int start([[maybe_unused]] const options *how, [[maybe_unused]] F &&fn,
              [[maybe_unused]] A &&...args)
    {
        detail::explain_wrong_launch<F, A...>();
        if (!state_)
            open();
        int error = 0;
        if constexpr (detail::is_launchable<F, A...>)
            error = detail::launch(detail::child_sink{state_.get()}, how, std::forward<F>(fn),
                                   std::forward<A>(args)...);
        return error;
    }

    status fail_with(int error) noexcept
    {
        state_->fail(error);
        return detail::status_of(error);
    }

    detail::block<detail::scope_state> state_;
    size_t max_running_;
    int exceptions_in_flight_ = std::uncaught_exceptions();
};

namespace detail
{

template <class T> struct race_state : scope_state {
    template <class... V> void win(V &&...value)
    {
        // Only the end of the race reads the prize, and it waits for the children.
        if (!claimed.exchange(true, std::memory_order_relaxed)) {
            prize.emplace(std::forward<V>(value)...);
            won = true;
        }
    }

    std::atomic<bool> claimed{false};
    bool won = false;
    outcome<T> prize;
};

template <class T> struct runner_sink {
    using entry_result = int;

    int spawn(int (*entry)(void *), void *arg, const co_attr *attr) const noexcept
    {
        return state->spawn(entry, arg, attr);
    }

    template <class F> int complete(F &&produce) const
    {
        return state->supervise([&] {
            if constexpr (std::is_void_v<decltype(produce())>) {
                produce();
                state->win();
            } else if constexpr (is_result<decltype(produce())>) {
                auto made = produce();
                if (!made)
                    return -made.error().value();
                if constexpr (std::is_void_v<T>)
                    state->win();
                else
                    state->win(*std::move(made));
            } else {
                state->win(produce());
            }
            return 0;
        });
    }

    race_state<T> *state;
};

} // namespace detail

/// A scope in which the first child to give a T wins, and the others are cancelled. A child loses
/// by throwing, or by returning a cogo::result with an error. That cancels nobody.
template <class T = void> class race : detail::immovable
{
  public:
    /// With a `stagger`, go waits until that long after the last start, or until a child loses.
    explicit race(std::chrono::nanoseconds stagger = {}, size_t max_running = 0)
        : state_(detail::make_block<detail::race_state<T>>())
    {
        state_->native =
            detail::created(co_race_begin(max_running, detail::nanoseconds(stagger)), "cogo::race");
    }

    /// Cancels the children and waits for them, unless join has been called.
    ~race()
    {
        if (!state_)
            return;
        co_scope_cancel(state_->native);
        co_scope_end(state_->native);
    }

    /// Starts a child. Once another has won it starts none, and the status says "cancelled".
    template <class F, class... A, detail::unless_options<F> = 0> status go(F &&fn, A &&...args)
    {
        return go(options(), std::forward<F>(fn), std::forward<A>(args)...);
    }

    template <class F, class... A>
    status go([[maybe_unused]] const options &how, [[maybe_unused]] F &&fn,
              [[maybe_unused]] A &&...args)
    {
        detail::explain_wrong_launch<F, A...>();
        int error = -EINVAL;
        if constexpr (detail::is_launchable<F, A...>) {
            static_assert(
                !detail::async_traits<std::invoke_result_t<detail::closure_for<F, A...> &>>::value,
                "cogo: a race takes no coroutine; run it with cogo::sync_wait in a child");
            if (state_)
                error = detail::launch(detail::runner_sink<T>{state_.get()}, &how,
                                       std::forward<F>(fn), std::forward<A>(args)...);
        }
        return detail::status_of(error);
    }

    /// Waits for all children, and returns the winner's value. With no winner it rethrows the first
    /// exception, or else returns the first error. No child wins once the race has been cancelled.
    /// It ends the race.
    result<T> join()
    {
        if (!state_)
            return detail::failed(-EINVAL);
        int error = co_scope_end(state_->native);
        auto ended = std::move(state_);
        if (!error && ended->won)
            return ended->prize.deliver_result();
        if (std::exception_ptr exception = ended->failures.exception())
            std::rethrow_exception(exception);
        return detail::failed(error);
    }

  private:
    detail::block<detail::race_state<T>> state_;
};

} // namespace cogo

#endif
