/* Descriptors are closed, and their numbers reused at once, while tasks wait on them and data is
 * on its way. Every connection carries its own tag, and no reader may ever see another's. */
#include "stress.h"

#include "sched/task.h"

#include <unistd.h>

enum { LANES = 7, CONNECTIONS = 25, READERS = 2 };

struct connection {
    int fds[2];
    uint64_t tag;
    atomic_int reads;
};

static atomic_uint_fast64_t last_tag;

static void *read_once(void *arg)
{
    struct connection *connection = arg;
    uint64_t tag = 0;
    ssize_t got = co_read(connection->fds[0], &tag, sizeof tag, CO_FOREVER);
    CHECK(got == -EBADF || (got == sizeof tag && tag == connection->tag));
    connection->reads += got > 0;
    return NULL;
}

/* A call that begins after the close may rightly get the number's next file. */
static void await_call(co_task *reader)
{
    while (reader->state < TASK_DONE)
        co_gosched();
}

static void send_tag(const struct connection *connection)
{
    CHECK_EQUAL(
        co_write(connection->fds[1], &connection->tag, sizeof connection->tag, NULL, CO_FOREVER),
        0);
}

static struct connection *connect_pair(uint64_t *random)
{
    struct connection *connection = calloc(1, sizeof *connection);
    connection->tag = ++last_tag;
    CHECK_EQUAL(random_below(random, 2) ? pipe(connection->fds)
                                        : socketpair(AF_UNIX, SOCK_STREAM, 0, connection->fds),
                0);
    return connection;
}

static void use_connection(uint64_t *random)
{
    struct connection *connection = connect_pair(random);
    co_task *readers[READERS];
    for (int i = 0; i < READERS; i++)
        readers[i] = stress_spawn(random, read_once, connection);
    bool served = random_below(random, 2);
    for (int i = 0; i < READERS; i++) {
        if (served) {
            random_pause(random);
            send_tag(connection);
        } else {
            await_call(readers[i]);
        }
    }
    struct connection *successor = NULL;
    if (!served) {
        send_tag(connection);
        random_pause(random);
        CHECK_EQUAL(co_close(connection->fds[0]), 0);
        successor = connect_pair(random);
        send_tag(successor);
    }
    for (int i = 0; i < READERS; i++)
        stress_join(readers[i]);
    CHECK(served ? connection->reads == READERS : connection->reads <= 1);
    if (successor) {
        read_once(successor);
        CHECK(successor->reads && !co_close(successor->fds[0]) && !co_close(successor->fds[1]));
        free(successor);
    }
    CHECK((!served || !co_close(connection->fds[0])) && !co_close(connection->fds[1]));
    free(connection);
}

static void *run_lane(void *seed)
{
    uint64_t random = (uint64_t)AS_NUMBER(seed);
    for (int i = 0; i < CONNECTIONS; i++)
        use_connection(&random);
    return NULL;
}

void stress_round(uint64_t *random)
{
    stress_lanes(random, LANES, run_lane);
}
