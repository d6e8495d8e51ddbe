// What a coroutine can await without a stack. Each gives what the ordinary call gives, and
// cancellation and limits end it in the same way. An awaitable refers to its arguments, so await
// it in the expression that makes it.
#ifndef COGO_CXX_AWAITABLES_HPP
#define COGO_CXX_AWAITABLES_HPP

#include <cogo/cxx/chan.hpp>
#include <cogo/cxx/coroutine.hpp>
#include <cogo/cxx/future.hpp>
#include <cogo/cxx/io.hpp>

namespace cogo
{
namespace detail
{

/// A wait with a deadline. The result takes the deadline's place, to keep the frame small.
template <class Wait> class timed_wait : public suspension<Wait>
{
  public:
    explicit timed_wait(deadline until) noexcept : word_(until.native_handle().ns)
    {
    }

    bool end(long returned) noexcept
    {
        word_ = returned;
        return true;
    }

    status await_resume() const noexcept
    {
        return status_of(returned());
    }

  protected:
    co_deadline until() const noexcept
    {
        return {word_};
    }
    long returned() const noexcept
    {
        return static_cast<long>(word_);
    }

  private:
    int64_t word_;
};

struct sleep_wait : timed_wait<sleep_wait> {
    using timed_wait::timed_wait;

    int begin(co_fn next, void *arg) noexcept
    {
        return co_suspend_sleep(until(), next, arg);
    }
};

template <class T> class recv_wait : public timed_wait<recv_wait<T>>
{
  public:
    recv_wait(co_chan *source, deadline when) noexcept
        : timed_wait<recv_wait>(when), source_(source)
    {
    }

    int begin(co_fn next, void *arg) noexcept
    {
        co_chan *source = source_;
        return co_suspend_recv(source, (::new (&item_) parcel<T>)->bytes(), this->until(), next,
                               arg);
    }
    result<T> await_resume()
    {
        return item_.receive(static_cast<int>(this->returned()));
    }

  private:
    union {
        co_chan *source_; // until the wait begins
        parcel<T> item_;
    };
};

/// `Item` is T && or const T &.
template <class T, class Item> class send_wait : public timed_wait<send_wait<T, Item>>
{
  public:
    send_wait(co_chan *target, Item item, deadline when) noexcept
        : timed_wait<send_wait>(when), target_(target), origin_(std::addressof(item))
    {
        static_assert(std::is_constructible_v<T, Item>,
                      "cogo: send a move-only item with std::move");
    }

    template <class Promise> void await_suspend(std::coroutine_handle<Promise> suspended)
    {
        if constexpr (std::is_constructible_v<T, Item>)
            item_.pack(static_cast<Item>(*origin_));
        if (std::exception_ptr refusal =
                attempt([&] { suspension<send_wait>::await_suspend(suspended); })) {
            give_back();
            std::rethrow_exception(refusal);
        }
    }

    int begin(co_fn next, void *arg) noexcept
    {
        return co_suspend_send(target_, item_.bytes(), this->until(), next, arg);
    }

    status await_resume()
    {
        if (this->returned())
            give_back();
        return status_of(this->returned());
    }

  private:
    void give_back()
    {
        if constexpr (std::is_rvalue_reference_v<Item>)
            item_.give_back(origin_);
        else
            item_.give_back(nullptr);
    }

    co_chan *target_;
    std::remove_reference_t<Item> *origin_;
    parcel<T> item_;
};

/// Tries a transfer, and waits for the descriptor while that gives -EAGAIN. `Transfer` has
/// `events`, `long operator()(int fd)`, `long wait(int fd, co_deadline)` and
/// `conclude(long returned)`.
///
/// A descriptor may poll as ready and yet refuse every try, as a socket does while its error queue
/// is not empty. `wait` is then used: the ordinary call, which waits for a change instead.
template <class Transfer> class transfer_wait : public timed_wait<transfer_wait<Transfer>>
{
  public:
    transfer_wait(int fd, Transfer transfer, deadline when) noexcept
        : timed_wait<transfer_wait>(when), transfer_(transfer), fd_(fd)
    {
    }

    int begin(co_fn next, void *arg) noexcept
    {
        long moved = transfer_(fd_);
        for (int hints = 0; moved == -EAGAIN && hints < most_hints; hints++) {
            if (int error = co_suspend_ready(fd_, Transfer::events, this->until(), next, arg))
                return error;
            moved = transfer_(fd_);
        }
        if (moved == -EAGAIN)
            moved = transfer_.wait(fd_, this->until());
        is_done_ = timed_wait<transfer_wait>::end(moved);
        return 0;
    }

    bool end(int waited) noexcept
    {
        return is_done_ || (waited && timed_wait<transfer_wait>::end(waited));
    }
    auto await_resume() const noexcept
    {
        return Transfer::conclude(this->returned());
    }

  private:
    static constexpr int most_hints = 16;

    [[no_unique_address]] Transfer transfer_;
    int fd_;
    bool is_done_ = false;
};

template <int Events> struct polling {
    static constexpr int events = Events;

    long operator()(int fd) const noexcept
    {
        int ready = co_wait_ready(fd, events, CO_NOWAIT);
        return ready == -ETIMEDOUT ? -EAGAIN : ready;
    }
    long wait(int fd, co_deadline until) const noexcept
    {
        return co_wait_ready(fd, events, until);
    }
    static status conclude(long returned) noexcept
    {
        return status_of(returned);
    }
};

struct reading {
    static constexpr int events = POLLIN;

