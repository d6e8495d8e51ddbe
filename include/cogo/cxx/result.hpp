// What a call that can end early returns: a value, or the reason why there is none.
#ifndef COGO_CXX_RESULT_HPP
#define COGO_CXX_RESULT_HPP

#include <cogo/cxx/failure.hpp>

#include <functional>
#include <optional>
#include <type_traits>

namespace cogo
{
namespace detail
{

/// An optional value that may also be a reference, or void.
template <class T, class = void> class slot
{
  public:
    template <class... A> void emplace(A &&...args)
    {
        value_.emplace(std::forward<A>(args)...);
    }
    bool is_filled() const noexcept
    {
        return value_.has_value();
    }
    T &get() noexcept
    {
        return *value_;
    }
    const T &get() const noexcept
    {
        return *value_;
    }
    std::remove_cv_t<T> &&take() noexcept
    {
        return std::move(*value_);
    }

  private:
    std::optional<std::remove_cv_t<T>> value_;
};

template <class T> class slot<T, std::enable_if_t<std::is_reference_v<T>>>
{
  public:
    void emplace(T referent) noexcept
    {
        address_ = std::addressof(referent);
    }
    bool is_filled() const noexcept
    {
        return address_ != nullptr;
    }
    T &get() const noexcept
    {
        return *address_;
    }
    T take() noexcept
    {
        return static_cast<T>(*address_);
    }

  private:
    std::remove_reference_t<T> *address_ = nullptr;
};

template <> class slot<void>
{
  public:
    void emplace() noexcept
    {
    }
    bool is_filled() const noexcept
    {
        return true;
    }
    void take() noexcept
    {
    }
};

/// A slot that does not know whether it is filled, for a number or a pointer. It keeps such a
/// result to two words, which a call returns in registers.
template <class T> class plain_slot
{
  public:
    template <class... A> void emplace(A &&...args)
    {
        ::new (&value_) T(std::forward<A>(args)...);
    }
    T &get() noexcept
    {
        return value_;
    }
    const T &get() const noexcept
    {
        return value_;
    }
    T &&take() noexcept
    {
        return std::move(value_);
    }

  private:
    T value_{};
};

/// The part of a result that says what went wrong.
class verdict
{
  public:
    bool has_value() const noexcept
    {
        return !number_;
    }
    explicit operator bool() const noexcept
    {
        return !number_;
    }
    /// An errno value in std::generic_category, or no error.
    std::error_code error() const noexcept
    {
        return number_ ? std::error_code(number_, std::generic_category()) : std::error_code();
    }
    /// The caller or its scope was cancelled, or the runtime is stopping.
    bool cancelled() const noexcept
    {
        return number_ == ECANCELED || number_ == ESHUTDOWN;
    }
    /// The call's deadline or the caller's limit has passed.
    bool timed_out() const noexcept
    {
        return number_ == ETIMEDOUT;
    }
    /// The channel is closed, the stream is at its end, or the promise was dropped.
    bool closed() const noexcept
    {
        return number_ == EPIPE;
    }

  protected:
    verdict() noexcept = default;
    explicit verdict(failure why) noexcept : number_(why.number())
    {
    }

    void require() const
    {
        if (number_)
            throw_bad_result(number_);
    }

