/* Counts the library's writes to cache lines that another thread has used since the writer last
 * had them to itself. On a machine with a core for each worker, each such write has to wait for
 * the line to be taken from another core. */
#ifndef BENCH_CACHE_LINES_H
#define BENCH_CACHE_LINES_H

#include <stdint.h>

/* Call it before the library. */
void cache_lines_start(void);

/* Forgets the writes so far. */
void cache_lines_reset(void);

uint64_t contended_writes(void);

/* Prints the addresses in the code that made many of them, for addr2line, on standard error. */
void print_contended_sites(uint64_t operations);

#endif
