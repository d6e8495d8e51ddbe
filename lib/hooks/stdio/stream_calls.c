/* stdio's calls that read or write a stream. They are weak, since a program may have a getline of
 * its own, and named for the assembler, since libc's headers rename several. */
#include "hooks/stdio/stream.h"

#include <stdarg.h>
#include <stdlib.h>
#include <unistd.h>
#include <wchar.h>

HOOK_FILE(stream_calls);

#define DEFINE(type, name, parameters)                                     \
    HOOK __attribute__((weak)) type hook_##name parameters __asm__(#name); \
    type hook_##name parameters

#define CALL(locking, type, name, stream, parameters, ...) \
    DEFINE(type, name, parameters)                         \
    {                                                      \
        STREAM_CALL(stream, locking);                      \
        return REAL_AS(name, hook_##name)(__VA_ARGS__);    \
    }

#define LOCKED(...) CALL(STREAM_LOCKED, __VA_ARGS__)
#define UNLOCKED(...) CALL(STREAM_UNLOCKED, __VA_ARGS__)

#define LIST(...) __VA_ARGS__

/* A function whose last named parameter is `format`, and its twin that takes a va_list. */
#define FORMATTED(name, twin, stream, parameters, ...)                                \
    LOCKED(int, twin, stream, (LIST parameters, va_list values), __VA_ARGS__, values) \
    DEFINE(int, name, (LIST parameters, ...))                                         \
    {                                                                                 \
        STREAM_CALL(stream, STREAM_LOCKED);                                           \
        va_list values;                                                               \
        va_start(values, format);                                                     \
        int result = REAL_AS(twin, hook_##twin)(__VA_ARGS__, values);                 \
        va_end(values);                                                               \
        return result;                                                                \
    }

// clang-format off
LOCKED(int, fgetc, file, (FILE *file), file)
UNLOCKED(int, fgetc_unlocked, file, (FILE *file), file)
LOCKED(int, getc, file, (FILE *file), file)
UNLOCKED(int, getc_unlocked, file, (FILE *file), file)
LOCKED(int, getchar, stdin, (void),)
UNLOCKED(int, getchar_unlocked, stdin, (void),)
LOCKED(int, _IO_getc, file, (FILE *file), file)
LOCKED(int, ungetc, file, (int c, FILE *file), c, file)
LOCKED(int, getw, file, (FILE *file), file)
LOCKED(char *, fgets, file, (char *text, int size, FILE *file), text, size, file)
UNLOCKED(char *, fgets_unlocked, file, (char *text, int size, FILE *file), text, size, file)
LOCKED(char *, __fgets_chk, file, (char *text, size_t room, int size, FILE *file),
       text, room, size, file)
UNLOCKED(char *, __fgets_unlocked_chk, file, (char *text, size_t room, int size, FILE *file),
         text, room, size, file)
LOCKED(size_t, fread, file, (void *to, size_t size, size_t count, FILE *file),
       to, size, count, file)
UNLOCKED(size_t, fread_unlocked, file, (void *to, size_t size, size_t count, FILE *file),
         to, size, count, file)
LOCKED(size_t, __fread_chk, file, (void *to, size_t room, size_t size, size_t count, FILE *file),
       to, room, size, count, file)
UNLOCKED(size_t, __fread_unlocked_chk, file,
         (void *to, size_t room, size_t size, size_t count, FILE *file),
         to, room, size, count, file)
LOCKED(ssize_t, getline, file, (char **line, size_t *room, FILE *file), line, room, file)
LOCKED(ssize_t, getdelim, file, (char **line, size_t *room, int end, FILE *file),
       line, room, end, file)
LOCKED(ssize_t, __getdelim, file, (char **line, size_t *room, int end, FILE *file),
       line, room, end, file)
LOCKED(wint_t, fgetwc, file, (FILE *file), file)
UNLOCKED(wint_t, fgetwc_unlocked, file, (FILE *file), file)
LOCKED(wint_t, getwc, file, (FILE *file), file)
UNLOCKED(wint_t, getwc_unlocked, file, (FILE *file), file)
LOCKED(wint_t, getwchar, stdin, (void),)
UNLOCKED(wint_t, getwchar_unlocked, stdin, (void),)
LOCKED(wint_t, ungetwc, file, (wint_t c, FILE *file), c, file)
LOCKED(wchar_t *, fgetws, file, (wchar_t *text, int size, FILE *file), text, size, file)
UNLOCKED(wchar_t *, fgetws_unlocked, file, (wchar_t *text, int size, FILE *file), text, size, file)
LOCKED(wchar_t *, __fgetws_chk, file, (wchar_t *text, size_t room, int size, FILE *file),
       text, room, size, file)
UNLOCKED(wchar_t *, __fgetws_unlocked_chk, file, (wchar_t *text, size_t room, int size, FILE *file),
         text, room, size, file)
UNLOCKED(int, __uflow, file, (FILE *file), file)

FORMATTED(fscanf, vfscanf, file, (FILE *file, const char *format), file, format)
FORMATTED(scanf, vscanf, stdin, (const char *format), format)
FORMATTED(fwscanf, vfwscanf, file, (FILE *file, const wchar_t *format), file, format)
FORMATTED(wscanf, vwscanf, stdin, (const wchar_t *format), format)
FORMATTED(__isoc99_fscanf, __isoc99_vfscanf, file, (FILE *file, const char *format), file, format)
FORMATTED(__isoc99_scanf, __isoc99_vscanf, stdin, (const char *format), format)
FORMATTED(__isoc99_fwscanf, __isoc99_vfwscanf, file, (FILE *file, const wchar_t *format),
          file, format)
FORMATTED(__isoc99_wscanf, __isoc99_vwscanf, stdin, (const wchar_t *format), format)
#if __GLIBC_PREREQ(2, 38)
FORMATTED(__isoc23_fscanf, __isoc23_vfscanf, file, (FILE *file, const char *format), file, format)
FORMATTED(__isoc23_scanf, __isoc23_vscanf, stdin, (const char *format), format)
FORMATTED(__isoc23_fwscanf, __isoc23_vfwscanf, file, (FILE *file, const wchar_t *format),
          file, format)
FORMATTED(__isoc23_wscanf, __isoc23_vwscanf, stdin, (const wchar_t *format), format)
#endif

LOCKED(int, fputc, file, (int c, FILE *file), c, file)
UNLOCKED(int, fputc_unlocked, file, (int c, FILE *file), c, file)
LOCKED(int, putc, file, (int c, FILE *file), c, file)
UNLOCKED(int, putc_unlocked, file, (int c, FILE *file), c, file)
LOCKED(int, putchar, stdout, (int c), c)
UNLOCKED(int, putchar_unlocked, stdout, (int c), c)
LOCKED(int, _IO_putc, file, (int c, FILE *file), c, file)
LOCKED(int, putw, file, (int word, FILE *file), word, file)
LOCKED(int, fputs, file, (const char *text, FILE *file), text, file)
UNLOCKED(int, fputs_unlocked, file, (const char *text, FILE *file), text, file)
LOCKED(int, puts, stdout, (const char *text), text)
LOCKED(size_t, fwrite, file, (const void *from, size_t size, size_t count, FILE *file),
       from, size, count, file)
UNLOCKED(size_t, fwrite_unlocked, file, (const void *from, size_t size, size_t count, FILE *file),
         from, size, count, file)
LOCKED(wint_t, fputwc, file, (wchar_t c, FILE *file), c, file)
UNLOCKED(wint_t, fputwc_unlocked, file, (wchar_t c, FILE *file), c, file)
LOCKED(wint_t, putwc, file, (wchar_t c, FILE *file), c, file)
UNLOCKED(wint_t, putwc_unlocked, file, (wchar_t c, FILE *file), c, file)
LOCKED(wint_t, putwchar, stdout, (wchar_t c), c)
UNLOCKED(wint_t, putwchar_unlocked, stdout, (wchar_t c), c)
LOCKED(int, fputws, file, (const wchar_t *text, FILE *file), text, file)
UNLOCKED(int, fputws_unlocked, file, (const wchar_t *text, FILE *file), text, file)
LOCKED(int, fflush, file, (FILE *file), file)
UNLOCKED(int, fflush_unlocked, file, (FILE *file), file)
UNLOCKED(int, __overflow, file, (FILE *file, int c), file, c)

FORMATTED(fprintf, vfprintf, file, (FILE *file, const char *format), file, format)
FORMATTED(printf, vprintf, stdout, (const char *format), format)
FORMATTED(__fprintf_chk, __vfprintf_chk, file, (FILE *file, int level, const char *format),
          file, level, format)
FORMATTED(__printf_chk, __vprintf_chk, stdout, (int level, const char *format), level, format)
FORMATTED(fwprintf, vfwprintf, file, (FILE *file, const wchar_t *format), file, format)
FORMATTED(wprintf, vwprintf, stdout, (const wchar_t *format), format)
FORMATTED(__fwprintf_chk, __vfwprintf_chk, file, (FILE *file, int level, const wchar_t *format),
          file, level, format)
FORMATTED(__wprintf_chk, __vwprintf_chk, stdout, (int level, const wchar_t *format), level, format)

/* These only need the lock, which a parked task may hold. */
LOCKED(int, feof, file, (FILE *file), file)
LOCKED(int, ferror, file, (FILE *file), file)
// clang-format on

DEFINE(void, clearerr, (FILE * file))
{
    STREAM_CALL(file, STREAM_LOCKED);
    REAL(clearerr)(file);
}

DEFINE(void, perror, (const char *prefix))
{
    int error = errno;
    STREAM_CALL(stderr, STREAM_LOCKED);
    errno = error;
    REAL(perror)(prefix);
}

int __vasprintf_chk(char **text, int level, const char *format, va_list values);
int __vdprintf_chk(int fd, int level, const char *format, va_list values);

static void free_text(char **text)
{
    free(*text);
}

/* libc would write through a stream of its own making. A level of 0 checks nothing. */
static int print_to(int fd, int level, const char *format, va_list values)
{
    if (!cogo_identities_are_automatic() || !hooked_task())
        return REAL(__vdprintf_chk)(fd, level, format, values);
    char *made;
    va_list copy;
    va_copy(copy, values);
    int saved = errno;
    int size = __vasprintf_chk(&made, level, format, copy);
    va_end(copy);
    /* pthread_cancel may end the write. */
    __attribute__((cleanup(free_text))) char *text = size < 0 ? NULL : made;
    /* Only libc knows what comes out before a conversion fails, or what it does with no text. */
    if (size <= 0) {
        errno = saved;
        return REAL(__vdprintf_chk)(fd, level, format, values);
    }
    bool shielded = fd == STDOUT_FILENO || fd == STDERR_FILENO;
    if (shielded)
        co_shield_begin();
    ssize_t count = 0;
    for (ssize_t written = 0; written < size && count >= 0; written += count)
        count = write(fd, text + written, (size_t)(size - written));
    if (shielded)
        co_shield_end();
    return count < 0 ? -1 : size;
}

DEFINE(int, vdprintf, (int fd, const char *format, va_list values))
{
    return print_to(fd, 0, format, values);
}

DEFINE(int, __vdprintf_chk, (int fd, int level, const char *format, va_list values))
{
    return print_to(fd, level, format, values);
}

DEFINE(int, dprintf, (int fd, const char *format, ...))
{
    va_list values;
    va_start(values, format);
    int result = print_to(fd, 0, format, values);
    va_end(values);
    return result;
}

DEFINE(int, __dprintf_chk, (int fd, int level, const char *format, ...))
{
    va_list values;
    va_start(values, format);
    int result = print_to(fd, level, format, values);
    va_end(values);
    return result;
}
