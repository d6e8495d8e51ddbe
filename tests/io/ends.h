/* Pairs of descriptors of every kind, and tasks that work their far ends. */
#pragma once

#include "support.h"

#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#define SOON co_after(CO_MS(1))
/* For what must succeed: far enough for a loaded machine, and short of Meson's timeout. */
#define IN_TIME co_after(CO_SEC(30))

enum kind { TCP, UNIX, PIPE, FIFO, TERMINAL, KINDS };

/* What is written to `out` is read from `in`. */
struct ends {
    int in, out;
};

/* With buffers that fill quickly. */
struct ends open_ends(enum kind kind);
void close_ends(struct ends ends);
/* Runs `body` on each kind, blocking and not, and checks that O_NONBLOCK stays as it was. */
void for_each_kind(void (*body)(struct ends ends));

/* More than any pair of ends holds. */
enum { PATTERN_SIZE = 300000 };
/* PATTERN_SIZE bytes in which a part that is lost, doubled or moved shows. */
const char *pattern(void);

void put(int fd, const char *text);
/* Reads the pattern's bytes from `start` to `end`. */
void expect_pattern(int fd, size_t start, size_t end);
/* Writes the pattern until there is no room, and returns how much that took. */
size_t fill_up(int fd);

/* Tasks that take a descriptor as their argument and return the call's result. */
void *read_byte(void *fd);
void *write_pattern(void *fd);
void *read_pattern(void *fd);
/* Returns once the task waits. */
co_task *parked(co_fn fn, intptr_t arg);
intptr_t cancel_and_join(co_task *task);

/* A file without a name. */
int file_with(const void *bytes, size_t size);
/* An abstract unix address that no other process uses. It lasts until the next call. */
const char *fresh_unix_name(void);
