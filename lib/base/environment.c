#include "base/environment.h"

#include "arch/compiler.h"
#include "base/log.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#define SPACES " \t\n\r\v\f"
#define DIGITS "0123456789"

/* NULL if there is nothing but spaces. */
static const char *setting(const char *variable)
{
    const char *text = getenv(variable);
    if (text)
        text += strspn(text, SPACES);
    return text && *text ? text : NULL;
}

static bool is_word(const char *text, const char *word)
{
    size_t length = strlen(word);
    return !strncasecmp(text, word, length) && !text[length + strspn(text + length, SPACES)];
}

bool cogo_environment_reject(const char *variable, const char *cause)
{
    const char *text = getenv(variable);
    struct log_buffer line;
    cogo_log_begin(&line);
    cogo_log_add(&line, variable);
    cogo_log_add(&line, "=");
    cogo_log_add_quoted(&line, text ? text : "");
    cogo_log_add(&line, " ");
    cogo_log_add(&line, cause);
    cogo_log_print(&line);
    return false;
}

/* Reads digits and perhaps a fraction. strtod would follow the locale, and take "nan" or "1e3". */
static bool read_decimal(const char **text, bool fraction, long double *number)
{
    const char *next = *text + (**text == '+');
    size_t digits = strspn(next, DIGITS);
    *number = 0;
    for (size_t i = 0; i < digits; i++)
        *number = *number * 10 + (*next++ - '0');
    if (fraction && *next == '.') {
        long double place = 1;
        for (next++; *next >= '0' && *next <= '9'; digits++)
            *number += (*next++ - '0') * (place /= 10);
    }
    *text = next + strspn(next, SPACES);
    return digits > 0;
}

static bool accept(const char *variable, long double number, uint64_t least, uint64_t most,
                   const char *unit, uint64_t *value)
{
    if (number >= (long double)least && number <= (long double)most) {
        *value = (uint64_t)number;
        return true;
    }
    char cause[96];
    (void)snprintf(cause, sizeof cause, "is out of range: it must be from %llu to %llu%s",
                   (unsigned long long)least, (unsigned long long)most, unit);
    return cogo_environment_reject(variable, cause);
}

bool cogo_environment_number(const char *variable, uint64_t least, uint64_t most, uint64_t *value)
{
    const char *text = setting(variable);
    if (!text)
        return true;
    bool negative = *text == '-';
    text += negative;
    long double number;
    if (!read_decimal(&text, false, &number) || *text)
        return cogo_environment_reject(variable, "is not a whole number");
    return accept(variable, negative ? -number : number, least, most, "", value);
}

bool cogo_environment_size(const char *variable, uint64_t least, uint64_t most, uint64_t *value)
{
    static const char *const units[][3] = {
        {"", "b", "bytes"}, {"k", "kb", "kib"}, {"m", "mb", "mib"},
        {"g", "gb", "gib"}, {"t", "tb", "tib"},
    };
    const char *text = setting(variable);
    if (!text)
        return true;
    long double number;
    bool numeric = read_decimal(&text, true, &number);
    for (size_t power = 0; numeric && power < ARRAY_LENGTH(units); power++) {
        char binary[] = {units[power][0][0], 'i', 0};
        if (is_word(text, units[power][0]) || is_word(text, units[power][1]) ||
            is_word(text, units[power][2]) || is_word(text, binary))
            return accept(variable, number, least, most, " bytes", value);
        number *= 1024;
    }
    return cogo_environment_reject(variable, "is not a size such as 65536, 64k or 1MiB");
}

bool cogo_environment_word(const char *variable, const char *const *words, size_t count,
                           const char *cause, int *index)
{
    const char *text = setting(variable);
    if (!text)
        return true;
    for (size_t i = 0; i < count; i++) {
        if (words[i] && is_word(text, words[i])) {
            *index = (int)i;
            return true;
        }
    }
    return cogo_environment_reject(variable, cause);
}

bool cogo_environment_flag(const char *variable, bool *value)
{
    static const char *const words[] = {"0",  "1",     "no",   "yes", "off",
                                        "on", "false", "true", "n",   "y"};
    int index = *value;
    bool valid =
        cogo_environment_word(variable, words, ARRAY_LENGTH(words),
                              "is neither on (1, yes, true) nor off (0, no, false)", &index);
    *value = index % 2;
    return valid;
}
