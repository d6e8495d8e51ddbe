// How a task runs C++20 coroutines, and has no stack while they wait.
//
// A driver runs a task's coroutines one step at a time. A coroutine that suspends names the next
// step and returns to the driver, so no chain of calls grows the stack. A step that waits does so
// with <cogo/stackless.h>: the stack goes, driver and all, and the continuation makes a new driver.
#ifndef COGO_CXX_DRIVER_HPP
#define COGO_CXX_DRIVER_HPP

#include <cogo/cxx/task.hpp>

#include <coroutine>

namespace cogo
{
namespace detail
{

class driver
{
  public:
    using step = void (*)(void *arg, driver &self);

    /// A driver that `keeps_stack` has a caller to return to.
    static void run(step first, void *arg, bool keeps_stack = false)
    {
        driver self;
        self.keeps_stack_ = keeps_stack;
        for (self.then(first, arg); self.next_;)
            std::exchange(self.next_, nullptr)(self.arg_, self);
    }

    void then(step next, void *arg) noexcept
    {
        next_ = next;
        arg_ = arg;
    }

    /// What to give to a co_suspend_* call as its continuation.
    co_fn continuation(co_fn next) const noexcept
    {
        return keeps_stack_ ? nullptr : next;
    }

    /// What a coroutine has thrown, from its end until the next step takes it.
    std::exception_ptr thrown;

