/* Runs a crowd of clients against a server that answers none of them until all are waiting. On one
 * worker with no spare threads, that ends only if every wait parks just its own task. */
#pragma once

#include <stdbool.h>

enum { CROWD = 40 };

/* Each library's file defines these. `port` is the server's, and `certificate` the file that
 * vouches for it. */
extern const char *port, *certificate;
void prepare(void);
/* Makes one request that waits for the whole crowd, and checks the answer. */
void visit(int index);
/* Runs in a task beside the crowd. */
void release(void);
/* Makes a request that is never answered, and returns whether it failed. */
bool visit_in_vain(void);

__attribute__((noreturn)) void give_up(const char *what, const char *detail);

#define expect(condition, what, detail) ((condition) ? (void)0 : give_up(what, detail))
