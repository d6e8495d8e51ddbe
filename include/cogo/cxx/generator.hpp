// Generators as ranges.
//
//     cogo::generator<int> squares([](auto &yield) {
//         for (int i = 0; yield(i * i); i++) {}
//     });
#ifndef COGO_CXX_GENERATOR_HPP
#define COGO_CXX_GENERATOR_HPP

#include <cogo/cxx/this_task.hpp>
#include <cogo/generator.h>

#include <iterator>

namespace cogo
{

/// A function on a stack of its own, whose yields are the items of an input range. It runs as part
/// of the task or thread that iterates, may wait, and needs no runtime. An exception that leaves it
/// is rethrown there.
template <class T> class generator
{
    static_assert(std::is_object_v<T>,
                  "cogo: a generator yields objects; use a pointer for a reference");

    /// Unwinds a function whose generator is destroyed half-way.
    struct abandoned {
    };
    struct state;

  public:
    /// What the function is given. It may be passed down to any depth of calls.
    class yielder : detail::immovable
    {
      public:
        /// Hands an item over, and returns true when the next is wanted. If the generator is
        /// destroyed instead, it throws an exception of a private type, which a `catch (...)` must
        /// rethrow. Without exceptions it returns false, and the function must return.
        bool operator()(T &&item) const
        {
            owner_->item = std::addressof(item);
            int error = co_generator_yield(owner_, nullptr);
            if (!error)
                return true;
            if (error != -ECANCELED)
                detail::die("a generator's yield was called outside it", error);
#if defined(__cpp_exceptions)
            throw abandoned();
#else
            return false;
#endif
        }

        bool operator()(const T &item) const
        {
            return (*this)(T(item));
        }

      private:
        friend generator;

        explicit yielder(state *owner) noexcept : owner_(owner)
        {
        }

        state *owner_;
    };

    class iterator;

    /// `fn` is called with a `yielder &` when the first item is wanted. `stack_size` is as for
    /// co_generator_new.
    template <class F, std::enable_if_t<!std::is_same_v<F, generator>, int> = 0>
    explicit generator([[maybe_unused]] F fn, [[maybe_unused]] size_t stack_size = 0)
    {
        static_assert(std::is_invocable_v<F &, yielder &>,
                      "cogo: a generator's function takes one argument, `auto &yield`");
        if constexpr (std::is_invocable_v<F &, yielder &>) {
            auto made = std::make_unique<state_with<F>>(std::move(fn));
            made->native.reset(detail::created(
                co_generator_new(state_with<F>::entry, made.get(), stack_size), "cogo::generator"));
            state_ = std::move(made);
        }
    }

    /// Runs up to the next item, and points to it until the next call. Null at the end.
    T *next()
    {
        return state_ ? state_->advance() : nullptr;
    }

    /// Takes the next item, so a second loop goes on after the item at which the first stopped.
    iterator begin()
    {
        next();
        return iterator(state_.get());
    }

    iterator end() noexcept
    {
        return iterator();
    }

  private:
    struct state {
        virtual ~state() = default;

        T *advance()
        {
            void *value = nullptr;
            int yielded = co_generator_resume(native.get(), nullptr, &value);
            if (yielded < 0)
                detail::raise("a generator was resumed while it runs", yielded);
            if (!yielded)
                item = nullptr;
            else if (value != this)
                detail::die("a generator's yield was called inside another generator", -EPERM);
            if (exception)
                std::rethrow_exception(std::exchange(exception, nullptr));
            return item;
        }

        detail::handle<co_generator, co_generator_free> native;
        T *item = nullptr;
        std::exception_ptr exception;
    };

    template <class F> struct state_with final : state {
        explicit state_with(F &&function) : fn(std::move(function))
        {
        }
        /// The function's frames may use its captures as they unwind.
        ~state_with() override
        {
            this->native.reset();
        }

        static int entry(void *arg)
        {
            auto *self = static_cast<state_with *>(arg);
            yielder yield(self);
            self->exception = detail::attempt([&] { self->fn(yield); });
            return 0;
        }

        F fn;
    };

    std::unique_ptr<state> state_;
};

template <class T> class generator<T>::iterator
{
  public:
    using iterator_category = std::input_iterator_tag;
    using value_type = std::remove_const_t<T>;
    using difference_type = std::ptrdiff_t;
    using pointer = T *;
    using reference = T &;

    /// What `it++` gives, so that `*it++` is the item from before.
    struct previous {
        value_type &operator*() noexcept
        {
            return item;
        }
        value_type item;
    };

    iterator() noexcept = default;

    T &operator*() const noexcept
    {
        return *state_->item;
    }
    T *operator->() const noexcept
    {
        return state_->item;
    }
    iterator &operator++()
    {
        state_->advance();
        return *this;
    }

    previous operator++(int) // NOLINT(cert-dcl21-cpp): the item can be moved from
    {
        previous before{std::move(**this)};
        ++*this;
        return before;
    }

    friend bool operator==(const iterator &a, const iterator &b) noexcept
    {
        return a.is_at_end() == b.is_at_end();
    }
    friend bool operator!=(const iterator &a, const iterator &b) noexcept
    {
        return !(a == b);
    }

  private:
    friend generator;

    explicit iterator(state *source) noexcept : state_(source)
    {
    }
    bool is_at_end() const noexcept
    {
        return !state_ || !state_->item;
    }

    state *state_ = nullptr;
};

} // namespace cogo

#endif