  private:
    int number_ = 0;
};

} // namespace detail

/// A value or an error, much as std::expected. Unlike there, * and -> check too, as value() does.
template <class T> class [[nodiscard]] result : public detail::verdict
{
  public:
    using value_type = T;

    result(failure why) noexcept : verdict(why)
    {
    }

    template <class... A> explicit result(std::in_place_t, A &&...args)
    {
        slot_.emplace(std::forward<A>(args)...);
    }

    template <
        class U = T,
        std::enable_if_t<std::conjunction_v<std::negation<std::is_same<std::decay_t<U>, result>>,
                                            std::negation<std::is_same<std::decay_t<U>, failure>>,
                                            std::is_convertible<U, T>>,
                         int> = 0>
    result(U &&value) // NOLINT(bugprone-forwarding-reference-overload): it is constrained
    {
        slot_.emplace(std::forward<U>(value));
    }

    /// The value. Throws bad_result if there is none.
    T &value() &
    {
        require();
        return slot_.get();
    }
    const T &value() const &
    {
        require();
        return slot_.get();
    }
    /// By value, so that `for (auto &x : call().value())` holds no dangling reference.
    T value() &&
    {
        require();
        return slot_.take();
    }

    T &operator*() &
    {
        return value();
    }
    const T &operator*() const &
    {
        return value();
    }
    T operator*() &&
    {
        return std::move(*this).value();
    }
    auto *operator->()
    {
        return std::addressof(value());
    }
    auto *operator->() const
    {
        return std::addressof(value());
    }

    template <class U> std::decay_t<T> value_or(U &&other) const &
    {
        return has_value() ? slot_.get() : static_cast<std::decay_t<T>>(std::forward<U>(other));
    }

    template <class U> std::decay_t<T> value_or(U &&other) &&
    {
        return has_value() ? slot_.take() : static_cast<std::decay_t<T>>(std::forward<U>(other));
    }

  private:
    std::conditional_t<std::is_scalar_v<T> && !std::is_const_v<T>, detail::plain_slot<T>,
                       detail::slot<T>>
        slot_;
};

template <> class result<void> : public detail::verdict
{
  public:
    using value_type = void;

    result() noexcept = default;
    explicit result(std::in_place_t) noexcept
    {
    }
    result(failure why) noexcept : verdict(why)
    {
    }

    /// Throws bad_result if the call failed.
    void value() const
    {
        require();
    }
};

/// The result of a call that has no value.
using status = result<void>;

namespace detail
{

template <class T> inline constexpr bool is_result = false;
template <class T> inline constexpr bool is_result<result<T>> = true;

/// From what a C call returned, where anything negative is an error.
inline status status_of(long returned) noexcept
{
    return returned < 0 ? status(failed(returned)) : status();
}

template <class T> result<T> number_of(long returned) noexcept
{
    return returned < 0 ? result<T>(failed(returned)) : result<T>(static_cast<T>(returned));
}

/// Calls `fn`, and gives the negative error in the result that it returns. Any other value is 0.
template <class F> int error_from(F &&fn)
{
    if constexpr (is_result<std::decay_t<decltype(fn())>>) {
        return -fn().error().value();
    } else {
        static_cast<void>(fn());
        return 0;
    }
}

/// Calls `fn`, and returns what it throws, if anything.
template <class F> std::exception_ptr attempt(F &&fn)
{
#if defined(__cpp_exceptions)
    try {
        std::forward<F>(fn)();
    } catch (...) {
        std::exception_ptr caught = std::current_exception();
        if (!caught)
            throw; // pthread_exit is unwinding the stack
        return caught;
    }
#else
    std::forward<F>(fn)();
#endif
    return nullptr;
}

/// What a function returned or threw. Its base makes it a single word for void.
template <class T> class outcome : public slot<T>
{
  public:
    template <class F> void capture(F &&fn)
    {
        exception = attempt([&] {
            if constexpr (std::is_void_v<T>)
                std::forward<F>(fn)();
            else
                this->emplace(std::forward<F>(fn)());
        });
    }

    /// Moves the value out, or rethrows.
    T deliver()
    {
        if (exception)
            std::rethrow_exception(std::exchange(exception, nullptr));
        if (!this->is_filled())
            raise("the task ended without a result", -ECANCELED);
        return this->take();
    }

    result<T> deliver_result()
    {
        if constexpr (std::is_void_v<T>) {
            deliver();
            return {};
        } else {
            return result<T>(std::in_place, deliver());
        }
    }

    std::exception_ptr exception;
};

} // namespace detail
} // namespace cogo

#endif
