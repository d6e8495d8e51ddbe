#include "inspect/report.h"

#include "base/log.h"
#include "base/memory.h"
#include "base/sanitizer.h"
#include "base/sys.h"
#include "offload/offload.h"

#include <fcntl.h>
#include <poll.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

struct report {
    report_writer *writer;
    unsigned flags;
    bool to_stderr;
    struct text text;
    int error;
};

static ssize_t add_to_text(void *cookie, const char *bytes, size_t size)
{
    struct text *text = cookie;
    if (text->size + size >= text->capacity) {
        size_t capacity = 2 * (text->size + size) + 1;
        char *grown = cogo_realloc(text->bytes, capacity);
        if (!grown)
            return 0;
        text->bytes = grown;
        text->capacity = capacity;
    }
    memcpy(text->bytes + text->size, bytes, size);
    text->size += size;
    text->bytes[text->size] = 0;
    return (ssize_t)size;
}

/* Not open_memstream: a sanitizer tracks such a stream until it sees it closed, and the library's
 * own calls reach the hook for fclose directly. */
FILE *cogo_text_open(struct text *text)
{
    return fopencookie(text, "w", (cookie_io_functions_t){.write = add_to_text});
}

bool cogo_text_close(FILE *stream)
{
    if (!stream)
        return false;
    bool whole = !ferror(stream);
    return !fclose(stream) && whole;
}

/* Not through stdio, whose lock a stuck task may hold. */
static int write_to_stderr(const char *text, size_t size)
{
    while (size) {
        long written = sys(SYS_write, STDERR_FILENO, text, size);
        if (written == -EAGAIN)
            sys(SYS_ppoll, (&(struct pollfd){.fd = STDERR_FILENO, .events = POLLOUT}), 1);
        else if (written < 0 && written != -EINTR)
            return (int)written;
        text += written > 0 ? written : 0;
        size -= written > 0 ? (size_t)written : 0;
    }
    return 0;
}

static long compose(void *arg)
{
    struct report *report = arg;
    sanitizer_hide_begin();
    FILE *out = cogo_text_open(&report->text);
    report->error = out ? report->writer(out, report->flags) : -ENOMEM;
    if (!cogo_text_close(out))
        report->error = -ENOMEM;
    if (!report->error && report->to_stderr)
        report->error = write_to_stderr(report->text.bytes, report->text.size);
    sanitizer_hide_end();
    return report->error;
}

int cogo_report_here(report_writer *writer, unsigned flags)
{
    struct report report = {.writer = writer, .flags = flags, .to_stderr = true};
    compose(&report);
    cogo_free(report.text.bytes);
    return report.error;
}

/* The caller writes to its stream itself, as that may keep pointers into a shared stack. */
int cogo_report(FILE *stream, report_writer *writer, unsigned flags)
{
    struct report *report = cogo_alloc(sizeof *report);
    if (!report)
        return -ENOMEM;
    *report = (struct report){.writer = writer, .flags = flags, .to_stderr = !stream};
    int saved = errno;
    int error = (int)cogo_offload_run(wait_self(),
                                      &(struct job){JOB_REPORT, .run = compose, .request = report});
    errno = EIO;
    if (!error && stream &&
        (!fwrite(report->text.bytes, report->text.size, 1, stream) || fflush(stream)))
        error = -errno;
    errno = saved;
    cogo_free(report->text.bytes);
    cogo_free(report);
    return error;
}

static long run_function(void *fn)
{
    (*(co_fn *)fn)(NULL);
    return 0;
}

void cogo_run_aside_at_exit(co_fn fn)
{
    cogo_offload_run(cogo_thread_task(),
                     &(struct job){JOB_REPORT, .run = run_function, .request = &fn});
}

static void print_foreign(FILE *out, const char *text, size_t quotes_dropped)
{
    struct log_buffer line = {0};
    cogo_log_add_quoted(&line, text);
    fwrite(line.text + quotes_dropped, 1, line.length - 2 * quotes_dropped, out);
}

void cogo_print_quoted(FILE *out, const char *text)
{
    print_foreign(out, text, 0);
}

void cogo_print_escaped(FILE *out, const char *text)
{
    print_foreign(out, text, 1);
}

/* An array's capacity is the power of two that holds its items. */
bool cogo_array_grow(void *array_pointer, size_t count, size_t item_size)
{
    if (count & (count - 1))
        return true;
    void *array;
    memcpy(&array, array_pointer, sizeof array);
    array = cogo_realloc(array, (count ? 2 * count : 1) * item_size);
    if (array)
        memcpy(array_pointer, &array, sizeof array);
    return array != NULL;
}

static int open_file(const char *path)
{
    int fd =
        (int)sys(SYS_openat, AT_FDCWD, path, O_WRONLY | O_CREAT | O_CLOEXEC | O_NONBLOCK, 0666);
    if (fd < 0)
        return fd;
    if (sys(SYS_flock, fd, LOCK_EX | LOCK_NB) == -EWOULDBLOCK) {
        sys(SYS_close, fd);
        return -EBUSY;
    }
    sys(SYS_ftruncate, fd, 0);
    return fd;
}

int cogo_output_open(const char *path)
{
    int fd = open_file(path);
    char *other;
    if (fd != -EBUSY || asprintf(&other, "%s.%ld", path, sys(SYS_getpid)) < 0)
        return fd;
    fd = open_file(other);
    cogo_free(other);
    return fd;
}
