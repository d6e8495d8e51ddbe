#include "base/log.h"

#include "base/sys.h"

#include <poll.h>
#include <stdbool.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

enum { LONGEST_QUOTE = 300 };

static void add_byte(struct log_buffer *line, char byte)
{
    if (line->length < sizeof line->text - 1)
        line->text[line->length++] = byte;
}

void cogo_log_begin(struct log_buffer *line)
{
    line->length = 0;
    cogo_log_add(line, "cogo: ");
}

void cogo_log_add(struct log_buffer *line, const char *text)
{
    while (*text)
        add_byte(line, *text++);
}

void cogo_log_add_number(struct log_buffer *line, uint64_t number)
{
    char digits[21] = {0};
    char *first = &digits[20];
    do
        *--first = (char)('0' + number % 10);
    while (number /= 10);
    cogo_log_add(line, first);
}

size_t cogo_utf8_length(const char *text)
{
    static const uint32_t smallest[] = {0, 0, 0x80, 0x800, 0x10000};
    const unsigned char *bytes = (const unsigned char *)text;
    if (bytes[0] < 0x80)
        return 1;
    if (bytes[0] < 0xc0 || bytes[0] >= 0xf8)
        return 0;
    size_t length = 2 + (size_t)(bytes[0] >= 0xe0) + (size_t)(bytes[0] >= 0xf0);
    uint32_t code = bytes[0] & (0x7fU >> length);
    for (size_t i = 1; i < length; i++) {
        if ((bytes[i] & 0xc0) != 0x80)
            return 0;
        code = code << 6 | (bytes[i] & 0x3fU);
    }
    bool surrogate = code >= 0xd800 && code < 0xe000;
    return code < smallest[length] || code > 0x10ffff || surrogate ? 0 : length;
}

static bool is_control(const unsigned char *bytes)
{
    return bytes[0] < ' ' || bytes[0] == 0x7f || (bytes[0] == 0xc2 && bytes[1] < 0xa0);
}

void cogo_log_add_quoted(struct log_buffer *line, const char *text)
{
    size_t end = line->length + LONGEST_QUOTE;
    add_byte(line, '"');
    while (*text && line->length < end && line->length < sizeof line->text - 8) {
        size_t length = cogo_utf8_length(text);
        if (!length || is_control((const unsigned char *)text)) {
            unsigned char byte = (unsigned char)*text++;
            cogo_log_add(line, "\\x");
            add_byte(line, "0123456789abcdef"[byte >> 4]);
            add_byte(line, "0123456789abcdef"[byte & 15]);
            continue;
        }
        if (*text == '"' || *text == '\\')
            add_byte(line, '\\');
        while (length--)
            add_byte(line, *text++);
    }
    cogo_log_add(line, *text ? "...\"" : "\"");
}

void cogo_log_print(struct log_buffer *line)
{
    line->text[line->length] = '\n';
    while (sys(SYS_write, STDERR_FILENO, line->text, line->length + 1) == -EINTR)
        continue;
}

bool cogo_log_try_print(struct log_buffer *line)
{
    struct pollfd error = {.fd = STDERR_FILENO, .events = POLLOUT};
    if (!sys(SYS_ppoll, &error, 1, &(struct timespec){0}))
        return false;
    cogo_log_print(line);
    return true;
}

void cogo_abort(const char *cause)
{
    struct log_buffer line;
    cogo_log_begin(&line);
    cogo_log_add(&line, cause);
    cogo_log_print(&line);
    abort();
}
