// The type of a C++20 coroutine, and the ways to start one from ordinary code.
#ifndef COGO_CXX_COROUTINE_HPP
#define COGO_CXX_COROUTINE_HPP

#include <cogo/cxx/driver.hpp>

namespace cogo
{
namespace detail
{

template <class T> struct returning_promise : promise_base {
    template <class U = T> void return_value(U &&value)
    {
        called_by->emplace(std::forward<U>(value));
    }

    caller<T> *called_by = nullptr;
};

template <> struct returning_promise<void> : promise_base {
    void return_void() const noexcept
    {
    }

    caller<void> *called_by = nullptr;
};

/// A coroutine's parameters outlive the handling of its exception. So its frame is freed while that
/// is thrown again, and a parameter such as a lease sees it leave, as an ordinary function's does.
struct final_wait {
    bool await_ready() const noexcept
    {
        return !has_thrown;
    }
    template <class Promise> void await_suspend(std::coroutine_handle<Promise> ended) const noexcept
    {
        ended.promise().driven_by->then(unwind<Promise>, ended.address());
    }
    void await_resume() const noexcept
    {
    }

    template <class Promise> static void unwind(void *frame, driver &self)
    {
        auto ended = std::coroutine_handle<Promise>::from_address(frame);
        auto *called_by = ended.promise().called_by;
        self.then(called_by->finished, called_by);
        attempt([&] {
            finally free_frame([ended] { ended.destroy(); });
            std::rethrow_exception(self.thrown);
        });
    }

    bool has_thrown;
};

struct async_access;

} // namespace detail

/// The return type of a coroutine that gives a T. The coroutine starts when it is awaited, as part
/// of the awaiting task, or when it is given to go, spawn, scope::go or sync_wait.
///
/// It may also make ordinary calls that wait. It then holds a stack until the call returns.
template <class T> class [[nodiscard]] async
{
  public:
    struct promise_type : detail::returning_promise<T> {
        async get_return_object() noexcept
        {
            return async(std::coroutine_handle<promise_type>::from_promise(*this));
        }
        std::suspend_always initial_suspend() const noexcept
        {
            return {};
        }

        /// The frame frees itself unless it has thrown, and then the driver tells the caller.
        detail::final_wait final_suspend() const noexcept
        {
            this->driven_by->then(this->called_by->finished, this->called_by);
            return {static_cast<bool>(this->driven_by->thrown)};
        }

        void unhandled_exception() const noexcept
        {
            this->driven_by->thrown = std::current_exception();
        }

        template <class A> decltype(auto) await_transform(A &&awaitable) const
        {
            static_assert(detail::awaitable<A>,
                          "cogo: this cannot be awaited; the calls that can be are named async_*");
            if constexpr (!detail::awaitable<A>)
                return std::suspend_never();
            else if constexpr (std::is_base_of_v<detail::own_awaitable, std::remove_cvref_t<A>>)
                return detail::awaiter_reference<std::remove_reference_t<A>>{&awaitable};
            else if constexpr (detail::is_own_awaitable<A>)
                return detail::awaiter_of(std::forward<A>(awaitable));
            else
                return detail::foreign_wait<A &&>(std::forward<A>(awaitable));
        }
    };

    async(async &&other) noexcept : coroutine_(std::exchange(other.coroutine_, nullptr))
    {
    }

    async &operator=(async other) noexcept
    {
        std::swap(coroutine_, other.coroutine_);
        return *this;
    }

    ~async()
    {
        if (coroutine_)
            coroutine_.destroy();
    }

    /// A coroutine runs once, so this leaves the object empty.
    auto operator co_await()
    {
        return awaiter(*this);
    }

  private:
    friend detail::async_access;

    class awaiter : public detail::own_awaitable, detail::caller<T>
    {
      public:
        explicit awaiter(async &callee) : callee_(&callee)
        {
            callee.require();
        }

        bool await_ready() const noexcept
        {
            return false;
        }

        template <class Promise> void await_suspend(std::coroutine_handle<Promise> suspended)
        {
            frame_ = suspended.address();
            this->finished = [](void *arg, detail::driver &self) {
                auto *each = static_cast<awaiter *>(static_cast<detail::caller<T> *>(arg));
                each->thrown_ = std::exchange(self.thrown, nullptr);
                detail::resume_frame<Promise>(each->frame_, self);
            };
            detail::continue_with<call>(suspended, this);
        }

        T await_resume()
        {
            return this->deliver(thrown_);
        }

      private:
        static void call(void *arg, detail::driver &self)
        {
            auto *each = static_cast<awaiter *>(arg);
            each->callee_->start(*each, self);
        }

        async *callee_;
        void *frame_ = nullptr;
        std::exception_ptr thrown_;
    };

    explicit async(std::coroutine_handle<promise_type> coroutine) noexcept : coroutine_(coroutine)
    {
    }

    void require() const
    {
        if (!coroutine_)
            detail::raise("a cogo::async was started twice, or after a move", -EINVAL);
    }

    void start(detail::caller<T> &caller, detail::driver &driver) noexcept
    {
        coroutine_.promise().called_by = &caller;
        driver.then(detail::resume_frame<promise_type>,
                    std::exchange(coroutine_, nullptr).address());
    }

    std::coroutine_handle<promise_type> coroutine_;
};

namespace detail
{

struct async_access {
    template <class T> static void start(async<T> coroutine, caller<T> &by, driver &self)
    {
        coroutine.require();
        coroutine.start(by, self);
    }

