/* libpq, which polls a non-blocking socket. The crowd and every eighth other handle use TLS. */
#include "harness.h"

#include <libpq-fe.h>

#include <stdlib.h>
#include <unistd.h>

struct client {
    PGconn *connection;
};

/* It holds the lock for which the crowd waits. */
static PGconn *holder;

static PGconn *open_connection(bool with_tls)
{
    const char *keys[] = {"host", "port", "user", "sslmode", "sslrootcert", "gssencmode", NULL};
    const char *values[] = {
        "localhost",       server_port(), "postgres", with_tls ? "verify-full" : "disable",
        "certificate.pem", "disable",     NULL};
    return PQconnectdbParams(keys, values, 0);
}

static int number_from(PGconn *connection, const char *query)
{
    PGresult *result = PQexec(connection, query);
    expect(PQresultStatus(result) == PGRES_TUPLES_OK, query, PQerrorMessage(connection));
    int number = atoi(PQgetvalue(result, 0, 0));
    PQclear(result);
    return number;
}

void prepare(void)
{
    holder = open_connection(false);
    number_from(holder, "SELECT pg_advisory_lock(1)");
}

struct client *client_new(void)
{
    return calloc(1, sizeof(struct client));
}

static void gather(PGconn *connection)
{
    if (is_last_to_arrive()) {
        while (number_from(holder, "SELECT count(*) FROM pg_locks WHERE NOT granted") < CROWD - 1)
            usleep(1000);
        number_from(holder, "SELECT pg_advisory_unlock(1)");
    }
    number_from(connection, "SELECT pg_advisory_xact_lock_shared(1)");
}

const char *client_ask(struct client *client, const struct request *request)
{
    if (!client->connection) {
        client->connection = open_connection(request->kind == GATHERED || request->id % 8 == 0);
        if (PQstatus(client->connection) != CONNECTION_OK)
            return PQerrorMessage(client->connection);
    }
    if (request->kind == GATHERED)
        gather(client->connection);
    const char *query =
        request->kind == UNANSWERED ? "SELECT $1::text, pg_sleep(3600)" : "SELECT $1::text";
    const char *text = request->text;
    PGresult *result = PQexecParams(client->connection, query, 1, NULL, &text, NULL, NULL, 0);
    bool answered = PQresultStatus(result) == PGRES_TUPLES_OK;
    if (answered)
        expect_answer(request, PQgetvalue(result, 0, 0), (size_t)PQgetlength(result, 0, 0));
    PQclear(result);
    return answered ? NULL : PQerrorMessage(client->connection);
}

bool client_is_dead(struct client *client)
{
    return client->connection && PQstatus(client->connection) == CONNECTION_BAD;
}

void client_free(struct client *client)
{
    PQfinish(client->connection);
    free(client);
}
