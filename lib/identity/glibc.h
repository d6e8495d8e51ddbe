/* All that identities need to know of glibc's private parts.
 *
 * An identity's block holds a thread descriptor, which is what a pthread_t points to, and the
 * static thread-local data of every loaded object. We do not know the descriptor's layout. We copy
 * that of a real thread and adjust the words that point into it. The few offsets that we do need
 * are those that glibc publishes for debuggers. */
#pragma once

#include "arch/compiler.h"

/* Above any id that the kernel gives to a thread. */
enum { FIRST_OWNER_ID = 1 << 22 };

/* Offsets are from the thread pointer. */
struct glibc_layout {
    size_t below, above, alignment; /* the extent of a block */
    ptrdiff_t descriptor, owner_id, error_number;
};

/* Valid once cogo_glibc_examine has returned true. */
extern HIDDEN struct glibc_layout cogo_glibc;

/* Finds the layout and verifies it on real threads. Returns false if this libc is not understood,
 * and says so on standard error, or if there is no thread to be had. */
bool cogo_glibc_examine(void);

/* Sets up a block, and lists it with glibc's threads, so that dlopen initialises a
 * new library's thread-local data in it. Returns false, with the block listed, if memory is short.
 */
bool cogo_glibc_block_open(char *thread_pointer, int owner_id);
/* Gives the thread-local data of all objects but libc its initial values. Returns false if memory
 * is short; the block can then only be unlisted. */
bool cogo_glibc_block_reset(char *thread_pointer);
void cogo_glibc_block_free_tls(char *thread_pointer);
/* For a new thread that is about to switch to the block and end on it. */
void cogo_glibc_block_bequeath(const char *thread_pointer);
/* glibc may still read the block until a thread that was started after this has been joined. */
void cogo_glibc_block_unlist(char *thread_pointer);

/* For the caller's own identity. */
void cogo_glibc_run_destructors(void);

/* For a thread that will never use its home identity again, as in a child of fork. */
void cogo_glibc_leave_home(const char *home_thread_pointer);
/* In any child of fork. */
void cogo_glibc_forget(void);
