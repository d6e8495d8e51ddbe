/* cogo-run: checks that a program can take a preloaded library, and runs it with libcogo-run. */
#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

/* The exit statuses of env, nice and timeout. */
enum { OWN_FAILURE = 125, CANNOT_RUN = 126, NOT_FOUND = 127 };
enum { MOST_INTERPRETERS = 5 };

extern const Elf64_Ehdr __ehdr_start; /* our own */

static const char usage[] =
    "Usage: cogo-run [--] PROGRAM [ARGUMENT...]\n"
    "Run a dynamically linked program with its threads as tasks, on a few kernel threads.\n"
    "\n"
    "  -h, --help     show this text\n"
    "      --version  show the version\n"
    "\n"
    "It helps a server that has a thread for each of very many connections. It does not help a\n"
    "program with an event loop, with few threads, or that starts many short processes.\n"
    "\n"
    "Settings come from the environment. The most useful are:\n"
    "  COGO_WORKERS=N         kernel threads that run tasks (default: one for each core)\n"
    "  COGO_DUMP_SIGNAL=NAME  list every thread and its stack when that signal arrives\n"
    "\n"
    "The exit status is the program's. Otherwise it is 125 if cogo-run fails, 126 if the\n"
    "program cannot be run in this way, and 127 if it is not found. See cogo-run(1).\n";

__attribute__((noreturn, format(printf, 2, 3))) static void fail(int status, const char *format,
                                                                 ...)
{
    va_list values;
    va_start(values, format);
    (void)fputs("cogo-run: ", stderr);
    (void)vfprintf(stderr, format, values); // NOLINT(clang-analyzer-valist.Uninitialized)
    (void)fputc('\n', stderr);
    va_end(values);
    exit(status);
}

__attribute__((format(printf, 1, 2))) static char *text_of(const char *format, ...)
{
    char *text;
    va_list values;
    va_start(values, format);
    int length = vasprintf(&text, format, values);
    va_end(values);
    if (length < 0)
        fail(OWN_FAILURE, "%s", strerror(ENOMEM));
    return text;
}

/* As a shell does, it prefers a file that can be executed. */
static const char *find_program(const char *name)
{
    if (strchr(name, '/'))
        return name;
    const char *unusable = NULL;
    const char *path = getenv("PATH");
    char *folders = text_of("%s", path ? path : "/bin:/usr/bin");
    for (char *folder; *name && (folder = strsep(&folders, ":"));) {
        char *candidate = text_of("%s/%s", *folder ? folder : ".", name);
        struct stat status;
        if (stat(candidate, &status) || S_ISDIR(status.st_mode))
            continue;
        if (!eaccess(candidate, X_OK))
            return candidate;
        unusable = unusable ? unusable : candidate;
    }
    if (!unusable)
        fail(NOT_FOUND, "%s: command not found", name);
    return unusable;
}

static void check_privileges(const char *path, const struct stat *status)
{
    const char *kind =
        status->st_mode & S_ISUID                                         ? "is set-user-ID"
        : (status->st_mode & (S_ISGID | S_IXGRP)) == (S_ISGID | S_IXGRP)  ? "is set-group-ID"
        : geteuid() && getxattr(path, "security.capability", NULL, 0) > 0 ? "has file capabilities"
                                                                          : NULL;
    if (kind)
        fail(CANNOT_RUN,
             "%s %s, so the dynamic linker would not preload cogo into it; run a copy without "
             "that, or link it with cogo-run",
             path, kind);
}

static void check_elf(const char *path, int file, const Elf64_Ehdr *header)
{
    if (header->e_ident[EI_CLASS] != ELFCLASS64 || header->e_machine != __ehdr_start.e_machine)
        fail(CANNOT_RUN, "%s is built for another processor or word size than cogo", path);
    for (int i = 0; i < header->e_phnum; i++) {
        Elf64_Phdr segment;
        char linker[PATH_MAX] = "";
        off_t offset = (off_t)header->e_phoff + (off_t)i * header->e_phentsize;
        if (pread(file, &segment, sizeof segment, offset) != sizeof segment)
            fail(CANNOT_RUN, "%s: %s", path, strerror(ENOEXEC));
        if (segment.p_type != PT_INTERP)
            continue;
        if (pread(file, linker, sizeof linker - 1, (off_t)segment.p_offset) > 0 &&
            strstr(linker, "ld-musl"))
            fail(CANNOT_RUN, "%s is linked with musl, and cogo needs glibc", path);
        return;
    }
    fail(CANNOT_RUN, "%s is statically linked, so cogo cannot be loaded into it", path);
}

