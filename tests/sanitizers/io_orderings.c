/* The orderings of native I/O, and between it and libc's. */
#include "orderings.h"

#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

/* The taker's end, and the giver's. */
int fds[2];
static int others[2];
static char address[CO_ADDRESS_TEXT_SIZE];
static _Atomic(void *) box;

static int listen_on_loopback(const char *network)
{
    co_address local;
    int fd = co_listen(network, "127.0.0.1:0", CO_FOREVER);
    OK(co_local_address(fd, &local));
    CHECK(co_address_text(&local, address, sizeof address) >= 0);
    return fd;
}

void open_pipe(void)
{
    OK(pipe(fds));
}

void open_sockets(void)
{
    int listener = listen_on_loopback("tcp");
    fds[1] = co_dial("tcp", address, CO_FOREVER);
    fds[0] = co_accept(listener, NULL, NULL, CO_FOREVER);
    CHECK(fds[0] >= 0 && fds[1] >= 0 && !co_close(listener));
}

void open_datagrams(void)
{
    fds[0] = listen_on_loopback("udp");
    fds[1] = co_dial("udp", address, CO_FOREVER);
}

void open_listener(void)
{
    fds[0] = listen_on_loopback("tcp");
    fds[1] = socket(AF_INET, SOCK_STREAM, 0);
}

static void open_file(void)
{
    fds[0] = open("/tmp", O_TMPFILE | O_RDWR, 0600);
    fds[1] = dup(fds[0]);
}

static void open_two_pipes(void)
{
    open_pipe();
    OK(pipe(others));
}

void close_both(void)
{
    CHECK(!co_close(fds[0]) && !co_close(fds[1]));
}

static void close_four(void)
{
    close_both();
    CHECK(!co_close(others[0]) && !co_close(others[1]));
}

/* clang-format off */
void native_write(void) { OK(co_write(fds[1], "x", 1, NULL, CO_FOREVER)); }
void native_read(void) { CHECK_EQUAL(co_read(fds[0], &(char){0}, 1, CO_FOREVER), 1); }
static void libc_write(void) { CHECK_EQUAL(write(fds[1], "x", 1), 1); }
static void write_vector(void)
{ OK(co_writev(fds[1], (struct iovec[]){{"x", 1}, {"", 0}}, 2, NULL, CO_FOREVER)); }
static void read_vector(void)
{ CHECK_EQUAL(co_readv(fds[0], &(struct iovec){&(char){0}, 1}, 1, CO_FOREVER), 1); }
static void send_datagram(void)
{ CHECK_EQUAL(co_sendto(fds[1], "x", 1, 0, NULL, 0, CO_FOREVER), 1); }
static void receive_datagram(void)
{ CHECK_EQUAL(co_recvfrom(fds[0], &(char){0}, 1, 0, NULL, NULL, CO_FOREVER), 1); }
static void await_readable(void) { CHECK(co_wait_ready(fds[0], POLLIN, CO_FOREVER) > 0); }
static void select_readable(void)
{ OK(co_select(&(co_case){.kind = CO_CASE_READABLE, .fd = fds[0]}, 1, CO_FOREVER)); }
static void write_at_start(void) { OK(co_pwrite(fds[1], "x", 1, 0, NULL, CO_FOREVER)); }
static void read_at_start(void)
{ while (co_pread(fds[0], &(char){0}, 1, 0, CO_FOREVER) != 1) co_sleep(CO_US(20)); }
static void hang_up(void) { OK(co_close(fds[1])); }
static void read_to_end(void) { OK(co_read(fds[0], &(char){0}, 1, CO_FOREVER)); }
static void close_takers(void) { OK(co_close(fds[0])); }
static void accept_one(void) { OK(co_close(co_accept(fds[0], NULL, NULL, CO_FOREVER))); }
static void write_and_mark(void) { native_write(); post(&box, &box); }
/* clang-format on */

/* Without the hooks it would block the worker, so it first waits in a way that orders nothing. */
static void libc_read(void)
{
    collect(&box);
    CHECK_EQUAL(read(fds[0], &(char){0}, 1), 1);
}

static void connect_to_taker(void)
{
    co_address peer;
    OK(co_local_address(fds[0], &peer));
    OK(co_connect(fds[1], &peer.any, peer.size, CO_FOREVER));
}

static void use_other_pipe(void)
{
    collect(&box);
    OK(co_write(others[1], "x", 1, NULL, CO_FOREVER));
    CHECK_EQUAL(co_read(others[0], &(char){0}, 1, CO_FOREVER), 1);
}

static void write_line(void)
{
    co_writer *writer = co_writer_new(fds[1], 0);
    OK(co_writer_printf(writer, CO_FOREVER, "%d\n", 1));
    OK(co_writer_flush(writer, CO_FOREVER));
    co_writer_free(writer);
}

static void read_line(void)
{
    char *line;
    co_reader *reader = co_reader_new(fds[0], 0);
    CHECK(co_reader_line(reader, &line, CO_FOREVER) > 0);
    co_reader_free(reader);
}

const struct ordering io_orderings[] = {
    {"pipe", native_write, native_read, open_pipe, close_both},
    {"two pipes", write_and_mark, use_other_pipe, open_two_pipes, close_four,
     .orders_nothing = true},
    {"tcp", native_write, native_read, open_sockets, close_both},
    {"libc to native", libc_write, native_read, open_sockets, close_both},
    {"native to libc", write_and_mark, libc_read, open_sockets, close_both},
    {"vectors", write_vector, read_vector, open_sockets, close_both},
    {"datagram", send_datagram, receive_datagram, open_datagrams, close_both},
    {"readiness", native_write, await_readable, open_pipe, close_both},
    {"select on a descriptor", native_write, select_readable, open_pipe, close_both},
    {"file", write_at_start, read_at_start, open_file, close_both},
    {"end of file", hang_up, read_to_end, open_pipe, close_takers},
    {"connect", connect_to_taker, accept_one, open_listener, close_both},
    {"buffered", write_line, read_line, open_pipe, close_both},
    {NULL},
};
