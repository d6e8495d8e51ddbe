/* stdio on pipes and sockets. With one worker and no spares, a call that blocked would hang. */
#include "identities.h"

#include <fcntl.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>
#include <wchar.h>

enum { CLIENTS = 200, WRITERS = 24, LINES = 40, LINE = 3000, MOST_THREADS = 16 };

static void *echo_in_some_way(void *fd)
{
    FILE *stream = fdopen((int)AS_NUMBER(fd), "r");
    char text[8] = "";
    char *line = NULL;
    wchar_t wide[8];
    switch (AS_NUMBER(fd) / 2 % 6) {
    case 0:
        CHECK(fgets(text, sizeof text, stream));
        break;
    case 1:
        CHECK_EQUAL(fread(text, 1, 2, stream), 2);
        break;
    case 2:
        CHECK_EQUAL(fscanf(stream, "%1s", text), 1);
        break;
    case 3:
        CHECK_EQUAL(getline(&line, &(size_t){0}, stream), 2);
        text[0] = line[0];
        break;
    case 4:
        text[0] = (char)getc_unlocked(stream);
        break;
    default:
        CHECK(fgetws(wide, 8, stream));
        text[0] = (char)wide[0];
    }
    free(line);
    CHECK_EQUAL(dprintf(fileno(stream), "%c", text[0]), 1);
    return AS_POINTER(fclose(stream));
}

TEST_WITH_IDENTITIES(streams, readers_wait_without_a_thread_each)
{
    int pairs[CLIENTS][2];
    co_task *tasks[CLIENTS];
    for (int i = 0; i < CLIENTS; i++) {
        unix_pair(pairs[i]);
        tasks[i] = spawn_with(NULL, echo_in_some_way, AS_POINTER(pairs[i][0]));
    }
    for (int i = 0; i < CLIENTS; i++)
        await_parked(tasks[i]);
    CHECK(count_entries("/proc/self/task") < MOST_THREADS);
    for (int i = CLIENTS; i--;) {
        char text[2] = {(char)('a' + i % 26), '\n'}, echo;
        CHECK_EQUAL(write(pairs[i][1], text, 2), 2);
        CHECK(read(pairs[i][1], &echo, 1) == 1 && echo == text[0]);
        CHECK(!join(tasks[i]) && !close(pairs[i][1]));
    }
}

static FILE *shared;

static void *write_lines(void *id)
{
    char line[LINE + 1] = "";
    memset(line, 'A' + (int)AS_NUMBER(id), LINE);
    for (int i = 0; i < LINES; i++) {
        if (AS_NUMBER(id) % 2) {
            CHECK_EQUAL(fprintf(shared, "%.1000s%s\n", line, line + 1000), LINE + 1);
            continue;
        }
        flockfile(shared);
        CHECK(fputs(line, shared) >= 0);
        co_gosched();
        CHECK_EQUAL(putc_unlocked('\n', shared), '\n');
        funlockfile(shared);
    }
    return NULL;
}

static void *count_whole_lines(void *stream)
{
    intptr_t count = 0;
    for (char line[2 * LINE]; fgets(line, sizeof line, stream); count++)
        CHECK(strspn(line, (char[]){line[0], 0}) == LINE && !strcmp(line + LINE, "\n"));
    CHECK(feof(stream) && !fclose(stream));
    return AS_POINTER(count);
}

static void share_stream(FILE *reading, FILE *writing)
{
    shared = writing;
    co_task *reader = spawn_with(NULL, count_whole_lines, reading);
    run_many(NULL, WRITERS, write_lines);
    CHECK_EQUAL(fclose(shared), 0);
    CHECK_EQUAL(join(reader), WRITERS * LINES);
}

TEST_WITH_IDENTITIES(streams, writers_that_share_a_stream_keep_their_lines_whole)
{
    int ends[2];
    CHECK_EQUAL(pipe(ends), 0);
    share_stream(fdopen(ends[0], "r"), fdopen(ends[1], "w"));
    tcp_pair(ends);
    share_stream(fdopen(ends[0], "r"), fdopen(ends[1], "w"));
}

