// Parallel loops over any forward range. The range is cut into chunks, which the children of a
// scope take in turn. So an exception, a cancellation or a limit stops the loop as it would a
// scope.
#ifndef COGO_CXX_PARALLEL_HPP
#define COGO_CXX_PARALLEL_HPP

#include <cogo/cxx/scope.hpp>
#include <cogo/runtime.h>

#include <algorithm>
#include <deque>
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
            // A stop cancels this task but perhaps not the scope, and the last item may have given
            // up.
            return done && this_task::cancelled() ? status_of(-ECANCELED) : done;
        });
    return children.join();
}

struct identity {
    template <class T> T &&operator()(T &&item) const noexcept
    {
        return std::forward<T>(item);
    }
};

/// Calls use(item) for each item, until a checkpoint fails.
template <class Iterator, class Use> status visit_items(Iterator item, Iterator last, Use use)
{
    constexpr size_t items_per_checkpoint = 64;
    for (size_t count = 0; item != last; ++item, count++) {
        if (count % items_per_checkpoint == 0)
            if (status going = this_task::checkpoint(); !going)
                return going;
        use(*item);
    }
    return {};
}

/// The second parameter of a function that has exactly two, and is no template. Otherwise void.
template <class R, class A, class B> std::decay_t<B> second_of(R (*)(A, B));
template <class R, class C, class A, class B> std::decay_t<B> second_of(R (C::*)(A, B));
template <class R, class C, class A, class B> std::decay_t<B> second_of(R (C::*)(A, B) const);
template <class F> auto second_parameter(int) -> decltype(second_of(&F::operator()));
template <class F> auto second_parameter(long) -> decltype(second_of(std::declval<F>()));
template <class F> void second_parameter(...);

/// The standard's operators, such as std::plus<>, have this member.
template <class F, class = void> inline constexpr bool is_operator = false;
template <class F>
inline constexpr bool is_operator<F, std::void_t<typename F::is_transparent>> = true;

/// Whether combine(T, Value) itself makes a T of its second argument.
template <class T, class Combine, class Value> constexpr bool takes_as()
{
    using parameter = decltype(second_parameter<Combine>(0));
    if constexpr (!std::is_void_v<parameter>)
        return std::is_same_v<parameter, T>;
    else if constexpr (is_operator<Combine> && std::is_arithmetic_v<T> &&
                       std::is_arithmetic_v<Value>)
        return std::is_same_v<std::common_type_t<T, Value>, T>;
    else
        return std::is_same_v<Value, T>;
}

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

/// Combines `initial` and transform(item) for each item, in the order of the items.
///
/// If `combine` takes each of those values as a T, several tasks combine them, and it must be
/// associative. That is so if the values are Ts, if its second parameter is one, or if it is an
/// operator such as std::plus<> that widens a number to T. Otherwise no value can stand for a
/// partial result, so the tasks only transform, and the caller combines as std::accumulate does.
template <class Range, class T, class Combine = std::plus<>, class Transform = detail::identity>
result<T> parallel_reduce(Range &&range, T initial, Combine combine = {}, Transform transform = {})
{
    using std::begin, std::end;
    using iterator = decltype(begin(range));
    using made = std::invoke_result_t<Transform &, decltype(*std::declval<iterator &>())>;
    using value = std::decay_t<made>;
    constexpr bool sums_up = detail::takes_as<T, Combine, value>();
    auto add = [&](auto &&next) {
        initial = combine(std::move(initial), std::forward<decltype(next)>(next));
    };

    status done;
    if constexpr (!sums_up && std::is_reference_v<made>) { // there is nothing to compute
        done = detail::visit_items(begin(range), end(range), [&](auto &&item) {
            add(std::invoke(transform, std::forward<decltype(item)>(item)));
        });
    } else {
        using part = std::conditional_t<sums_up, T, std::deque<value>>;
        size_t tasks = detail::worker_count_or_start();
        std::vector<std::optional<part>> parts(tasks * detail::chunks_per_task);
        auto make_part = [slots = parts.data(), combine, transform = std::move(transform)](
                             size_t chunk, iterator first, iterator last) mutable {
            auto value_of = [&](auto &&item) -> decltype(auto) {
                return std::invoke(transform, std::forward<decltype(item)>(item));
            };
            if constexpr (sums_up) {
                T sum = static_cast<T>(value_of(*first));
                status going = detail::visit_items(++first, last, [&](auto &&item) {
                    sum = combine(std::move(sum), value_of(std::forward<decltype(item)>(item)));
                });
                slots[chunk].emplace(std::move(sum));
                return going;
            } else {
                static_cast<void>(combine);
                part &values = slots[chunk].emplace();
                return detail::visit_items(first, last, [&](auto &&item) {
                    values.push_back(value_of(std::forward<decltype(item)>(item)));
                });
            }
        };
        done = detail::for_each_chunk(begin(range), end(range), tasks, parts.size(),
                                      std::move(make_part));
        for (auto each = parts.begin(); done && each != parts.end() && *each; ++each) {
            if constexpr (sums_up)
                add(std::move(**each));
            else
                done = detail::visit_items((*each)->begin(), (*each)->end(),
                                           [&](value &next) { add(std::move(next)); });
        }
    }
    if (!done)
        return failure(done.error());
    return result<T>(std::in_place, std::move(initial));
}

} // namespace cogo

#endif
