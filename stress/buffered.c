/* Numbered records cross TCP connections through the buffered writer and reader, under random
 * deadlines. The task at either end is cancelled again and again, and a successor takes over its
 * buffer. Every record must arrive once, whole and in order. */
#include "stress.h"

#include <string.h>

enum { LANES = 4, RECORDS = 150, LONGEST = 9000 };

enum form { LINE, DELIMITED, COUNTED, FORMS };

struct side {
    int fd;
    co_reader *reader;
    co_writer *writer;
    uint64_t seed; /* of the records, and the same at both ends */
    uint64_t random;
    int done;
    size_t taken; /* of the next record */
};

/* Returns the length, which leaves out the ending. */
static size_t make_record(const struct side *side, char *record)
{
    static const char *const endings[FORMS] = {"\r\n", "<>", ""};
    uint64_t state = side->seed + (uint64_t)side->done;
    size_t length = random_below(&state, random_below(&state, 4) ? 40 : LONGEST);
    size_t head = (size_t)sprintf(record, "%d:", side->done);
    memset(record + head, 'a' + side->done % 26, length);
    memcpy(record + head + length, endings[side->done % FORMS],
           side->done % FORMS == COUNTED ? 1 : 3);
    return head + length;
}

static int send_record(struct side *side, const char *record)
{
    co_deadline deadline = random_deadline(&side->random);
    const char *rest = record + side->taken;
    if (random_below(&side->random, 2))
        return co_writer_printf(side->writer, deadline, "%s", rest);
    /* A flush ahead of the last byte cuts the record's ending in two. */
    size_t size = strlen(rest);
    bool cut = size > 1 && !random_below(&side->random, 4);
    size_t taken;
    int error = co_writer_write(side->writer, rest, size - cut, &taken, deadline);
    side->taken += taken;
    if (error || !cut)
        return error;
    error = co_writer_flush(side->writer, deadline);
    return error ? error : -ETIMEDOUT;
}

static int receive_record(struct side *side, const char *wanted, size_t length)
{
    co_deadline deadline = random_deadline(&side->random);
    char copy[LONGEST + 16];
    char *record = copy;
    ssize_t got;
    if (side->done % FORMS == LINE)
        got = co_reader_line(side->reader, &record, deadline);
    else if (side->done % FORMS == DELIMITED)
        got = co_reader_until(side->reader, "<>", 2, &record, deadline);
    else if (!(got = co_reader_exact(side->reader, copy, length, deadline)))
        got = (ssize_t)length;
    CHECK(got < 0 || ((size_t)got == length && !memcmp(record, wanted, length)));
    return got < 0 ? (int)got : 0;
}

/* After the records comes the end of the stream. */
static int step(struct side *side)
{
    char record[LONGEST + 16];
    size_t length = make_record(side, record);
    if (side->done < RECORDS)
        return side->writer ? send_record(side, record) : receive_record(side, record, length);
    co_deadline deadline = random_deadline(&side->random);
    if (side->writer) {
        int error = co_writer_flush(side->writer, deadline);
        return error ? error : shutdown(side->fd, SHUT_WR);
    }
    ssize_t got = co_reader_read(side->reader, record, 1, deadline);
    CHECK(got <= 0);
    return (int)got;
}

static void *work(void *arg)
{
    struct side *side = arg;
    while (side->done <= RECORDS) {
        int error = step(side);
        if (error == -ECANCELED)
            break;
        if (error) {
            CHECK_EQUAL(error, -ETIMEDOUT);
        } else {
            side->done++;
            side->taken = 0;
        }
        random_pause(&side->random);
    }
    return NULL;
}

static void *replace_workers(void *arg)
{
    struct side *side = arg;
    uint64_t random = side->random + 1;
    while (side->done <= RECORDS) {
        co_task *worker = stress_spawn(&random, work, side);
        if (co_join(worker, NULL, random_deadline(&random))) {
            co_cancel(worker);
            stress_join(worker);
        }
    }
    return NULL;
}

static int connect_through(int listener, uint64_t *random, int *server)
{
    co_address address;
    char text[CO_ADDRESS_TEXT_SIZE];
    CHECK(!co_local_address(listener, &address) &&
          co_address_text(&address, text, sizeof text) > 0);
    int client = co_dial("tcp", text, CO_FOREVER);
    while ((*server = co_accept(listener, NULL, NULL, random_deadline(random))) == -ETIMEDOUT)
        continue;
    CHECK(client >= 0 && *server >= 0);
    return client;
}

static void *run_lane(void *seed)
{
    uint64_t random = (uint64_t)AS_NUMBER(seed);
    struct side *sides = calloc(2, sizeof *sides);
    int listener = co_listen("tcp", "127.0.0.1:0", CO_FOREVER);
    /* Small buffers at both ends make writes stop half-way. */
    CHECK_EQUAL(setsockopt(listener, SOL_SOCKET, SO_RCVBUF, &(int){8192}, sizeof(int)), 0);
    sides[0].fd = connect_through(listener, &random, &sides[1].fd);
    CHECK_EQUAL(setsockopt(sides[0].fd, SOL_SOCKET, SO_SNDBUF, &(int){4096}, sizeof(int)), 0);
    sides[0].writer = co_writer_new(sides[0].fd, random_below(&random, 30000));
    sides[1].reader = co_reader_new(sides[1].fd, LONGEST + 8);
    sides[0].seed = sides[1].seed = random;
    co_task *tasks[2];
    int here = (int)random_below(&random, 2);
    for (int i = 0; i < 2; i++) {
        sides[i].random = random_below(&random, INT32_MAX);
        tasks[i] = i == here ? NULL : stress_spawn(&random, replace_workers, &sides[i]);
    }
    (co_self() ? replace_workers : work)(&sides[here]);
    stress_join(tasks[!here]);
    co_writer_free(sides[0].writer);
    co_reader_free(sides[1].reader);
    /* A reset leaves no port lingering, however long the run. */
    struct linger reset = {.l_onoff = true};
    CHECK_EQUAL(setsockopt(sides[1].fd, SOL_SOCKET, SO_LINGER, &reset, sizeof reset), 0);
    CHECK(!co_close(sides[1].fd) && !co_close(sides[0].fd) && !co_close(listener));
    free(sides);
    return NULL;
}

void stress_round(uint64_t *random)
{
    stress_lanes(random, LANES, run_lane);
}
