/* A work queue on Redis through hiredis, which knows nothing of cogo. Forty tasks block in BLPOP at
 * once, on however few threads, and a limit breaks the connection of one that waits too long.
 *
 *   redis_queue PORT */
#include <cogo.h>
#include <hiredis.h>

#include <stdio.h>
#include <stdlib.h>

enum { CONSUMERS = 40 };

static int port;

static redisContext *connect_or_exit(void)
{
    redisContext *redis = redisConnect("localhost", port);
    if (!redis || redis->err) {
        fprintf(stderr, "redis_queue: %s\n", redis ? redis->errstr : "out of memory");
        exit(1);
    }
    return redis;
}

/* Returns the job that it took, or 0 if none came in time. */
static void *consume(void *unused)
{
    (void)unused;
    redisContext *redis = connect_or_exit();
    co_deadline outer = co_limit_begin(co_after(CO_SEC(10)));
    redisReply *reply = redisCommand(redis, "BLPOP cogo:example:jobs 0");
    co_limit_end(outer);
    intptr_t job = reply && reply->elements == 2 ? atoi(reply->element[1]->str) : 0;
    freeReplyObject(reply);
    redisFree(redis);
    return (void *)job;
}

int main(int argc, char **argv)
{
    port = argc == 2 ? atoi(argv[1]) : 0;
    if (port <= 0) {
        fprintf(stderr, "usage: redis_queue PORT (of a Redis server on localhost)\n");
        return 2;
    }
    co_task *consumers[CONSUMERS];
    for (int i = 0; i < CONSUMERS; i++)
        if (co_spawn(&consumers[i], NULL, consume, NULL) < 0)
            return 1;

    redisContext *redis = connect_or_exit();
    for (int job = 1; job <= CONSUMERS; job++)
        freeReplyObject(redisCommand(redis, "RPUSH cogo:example:jobs %d", job));
    redisFree(redis);

    int done = 0;
    for (int i = 0; i < CONSUMERS; i++) {
        void *job;
        done += co_join(consumers[i], &job, CO_FOREVER) == 0 && job;
    }
    printf("%d of %d jobs done on %d worker(s)\n", done, CONSUMERS, co_worker_count());
    return done == CONSUMERS ? 0 : 1;
}