static int gate[2];

static FILE *run_command(int id)
{
    char text[64];
    /* It answers at once, and then lives until the gate is closed. */
    (void)snprintf(text, sizeof text, "echo %d; read line </dev/fd/%d; exit 3", id, gate[0]);
    FILE *stream = popen(text, "r"); // NOLINT(cert-env33-c)
    CHECK(stream && fgets(text, sizeof text, stream));
    CHECK_EQUAL(strtol(text, NULL, 10), id);
    return stream;
}

static void *close_command(void *stream)
{
    int status = pclose(stream);
    return AS_POINTER(WIFEXITED(status) ? WEXITSTATUS(status) : -1);
}

static void wait_for_commands(void)
{
    enum { COMMANDS = 24 };
    CHECK(!pipe(gate) && !fcntl(gate[1], F_SETFD, FD_CLOEXEC));
    co_task *closers[COMMANDS];
    for (int i = 0; i < COMMANDS; i++) {
        closers[i] = spawn_with(NULL, close_command, run_command(i));
        await_parked(closers[i]);
    }
    CHECK(count_entries("/proc/self/task") < MOST_THREADS);
    /* A waiter wakes once, to check its registration. */
    for (co_stats stats = {0}; stats.waiting_for[CO_WAIT_CHILD] < COMMANDS; co_sleep(CO_US(100)))
        CHECK_EQUAL(co_stats_read(CO_ALL_WORKERS, &stats), 0);
    CHECK(!close(gate[1]) && !close(gate[0]));
    for (int i = 0; i < COMMANDS; i++)
        CHECK_EQUAL(join(closers[i]), 3);
}

Test(streams, commands_are_awaited_without_a_thread_each, .disabled = EMULATED)
{
    run_with_identities(wait_for_commands);
}

TEST_WITH_IDENTITIES(streams, a_limit_ends_a_read_and_the_stream_reports_it)
{
    int pair[2];
    char text[8];
    unix_pair(pair);
    FILE *stream = fdopen(pair[0], "r");
    co_deadline outer = co_limit_begin(co_after(CO_MS(1)));
    CHECK(!fgets(text, sizeof text, stream) && errno == ETIMEDOUT && ferror(stream));
    co_limit_end(outer);
    clearerr(stream);
    CHECK_EQUAL(write(pair[1], "late\n", 5), 5);
    CHECK(fgets(text, sizeof text, stream) && !strcmp(text, "late\n"));
    CHECK(!fclose(stream) && !close(pair[1]));
}

static void *log_while_cancelled(void *stream)
{
    co_cancel(co_self());
    char line[LINE + 1] = "";
    memset(line, 'x', LINE);
    intptr_t count = 0;
    while (count < 10 * LINES && fprintf(stream, "%s\n", line) > 0 && !fflush(stream))
        count++;
    return AS_POINTER(count);
}

TEST_WITH_IDENTITIES(streams, cancellation_ends_only_a_write_that_waits_and_never_standard_output)
{
    int ends[2];
    CHECK_EQUAL(pipe(ends), 0);
    FILE *stream = fdopen(ends[1], "w");
    intptr_t count = join(spawn_with(NULL, log_while_cancelled, stream));
    CHECK(count > 0 && count < 10 * LINES && ferror(stream));
    CHECK(!fclose(stream) && !close(ends[0]));

    int saved = dup(STDOUT_FILENO);
    CHECK(!pipe(ends) && dup2(ends[1], STDOUT_FILENO) >= 0 && !close(ends[1]));
    co_task *logger = spawn_with(NULL, log_while_cancelled, stdout);
    await_parked(logger);
    co_task *reader = spawn_with(NULL, count_whole_lines, fdopen(ends[0], "r"));
    CHECK_EQUAL(join(logger), 10 * LINES);
    CHECK(dup2(saved, STDOUT_FILENO) >= 0 && !close(saved));
    CHECK_EQUAL(join(reader), 10 * LINES);
}