    /// The frame is the task's argument.
    static int spawn(async<> coroutine, caller<void> &by, const co_attr *attr)
    {
        coroutine.require();
        coroutine.coroutine_.promise().called_by = &by;
        int error = co_spawn(nullptr, attr, drive<resume_frame<async<>::promise_type>>,
                             coroutine.coroutine_.address());
        if (!error)
            coroutine.coroutine_ = nullptr;
        return error;
    }
};

/// A detached coroutine that has no closure and gives no value needs no block of its own.
template <class Sink> struct bare_coroutine_job {
    static int spawn(async<> coroutine, const co_attr *attr)
    {
        static caller<void> nobody{{}, finish};
        return async_access::spawn(std::move(coroutine), nobody, attr);
    }

    static void finish(void *arg, driver &self)
    {
        Sink().complete([&] { static_cast<caller<void> *>(arg)->deliver(self.thrown); });
    }
};

/// The closure lasts until its coroutine has ended, so a lambda's captures are safe to use there.
template <class Sink, class Closure>
struct coroutine_job : Sink,
                       caller<typename async_traits<std::invoke_result_t<Closure &>>::value_type> {
    using value = typename async_traits<std::invoke_result_t<Closure &>>::value_type;

    template <class... A>
    explicit coroutine_job(Sink sink, A &&...args)
        : Sink(sink), body(std::in_place, std::forward<A>(args)...)
    {
        this->finished = finish;
    }

    static typename Sink::entry_result entry(void *arg)
    {
        driver::run(begin, arg);
        return {};
    }

    static void begin(void *arg, driver &self)
    {
        auto *job = static_cast<coroutine_job *>(arg);
        self.thrown = attempt([&] { async_access::start(job->body(), *job, self); });
        if (self.thrown)
            self.then(finish, static_cast<caller<value> *>(job));
    }

    static void finish(void *arg, driver &self)
    {
        auto *job = static_cast<coroutine_job *>(static_cast<caller<value> *>(arg));
        Sink sink = *job;
        sink.complete([job, &self]() -> value {
            block<coroutine_job> owner(job);
            return job->deliver(std::exchange(self.thrown, nullptr));
        });
    }

    Closure body;
};

/// `A` is a reference type, or a value to keep in the frame.
template <class A> async<awaited<A>> await_in_frame(A awaitable)
{
    co_return co_await static_cast<A &&>(awaitable);
}

} // namespace detail

/// Waits for any awaitable from ordinary code, in a task or on a plain thread, and returns what
/// co_await would. A cogo::async runs as part of the caller, under its cancellation and limit.
/// Nothing ends the wait for another library's awaitable early.
template <class A> decltype(auto) sync_wait([[maybe_unused]] A &&awaitable)
{
    static_assert(detail::awaitable<A>, "cogo: sync_wait takes something that can be awaited");
    if constexpr (detail::awaitable<A>) {
        using value = detail::awaited<A>;
        // Another thread may use the awaitable, so it leaves a shared stack if it can.
        constexpr bool moves = !std::is_reference_v<A> && std::is_move_constructible_v<A> &&
                               !detail::is_own_awaitable<A>;
        if constexpr (!moves && !detail::is_own_awaitable<A>)
            co_check_shareable(std::addressof(awaitable), "an awaitable");
        struct root : detail::caller<value> {
            std::exception_ptr thrown;
            async<value> coroutine;
        } waiting{
            {},
            nullptr,
            detail::await_in_frame<std::conditional_t<moves, A, A &&>>(std::forward<A>(awaitable))};
        waiting.finished = [](void *arg, detail::driver &self) {
            static_cast<root *>(static_cast<detail::caller<value> *>(arg))->thrown = self.thrown;
        };
        auto begin = [](void *arg, detail::driver &self) {
            auto *each = static_cast<root *>(arg);
            detail::async_access::start(std::move(each->coroutine), *each, self);
        };
        detail::driver::run(begin, &waiting, true);
        return waiting.deliver(waiting.thrown);
    }
}

} // namespace cogo

#endif
