/* SQLite, which uses regular files and sleeps while a database is locked. A request is a
 * transaction that writes its text and reads it back. Handles share databases, of which half have a
 * write-ahead log. Each transaction also checks that the handle's last commit is still there. */
#include "harness.h"

#include <sqlite3.h>

#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { DATABASES = 8, BUSY_MILLISECONDS = 30000, LARGE = 10000 };

struct client {
    sqlite3 *db;
    int number;
    int committed; /* the id of its last request that succeeded */
};

static sqlite3 *open_database(int index)
{
    char path[48];
    sqlite3 *db;
    snprintf(path, sizeof path, "sqlite-%d-%d.db", getpid(), index);
    expect(!sqlite3_open(path, &db) && !sqlite3_busy_timeout(db, BUSY_MILLISECONDS), "sqlite3_open",
           path);
    return db;
}

static int run(sqlite3 *db, const char *sql)
{
    return sqlite3_exec(db, sql, NULL, NULL, NULL);
}

static void run_for_certain(sqlite3 *db, const char *sql)
{
    expect(!run(db, sql), sql, sqlite3_errmsg(db));
}

static void meet_in_query(sqlite3_context *context, int count, sqlite3_value **values)
{
    (void)context, (void)count, (void)values;
    meet();
}

/* The database after the shared ones stays locked for good. */
void prepare(void)
{
    for (int i = 0; i <= DATABASES; i++) {
        sqlite3 *db = open_database(i);
        run_for_certain(db, i % 2 ? "PRAGMA journal_mode = WAL" : "PRAGMA journal_mode = DELETE");
        run_for_certain(db, "CREATE TABLE texts (client INTEGER PRIMARY KEY, id, text)");
        if (i == DATABASES)
            run_for_certain(db, "BEGIN IMMEDIATE");
    }
}

struct client *client_new(void)
{
    static atomic_int clients;
    struct client *client = calloc(1, sizeof *client);
    client->number = clients++;
    client->db = open_database(client->number % DATABASES);
    sqlite3_create_function(client->db, "meet", 0, SQLITE_UTF8, NULL, meet_in_query, NULL, NULL);
    return client;
}

/* Runs a statement inside a transaction, where no lock is waited for and so nothing may fail. */
static sqlite3_stmt *step(struct client *client, const char *sql, const struct request *request)
{
    sqlite3_stmt *statement;
    expect(!sqlite3_prepare_v2(client->db, sql, -1, &statement, NULL), sql,
           sqlite3_errmsg(client->db));
    sqlite3_bind_int(statement, 1, client->number);
    if (request) {
        sqlite3_bind_int(statement, 2, request->id);
        sqlite3_bind_text(statement, 3, request->text, -1, SQLITE_STATIC);
    }
    int code = sqlite3_step(statement);
    expect(code == SQLITE_ROW || code == SQLITE_DONE, sql, sqlite3_errmsg(client->db));
    return statement;
}

static void write_and_read_back(struct client *client, const struct request *request)
{
    sqlite3_stmt *row = step(client, "SELECT id FROM texts WHERE client = ?1", NULL);
    expect(sqlite3_column_int(row, 0) == client->committed, "finding the last commit", NULL);
    sqlite3_finalize(row);
    sqlite3_finalize(step(client, "REPLACE INTO texts VALUES (?1, ?2, ?3)", request));
    row = step(client, "SELECT text FROM texts WHERE client = ?1", NULL);
    const void *answer = sqlite3_column_text(row, 0);
    expect_answer(request, answer, (size_t)sqlite3_column_bytes(row, 0));
    sqlite3_finalize(row);
    if (request->size < LARGE)
        return;
    row = step(client, "PRAGMA integrity_check", NULL);
    const char *verdict = (const char *)sqlite3_column_text(row, 0);
    expect(!strcmp(verdict, "ok"), "PRAGMA integrity_check", verdict);
    sqlite3_finalize(row);
}

static int transact(struct client *client, const struct request *request)
{
    /* A large request also waits for the disk. */
    int code = run(client->db, request->size < LARGE ? "PRAGMA synchronous = OFF; BEGIN IMMEDIATE"
                                                     : "PRAGMA synchronous = ON; BEGIN IMMEDIATE");
    if (code)
        return code;
    write_and_read_back(client, request);
    code = run(client->db, "COMMIT");
    if (code)
        run_for_certain(client->db, "ROLLBACK");
    else
        client->committed = request->id;
    return code;
}

static int wait_for_locked_database(void)
{
    sqlite3 *db = open_database(DATABASES);
    int code = run(db, "BEGIN IMMEDIATE");
    sqlite3_close(db);
    return code;
}

const char *client_ask(struct client *client, const struct request *request)
{
    if (request->kind == GATHERED)
        run_for_certain(client->db, "SELECT meet()");
    int code = request->kind == UNANSWERED ? wait_for_locked_database() : transact(client, request);
    expect(code == SQLITE_BUSY || (!code && request->kind != UNANSWERED), "a transaction",
           sqlite3_errstr(code));
    return code ? "SQLITE_BUSY" : NULL;
}

bool client_is_dead(struct client *client)
{
    (void)client;
    return false;
}

void client_free(struct client *client)
{
    run(client->db, "PRAGMA synchronous = OFF");
    char sql[64];
    snprintf(sql, sizeof sql, "DELETE FROM texts WHERE client = %d", client->number);
    run(client->db, sql);
    expect(!sqlite3_close(client->db), "sqlite3_close", NULL);
    free(client);
}
