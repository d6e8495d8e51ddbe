/* A plug-in that uses cogo, for a host that does not. */
#include <cogo.h>

#include <unistd.h>

static void *read_byte(void *fd)
{
    char byte = 0;
    co_read(*(int *)fd, &byte, 1, CO_FOREVER);
    return (void *)(intptr_t)byte;
}

int plugin_run(void)
{
    int fds[2];
    co_task *reader;
    void *result = NULL;
    if (pipe(fds) || co_spawn(&reader, NULL, read_byte, &fds[0]) || co_sleep(CO_MS(1)) ||
        co_write(fds[1], "p", 1, NULL, CO_FOREVER) || co_join(reader, &result, CO_FOREVER) ||
        co_close(fds[0]) || co_close(fds[1]) || co_stop(CO_FOREVER))
        return -1;
    return (int)(intptr_t)result;
}
