/* MariaDB's client, which polls after a read or a write has found nothing to do. */
#include "harness.h"

#include <errmsg.h>
#include <mysql.h>

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

struct client {
    MYSQL *mysql;
    bool has_connected, is_lost;
    char report[160];
};

/* It holds the lock for which the crowd waits. */
static MYSQL *holder;

static bool open_connection(MYSQL *mysql)
{
    return mysql_real_connect(mysql, "127.0.0.1", "test", NULL, NULL, (unsigned)atoi(server_port()),
                              NULL, 0);
}

static int number_from(MYSQL *mysql, const char *query)
{
    MYSQL_RES *result = mysql_query(mysql, query) ? NULL : mysql_store_result(mysql);
    expect(result, query, mysql_error(mysql));
    int number = atoi(mysql_fetch_row(result)[0]);
    mysql_free_result(result);
    return number;
}

void prepare(void)
{
    holder = mysql_init(NULL);
    expect(open_connection(holder), "mysql_real_connect", mysql_error(holder));
    expect(number_from(holder, "SELECT GET_LOCK('gate', 60)"), "GET_LOCK", NULL);
}

struct client *client_new(void)
{
    struct client *client = calloc(1, sizeof *client);
    client->mysql = mysql_init(NULL);
    return client;
}

static void gather(MYSQL *mysql)
{
    if (is_last_to_arrive()) {
        while (number_from(holder, "SELECT count(*) FROM information_schema.processlist "
                                   "WHERE state = 'User lock'") < CROWD - 1)
            usleep(1000);
        number_from(holder, "SELECT RELEASE_LOCK('gate')");
    }
    expect(number_from(mysql, "SELECT GET_LOCK('gate', 60) AND RELEASE_LOCK('gate')"), "GET_LOCK",
           NULL);
}

static const char *report(struct client *client)
{
    unsigned code = mysql_errno(client->mysql);
    client->is_lost |=
        !client->has_connected || code == CR_SERVER_LOST || code == CR_SERVER_GONE_ERROR;
    snprintf(client->report, sizeof client->report, "%u %s", code, mysql_error(client->mysql));
    return client->report;
}

const char *client_ask(struct client *client, const struct request *request)
{
    MYSQL *mysql = client->mysql;
    if (!client->has_connected && !(client->has_connected = open_connection(mysql)))
        return report(client);
    if (request->kind == GATHERED)
        gather(mysql);
    char *query;
    expect(asprintf(&query, "SELECT '%s'%s", request->text,
                    request->kind == UNANSWERED ? ", SLEEP(3600)" : "") > 0,
           "asprintf", NULL);
    MYSQL_RES *result = mysql_query(mysql, query) ? NULL : mysql_store_result(mysql);
    free(query);
    if (!result)
        return report(client);
    MYSQL_ROW row = mysql_fetch_row(result);
    expect(row, "mysql_fetch_row", mysql_error(mysql));
    expect_answer(request, row[0], mysql_fetch_lengths(result)[0]);
    mysql_free_result(result);
    return NULL;
}

bool client_is_dead(struct client *client)
{
    return client->is_lost;
}

void client_free(struct client *client)
{
    mysql_close(client->mysql);
    free(client);
}
