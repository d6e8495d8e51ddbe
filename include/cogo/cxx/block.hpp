// Objects that pass from one task to another. They lie in blocks of the heap, never in a stack.
#ifndef COGO_CXX_BLOCK_HPP
#define COGO_CXX_BLOCK_HPP

#include <cogo/binding.h>
#include <cogo/cxx/result.hpp>

#include <cstddef>
#include <cstring>

namespace cogo::detail
{

template <class T> inline constexpr bool is_overaligned = alignof(T) > alignof(std::max_align_t);

/// Null when there is no memory.
template <class T> void *allocate_block() noexcept
{
    if constexpr (is_overaligned<T>)
        return ::operator new(sizeof(T), std::align_val_t(alignof(T)), std::nothrow);
    else
        return co_block_new(sizeof(T));
}

template <class T> void free_block(void *room) noexcept
{
    if constexpr (is_overaligned<T>)
        ::operator delete(room, std::align_val_t(alignof(T)));
    else
        co_block_free(room, sizeof(T));
}

struct block_deleter {
    template <class T> void operator()(T *object) const noexcept
    {
        object->~T();
        free_block<T>(object);
    }
};

template <class T> using block = std::unique_ptr<T, block_deleter>;

/// Takes the room over, and frees it if the constructor throws.
template <class T, class... A> block<T> construct_block(void *room, A &&...args)
{
    finally undo([&room] {
        if (room)
            free_block<T>(room);
    });
    block<T> made(::new (room) T(std::forward<A>(args)...));
    room = nullptr;
    return made;
}

template <class T, class... A> block<T> make_block(A &&...args)
{
    return construct_block<T>(created(allocate_block<T>(), "allocation"), std::forward<A>(args)...);
}

/// Aborts if a word of the object is an address in a shared stack. Padding may hold a stale one,
/// so it is cleared where the compiler can do that.
template <class T> void check_words(T &object) noexcept
{
#if !defined(__clang__) && __GNUC__ >= 11
    if constexpr (std::is_trivially_copyable_v<T>)
        __builtin_clear_padding(std::addressof(object));
#endif
    const void *start = std::addressof(object);
    __asm__ __volatile__("" : "+r"(start) : : "memory");
    for (size_t offset = 0; offset + sizeof(void *) <= sizeof(T); offset += sizeof(void *)) {
        void *word;
        std::memcpy(&word, static_cast<const char *>(start) + offset, sizeof word);
        co_check_shareable(
            word,
            "a variable that a closure captures by reference (see cogo::options::trust_captures)");
    }
}

template <class T, class... A> [[gnu::noinline]] block<T> construct_checked(void *room, A &&...args)
{
    // What the constructor leaves unset must not look like an address.
    std::memset(room, 0, sizeof(T));
    __asm__ __volatile__("" : : "r"(room) : "memory");
    block<T> made = construct_block<T>(room, std::forward<A>(args)...);
    check_words(*made);
    return made;
}

/// Makes a block for another task to use. On a shared stack, it refuses one that refers to the
/// caller's locals, unless it is `trusted`. Null when there is no memory.
template <class T, class... A> block<T> lend_block(bool trusted, A &&...args)
{
    void *room = allocate_block<T>();
    if (!room)
        return nullptr;
    if (__builtin_expect(trusted || !co_on_shared_stack(), true))
        return construct_block<T>(room, std::forward<A>(args)...);
    return construct_checked<T>(room, std::forward<A>(args)...);
}

} // namespace cogo::detail

#endif
