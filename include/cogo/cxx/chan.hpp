// Channels of any movable type.
#ifndef COGO_CXX_CHAN_HPP
#define COGO_CXX_CHAN_HPP

#include <cogo/cxx/block.hpp>
#include <cogo/cxx/time.hpp>

#include <iterator>

namespace cogo
{
namespace detail
{

template <class T> inline constexpr bool is_unique_pointer = false;
template <class T> inline constexpr bool is_unique_pointer<std::unique_ptr<T>> = true;

/// An item as the C channel carries it, which is as bytes. A small, trivially copyable item is its
/// own bytes, a std::unique_ptr is its pointer, and any other is moved into a block. So no
/// constructor runs under the channel's lock. The bytes own the item, but this object does not know
/// whether they are set: each pack or receive must be followed by a send, an unpack or a drop.
template <class T> class parcel
{
  public:
    static constexpr bool is_plain = std::is_trivially_copyable_v<T> && sizeof(T) <= 256;
    static constexpr size_t size = is_plain ? sizeof(T) : sizeof(void *);

    void *bytes() noexcept
    {
        return bytes_;
    }

    template <class U> void pack(U &&item)
    {
        if constexpr (is_plain)
            ::new (bytes()) T(std::forward<U>(item));
        else if constexpr (is_unique_pointer<T>)
            ::new (bytes()) pointer(item.release());
        else
            ::new (bytes()) pointer(make_block<T>(std::forward<U>(item)).release());
    }

    /// Calls use(T &&), and returns its result. What is then left of the item is destroyed.
    template <class F> decltype(auto) unpack(F &&use)
    {
        if constexpr (is_plain)
            return use(std::move(*std::launder(reinterpret_cast<T *>(bytes_))));
        else if constexpr (is_unique_pointer<T>)
            return use(T(pointer_in(bytes_)));
        else
            return use(std::move(*block<T>(pointer_in(bytes_))));
    }

    /// After a receive that gave `error`.
    result<T> receive(int error)
    {
        if (error)
            return failed(error);
        return unpack([](T &&item) { return result<T>(std::in_place, std::move(item)); });
    }

    /// After a send that failed: moves the item back to where it was moved from, if it can.
    void give_back([[maybe_unused]] T *origin)
    {
        unpack([&]([[maybe_unused]] T &&item) {
            if constexpr (!is_plain && std::is_move_assignable_v<T>)
                if (origin)
                    *origin = std::move(item);
        });
    }

    static void drop(void *buffered) noexcept
    {
        parcel left;
        std::memcpy(left.bytes_, buffered, size);
        left.unpack([](T &&) {});
    }

  private:
    template <class U> struct pointer_to {
        using type = U *;
    };
    template <class U> struct pointer_to<std::unique_ptr<U>> {
        using type = std::remove_extent_t<U> *;
    };
    using pointer = typename pointer_to<T>::type;

    static pointer pointer_in(const void *stored) noexcept
    {
        pointer held;
        std::memcpy(&held, stored, sizeof held);
        return held;
    }

    alignas(is_plain ? alignof(T) : alignof(void *)) unsigned char bytes_[size];
};

} // namespace detail

/// A counted reference to a channel, with Go's rules. Copies share the channel, and the last
/// one to go destroys the items that are left in it.
template <class Item> class chan
{
    static constexpr bool is_valid =
        std::is_object_v<Item> && !std::is_const_v<Item> && !std::is_array_v<Item>;
    static_assert(is_valid,
                  "cogo: a channel carries objects; use a pointer for a reference, std::array for "
                  "an array and std::monostate for void");
    // With a stand-in for a wrong type, the message above is the only one.
    using T = std::conditional_t<is_valid, Item, int>;

  public:
    using value_type = T;
    class iterator;

    /// Makes a channel without a buffer.
    chan() : chan(size_t{0})
    {
    }

    /// Makes a channel that buffers `capacity` items.
    template <class Size, std::enable_if_t<std::is_convertible_v<Size, size_t>, int> = 0>
    explicit chan(Size capacity)
        : chan_(detail::created(co_chan_new(detail::parcel<T>::size, static_cast<size_t>(capacity)),
                                "chan"))
    {
        static_assert(std::is_move_constructible_v<T>, "cogo: a channel's items must be movable");
    }

    /// Refers to no channel, as one that was moved from. It is never ready in a select, and every
    /// other call fails with EINVAL.
    chan(std::nullptr_t) noexcept : chan_(nullptr)
    {
    }

    chan(const chan &other) noexcept : chan_(co_chan_retain(other.chan_))
    {
    }
    chan(chan &&other) noexcept : chan_(std::exchange(other.chan_, nullptr))
    {
    }
    chan &operator=(chan other) noexcept
    {
        swap(other);
        return *this;
    }

    ~chan()
    {
        if (chan_)
            co_chan_release_with(chan_,
                                 detail::parcel<T>::is_plain ? nullptr : detail::parcel<T>::drop);
    }

    /// Waits for room or for a receiver. If the send fails, `item` has its value back, or, if T
    /// cannot be assigned to, that value has been destroyed.
    status send(T &&item, deadline until = forever) const
    {
        return put(std::move(item),
                   [&](void *bytes) { return co_chan_send(chan_, bytes, until.native_handle()); });
    }

    status send(const T &item, deadline until = forever) const
    {
        return put(item,
                   [&](void *bytes) { return co_chan_send(chan_, bytes, until.native_handle()); });
    }

    /// Sends if that needs no wait, even if the caller is cancelled, and else fails with EBUSY.
    /// Never switches.
    status try_send(T &&item) const
    {
        return put(std::move(item), [&](void *bytes) { return co_chan_trysend(chan_, bytes); });
    }

    status try_send(const T &item) const
    {
        return put(item, [&](void *bytes) { return co_chan_trysend(chan_, bytes); });
    }

    /// Waits for the oldest item. The result is closed() once the channel is closed and drained.
    result<T> recv(deadline until = forever) const
    {
        detail::parcel<T> item;
        return item.receive(co_chan_recv(chan_, item.bytes(), until.native_handle()));
    }

    /// Receives in the manner of try_send.
    result<T> try_recv() const
    {
        detail::parcel<T> item;
        return item.receive(co_chan_tryrecv(chan_, item.bytes()));
    }

    /// Makes waiting and later sends fail. Says whether the channel was open until now.
    bool close() const noexcept
    {
        return !co_chan_close(chan_);
    }

    /// As a range, it gives items until a receive fails: when the channel is closed and drained,
    /// or the caller is cancelled or reaches its limit. this_task::checkpoint tells which it was.
    iterator begin() const
    {
        return iterator(chan_);
    }
    iterator end() const noexcept
    {
        return iterator();
    }

    size_t size() const noexcept
    {
        return co_chan_length(chan_);
    }
    size_t capacity() const noexcept
    {
        return co_chan_capacity(chan_);
    }
    explicit operator bool() const noexcept
    {
        return chan_ != nullptr;
    }
    co_chan *native_handle() const noexcept
    {
        return chan_;
    }
    void swap(chan &other) noexcept
    {
        std::swap(chan_, other.chan_);
    }

    friend bool operator==(const chan &a, const chan &b) noexcept
    {
        return a.chan_ == b.chan_;
    }
    friend bool operator!=(const chan &a, const chan &b) noexcept
    {
        return a.chan_ != b.chan_;
    }

  private:
    template <class U, class Send>
    static status put([[maybe_unused]] U &&item, [[maybe_unused]] Send send)
    {
        static_assert(std::is_constructible_v<T, U>, "cogo: send a move-only item with std::move");
        int error = 0;
        if constexpr (std::is_constructible_v<T, U>) {
            T *origin = nullptr;
            if constexpr (!std::is_reference_v<U>)
                origin = std::addressof(item);
            detail::parcel<T> packed;
            packed.pack(std::forward<U>(item));
            error = send(packed.bytes());
            if (error)
                packed.give_back(origin);
        }
        return detail::status_of(error);
    }

    co_chan *chan_;
};

/// An input iterator that holds the item that it received last.
template <class Item> class chan<Item>::iterator
{
  public:
    using iterator_category = std::input_iterator_tag;
    using value_type = T;
    using difference_type = std::ptrdiff_t;
    using pointer = T *;
    using reference = T &;

    iterator() noexcept = default;

    T &operator*() const noexcept
    {
        return *item_;
    }
    T *operator->() const noexcept
    {
        return std::addressof(*item_);
    }

    iterator &operator++()
    {
        item_.reset();
        detail::parcel<T> next;
        if (!co_chan_recv(chan_, next.bytes(), CO_FOREVER))
            next.unpack([this](T &&item) { item_.emplace(std::move(item)); });
        return *this;
    }

    iterator operator++(int) // NOLINT(cert-dcl21-cpp): the item can be moved from
    {
        iterator before;
        before.item_.emplace(std::move(*item_));
        ++*this;
        return before;
    }

    friend bool operator==(const iterator &a, const iterator &b) noexcept
    {
        return a.item_.has_value() == b.item_.has_value();
    }

    friend bool operator!=(const iterator &a, const iterator &b) noexcept
    {
        return !(a == b);
    }

  private:
    friend chan;

    explicit iterator(co_chan *source) : chan_(source)
    {
        ++*this;
    }

    co_chan *chan_ = nullptr;
    mutable std::optional<T> item_;
};

} // namespace cogo

#endif
