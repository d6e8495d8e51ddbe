/* What the tests with real libraries share. There are two kinds of test:
 *
 * - crowd.c has 64 tasks use a library at once, and each of them checks its answers.
 * - trials.c interrupts a library's requests with seeded limits and cancellations.
 *
 * Each library has one file. It defines either the `client_` functions, which serve both kinds, or
 * only `visit`, which serves the crowd. The programs run in a scratch folder that holds
 * certificate.pem and key.pem, and SERVER_PORT names the port of the library's server. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

enum { CROWD = 64 };

/* Every library's file defines this. It runs on the main thread, before the runtime starts. */
void prepare(void);

/* Runs in each task of the crowd. */
void visit(int index);

enum request_kind {
    ANSWERED = 'a',
    UNANSWERED = 'u', /* only an interruption, or a timeout of the library's own, ends it */
    GATHERED = 'g',   /* answered once the whole crowd is waiting */
};

/* The right answer to a request is its own text. */
struct request {
    enum request_kind kind;
    int id;      /* no other request of the process has it */
    size_t size; /* of the text */
    char *text;  /* one line: the kind, the id, letters that depend on the id, and a line feed */
};

/* A library's handle. Its first request connects it. */
struct client;

struct client *client_new(void);
/* Returns NULL after a right answer, or else what the library reported. The report lasts until the
 * client's next call. A wrong answer ends the process. */
const char *client_ask(struct client *client, const struct request *request);
/* Whether the library has shown that the handle is of no more use. */
bool client_is_dead(struct client *client);
void client_free(struct client *client);

/* The harness provides the rest. */

struct request request_new(enum request_kind kind, size_t size);
void request_free(struct request request);
void expect_answer(const struct request *request, const void *answer, size_t size);
/* Makes a request that must succeed. */
void ask_for_certain(struct client *client, enum request_kind kind, size_t size);

/* Waits, in a hooked call, until the whole crowd has called it. */
void meet(void);
/* Counts the caller, and returns whether it is the last of the crowd. */
bool is_last_to_arrive(void);
/* Whether the caller is cancelled or past its limit. It never switches tasks. */
bool is_interrupted(void);

const char *server_port(void);

__attribute__((noreturn)) void give_up(const char *what, const char *detail);

#define expect(condition, what, detail) ((condition) ? (void)0 : give_up(what, detail))

#ifdef __cplusplus
}
#endif