/* Returns the interpreter of a script, or else NULL. What cannot be read is left to the kernel. */
static const char *check_file(const char *path)
{
    struct stat status;
    if (stat(path, &status))
        fail(errno == ENOENT ? NOT_FOUND : CANNOT_RUN, "%s: %s", path, strerror(errno));
    if (!S_ISREG(status.st_mode) || eaccess(path, X_OK))
        fail(CANNOT_RUN, "%s: %s", path, strerror(S_ISDIR(status.st_mode) ? EISDIR : EACCES));
    union {
        Elf64_Ehdr elf;
        char text[256];
    } start = {.text = ""};
    int file = open(path, O_RDONLY | O_CLOEXEC);
    bool is_read = file >= 0 && read(file, start.text, sizeof start.text - 1) > 0;
    bool is_script = is_read && !strncmp(start.text, "#!", 2);
    if (!is_script)
        check_privileges(path, &status);
    if (is_read && !memcmp(start.elf.e_ident, ELFMAG, SELFMAG))
        check_elf(path, file, &start.elf);
    if (file >= 0)
        close(file);
    const char *name = start.text + 2 + strspn(start.text + 2, " \t");
    int length = is_script ? (int)strcspn(name, " \t\n") : 0;
    return length ? text_of("%.*s", length, name) : NULL;
}

/* It lies beside us in a build, and an installation may have been moved. */
static char *find_library(void)
{
    char *self = realpath("/proc/self/exe", NULL);
    const char *folder = self ? dirname(self) : BINDIR;
    char *candidates[] = {text_of("%s/%s", folder, LIBRARY),
                          text_of("%s/../%s/%s", folder, RELATIVE_LIBDIR, LIBRARY),
                          text_of("%s/%s", LIBDIR, LIBRARY)};
    for (size_t i = 0; i < sizeof candidates / sizeof *candidates; i++) {
        char *library = realpath(candidates[i], NULL);
        if (library && strpbrk(library, " :"))
            fail(OWN_FAILURE, "%s cannot be preloaded, as its path has a space or a colon",
                 library);
        if (library)
            return library;
    }
    fail(OWN_FAILURE, "cannot find %s/%s", LIBDIR, LIBRARY);
}

static void preload(const char *library)
{
    const char *others = getenv("LD_PRELOAD");
    if (others && strstr(others, library))
        return;
    if (setenv("LD_PRELOAD", others && *others ? text_of("%s:%s", library, others) : library, 1))
        fail(OWN_FAILURE, "%s", strerror(errno));
}

static int print(const char *text)
{
    if (fputs(text, stdout) < 0 || fflush(stdout))
        fail(OWN_FAILURE, "cannot write: %s", strerror(errno));
    return EXIT_SUCCESS;
}

int main(int count, char **arguments)
{
    char **command = arguments + (count > 0);
    if (*command && (!strcmp(*command, "--help") || !strcmp(*command, "-h")))
        return print(usage);
    if (*command && !strcmp(*command, "--version"))
        return print("cogo-run " VERSION "\n");
    if (*command && !strcmp(*command, "--"))
        command++;
    else if (*command && **command == '-')
        fail(OWN_FAILURE, "there is no option '%s'; try cogo-run --help", *command);
    if (!*command)
        fail(OWN_FAILURE, "name a program to run; try cogo-run --help");

    const char *program = find_program(*command);
    const char *file = program;
    for (int i = 0; file && i < MOST_INTERPRETERS; i++)
        file = check_file(file);
    preload(find_library());
    setenv("COGO_RUN_PID", text_of("%d", getpid()), 1);
    execvp(program, command);
    fail(errno == ENOENT ? NOT_FOUND : CANNOT_RUN, "%s: %s", program, strerror(errno));
}
