/* pipeline FILE...: counts the lines of files, four at a time. The first file that cannot be read
 * cancels all the rest, even a read that would wait for ever.
 *
 *   list_files -> paths -> count_lines (4 tasks) -> counts -> main */
#include <cogo.h>

#include <fcntl.h>
#include <stdio.h>
#include <string.h>

struct count {
    const char *path;
    long lines;
};

CO_CHAN_TYPE(path_chan, const char *);
CO_CHAN_TYPE(count_chan, struct count);

static path_chan *paths;
static count_chan *counts;

static int list_files(void *arguments)
{
    int error = 0;
    for (char **path = arguments; *path && !error; path++)
        error = path_chan_send(paths, *path, CO_FOREVER);
    path_chan_close(paths);
    return error;
}

static int count_file(struct count *count)
{
    int fd = open(count->path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (fd < 0)
        return -errno;
    char block[4096];
    ssize_t size;
    while ((size = co_read(fd, block, sizeof block, CO_FOREVER)) > 0)
        for (ssize_t i = 0; i < size; i++)
            count->lines += block[i] == '\n';
    co_close(fd);
    return size ? (int)size : count_chan_send(counts, *count, CO_FOREVER);
}

static int count_lines(void *unused)
{
    (void)unused;
    const char *path;
    int error;
    while (!(error = path_chan_recv(paths, &path, CO_FOREVER)))
        if ((error = count_file(&(struct count){.path = path})))
            return error;
    return error == -EPIPE ? 0 : error;
}

static int fan_out(void *unused)
{
    co_scope *counters = co_scope_begin(0);
    for (int i = 0; i < 4; i++)
        co_scope_fail(counters, co_scope_go(counters, count_lines, unused));
    int error = co_scope_end(counters);
    count_chan_close(counts);
    return error;
}

int main(int argc, char **argv)
{
    paths = path_chan_new(0);
    counts = count_chan_new(0);
    co_scope *stages = co_scope_begin(0);
    co_scope_fail(stages, co_scope_go(stages, list_files, argv + (argc > 0)));
    co_scope_fail(stages, co_scope_go(stages, fan_out, NULL));
    for (struct count count; !count_chan_recv(counts, &count, CO_FOREVER);)
        printf("%ld %s\n", count.lines, count.path);
    int error = co_scope_end(stages);
    if (error)
        fprintf(stderr, "pipeline: %s\n", strerror(-error));
    path_chan_release(paths);
    count_chan_release(counts);
    return error != 0;
}
