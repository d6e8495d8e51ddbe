/* Parsing "GET /quote/ITEM/COUNT" and its headers. Nothing here knows about cogo. */
#include "service.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

#define DIGITS "0123456789"
#define ID_CHARACTERS DIGITS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ._-"

long take_number(const char **text)
{
    size_t digits = strspn(*text, DIGITS);
    long number = digits && digits <= 18 ? strtol(*text, NULL, 10) : -1;
    *text += digits;
    return number;
}

static bool take(const char **text, const char *prefix)
{
    bool found = !strncmp(*text, prefix, strlen(prefix));
    *text += found ? strlen(prefix) : 0;
    return found;
}

static char *trimmed(char *text)
{
    for (size_t length = strlen(text); length && strchr(" \t", text[length - 1]);)
        text[--length] = '\0';
    return text + strspn(text, " \t");
}

static bool parse_header(char *line, struct request *request)
{
    const char *name = strsep(&line, ":");
    if (!line || strpbrk(name, " \t"))
        return false;
    const char *value = trimmed(line);
    if (!strcasecmp(name, "X-Request-Id")) {
        size_t length = strspn(value, ID_CHARACTERS);
        if (!length || value[length] || length >= sizeof request->id)
            return false;
        memcpy(request->id, value, length + 1);
    } else if (!strcasecmp(name, "X-Timeout-Ms")) {
        long timeout = take_number(&value);
        if (timeout < 0 || *value)
            return false;
        if (timeout < request->timeout_ms)
            request->timeout_ms = (int)timeout;
    } else if (!strcasecmp(name, "Connection")) {
        request->keep_alive &= !strcasestr(value, "close");
    } else if (!strcasecmp(name, "Content-Length")) {
        return !strcmp(value, "0"); /* a body would be taken for the next request */
    }
    return strcasecmp(name, "Transfer-Encoding") != 0;
}

int request_parse(char *head, struct request *request)
{
    char *lines, *line = strtok_r(head, "\r\n", &lines);
    const char *method = strsep(&line, " ");
    const char *target = strsep(&line, " ");
    if (!line || strncmp(line, "HTTP/1.", 7))
        return 400;
    request->keep_alive = strcmp(line, "HTTP/1.0") != 0;
    while ((line = strtok_r(NULL, "\r\n", &lines)))
        if (!parse_header(line, request))
            return 400;
    if (strcmp(method, "GET"))
        return 501;
    request->item = take(&target, "/quote/") ? take_number(&target) : -1;
    request->count = take(&target, "/") ? take_number(&target) : 1;
    return request->item < 0 || request->count < 0 || *target ? 404 : 0;
}
