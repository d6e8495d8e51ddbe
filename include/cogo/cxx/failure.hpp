// How errors are thrown, and the helpers that keep the C API's objects from leaking when they are.
#ifndef COGO_CXX_FAILURE_HPP
#define COGO_CXX_FAILURE_HPP

#include <cogo/local.h>

#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <exception>
#include <memory>
#include <new>
#include <system_error>
#include <utility>

namespace cogo
{

/// An error on its way into a result, as in `return cogo::failure(std::errc::bad_message);`.
class failure
{
  public:
    explicit failure(std::errc error) noexcept : number_(static_cast<int>(error))
    {
    }
    /// The code must hold an errno value, as that of every result does.
    explicit failure(std::error_code error) noexcept : number_(error.value())
    {
    }

    /// The errno value. A failure that was made from "no error" counts as EINVAL.
    int number() const noexcept
    {
        return number_ ? number_ : EINVAL;
    }

  private:
    int number_;
};

/// What result::value throws when there is no value.
class bad_result : public std::system_error
{
  public:
    explicit bad_result(int number) : std::system_error(number, std::generic_category())
    {
    }
};

namespace detail
{

/// From a negative error of the C API.
inline failure failed(long error) noexcept
{
    return failure(static_cast<std::errc>(-error));
}

[[noreturn]] inline void die(const char *what, int error) noexcept
{
    std::fprintf(stderr, "cogo: %s: %s\n", what, std::generic_category().message(-error).c_str());
    std::abort();
}

/// Reports a negative error from a call that has no result to put it in.
[[noreturn]] inline void raise([[maybe_unused]] const char *what, int error)
{
#if defined(__cpp_exceptions)
    if (error == -ENOMEM)
        throw std::bad_alloc();
    if (error == -ESHUTDOWN)
        throw bad_result(ESHUTDOWN);
    throw std::system_error(-error, std::generic_category(), what);
#else
    die(what, error);
#endif
}

/// For a C constructor, which gives NULL when there is no memory.
template <class T> T *created(T *object, const char *what)
{
    if (!object)
        raise(what, -ENOMEM);
    return object;
}

template <auto Free> struct deleter {
    template <class T> void operator()(T *object) const noexcept
    {
        Free(object);
    }
};

/// Owns an object of the C API.
template <class T, auto Free> using handle = std::unique_ptr<T, deleter<Free>>;

/// Calls a function as its block is left.
template <class F> class finally
{
  public:
    explicit finally(F fn) noexcept : fn_(std::move(fn))
    {
    }
    finally(const finally &) = delete;
    finally &operator=(const finally &) = delete;
    ~finally()
    {
        fn_();
    }

  private:
    F fn_;
};

/// The first exception and the first error of a scope's children. The scopes that a task has open
/// are chained from `open_scopes`, innermost first.
class first_failure
{
  public:
    /// Relaxed, here and in number: nothing comes with it.
    void offer(int number) noexcept
    {
        int none = 0;
        number_.compare_exchange_strong(none, number, std::memory_order_relaxed);
    }

    int number() const noexcept
    {
        return number_.load(std::memory_order_relaxed);
    }

    void offer(std::exception_ptr exception) noexcept
    {
        if (claimed_.exchange(true, std::memory_order_relaxed))
            return;
        exception_ = std::move(exception);
        stored_.store(true, std::memory_order_release); // pairs with exception
    }

    std::exception_ptr exception() const noexcept
    {
        return stored_.load(std::memory_order_acquire) ? exception_ : nullptr; // pairs with offer
    }

    first_failure *outer = nullptr;

  private:
    std::atomic<bool> claimed_{false}, stored_{false};
    std::atomic<int> number_{0};
    std::exception_ptr exception_;
};

inline constexpr co_local open_scopes{};

[[noreturn]] inline void throw_bad_result(int number)
{
#if defined(__cpp_exceptions)
    // A child's failure cancels the owner. If that cancellation were thrown, it would unwind the
    // scope and the failure would be lost, so the failure is thrown in its place.
    auto *scope = static_cast<first_failure *>(co_local_get(&open_scopes));
    for (; number == ECANCELED && scope; scope = scope->outer) {
        if (std::exception_ptr cause = scope->exception())
            std::rethrow_exception(cause);
        if (int cause = scope->number())
            number = cause;
    }
    throw bad_result(number);
#else
    die("value() of a result that has none", -number);
#endif
}

} // namespace detail
} // namespace cogo

#endif
