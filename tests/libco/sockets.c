/* Sockets that are made under the hooks. */
#include "driving.h"

#include <netinet/in.h>

TestSuite(sockets, .timeout = 60);

struct link {
    int client, server;
};

static struct link connect_under_hooks(void)
{
    co_enable_hook_sys();
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    socklen_t size = sizeof address;
    int listener = socket(AF_INET, SOCK_STREAM, 0);
    CHECK(!bind(listener, (struct sockaddr *)&address, size) && !listen(listener, 1));
    CHECK(!getsockname(listener, (struct sockaddr *)&address, &size));
    CHECK(co_accept(listener, NULL, NULL) == -1 && errno == EAGAIN);
    struct link link = {.client = socket(AF_INET, SOCK_STREAM, 0)};
    CHECK(!connect(link.client, (struct sockaddr *)&address, size));
    CHECK_EQUAL(poll(&(struct pollfd){.fd = listener, .events = POLLIN}, 1, -1), 1);
    link.server = co_accept(listener, NULL, NULL);
    CHECK(link.server >= 0);
    close(listener);
    return link;
}

static void *read_in_vain(void *accepted)
{
    struct link link = connect_under_hooks();
    int64_t began = now_ms();
    CHECK(read(accepted ? link.server : link.client, &(char){0}, 1) == -1 && errno == EAGAIN);
    CHECK(now_ms() - began >= 1000);
    tell('t');
    return NULL;
}

static void *write_in_vain(void *unused)
{
    static char bytes[32 << 20];
    ssize_t sent = write(connect_under_hooks().client, bytes, sizeof bytes);
    CHECK(sent > 0 && sent < (ssize_t)sizeof bytes);
    tell('t');
    return unused;
}

static void *write_late(void *fd)
{
    co_poll(co_get_epoll_ct(), NULL, 0, 1200);
    CHECK_EQUAL(write((int)AS_NUMBER(fd), "x", 1), 1);
    return NULL;
}

static void *read_patiently(void *timeout)
{
    struct link link = connect_under_hooks();
    if (timeout)
        setsockopt(link.client, SOL_SOCKET, SO_RCVTIMEO, timeout, sizeof(struct timeval));
    start(write_late, AS_POINTER(link.server));
    CHECK_EQUAL(read(link.client, &(char){0}, 1), 1);
    tell('t');
    return NULL;
}

/* Only the sockets that `socket` and co_accept give have the timeouts, and not their numbers. */
static void *read_a_reused_number(void *unused)
{
    int number = connect_under_hooks().client;
    int pair[2];
    CHECK(!socketpair(AF_UNIX, SOCK_STREAM, 0, pair) && dup2(pair[0], number) == number);
    start(write_late, AS_POINTER(pair[1]));
    CHECK_EQUAL(read(number, &(char){0}, 1), 1);
    tell('t');
    return unused;
}

Test(sockets, they_time_out_after_a_second_unless_told_otherwise)
{
    start(read_in_vain, NULL);
    start(read_in_vain, story);
    start(write_in_vain, NULL);
    start(read_patiently, &(struct timeval){.tv_sec = 30});
    start(read_patiently, &(struct timeval){0});
    start(read_a_reused_number, NULL);
    run_until("tttttt");
}

Test(sockets, a_call_switches_the_timeout_off)
{
    setenv("COGO_LIBCO_SOCKET_TIMEOUT", "on", 1);
    co_enable_socket_timeout(false);
    start(read_patiently, NULL);
    run_until("t");
}

Test(sockets, a_variable_switches_the_timeout_off)
{
    stCoRoutine_t *co;
    setenv("COGO_LIBCO_SOCKET_TIMEOUT", "sometimes", 1);
    cr_assert_eq(co_create(&co, NULL, read_patiently, NULL), -EINVAL);
    setenv("COGO_LIBCO_SOCKET_TIMEOUT", " Off ", 1);
    start(read_patiently, NULL);
    run_until("t");
}

static void *tell_soon(void *unused)
{
    co_poll(co_get_epoll_ct(), NULL, 0, 1);
    tell('a');
    return unused;
}

static void *peek_until_told(void *unused)
{
    struct link link = connect_under_hooks();
    CHECK_EQUAL(write(link.server, "x", 1), 1);
    CHECK_EQUAL(poll(&(struct pollfd){.fd = link.client, .events = POLLIN}, 1, -1), 1);
    start(tell_soon, NULL);
    for (int64_t end = now_ms() + 10000; !*story && now_ms() < end;)
        CHECK_EQUAL(recv(link.client, &(char){0}, 1, MSG_PEEK), 1);
    tell('b');
    return unused;
}

Test(sockets, one_that_is_always_ready_starves_nobody)
{
    start(peek_until_told, NULL);
    run_until("ab");
}
