// Parallel loops over any forward range. The range is cut into chunks, which the children of a
// scope take in turn. So an exception, a cancellation or a limit stops the loop as it would a
// scope.
#ifndef COGO_CXX_PARALLEL_HPP
#define COGO_CXX_PARALLEL_HPP

#include <cogo/cxx/scope.hpp>
#include <cogo/runtime.h>

#include <algorithm>
#include <iterator>
#include <vector>

namespace cogo
{
namespace detail
{

/// Enough chunks for each task that uneven items even out.
inline constexpr size_t chunks_per_task = 8;

inline size_t worker_count_or_start() noexcept
{
    if (!co_worker_count())
        co_start(nullptr); // if it fails, so do the spawns
    return static_cast<size_t>(std::max(co_worker_count(), 1));
}

template <class Iterator>
inline constexpr bool is_forward =
#if defined(__cpp_lib_ranges)
    std::forward_iterator<Iterator> ||
#endif
    std::is_base_of_v<std::forward_iterator_tag,
                      typename std::iterator_traits<Iterator>::iterator_category>;

/// Calls body(chunk, first, last), which returns a status, for each of at most `chunks` chunks.
template <class Iterator, class Body>
status for_each_chunk(Iterator first, Iterator last, size_t tasks, size_t chunks, Body body)
{
    static_assert(is_forward<Iterator>,
                  "cogo: a parallel loop needs a range that can be read twice; "
                  "for a channel or a generator, start a child of a scope for each item");
    struct loop {
        loop(Iterator start, Body &&fn) : first(start), body(std::move(fn))
        {
        }

        Iterator first; // for lend_block to check
        Body body;
        std::vector<Iterator> bounds;
        std::atomic<size_t> next{0};
    };
    block<loop> work = lend_block<loop>(false, first, std::move(body));
    loop *shared = created(work.get(), "a parallel loop");

    auto items = static_cast<size_t>(std::distance(first, last));
    chunks = std::min(chunks, items);
    shared->bounds.reserve(chunks + 1);
    shared->bounds.push_back(first);
    for (size_t chunk = 0; chunk < chunks; chunk++) {
        std::advance(first, static_cast<std::ptrdiff_t>(items / chunks + (chunk < items % chunks)));
        shared->bounds.push_back(first);
    }

    scope children;
    for (size_t task = 0; task < std::min(tasks, chunks); task++)
        children.go([shared, chunks] {
            status done;
            // Relaxed: the count only deals the chunks out.
            for (size_t chunk;
                 done && (chunk = shared->next.fetch_add(1, std::memory_order_relaxed)) < chunks;)
                done = shared->body(chunk, shared->bounds[chunk], shared->bounds[chunk + 1]);
            return done;
        });
    return children.join();
}

struct identity {
    template <class T> T &&operator()(T &&item) const noexcept
    {
        return std::forward<T>(item);
    }
};

} // namespace detail

/// Calls fn(item) for each item, in several tasks at once. `fn` may wait, throw, or return a
/// result. By default there is a task for each worker, which suits computing. For calls that mostly
/// wait, `tasks` says how many to have under way. The status is a success only if every call was.
template <class Range, class F>
[[nodiscard]] status parallel_for_each(Range &&range, F fn, size_t tasks = 0)
{
    using std::begin, std::end;
    using iterator = decltype(begin(range));
    size_t count = tasks ? tasks : detail::worker_count_or_start();
    return detail::for_each_chunk(
        begin(range), end(range), count, tasks ? SIZE_MAX : count * detail::chunks_per_task,
        [fn = std::move(fn)](size_t, iterator item, iterator last) mutable {
            status done;
            for (; item != last && done && (done = this_task::checkpoint()); ++item)
                done = detail::status_of(
                    detail::error_from([&]() -> decltype(auto) { return std::invoke(fn, *item); }));
            return done;
        });
}

/// Combines `initial` and transform(item) for each item, as std::transform_reduce does. `combine`
/// must be associative. It need not be commutative, as the items keep their order.
template <class Range, class T, class Combine = std::plus<>, class Transform = detail::identity>
result<T> parallel_reduce(Range &&range, T initial, Combine combine = {}, Transform transform = {})
{
    using std::begin, std::end;
    using iterator = decltype(begin(range));
    constexpr size_t items_per_checkpoint = 64;
    size_t tasks = detail::worker_count_or_start();
    std::vector<std::optional<T>> parts(tasks * detail::chunks_per_task);
    status done =
        detail::for_each_chunk(begin(range), end(range), tasks, parts.size(),
                               [part = parts.data(), combine, transform = std::move(transform)](
                                   size_t chunk, iterator item, iterator last) mutable {
                                   T sum = static_cast<T>(std::invoke(transform, *item));
                                   for (size_t count = 0; ++item != last; count++) {
                                       if (count % items_per_checkpoint == 0)
                                           if (status going = this_task::checkpoint(); !going)
                                               return going;
                                       sum = combine(std::move(sum), std::invoke(transform, *item));
                                   }
                                   part[chunk].emplace(std::move(sum));
                                   return status();
                               });
    if (!done)
        return failure(done.error());
    for (std::optional<T> &part : parts)
        if (part)
            initial = combine(std::move(initial), std::move(*part));
    return result<T>(std::in_place, std::move(initial));
}

} // namespace cogo

#endif
