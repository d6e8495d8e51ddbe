/* A service that quotes prices over HTTPS. docs/service.md walks through it. */
#ifndef EXAMPLES_SERVICE_H
#define EXAMPLES_SERVICE_H

#include <cogo.h>

enum { MOST_UPSTREAMS = 8, REQUEST_ID_SIZE = 64 };

/* settings.c. They do not change once they have been read. */
extern struct settings {
    const char *listen, *metrics, *certificate, *key, *database;
    const char *upstreams[MOST_UPSTREAMS];
    int upstream_count;
    int request_ms, client_ms, hedge_ms, grace_ms;
    int rate, connections, pool, queue;
} settings;

/* Exits with a message if the arguments are wrong. */
void settings_read(int argc, char **argv);

/* connection.c */
void tls_open(void);
void tls_close(void);
/* Serves a client's connection and closes it. The argument is the descriptor. Returns 0. */
int connection_serve(void *descriptor);

/* request.c */
struct request {
    char id[REQUEST_ID_SIZE];
    long item, count;
    int timeout_ms;
    bool keep_alive;
};

/* Parses a request's head in place. Returns 0, or the HTTP status to refuse it with. */
int request_parse(char *head, struct request *request);
/* Reads decimal digits at *text, and moves past them. Returns -1 for none, or more than 18. */
long take_number(const char **text);

/* quote.c */
void quotes_open(void);
void quotes_close(void);
/* Returns an HTTP status. With 200 it sets *body, which the caller frees. */
int quote_answer(struct request *request, char **body);
/* The id of the request that the calling task works for, or "-". */
const char *request_id(void);

/* database.c */
void database_open(void);
void database_close(void);
/* Sets *name to a JSON string, which the caller frees. Gives -ENOENT for an unknown item. */
int database_name(long item, char **name);

/* upstream.c */
void upstreams_open(void);
void upstreams_close(void);
int upstream_price(long item, long *price);

/* metrics.c */
enum task_kind { TASK_CONNECTION, TASK_DATABASE, TASK_UPSTREAM, TASK_KINDS };
enum event { EVENT_HEDGE, EVENT_REFUSED_CONNECTION, EVENT_DROPPED_LOG_LINE, EVENTS };

/* Pools are added before anything is served. `name` must last. */
void metrics_add_pool(const char *name, co_pool *pool);
void metrics_count_answer(int status);
void metrics_count(enum event event);
/* Charges the caller's processor time beyond `charged` to its kind, and returns its total. */
int64_t metrics_charge(enum task_kind kind, int64_t charged);
/* As connection_serve, for the metrics' port. */
int metrics_serve(void *descriptor);

/* log.c */
void log_open(void);
void log_close(void);
/* Queues a line for standard error, after the request's id. It never waits. */
__attribute__((format(printf, 1, 2))) void log_line(const char *format, ...);

/* main.c. Exits with a message if `error` is negative, and otherwise returns it. */
int must(int error, const char *what);

#endif
