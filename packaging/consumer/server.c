/* What a user might write first: an echo server, here with a client of its own. It runs on one
 * worker, so with USE_HOOKS it ends only if a plain read parks its task. */
#include <cogo.h>

#include <string.h>
#include <unistd.h>

#ifdef USE_HOOKS
#define receive(fd, buffer, size) read(fd, buffer, size)
#else
#define receive(fd, buffer, size) co_read(fd, buffer, size, CO_FOREVER)
#endif

static int listener;

static int serve(void *unused)
{
    (void)unused;
    char buffer[64];
    int fd = co_accept(listener, NULL, NULL, CO_FOREVER);
    ssize_t got = co_write(fd, "hello ", 6, NULL, CO_FOREVER);
    while (got >= 0 && (got = receive(fd, buffer, sizeof buffer)) > 0)
        got = co_write(fd, buffer, (size_t)got, NULL, CO_FOREVER);
    co_close(fd);
    return (int)got;
}

static int ask(void *address)
{
    int fd = co_dial("tcp", (const char *)address, CO_FOREVER);
    FILE *stream;
    char line[32] = "";
    if (co_wait_ready(fd, POLLIN, CO_FOREVER) < 0 || co_write(fd, "world\n", 6, NULL, CO_FOREVER) ||
        co_fdopen(&stream, fd, "r"))
        return -EIO;
    bool echoed = fgets(line, sizeof line, stream) && !strcmp(line, "hello world\n");
    fclose(stream);
    return echoed ? 0 : -EBADMSG;
}

int main(void)
{
    static co_config config;
    config.workers = 1;
    config.spares = CO_NO_SPARES;
    co_signals *signals;
    const int hang_up = 1;
    co_address address;
    char text[CO_ADDRESS_TEXT_SIZE];
    listener = co_listen("tcp", "127.0.0.1:0", CO_FOREVER);
    if (co_start(&config) || co_signals_open(&signals, &hang_up, 1) ||
        co_local_address(listener, &address) || co_address_text(&address, text, sizeof text) < 0)
        return 1;

    co_scope *scope = co_scope_begin(0);
    co_scope_fail(scope, co_scope_go(scope, serve, NULL));
    co_scope_fail(scope, co_scope_go(scope, ask, text));
    int error = co_scope_end(scope);
    co_signals_close(signals);
    puts(error ? strerror(-error) : "served");
    return error || co_stop(CO_FOREVER);
}
