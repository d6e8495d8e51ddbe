// Select: waiting for the first of several typed cases, each with a handler.
//
//     auto status = cogo::select(100ms,
//                                cogo::on_recv(jobs, [&](Job job) { ... }),
//                                cogo::on_send(results, std::move(last), [&] { ... }));
#ifndef COGO_CXX_SELECT_HPP
#define COGO_CXX_SELECT_HPP

#include <cogo/cxx/chan.hpp>
#include <cogo/cxx/future.hpp>
#include <cogo/cxx/task.hpp>
#include <cogo/select.h>

#include <functional>

namespace cogo
{
namespace detail
{

/// An item that a send case has moved out of its argument. Later cases with that argument offer the
/// same bytes, since at most one case is carried out.
struct moved_item {
    /// The item that has been moved from the same object before, or null.
    moved_item *find_twin() const
    {
        std::less<const char *> below;
        for (moved_item *other = earlier; other; other = other->earlier) {
            if (other->origin == origin && other->type == type)
                return other;
            if (below(origin, other->origin + other->size) && below(other->origin, origin + size))
                raise("cogo::select cannot move both an item and a part of it", -EINVAL);
        }
        return nullptr;
    }

    moved_item *earlier;
    const char *origin;
    size_t size;
    const void *type;
    void *bytes;
    bool *packed;
};

/// Its address stands for the type.
template <class T> inline char type_mark;

/// Each step is taken for all cases before the next. `copy_item` comes first, so that it finds
/// nothing moved. `prepare` gives the C case. `commit` is called if the case was carried out, and
/// then `withdraw` in any event. `handle` is called if it was chosen, and returns the select's
/// error, or 0.
struct select_case : immovable {
    void copy_item() noexcept
    {
    }
    void commit() noexcept
    {
    }
    void withdraw() noexcept
    {
    }
};

struct no_handler {
    void operator()() const noexcept
    {
    }
};

/// A handler that takes the status hears of an error. For one that takes nothing, the error
/// becomes the select's.
template <class F> int call_handler(F &handler, int error)
{
    if constexpr (std::is_invocable_v<F &, status>) {
        handler(status_of(error));
        return 0;
    } else {
        static_assert(std::is_invocable_v<F &>,
                      "cogo: this case's handler takes nothing, or a cogo::status");
        if constexpr (std::is_invocable_v<F &>)
            if (!error)
                handler();
        return error;
    }
}

/// The parameter of a handler that has exactly one, and is no template. Otherwise void.
template <class R, class A> std::decay_t<A> sole_parameter(R (*)(A));
template <class R, class C, class A> std::decay_t<A> sole_parameter(R (C::*)(A));
template <class R, class C, class A> std::decay_t<A> sole_parameter(R (C::*)(A) const);
template <class F> auto parameter_of(int) -> decltype(sole_parameter(&F::operator()));
template <class F> auto parameter_of(long) -> decltype(sole_parameter(std::declval<F>()));
template <class F> void parameter_of(...);

template <class T, class F> class recv_case : public select_case
{
  public:
    recv_case(co_chan *source, F handler) : source_(source), handler_(std::move(handler))
    {
    }

    co_case prepare(moved_item *&) noexcept
    {
        return co_case_recv(source_, item_.bytes());
    }

    int handle(int error)
    {
        result<T> got = item_.receive(error);
        if constexpr (std::is_same_v<decltype(parameter_of<F>(0)), result<T>>) {
            handler_(std::move(got));
            return 0;
        } else if constexpr (std::is_invocable_v<F &, T>) {
            if (got)
                handler_(std::move(*got));
        } else if constexpr (std::is_invocable_v<F &, T &>) {
            if (got)
                handler_(*got);
        } else {
            static_assert(
                std::is_invocable_v<F &>,
                "cogo: on_recv's handler takes the item, a cogo::result of it, or nothing");
            if constexpr (std::is_invocable_v<F &>)
                if (got)
                    handler_();
        }
        return error;
    }

  private:
    co_chan *source_;
    F handler_;
    parcel<T> item_;
};

/// `Item` is T && or const T &.
template <class T, class Item, class F> class send_case : public select_case
{
  public:
    send_case(co_chan *target, Item item, F handler)
        : target_(target), origin_(std::addressof(item)), handler_(std::move(handler))
    {
    }

    ~send_case()
    {
        withdraw();
    }

    void copy_item()
    {
        if constexpr (!moves)
            pack();
    }

    co_case prepare([[maybe_unused]] moved_item *&latest)
    {
        if constexpr (moves) {
            moved_ = {latest,        reinterpret_cast<const char *>(origin_),
                      sizeof(T),     &type_mark<T>,
                      item_.bytes(), &packed_};
            if (moved_item *twin = moved_.find_twin()) {
                moved_ = *twin;
            } else {
                pack();
                latest = &moved_;
            }
            return co_case_send(target_, moved_.bytes);
        } else {
            return co_case_send(target_, item_.bytes());
        }
    }

    void commit() noexcept
    {
        if constexpr (moves)
            *moved_.packed = false;
        else
            packed_ = false;
    }

    void withdraw()
    {
        if (!std::exchange(packed_, false))
            return;
        if constexpr (std::is_rvalue_reference_v<Item>)
            item_.give_back(origin_);
        else
            item_.give_back(nullptr);
    }

    int handle(int error)
    {
        return call_handler(handler_, error);
    }

  private:
    static constexpr bool moves = std::is_rvalue_reference_v<Item> && !parcel<T>::is_plain;

    void pack()
    {
        static_assert(std::is_constructible_v<T, Item>,
                      "cogo: send a move-only item with std::move");
        if constexpr (std::is_constructible_v<T, Item>)
            item_.pack(static_cast<Item>(*origin_));
        packed_ = true;
    }

    co_chan *target_;
    std::remove_reference_t<Item> *origin_;
    F handler_;
    parcel<T> item_;
    bool packed_ = false;
    moved_item moved_{};
};

/// A case that carries no item. `harmless` is an error of the C case that means "ready".
template <class F> class plain_case : public select_case
{
  public:
    plain_case(co_case native, F handler, int harmless = 0)
        : native_(native), handler_(std::move(handler)), harmless_(harmless)
    {
    }

    co_case prepare(moved_item *&) noexcept
    {
        return native_;
    }
    int handle(int error)
    {
        return call_handler(handler_, error == harmless_ ? 0 : error);
    }

  private:
    co_case native_;
    F handler_;
    int harmless_;
};

template <class... Cases>
inline constexpr bool are_cases = (std::is_base_of_v<select_case, Cases> && ...);

} // namespace detail

/// Receives an item. A handler that takes a result<T> also hears that the channel is closed. With
/// one that takes a T or nothing, the select's own result is then closed().
template <class T, class F = detail::no_handler>
detail::recv_case<T, F> on_recv(const chan<T> &source, F handler = {})
{
    return {source.native_handle(), std::move(handler)};
}

/// Sends an item. Unless it is sent, it has its value back as after a failed chan::send.
/// Several cases of one select may be given the same item, but to move both an object and a part of
/// it throws EINVAL. The handlers of this case and of those below take a status or nothing, as that
/// of on_recv does.
template <class T, class F = detail::no_handler>
detail::send_case<T, T &&, F> on_send(const chan<T> &target, typename chan<T>::value_type &&item,
                                      F handler = {})
{
    return {target.native_handle(), std::move(item), std::move(handler)};
}

template <class T, class F = detail::no_handler>
detail::send_case<T, const T &, F> on_send(const chan<T> &target,
                                           const typename chan<T>::value_type &item, F handler = {})
{
    return {target.native_handle(), item, std::move(handler)};
}

/// Takes a tick.
template <class F = detail::no_handler>
detail::plain_case<F> on_tick(const timer &source, F handler = {})
{
    return {co_case_timer(source.native_handle(), nullptr), std::move(handler)};
}

/// Ready when a read or an accept would not wait.
template <class F = detail::no_handler> detail::plain_case<F> on_readable(int fd, F handler = {})
{
    return {co_case_readable(fd), std::move(handler)};
}

template <class F = detail::no_handler> detail::plain_case<F> on_writable(int fd, F handler = {})
{
    return {co_case_writable(fd), std::move(handler)};
}

/// Ready when join would not wait. A handle that has been joined is never ready.
template <class T, class F = detail::no_handler>
detail::plain_case<F> on_ready(const task<T> &source, F handler = {})
{
    return {co_case_ended(source.native_handle(), nullptr), std::move(handler)};
}

/// Ready when get would not wait. A future that is not valid is never ready.
template <class T, class F = detail::no_handler>
detail::plain_case<F> on_ready(const future<T> &source, F handler = {})
{
    return {co_case_recv(source.native_handle(), nullptr), std::move(handler), -EPIPE};
}

/// Waits until a case is ready, carries out that one alone and calls its handler. Each
/// ready case is equally likely. cogo::nowait stands for Go's `default`. The cases
/// refer to their arguments, so they are made in the call.
template <class... Cases>
status select([[maybe_unused]] deadline until, [[maybe_unused]] Cases &&...cases)
{
    constexpr bool valid = sizeof...(Cases) > 0 && detail::are_cases<Cases...>;
    static_assert(valid, "cogo: select takes a deadline, if any, and then cases that are made in "
                         "the call, such as cogo::on_recv(channel, handler)");
    int error = 0;
    if constexpr (valid) {
        detail::moved_item *moved = nullptr;
        (cases.copy_item(), ...);
        co_case natives[] = {cases.prepare(moved)...};
        int chosen = co_select(natives, sizeof...(Cases), until.native_handle());
        error = chosen < 0 ? chosen : natives[chosen].result;
        int index = 0;
        ((index++ == chosen && !error ? cases.commit() : void()), ...);
        (cases.withdraw(), ...);
        index = 0;
        ((index++ == chosen ? void(error = cases.handle(error)) : void()), ...);
    }
    return detail::status_of(error);
}

template <class First, class... Cases,
          std::enable_if_t<!std::is_convertible_v<First, deadline>, int> = 0>
status select(First &&first, Cases &&...cases)
{
    return cogo::select(forever, std::forward<First>(first), std::forward<Cases>(cases)...);
}

} // namespace cogo

#endif
