/* Each client waits, over TLS, for a lock that is released once the whole crowd is in its queue. */
#include "crowd.h"

#include <libpq-fe.h>

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static PGconn *holder;

static PGconn *try_connection(void)
{
    const char *keys[] = {"host", "port", "user", "sslmode", "sslrootcert", "gssencmode", NULL};
    const char *values[] = {"localhost", port,      "postgres", "verify-full",
                            certificate, "disable", NULL};
    return PQconnectdbParams(keys, values, 0);
}

static PGconn *open_connection(void)
{
    PGconn *connection = try_connection();
    expect(PQstatus(connection) == CONNECTION_OK, "PQconnectdb", PQerrorMessage(connection));
    return connection;
}

static int ask(PGconn *connection, const char *query)
{
    PGresult *result = PQexec(connection, query);
    expect(PQresultStatus(result) == PGRES_TUPLES_OK, query, PQerrorMessage(connection));
    int answer = atoi(PQgetvalue(result, 0, 0));
    PQclear(result);
    return answer;
}

void prepare(void)
{
    holder = open_connection();
    ask(holder, "SELECT pg_advisory_lock(1)");
}

void visit(int index)
{
    char query[96];
    PGconn *connection = open_connection();
    snprintf(query, sizeof query, "SELECT %d * 2, pg_advisory_xact_lock_shared(1)", index);
    expect(ask(connection, query) == index * 2, query, "wrong answer");
    PQfinish(connection);
}

void release(void)
{
    while (ask(holder, "SELECT count(*) FROM pg_locks WHERE NOT granted") < CROWD)
        usleep(10000);
    ask(holder, "SELECT pg_advisory_unlock(1)");
    ask(holder, "SELECT pg_advisory_lock(1)");
}

bool visit_in_vain(void)
{
    PGconn *connection = try_connection();
    PGresult *result = PQexec(connection, "SELECT pg_advisory_xact_lock_shared(1)");
    bool failed = PQresultStatus(result) != PGRES_TUPLES_OK;
    PQclear(result);
    PQfinish(connection);
    return failed;
}