    long operator()(int fd) const noexcept
    {
        return co_tryread(fd, buffer, size);
    }
    long wait(int fd, co_deadline until) const noexcept
    {
        return co_read(fd, buffer, size, until);
    }
    static result<size_t> conclude(long returned) noexcept
    {
        return number_of<size_t>(returned);
    }

    void *buffer;
    size_t size;
};

struct writing {
    static constexpr int events = POLLOUT;

    long operator()(int fd) noexcept
    {
        do {
            long written = co_trywrite(fd, left.data(), left.size());
            if (written < 0)
                return written;
            left.remove_prefix(static_cast<size_t>(written));
        } while (!left.empty());
        return 0;
    }

    long wait(int fd, co_deadline until) const noexcept
    {
        return co_write(fd, left.data(), left.size(), nullptr, until);
    }

    static status conclude(long returned) noexcept
    {
        return status_of(returned);
    }

    std::string_view left;
};

struct accepting {
    static constexpr int events = POLLIN;

    long operator()(int fd) const noexcept
    {
        return co_tryaccept(fd, nullptr, nullptr);
    }
    long wait(int fd, co_deadline until) const noexcept
    {
        return co_accept(fd, nullptr, nullptr, until);
    }
    static result<socket> conclude(long returned) noexcept
    {
        return socket::adopt(static_cast<int>(returned));
    }
};

/// Goes through the stages of task::join, so that the join itself has nothing to wait for.
template <class T> class join_wait : public suspension<join_wait<T>>
{
  public:
    explicit join_wait(task<T> &joined) noexcept : task_(&joined)
    {
    }

    int begin(co_fn next, void *arg) noexcept
    {
        co_task *native = task_->native_handle();
        return stage_ == forced ? co_suspend_until_ended(native, next, arg)
                                : co_suspend_join(native, CO_FOREVER, next, arg);
    }

    bool end(int error) noexcept
    {
        if (stage_ == cancelled)
            co_shield_end();
        if (!error || error == -EINVAL || error == -EDEADLK)
            return true;
        if (stage_ == patient) {
            task_->cancel();
            co_shield_begin();
            stage_ = cancelled;
        } else {
            task_->force_cancel();
            stage_ = forced;
        }
        return false;
    }

    T await_resume()
    {
        return task_->join();
    }

  private:
    task<T> *task_;
    enum { patient, cancelled, forced } stage_ = patient;
};

template <class T> class future_wait : public timed_wait<future_wait<T>>
{
  public:
    future_wait(future<T> &awaited_future, deadline when) noexcept
        : timed_wait<future_wait>(when), future_(&awaited_future)
    {
    }

    int begin(co_fn next, void *arg) noexcept
    {
        return co_suspend_recv(future_->native_handle(), nullptr, this->until(), next, arg);
    }
    result<T> await_resume()
    {
        return future_->is_ready() ? future_->get() : result<T>(failed(this->returned()));
    }

  private:
    future<T> *future_;
};

} // namespace detail

/// As sleep_for and sleep_until. With cogo::nowait it lets other tasks go first.
[[nodiscard]] inline detail::sleep_wait async_sleep(deadline until) noexcept
{
    return detail::sleep_wait(until);
}

template <class T>
[[nodiscard]] detail::recv_wait<T> async_recv(const chan<T> &source,
                                              deadline until = forever) noexcept
{
    return {source.native_handle(), until};
}

template <class T>
[[nodiscard]] detail::send_wait<T, T &&> async_send(const chan<T> &target,
                                                    typename chan<T>::value_type &&item,
                                                    deadline until = forever) noexcept
{
    return {target.native_handle(), std::move(item), until};
}

template <class T>
[[nodiscard]] detail::send_wait<T, const T &> async_send(const chan<T> &target,
                                                         const typename chan<T>::value_type &item,
                                                         deadline until = forever) noexcept
{
    return {target.native_handle(), item, until};
}

/// Gives a status once a read or an accept would not wait.
[[nodiscard]] inline auto async_readable(int fd, deadline until = forever) noexcept
{
    return detail::transfer_wait(fd, detail::polling<POLLIN>(), until);
}

[[nodiscard]] inline auto async_writable(int fd, deadline until = forever) noexcept
{
    return detail::transfer_wait(fd, detail::polling<POLLOUT>(), until);
}

[[nodiscard]] inline auto async_read(const descriptor &source, void *buffer, size_t size,
                                     deadline until = forever) noexcept
{
    return detail::transfer_wait(source.fd(), detail::reading{buffer, size}, until);
}

[[nodiscard]] inline auto async_write(const descriptor &target, std::string_view bytes,
                                      deadline until = forever) noexcept
{
    return detail::transfer_wait(target.fd(), detail::writing{bytes}, until);
}

[[nodiscard]] inline auto async_accept(const socket &listener, deadline until = forever) noexcept
{
    return detail::transfer_wait(listener.fd(), detail::accepting(), until);
}

/// As future::get.
template <class T>
[[nodiscard]] detail::future_wait<T> async_get(future<T> &source, deadline until = forever) noexcept
{
    return {source, until};
}

/// `co_await task` is task.join(), and `co_await future` is future.get().
template <class T> detail::join_wait<T> operator co_await(task<T> &joined) noexcept
{
    return detail::join_wait<T>(joined);
}
template <class T> detail::join_wait<T> operator co_await(task<T> &&joined) noexcept
{
    return detail::join_wait<T>(joined);
}
template <class T> detail::future_wait<T> operator co_await(future<T> &source) noexcept
{
    return {source, forever};
}
template <class T> detail::future_wait<T> operator co_await(future<T> &&source) noexcept
{
    return {source, forever};
}

} // namespace cogo

#endif
