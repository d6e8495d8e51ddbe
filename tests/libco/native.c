#include "native.h"

#include "check.h"

#include <cogo.h>
#include <unistd.h>

static void *double_each(void *arg)
{
    co_chan **chans = arg;
    for (int number; !co_chan_recv(chans[0], &number, CO_FOREVER);) {
        CHECK(co_worker_index() >= 0);
        number *= 2;
        CHECK_EQUAL(co_chan_send(chans[1], &number, CO_FOREVER), 0);
    }
    return NULL;
}

void native_start_doubler(co_chan **chans)
{
    CHECK_EQUAL(co_go(double_each, chans), 0);
}

static void *read_a_byte(void *fd)
{
    CHECK_EQUAL(read((int)AS_NUMBER(fd), &(char){0}, 1), 1);
    return NULL;
}

void native_read(int fd)
{
    co_task *task;
    CHECK_EQUAL(co_spawn(&task, NULL, read_a_byte, AS_POINTER(fd)), 0);
    CHECK_EQUAL(co_join(task, NULL, co_after(CO_SEC(20))), 0);
}

char *native_dump(void)
{
    char *text;
    size_t size;
    FILE *stream = open_memstream(&text, &size);
    CHECK_EQUAL(co_dump(stream, 0), 0);
    fclose(stream);
    return text;
}

int native_task_count(void)
{
    co_stats stats;
    CHECK_EQUAL(co_stats_read(-1, &stats), 0);
    return (int)stats.tasks;
}

void native_start(int workers)
{
    CHECK_EQUAL(co_start(&(co_config){.workers = workers}), 0);
}

void native_stop(void)
{
    CHECK_EQUAL(co_stop(co_after(CO_SEC(20))), 0);
}
