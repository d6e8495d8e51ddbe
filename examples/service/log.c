/* A log that holds no request up. One task writes it, and lines that find no room are counted. */
#include "service.h"

#include <string.h>
#include <unistd.h>

struct line {
    char text[256];
};

static co_chan *lines;
static co_task *writer;

static void *write_lines(void *unused)
{
    for (struct line line; !co_chan_recv(lines, &line, CO_FOREVER);) {
        size_t length = strlen(line.text);
        line.text[length] = '\n';
        co_write(STDERR_FILENO, line.text, length + 1, NULL, CO_FOREVER);
    }
    return unused;
}

void log_open(void)
{
    lines = co_chan_new(sizeof(struct line), 1024);
    must(lines ? co_spawn(&writer, &(co_attr){.name = "log"}, write_lines, NULL) : -ENOMEM,
         "cannot start");
}

void log_close(void)
{
    co_chan_close(lines);
    if (co_join(writer, NULL, co_after(CO_SEC(5)))) { /* nobody reads standard error */
        co_cancel(writer);
        co_join(writer, NULL, CO_FOREVER);
    }
    co_chan_release(lines);
}

void log_line(const char *format, ...)
{
    struct line line = {0};
    size_t length = (size_t)snprintf(line.text, sizeof line.text, "[%s] ", request_id());
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line.text + length, sizeof line.text - length, format, arguments);
    va_end(arguments);
    /* Unlike co_chan_send, this also works in a task that is cancelled. */
    if (co_chan_trysend(lines, &line))
        metrics_count(EVENT_DROPPED_LOG_LINE);
}
