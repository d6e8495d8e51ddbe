// Usage: PROGRAM [WORD], where the word picks the tests by name.
//
// The tests lie in headers, so that the compiler reads <cogo.hpp> and the standard library once.
#include "channels.hpp"
#include "coroutines.hpp"
#include "lifetimes.hpp"
#include "tasks.hpp"
#include "toolbox.hpp"

#include <csignal>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

static const test_case *all_tests;

test_case::test_case(const char *title, kind how, void (*run)(), const char *message) noexcept
    : name(title), sort(how), body(run), last_words(message), next(std::exchange(all_tests, this))
{
}

co_stats await_parked(co_wait_reason reason, uint64_t count)
{
    for (co_stats stats;; co_sleep(CO_US(200))) {
        CHECK(!co_stats_read(CO_ALL_WORKERS, &stats));
        if (stats.waiting_for[reason] >= count)
            return stats;
    }
}

static void run_refusal(const test_case &test)
{
    int ends[2];
    CHECK(!pipe(ends));
    pid_t child = fork();
    if (!child) {
        prctl(PR_SET_DUMPABLE, 0);
        dup2(ends[1], STDERR_FILENO);
        test.body();
        _exit(0);
    }
    close(ends[1]);
    std::string said;
    char bytes[256];
    for (ssize_t size; (size = read(ends[0], bytes, sizeof bytes)) > 0;)
        said.append(bytes, static_cast<size_t>(size));
    close(ends[0]);
    int status = 0;
    CHECK(waitpid(child, &status, 0) == child);
    std::fprintf(stderr, "    %s", said.c_str());
    CHECK(WIFSIGNALED(status) && WTERMSIG(status) == SIGABRT);
    CHECK(said.find(test.last_words) != std::string::npos);
}

static void run_anywhere(const test_case &test)
{
    for (int workers : {1, 2, 8}) {
        co_config config{};
        config.workers = workers;
        CHECK(cogo::start(config));
        cogo::spawn(test.body).join();
        CHECK(cogo::drain());
        test.body();
        CHECK(cogo::drain());
        CHECK(cogo::stop());
    }
}

int main(int count, char **words) // NOLINT(bugprone-exception-escape): that fails the test
{
    int passed = 0;
    // The refusals fork, so they go before any thread has been started.
    for (kind sort : {kind::refusal, kind::alone, kind::anywhere})
        for (const test_case *test = all_tests; test; test = test->next) {
            if (test->sort != sort || (count > 1 && !std::strstr(test->name, words[1])))
                continue;
            std::fprintf(stderr, "%s\n", test->name);
            if (sort == kind::refusal)
                run_refusal(*test);
            else if (sort == kind::anywhere)
                run_anywhere(*test);
            else
                test->body();
            CHECK(cogo::stop());
            CHECK_EQUAL(tracked::live(), 0);
            passed++;
        }
    std::printf("%d tests passed\n", passed);
    return passed ? 0 : 1;
}
