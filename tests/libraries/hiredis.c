/* Each client blocks in BLPOP until Redis counts the whole crowd as blocked. */
#include "crowd.h"

#include <hiredis.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

void prepare(void)
{
}

static redisContext *open_connection(void)
{
    redisContext *redis = redisConnectWithTimeout("localhost", atoi(port), (struct timeval){60, 0});
    expect(redis && !redis->err, "redisConnect", redis ? redis->errstr : NULL);
    return redis;
}

void visit(int index)
{
    redisContext *redis = open_connection();
    redisReply *reply = redisCommand(redis, "BLPOP inbox:%d 0", index);
    expect(reply && reply->elements == 2 && atoi(reply->element[1]->str) == index, "BLPOP",
           redis->errstr);
    freeReplyObject(reply);
    redisFree(redis);
}

void release(void)
{
    redisContext *redis = open_connection();
    for (int blocked = 0; blocked < CROWD; usleep(10000)) {
        redisReply *reply = redisCommand(redis, "INFO clients");
        expect(reply && reply->str, "INFO", redis->errstr);
        const char *line = strstr(reply->str, "\nblocked_clients:");
        expect(line && sscanf(line, "\nblocked_clients:%d", &blocked) == 1, "INFO", reply->str);
        freeReplyObject(reply);
    }
    for (int i = 0; i < CROWD; i++)
        freeReplyObject(redisCommand(redis, "RPUSH inbox:%d %d", i, i));
    redisFree(redis);
}

bool visit_in_vain(void)
{
    redisContext *redis = redisConnect("127.0.0.1", atoi(port));
    bool failed = redis && (redis->err || !redisCommand(redis, "BLPOP nothing 0"));
    redisFree(redis);
    return failed;
}
