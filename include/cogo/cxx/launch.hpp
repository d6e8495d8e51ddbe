// How a function object becomes a task. A closure is the function with its arguments. A sink is
// where its end is reported, and has two members:
//
//   int spawn(entry, arg, attr)   makes the C call that starts entry(arg)
//   complete(produce)             calls produce(), which runs the closure and destroys it
#ifndef COGO_CXX_LAUNCH_HPP
#define COGO_CXX_LAUNCH_HPP

#include <cogo/cxx/block.hpp>
#include <cogo/cxx/this_task.hpp>

#include <string>
#include <tuple>

namespace cogo
{

template <class T = void> class async;

/// How to spawn a task, as in `cogo::go(cogo::options().name("reader").shared_stack(), ...)`.
/// co_attr says what each setting means.
class options
{
  public:
    options() = default;
    explicit options(const co_attr &attr) : attr_(attr), name_(attr.name ? attr.name : "")
    {
    }

    options &name(std::string text)
    {
        name_ = std::move(text);
        return *this;
    }
    options &stack_size(size_t bytes) noexcept
    {
        attr_.stack_size = bytes;
        return *this;
    }
    options &shared_stack(bool on = true) noexcept
    {
        attr_.shared_stack = on;
        return *this;
    }
    options &migrate_in_hooks(bool on = true) noexcept
    {
        attr_.migrate_in_hooks = on;
        return *this;
    }

    options &own_identity(bool on = true) noexcept
    {
        attr_.own_identity = on;
        return *this;
    }

    options &own_signals(bool on = true) noexcept
    {
        attr_.own_signals = on;
        return *this;
    }

    options &own_thread(bool on = true) noexcept
    {
        attr_.own_thread = on;
        return *this;
    }

    options &priority(cogo::priority level) noexcept
    {
        attr_.priority = static_cast<co_priority>(level);
        return *this;
    }

    /// Pins the task to the worker with this index, from 0.
    options &worker(int index) noexcept
    {
        attr_.worker = index >= 0 && index < INT32_MAX ? CO_WORKER(index) : -1;
        return *this;
    }

    /// A spawner on a shared stack is refused if its closure holds an address in that stack. This
    /// skips the check, for a closure that holds one only as a number or in unset bytes.
    options &trust_captures(bool on = true) noexcept
    {
        trusted_ = on;
        return *this;
    }

    bool trusts_captures() const noexcept
    {
        return trusted_;
    }

    /// Its name lasts as long as these options.
    co_attr native_handle() const noexcept
    {
        co_attr attr = attr_;
        attr.name = name_.c_str();
        return attr;
    }

