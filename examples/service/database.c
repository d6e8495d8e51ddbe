/* A pool of PostgreSQL connections, used through libpq's blocking calls. */
#include "service.h"

#include <libpq-fe.h>

#include <poll.h>
#include <string.h>

static co_pool *pool;

/* libpq reports an interruption as a lost connection, so the runtime is asked for the cause. */
static int failure(const PGconn *connection)
{
    int error = co_limit_checkpoint();
    if (error)
        return error;
    const char *message = PQerrorMessage(connection);
    log_line("database: %.*s", (int)strcspn(message, "\n"), message);
    return -EIO;
}

static int create(void *unused, void **resource)
{
    (void)unused;
    PGconn *connection = PQconnectdb(settings.database);
    PGresult *result = NULL;
    if (PQstatus(connection) == CONNECTION_OK)
        result = PQprepare(connection, "name",
                           "SELECT to_json(name) FROM items WHERE id = $1::bigint", 0, NULL);
    int error = PQresultStatus(result) == PGRES_COMMAND_OK ? 0 : failure(connection);
    PQclear(result);
    if (error)
        PQfinish(connection);
    else
        *resource = connection;
    return error;
}

static void destroy(void *unused, void *connection)
{
    (void)unused;
    PQfinish(connection);
}

/* A server that writes to an idle connection is most likely closing it. */
static bool check(void *unused, void *connection)
{
    (void)unused;
    return !poll(&(struct pollfd){.fd = PQsocket(connection), .events = POLLIN}, 1, 0);
}

void database_open(void)
{
    co_pool_config config = {.create = create,
                             .destroy = destroy,
                             .check = check,
                             .max_resources = settings.pool,
                             .max_waiters = settings.queue,
                             .idle_timeout = CO_SEC(60)};
    must(co_pool_new(&pool, &config), "cannot make the database's pool");
    metrics_add_pool("database", pool);
}

void database_close(void)
{
    co_pool_free(pool);
}

static int query(PGconn *connection, long item, char **name)
{
    char text[24];
    snprintf(text, sizeof text, "%ld", item);
    PGresult *result = PQexecPrepared(connection, "name", 1, (const char *[]){text}, NULL, NULL, 0);
    int error = 0;
    if (PQresultStatus(result) != PGRES_TUPLES_OK)
        error = failure(connection);
    else if (!PQntuples(result) || PQgetisnull(result, 0, 0))
        error = -ENOENT;
    else if (!(*name = strdup(PQgetvalue(result, 0, 0))))
        error = -ENOMEM;
    PQclear(result);
    return error;
}

int database_name(long item, char **name)
{
    /* This is the default for a shared libpq. Saying so also covers one that is linked in. */
    co_interrupt_mode outer = co_interrupt_begin(CO_INTERRUPT_BREAK);
    void *connection;
    int error = co_pool_acquire(pool, &connection, CO_FOREVER);
    if (!error) {
        error = query(connection, item, name);
        if (PQstatus(connection) == CONNECTION_OK)
            co_pool_release(pool, connection);
        else
            co_pool_discard(pool, connection);
    }
    co_interrupt_end(outer);
    return error;
}