  private:
    step next_ = nullptr;
    void *arg_ = nullptr;
    bool keeps_stack_ = false;
};

/// Whoever has started a coroutine. `finished` is the step that follows its end, with this object.
template <class T> struct caller : slot<T> {
    /// Moves the coroutine's value out, or rethrows what it threw.
    T deliver(const std::exception_ptr &thrown)
    {
        if (thrown)
            std::rethrow_exception(thrown);
        return this->take();
    }

    driver::step finished = nullptr;
};

/// Every word here, in a wait or in a job counts towards the size of a parked coroutine.
struct promise_base {
    union {
        driver *driven_by = nullptr; // while the coroutine runs
        void *parked_in;             // the wait, while it is parked
    };
};

template <class Promise>
inline constexpr bool is_own_promise = std::is_base_of_v<promise_base, Promise>;

/// The step that resumes the coroutine whose frame is at `frame`.
template <class Promise> void resume_frame(void *frame, [[maybe_unused]] driver &self)
{
    auto coroutine = std::coroutine_handle<Promise>::from_address(frame);
    if constexpr (is_own_promise<Promise>)
        coroutine.promise().driven_by = &self;
    coroutine.resume();
}

template <driver::step Step> void *drive(void *arg)
{
    driver::run(Step, arg);
    return nullptr;
}

/// Has `Step` follow the suspension of a coroutine. One of another library has no driver, so it
/// gets a task. That task may free the frame at once, so nothing of this call may be kept there.
template <driver::step Step, class Promise>
[[gnu::noinline]] void continue_with(std::coroutine_handle<Promise> suspended, void *arg)
{
    if constexpr (is_own_promise<Promise>) {
        suspended.promise().driven_by->then(Step, arg);
    } else {
        co_attr attr{};
        attr.stackless = true;
        if (int error = co_spawn(nullptr, &attr, drive<Step>, arg))
            raise("co_await", error);
    }
}

/// Marks the awaitables that know the driver.
struct own_awaitable {
};

/// The base of an awaitable that waits in C. `Wait` has these members:
///
///   int begin(co_fn next, void *arg)   makes a co_suspend_* call
///   bool end(int result)               takes its result, and says false to begin again
template <class Wait> class suspension : public own_awaitable
{
  public:
    bool await_ready() const noexcept
    {
        return false;
    }

    template <class Promise> void await_suspend(std::coroutine_handle<Promise> suspended)
    {
        if constexpr (is_own_promise<Promise>) {
            suspended.promise().driven_by->then(wait<Promise>, suspended.address());
            suspended.promise().parked_in = static_cast<Wait *>(this);
        } else {
            hand_over(suspended);
        }
    }

  private:
    /// The steps' argument is the frame of a coroutine of ours, and this for another library's.
    struct visitor {
        Wait *parked_in;
        void *frame;
    };

    template <class Promise>
    [[gnu::noinline]] void hand_over(std::coroutine_handle<Promise> suspended)
    {
        auto made = make_block<visitor>(visitor{static_cast<Wait *>(this), suspended.address()});
        continue_with<wait<Promise>>(suspended, made.get());
        static_cast<void>(made.release());
    }

    template <class Promise> static Wait *wait_of(void *arg) noexcept
    {
        if constexpr (is_own_promise<Promise>)
            return static_cast<Wait *>(
                std::coroutine_handle<Promise>::from_address(arg).promise().parked_in);
        else
            return static_cast<visitor *>(arg)->parked_in;
    }

    template <class Promise> static void resume(void *arg, driver &self)
    {
        if constexpr (!is_own_promise<Promise>)
            arg = block<visitor>(static_cast<visitor *>(arg))->frame;
        resume_frame<Promise>(arg, self);
    }

    template <class Promise> static void wait(void *arg, driver &self)
    {
        Wait *each = wait_of<Promise>(arg);
        while (!each->end(each->begin(self.continuation(drive<woken<Promise>>), arg))) {
        }
        resume<Promise>(arg, self);
    }

    template <class Promise> static void woken(void *arg, driver &self)
    {
        if (wait_of<Promise>(arg)->end(co_suspend_result()))
            resume<Promise>(arg, self);
        else
            wait<Promise>(arg, self);
    }
};

/// Stands for an awaiter that is in the frame already. Given a reference, gcc would copy it.
template <class Awaiter> struct awaiter_reference {
    bool await_ready() const
    {
        return awaiter->await_ready();
    }
    template <class Promise> void await_suspend(std::coroutine_handle<Promise> suspended) const
    {
        awaiter->await_suspend(suspended);
    }
    decltype(auto) await_resume() const
    {
        return awaiter->await_resume();
    }

    Awaiter *awaiter;
};

/// The awaiter that `co_await awaitable` would use.
template <class A> decltype(auto) awaiter_of(A &&awaitable)
{
    if constexpr (requires { std::forward<A>(awaitable).operator co_await(); })
        return std::forward<A>(awaitable).operator co_await();
    else if constexpr (requires { operator co_await(std::forward<A>(awaitable)); })
        return operator co_await(std::forward<A>(awaitable));
    else
        return std::forward<A>(awaitable);
}

template <class A>
concept awaitable = requires(A &&each)
{
    awaiter_of(std::forward<A>(each)).await_resume();
};

template <class A>
using awaited = detached_from_closure<decltype(awaiter_of(std::declval<A>()).await_resume())>;

template <class A>
inline constexpr bool is_own_awaitable =
    std::is_base_of_v<own_awaitable, std::remove_cvref_t<decltype(awaiter_of(std::declval<A>()))>>;

/// A coroutine that starts at once and frees itself.
struct relay {
    struct promise_type {
        relay get_return_object() const noexcept
        {
            return {};
        }
        std::suspend_never initial_suspend() const noexcept
        {
            return {};
        }
        std::suspend_never final_suspend() const noexcept
        {
            return {};
        }
        void return_void() const noexcept
        {
        }
        void unhandled_exception() const noexcept
        {
            std::terminate();
        }
    };
};

/// Awaits another library's awaitable, which may resume its awaiter on any thread. A relay stands
/// in as that awaiter, and closes a channel. Such a wait cannot be withdrawn, so nothing ends it
/// early. `A` is a reference type.
template <class A> class foreign_wait : public suspension<foreign_wait<A>>
{
  public:
    explicit foreign_wait(A foreign) : foreign_(std::addressof(foreign))
    {
    }

    /// It is not begun by the driver, where its exceptions would have nowhere to go.
    bool await_ready()
    {
        pass_on(foreign_, &ending_, done_.get());
        return false;
    }

    int begin(co_fn next, void *arg) noexcept
    {
        return co_suspend_until_closed(done_.get(), next, arg);
    }
    bool end(int) const noexcept
    {
        return true;
    }
    awaited<A> await_resume()
    {
        return ending_.deliver();
    }

  private:
    static relay pass_on(std::remove_reference_t<A> *foreign, outcome<awaited<A>> *ending,
                         co_chan *done)
    {
        handle<co_chan, co_chan_release> kept(co_chan_retain(done));
#if defined(__cpp_exceptions)
        try
#endif
        {
            auto &&awaiter = awaiter_of(static_cast<A>(*foreign));
            if constexpr (std::is_void_v<awaited<A>>)
                co_await awaiter;
            else
                ending->emplace(co_await awaiter);
        }
#if defined(__cpp_exceptions)
        catch (...) {
            ending->exception = std::current_exception();
        }
#endif
        co_chan_close(done);
    }

    std::remove_reference_t<A> *foreign_;
    handle<co_chan, co_chan_release> done_{created(co_chan_new(0, 0), "co_await")};
    outcome<awaited<A>> ending_;
};

} // namespace detail
} // namespace cogo

#endif
