// spdlog. The crowd writes long lines through one sink, half of it by way of the asynchronous
// logger, whose queue is short. The sink's stream is a small pipe, so a task waits in the middle of
// a line while it holds the sink's lock. A thread checks that every line arrives whole and in
// order.
#include "harness.h"

#include <spdlog/async_logger.h>
#include <spdlog/details/thread_pool.h>
#include <spdlog/sinks/stdout_sinks.h>

#include <future>
#include <string>

#include <fcntl.h>
#include <unistd.h>

enum { LINES = 50 };

static std::shared_ptr<spdlog::details::thread_pool> pool;
static std::shared_ptr<spdlog::logger> loggers[2];
static std::shared_future<void> checked;

static std::string filler(int index, int number)
{
    return std::string(number % 10 ? 100 : 10000, static_cast<char>('A' + index % 26));
}

static void check_lines(FILE *input)
{
    int next[CROWD] = {};
    char *line = nullptr;
    size_t room = 0;
    for (int i = 0; i < CROWD * LINES; i++) {
        int index;
        expect(getline(&line, &room, input) > 0 && sscanf(line, "info %d", &index) == 1 &&
                   index >= 0 && index < CROWD,
               "reading a line", line);
        int number = next[index]++;
        expect(line == fmt::format("info {} {} {}\n", index, number, filler(index, number)),
               "a whole line, in order", line);
    }
    free(line);
}

void prepare()
{
    int ends[2];
    expect(!pipe(ends) && fcntl(ends[0], F_SETPIPE_SZ, 4096) > 0, "pipe", nullptr);
    using stream_sink = spdlog::sinks::stdout_sink_base<spdlog::details::console_mutex>;
    auto sink = std::make_shared<stream_sink>(fdopen(ends[1], "w"));
    sink->set_pattern("%l %v");
    pool = std::make_shared<spdlog::details::thread_pool>(4, 1);
    loggers[0] = std::make_shared<spdlog::logger>("direct", sink);
    loggers[1] = std::make_shared<spdlog::async_logger>("queued", sink, pool);
    checked = std::async(std::launch::async, check_lines, fdopen(ends[0], "r"));
}

void visit(int index)
{
    meet();
    for (int number = 0; number < LINES; number++)
        loggers[index % 2]->info("{} {} {}", index, number, filler(index, number));
    std::shared_future<void>(checked).wait();
}
