// Task-local values. Unlike thread_local data they follow a task from worker to worker.
#ifndef COGO_CXX_LOCAL_HPP
#define COGO_CXX_LOCAL_HPP

#include <cogo/cxx/block.hpp>
#include <cogo/cxx/this_task.hpp>

namespace cogo
{
namespace detail
{

template <class T> void destroy_value(void *value)
{
    block_deleter()(static_cast<T *>(value));
}

} // namespace detail

/// A T for each task and each plain thread, destroyed as that ends and before a join or a scope
/// sees the end. This object must outlive the values, as a static one does.
template <class T> class local : detail::immovable
{
  public:
    constexpr local() noexcept = default;

    /// The caller's value, or null.
    T *get() const noexcept
    {
        return static_cast<T *>(co_local_get(&key_));
    }

    /// The caller's value, which is made as T() if it has none.
    T &operator*() const
    {
        T *value = get();
        return value ? *value : emplace();
    }

    T *operator->() const
    {
        return std::addressof(**this);
    }

    template <class... A> T &emplace(A &&...args) const
    {
        auto made = detail::make_block<T>(std::forward<A>(args)...);
        T *old = get();
        if (int error = co_local_set(&key_, made.get()))
            detail::raise("cogo::local", error);
        detail::block<T> replaced(old);
        return *made.release();
    }

    void reset() const noexcept
    {
        detail::block<T> old(get());
        co_local_set(&key_, nullptr);
    }

  private:
    co_local key_{detail::destroy_value<T>};
};

/// A value that a new task inherits from its spawner, such as a request's id. The tasks share it,
/// so it is constant, and it is destroyed with the last of them. This object must outlive it.
template <class T> class inherited : detail::immovable
{
  public:
    constexpr inherited() noexcept
    {
        key_.destructor = detail::destroy_value<T>;
    }

    /// The caller's value, or null.
    const T *get() const noexcept
    {
        return static_cast<const T *>(co_inherited_get(&key_));
    }

    /// Sets the value of the caller, and of the tasks that it spawns from now on.
    template <class... A> const T &emplace(A &&...args) const
    {
        auto made = detail::make_block<T>(std::forward<A>(args)...);
        set(made.get());
        return *made.release();
    }

    void reset() const
    {
        set(nullptr);
    }

  private:
    void set(T *value) const
    {
        if (int error = co_inherited_set(&key_, value))
            detail::raise("cogo::inherited", error);
    }

    co_inherited key_{};
};

} // namespace cogo

#endif
