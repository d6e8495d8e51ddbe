/* hiredis, which reads and writes a blocking socket. */
#include "harness.h"

#include <hiredis.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

struct client {
    redisContext *redis;
};

void prepare(void)
{
}

struct client *client_new(void)
{
    return calloc(1, sizeof(struct client));
}

/* The last to arrive waits until Redis counts all the others as blocked, and then releases them. */
static void gather(redisContext *redis)
{
    if (!is_last_to_arrive()) {
        freeReplyObject(redisCommand(redis, "BLPOP gate 0"));
        return;
    }
    for (int blocked = 0; blocked < CROWD - 1; usleep(1000)) {
        redisReply *reply = redisCommand(redis, "INFO clients");
        expect(reply && reply->str, "INFO", redis->errstr);
        const char *line = strstr(reply->str, "\nblocked_clients:");
        expect(line && sscanf(line, "\nblocked_clients:%d", &blocked) == 1, "INFO", reply->str);
        freeReplyObject(reply);
    }
    for (int i = 0; i < CROWD - 1; i++)
        freeReplyObject(redisCommand(redis, "RPUSH gate open"));
}

const char *client_ask(struct client *client, const struct request *request)
{
    if (!client->redis)
        client->redis =
            redisConnectWithTimeout("localhost", atoi(server_port()), (struct timeval){60, 0});
    redisContext *redis = client->redis;
    if (request->kind == GATHERED)
        gather(redis);
    redisReply *reply = request->kind == UNANSWERED ? redisCommand(redis, "BLPOP nothing 0")
                                                    : redisCommand(redis, "ECHO %s", request->text);
    if (!reply)
        return redis->errstr;
    expect_answer(request, reply->str, reply->len);
    freeReplyObject(reply);
    return NULL;
}

bool client_is_dead(struct client *client)
{
    return client->redis && client->redis->err;
}

void client_free(struct client *client)
{
    redisFree(client->redis);
    free(client);
}
