// Usage: bench-cxx WORKLOAD WORKERS [SIZE]. The spawn and pingpong workloads of bench-cogo through
// <cogo.hpp>, and the cost of C++20 coroutines.
#include "../common/measure.h"

#include <cogo.hpp>

#include <unistd.h>

namespace
{

constexpr int batch_size = 1000;

alignas(64) std::atomic<uint64_t> sum;

template <class Spawn> void time_spawns(int tasks, Spawn spawn_one)
{
    cogo::wait_group group;
    int64_t start = now();
    for (int left = tasks; left > 0; left -= batch_size) {
        int batch = std::min(left, batch_size);
        group.add(batch);
        for (int i = 0; i < batch; i++)
            spawn_one(group);
        group.wait().value();
    }
    check(sum, tasks);
    report("spawn", ns_per(start, tasks), "ns");
}

void spawn(int tasks)
{
    time_spawns(tasks, [](cogo::wait_group &group) {
        cogo::go([&group] {
            sum++;
            group.done();
        });
    });
}

/// The closure does not fit in a task's argument.
void spawn_closure(int tasks)
{
    time_spawns(tasks, [](cogo::wait_group &group) {
        cogo::go([&group, total = &sum, step = uint64_t{1}] {
            *total += step;
            group.done();
        });
    });
}

template <class Partner> void time_trips(int trips, Partner partner)
{
    cogo::chan<uint64_t> there, back;
    uint64_t value = 0;
    int64_t start = now();
    cogo::go(partner, there, back, trips);
    for (int i = 0; i < trips; i++) {
        there.send(value).value();
        value = back.recv().value();
    }
    check(value, trips);
    report("pingpong", ns_per(start, trips), "ns");
}

using words = const cogo::chan<uint64_t> &;

void pingpong(int trips)
{
    time_trips(trips, [](words there, words back, int count) {
        for (int i = 0; i < count; i++)
            back.send(there.recv().value() + 1).value();
    });
}

/// One side is a coroutine.
void pingpong_coroutine(int trips)
{
    time_trips(trips, [](words there, words back, int count) -> cogo::async<> {
        for (int i = 0; i < count; i++) {
            uint64_t value = *co_await cogo::async_recv(there);
            (co_await cogo::async_send(back, value + 1)).value();
        }
    });
}

cogo::async<> park(words gate, cogo::wait_group &group)
{
    group.done();
    sum += (co_await cogo::async_recv(gate)).closed();
    group.done();
}

void parked(int tasks)
{
    cogo::chan<uint64_t> gate;
    cogo::wait_group group(tasks);
    double before = footprint(getpid());
    for (int i = 0; i < tasks; i++)
        cogo::go(park(gate, group));
    group.wait().value();
    report("parked", (footprint(getpid()) - before) / tasks, "B");
    group.add(tasks);
    gate.close();
    group.wait().value();
    check(sum, tasks);
}

const struct {
    std::string_view name;
    void (*run)(int size);
} workloads[] = {{"spawn", spawn},
                 {"spawn_closure", spawn_closure},
                 {"pingpong", pingpong},
                 {"pingpong_coroutine", pingpong_coroutine},
                 {"parked", parked}};

} // namespace

int main(int argc, char **argv) // NOLINT(bugprone-exception-escape): that reports the failure
{
    for (const auto &workload : workloads) {
        if ((argc != 3 && argc != 4) || workload.name != argv[1])
            continue;
        int size = argc == 4 ? parse_count(argv[3], "SIZE") : 1000000;
        if (!size)
            die("SIZE must be above 0");
        co_config config{};
        config.workers = parse_count(argv[2], "WORKERS");
        cogo::start(config).value();
        cogo::spawn(workload.run, size).join();
        return 0;
    }
    for (const auto &workload : workloads)
        std::fprintf(stderr, "  %s\n", workload.name.data());
    die("usage: %s WORKLOAD WORKERS [SIZE], with a workload from above", argv[0]);
}
