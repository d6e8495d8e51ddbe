/* RocksDB, with one database. Its writers queue up behind a leader that writes for all of them, and
 * it keeps each thread's counters and cached view of the database in thread-local data. */
#include "harness.h"

#include <rocksdb/c.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { KEYS = 100 };

static rocksdb_t *db;

void prepare(void)
{
    char path[32], *error = NULL;
    snprintf(path, sizeof path, "rocksdb-%d", getpid());
    rocksdb_options_t *options = rocksdb_options_create();
    rocksdb_options_set_create_if_missing(options, true);
    /* Small enough that flushes and compactions run meanwhile. */
    rocksdb_options_set_write_buffer_size(options, 256 * 1024);
    db = rocksdb_open(options, path, &error);
    expect(!error, "rocksdb_open", error);
    rocksdb_options_destroy(options);
}

static void write_keys(int index, struct request *values)
{
    rocksdb_writeoptions_t *options = rocksdb_writeoptions_create();
    for (int i = 0; i < KEYS; i++) {
        char key[32], *error = NULL;
        values[i] = request_new(ANSWERED, 100 + (size_t)index);
        rocksdb_writeoptions_set_sync(options, i % 50 == index % 50);
        rocksdb_put(db, options, key, (size_t)sprintf(key, "%02d/%03d", index, i), values[i].text,
                    values[i].size, &error);
        expect(!error, "rocksdb_put", error);
    }
    rocksdb_writeoptions_destroy(options);
}

/* Returns the number of bytes that it read. */
static size_t read_keys(int index, const struct request *values)
{
    size_t total = 0;
    char key[32], *error = NULL;
    rocksdb_readoptions_t *options = rocksdb_readoptions_create();
    rocksdb_iterator_t *cursor = rocksdb_create_iterator(db, options);
    rocksdb_iter_seek(cursor, key, (size_t)sprintf(key, "%02d/", index));
    for (int i = 0; i < KEYS; i++, rocksdb_iter_next(cursor)) {
        if (i == KEYS / 2)
            meet();
        size_t size;
        char *value = rocksdb_get(db, options, key, (size_t)sprintf(key, "%02d/%03d", index, i),
                                  &size, &error);
        expect(value && rocksdb_iter_valid(cursor), "finding a key", error);
        expect_answer(&values[i], value, size);
        free(value);
        total += size;
        const char *found = rocksdb_iter_value(cursor, &size);
        expect_answer(&values[i], found, size);
    }
    rocksdb_iter_destroy(cursor);
    rocksdb_readoptions_destroy(options);
    return total;
}

void visit(int index)
{
    struct request values[KEYS];
    meet();
    write_keys(index, values);
    rocksdb_set_perf_level(rocksdb_enable_count);
    rocksdb_perfcontext_t *counters = rocksdb_perfcontext_create();
    rocksdb_perfcontext_reset(counters);
    size_t total = read_keys(index, values);
    expect(rocksdb_perfcontext_metric(counters, rocksdb_get_read_bytes) == total,
           "counting only this task's reads", NULL);
    rocksdb_perfcontext_destroy(counters);
    for (int i = 0; i < KEYS; i++)
        request_free(values[i]);
}
