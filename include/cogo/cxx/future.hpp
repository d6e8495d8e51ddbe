// Promises and futures, whose waits cancellation and limits end.
#ifndef COGO_CXX_FUTURE_HPP
#define COGO_CXX_FUTURE_HPP

#include <cogo/chan.h>
#include <cogo/cxx/time.hpp>

namespace cogo
{

template <class T = void> class promise;

namespace detail
{

template <class T> struct future_state {
    /// Never carries an item. Closing it says that the rest has been set.
    handle<co_chan, co_chan_release> settled{created(co_chan_new(0, 0), "cogo::promise")};
    bool kept = false;
    outcome<T> ending;
};

} // namespace detail

/// The receiving end of a promise.
template <class T = void> class future
{
  public:
    using value_type = T;

    future() noexcept = default;
    future(future &&) noexcept = default;
    future &operator=(future &&) noexcept = default;

    /// Waits until the promise has been kept or dropped.
    [[nodiscard]] status wait(deadline until = forever) const noexcept
    {
        int error =
            is_ready() ? -EPIPE : co_chan_recv(native_handle(), nullptr, until.native_handle());
        return detail::status_of(error == -EPIPE ? 0 : error);
    }

    /// Waits, and returns the value or rethrows the exception. The result is closed() if the
    /// promise was dropped. After a wait that ended early the future is still valid.
    [[nodiscard]] result<T> get(deadline until = forever)
    {
        if (status waited = wait(until); !waited)
            return failure(waited.error());
        auto settled = std::move(state_);
        return settled->kept ? settled->ending.deliver_result() : result<T>(detail::failed(-EPIPE));
    }

    bool is_ready() const noexcept
    {
        return co_chan_tryrecv(native_handle(), nullptr) == -EPIPE;
    }
    bool valid() const noexcept
    {
        return state_ != nullptr;
    }

    /// A channel that is closed once the future is ready.
    co_chan *native_handle() const noexcept
    {
        return state_ ? state_->settled.get() : nullptr;
    }

  private:
    friend promise<T>;

    std::shared_ptr<detail::future_state<T>> state_;
};

/// Gives one value or exception to a future. Any task or thread may keep it, and never waits.
template <class T> class promise
{
  public:
    promise() : state_(std::make_shared<detail::future_state<T>>())
    {
        future_.state_ = state_;
    }
    promise(promise &&) noexcept = default;

    promise &operator=(promise &&other) noexcept
    {
        promise old(std::move(other));
        state_.swap(old.state_);
        std::swap(future_, old.future_);
        return *this;
    }

    ~promise()
    {
        if (state_)
            co_chan_close(state_->settled.get());
    }

    /// There is only one.
    future<T> get_future()
    {
        if (!future_.valid())
            detail::raise("promise::get_future: it has been taken", -EINVAL);
        return std::move(future_);
    }

    /// The arguments construct the T.
    template <class... A> void set_value(A &&...args)
    {
        unkept().emplace(std::forward<A>(args)...);
        keep();
    }

    void set_exception(const std::exception_ptr &exception)
    {
        unkept().exception = exception;
        keep();
    }

  private:
    detail::outcome<T> &unkept()
    {
        if (!state_)
            detail::raise("a promise was kept twice, or after a move", -EINVAL);
        return state_->ending;
    }

    /// The future's owner may destroy the promise as soon as the channel is closed.
    void keep() noexcept
    {
        auto state = std::move(state_);
        state->kept = true;
        co_chan_close(state->settled.get());
    }

    std::shared_ptr<detail::future_state<T>> state_;
    future<T> future_;
};

} // namespace cogo

#endif