  private:
    co_attr attr_{};
    std::string name_;
    bool trusted_ = false;
};

namespace detail
{

template <class F>
using unless_options = std::enable_if_t<!std::is_same_v<std::decay_t<F>, options>, int>;

template <class T> struct async_traits : std::false_type {
    using value_type = T;
};
template <class T> struct async_traits<async<T>> : std::true_type {
    using value_type = T;
};

/// A function with copies of its arguments, as std::thread keeps them.
template <class F, class... A> class closure
{
  public:
    static constexpr bool is_stateless = false, is_dense = false;

    template <class G, class... B>
    closure(std::in_place_t, G &&fn, B &&...args)
        : parts_(std::forward<G>(fn), std::forward<B>(args)...)
    {
    }

    decltype(auto) operator()()
    {
        return std::apply(
            [](F &fn, A &...args) -> decltype(auto) {
                return std::invoke(std::move(fn), std::move(args)...);
            },
            parts_);
    }

  private:
    std::tuple<F, A...> parts_;
};

template <class F> class closure<F>
{
  public:
    /// A dense one has no padding, whose unset bytes would upset Valgrind in a task's argument.
    static constexpr bool is_stateless = std::is_empty_v<F>;
    static constexpr bool is_dense =
        sizeof(F) == std::alignment_of_v<F> || std::has_unique_object_representations_v<F>;

    template <class G> closure(std::in_place_t, G &&fn) : fn_(std::forward<G>(fn))
    {
    }

    decltype(auto) operator()()
    {
        if constexpr (async_traits<F>::value)
            return F(std::move(fn_));
        else
            return std::move(fn_)();
    }

  private:
    F fn_;
};

template <class F, class... A> using closure_for = closure<std::decay_t<F>, std::decay_t<A>...>;

template <class F, class... A>
inline constexpr bool is_callable = std::is_invocable_v<std::decay_t<F>, std::decay_t<A>...> ||
                                    (async_traits<std::decay_t<F>>::value && !sizeof...(A));

template <class... A>
inline constexpr bool are_storable = (std::is_constructible_v<std::decay_t<A>, A> && ...);

template <class F, class... A>
inline constexpr bool is_launchable = is_callable<F, A...> &&are_storable<F, A...>;

/// Called first by whatever spawns, which then does nothing more with a wrong function.
template <class F, class... A> constexpr void explain_wrong_launch() noexcept
{
    static_assert(is_callable<F, A...>, "cogo: a task's function must be callable with its "
                                        "arguments; pass a reference with std::ref");
    static_assert(are_storable<F, A...>, "cogo: a task copies its function and arguments; pass a "
                                         "move-only one with std::move");
}

/// What an rvalue reference refers to is likely to end with the closure, so it is moved out.
template <class R>
using detached_from_closure = std::conditional_t<std::is_lvalue_reference_v<R>, R, std::decay_t<R>>;

template <bool Valid, class F, class... A> struct launch_traits {
    using value_type = void;
};

template <class F, class... A> struct launch_traits<true, F, A...> {
    using returned = std::invoke_result_t<closure_for<F, A...> &>;
    using value_type = typename async_traits<detached_from_closure<returned>>::value_type;
};

/// What the task gives: the function's result, or that of the coroutine that it returns.
template <class F, class... A>
using launch_result = typename launch_traits<is_launchable<F, A...>, F, A...>::value_type;

/// A sink and a closure in one block. The base takes no room if the sink is empty.
template <class Sink, class Closure> struct job : Sink {
    template <class... A>
    explicit job(Sink sink, A &&...args) : Sink(sink), body(std::in_place, std::forward<A>(args)...)
    {
    }

    static typename Sink::entry_result entry(void *arg)
    {
        auto *self = static_cast<job *>(arg);
        Sink sink = *self;
        return sink.complete([self]() -> detached_from_closure<decltype(self->body())> {
            block<job> owner(self);
            return self->body();
        });
    }

    Closure body;
};

/// The same for a closure that returns a coroutine. coroutine.hpp defines these two.
template <class Sink, class Closure> struct coroutine_job;
template <class Sink> struct bare_coroutine_job;

/// A closure that fits in a task's argument needs no block.
template <class Sink, class Closure> struct small_job {
    static constexpr bool fits = std::is_empty_v<Sink> && sizeof(Closure) <= sizeof(void *) &&
                                 std::is_trivially_copyable_v<Closure> && Closure::is_dense;

    static void *pack([[maybe_unused]] const Closure &body) noexcept
    {
        void *word = nullptr;
        if constexpr (!Closure::is_stateless)
            std::memcpy(&word, std::addressof(body), sizeof body);
        return word;
    }

    static typename Sink::entry_result entry(void *word)
    {
        alignas(Closure) unsigned char bytes[sizeof(Closure)];
        std::memcpy(bytes, &word, sizeof bytes);
        return Sink().complete(*std::launder(reinterpret_cast<Closure *>(bytes)));
    }
};

/// Starts a task. `how` may be null. Returns 0 or a negative error, and then the closure is gone.
template <class Sink, class F, class... A>
int launch(Sink sink, const options *how, F &&fn, A &&...args)
{
    using body = closure_for<F, A...>;
    constexpr bool is_coroutine = async_traits<std::invoke_result_t<body &>>::value;
    bool trusted = how && how->trusts_captures();
    co_attr attr;
    if (how || is_coroutine) {
        attr = how ? how->native_handle() : co_attr{};
        attr.stackless = is_coroutine && !attr.shared_stack && !attr.own_identity &&
                         !attr.own_signals && !attr.own_thread;
    }
    const co_attr *chosen = how || is_coroutine ? &attr : nullptr;

    if constexpr (std::is_empty_v<Sink> && std::is_same_v<body, closure<async<>>>)
        return bare_coroutine_job<Sink>::spawn(std::forward<F>(fn), chosen);
    if constexpr (!is_coroutine && small_job<Sink, body>::fits) {
        using small = small_job<Sink, body>;
        if (!trusted)
            return sink.spawn(
                small::entry,
                small::pack(body(std::in_place, std::forward<F>(fn), std::forward<A>(args)...)),
                chosen);
    }
    using whole = std::conditional_t<is_coroutine, coroutine_job<Sink, body>, job<Sink, body>>;
    block<whole> made =
        lend_block<whole>(trusted, sink, std::forward<F>(fn), std::forward<A>(args)...);
    if (!made)
        return -ENOMEM;
    whole *lent = made.release();
    int error = sink.spawn(whole::entry, lent, chosen);
    if (error)
        made.reset(lent);
    return error;
}

/// Calls `fn`. A cancelled task may leave by the bad_result that says so, and that is no error.
template <class F> void absorb_cancellation(F &&fn)
{
#if defined(__cpp_exceptions)
    try {
        static_cast<void>(std::forward<F>(fn)());
    } catch (const bad_result &error) {
        int number = error.code().value();
        if (number != ESHUTDOWN && (number != ECANCELED || !co_cancelled()))
            throw;
    }
#else
    static_cast<void>(std::forward<F>(fn)());
#endif
}

} // namespace detail
} // namespace cogo

#endif
