/* Addresses as text, look-ups, co_listen and co_dial. */
#include "ends.h"

#include <dlfcn.h>
#include <netinet/tcp.h>

static const char *text_of(const co_address *address)
{
    static char text[CO_ADDRESS_TEXT_SIZE];
    CHECK_EQUAL(co_address_text(address, text, sizeof text) < 0, false);
    return text;
}

static const char *local_text(int fd)
{
    co_address address;
    CHECK_EQUAL(co_local_address(fd, &address), 0);
    return text_of(&address);
}

/* `host`, with the port that `fd` is bound to. */
static const char *at_port_of(const char *host, int fd)
{
    static char text[CO_ADDRESS_TEXT_SIZE];
    snprintf(text, sizeof text, "%s%s", host, strrchr(local_text(fd), ':'));
    return text;
}

static bool has_ipv6(void)
{
    return !co_close(co_listen("tcp", "[::1]:0", IN_TIME));
}

Test(dialling, addresses_go_to_text_and_back)
{
    static const char *const cases[][3] = {
        {"tcp", "127.0.0.1:80", "127.0.0.1:80"},
        {"TCP", "  127.0.0.1 : 080\n", "127.0.0.1:80"},
        {"udp", "[0:0::1]:65535", "[::1]:65535"},
        {"tcp", "[::ffff:127.0.0.1]:1", "127.0.0.1:1"},
        {"tcp", "[fe80::1%1]:2", "[fe80::1%1]:2"},
        {"tcp4", ":0", "127.0.0.1:0"},
        {"udp6", ":53", "[::1]:53"},
        {"tcp4", "localhost:8", "127.0.0.1:8"},
        {"unix", "/some/path:1", "/some/path:1"},
        {"unixpacket", "@name", "@name"},
    };
    co_address found[4];
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        cr_assert_eq(co_lookup(cases[i][0], cases[i][1], found, 4, IN_TIME), 1, "%s", cases[i][1]);
        cr_assert_str_eq(text_of(found), cases[i][2]);
    }
    char text[6];
    CHECK_EQUAL(co_address_text(found, text, 6), 5);
    CHECK_EQUAL(co_address_text(found, text, 5), -ENOSPC);
    CHECK_EQUAL(co_lookup("tcp", ":1", found, 4, CO_NOWAIT), 2);
    CHECK_EQUAL(co_lookup("tcp", ":1", found, 1, CO_NOWAIT), 1);
    CHECK_EQUAL(co_lookup("tcp", ":1", found, 0, CO_NOWAIT), -EINVAL);
}

Test(dialling, malformed_addresses_are_refused)
{
    static const char *const malformed[] = {
        "",
        ":",
        "80",
        "localhost",
        "localhost:",
        ":65536",
        ":99999999999999999999",
        ":-1",
        ":+80",
        ":8 0",
        "::1:80",
        "[::1]",
        "[::1:80",
        "[]:80",
        "[::1]x:1",
        "::1]:80",
        "local host:80",
    };
    co_address found;
    for (size_t i = 0; i < sizeof malformed / sizeof *malformed; i++)
        cr_assert_eq(co_lookup("tcp", malformed[i], &found, 1, IN_TIME), -EINVAL, "%s",
                     malformed[i]);
    CHECK_EQUAL(co_lookup("tcp", "localhost:no-such-service", &found, 1, IN_TIME), -ENXIO);
    CHECK_EQUAL(co_lookup("tcp4", "[::1]:1", &found, 1, IN_TIME), -ENXIO);
    CHECK_EQUAL(co_listen("sctp", "127.0.0.1:0", IN_TIME), -EPROTONOSUPPORT);
    CHECK_EQUAL(co_dial("tcp", NULL, IN_TIME), -EINVAL);
    CHECK_EQUAL(co_dial("unix", "", IN_TIME), -EINVAL);

    char text[400];
    snprintf(text, sizeof text, "%.300s:80", pattern());
    CHECK_EQUAL(co_lookup("tcp", text, &found, 1, IN_TIME), -ENAMETOOLONG);
    text[108] = 0;
    CHECK_EQUAL(co_lookup("unix", text, &found, 1, IN_TIME), -ENAMETOOLONG);
    text[0] = '@';
    CHECK_EQUAL(co_lookup("unix", text, &found, 1, IN_TIME), 1);
    cr_assert_str_eq(text_of(&found), text);
}

static void expect_to_reach(int listener, const char *network, const char *address)
{
    struct ends ends = {.out = co_dial(network, address, IN_TIME)};
    CHECK(ends.out >= 0);
    ends.in = co_accept(listener, NULL, NULL, IN_TIME);
    put(ends.out, "!");
    CHECK_EQUAL(read_byte(AS_POINTER(ends.in)), '!');
    CHECK_EQUAL(fcntl(ends.out, F_GETFD) & fcntl(listener, F_GETFD), FD_CLOEXEC);
    for (int i = 0; i < 2 && *network == 't'; i++) {
        int on = 0;
        getsockopt(i ? ends.in : ends.out, IPPROTO_TCP, TCP_NODELAY, &on, &(socklen_t){sizeof on});
        CHECK(on);
    }
    close_ends(ends);
}

TEST_EVERYWHERE(dialling, reaches_listeners_of_every_family)
{
    errno = EDOM;
    int listener = co_listen("tcp", "localhost:0", IN_TIME);
    CHECK(!strncmp(local_text(listener), "127.0.0.1:", 10));
    const char *address = at_port_of("localhost", listener);
    expect_to_reach(listener, "tcp", address);
    CHECK_EQUAL(co_listen("tcp", address, IN_TIME), -EADDRINUSE);
    CHECK_EQUAL(errno, EDOM);
    /* The closed connection lingers on the port. */
    CHECK(!co_close(listener) && !co_close(co_listen("tcp", address, IN_TIME)));

    char directory[] = "/tmp/cogo-XXXXXX";
    char path[64];
    snprintf(path, sizeof path, "%s/socket", mkdtemp(directory));
    CHECK_EQUAL(co_dial("unix", path, IN_TIME), -ENOENT);
    listener = co_listen("unix", path, IN_TIME);
    expect_to_reach(listener, "unix", local_text(listener));
    CHECK(!co_close(listener) && !unlink(path) && !rmdir(directory));
    listener = co_listen("unixpacket", fresh_unix_name(), IN_TIME);
    expect_to_reach(listener, "unixpacket", local_text(listener));
    CHECK_EQUAL(co_close(listener), 0);
    if (has_ipv6()) {
        listener = co_listen("tcp6", "[::1]:0", IN_TIME);
        expect_to_reach(listener, "tcp", local_text(listener));
        CHECK_EQUAL(co_close(listener), 0);
    }
}

/* Both loopback addresses at one port: a listener on IPv4, and a bound socket on IPv6. */
static struct ends hold_both_versions(void)
{
    for (;;) {
        struct ends both = {co_listen("tcp", "127.0.0.1:0", IN_TIME),
                            socket(AF_INET6, SOCK_STREAM | SOCK_CLOEXEC, 0)};
        co_address six;
        CHECK_EQUAL(co_lookup("tcp6", at_port_of("", both.in), &six, 1, IN_TIME), 1);
        if (!bind(both.out, &six.any, six.size))
            return both;
        CHECK_EQUAL(errno, EADDRINUSE);
        close_ends(both);
    }
}

static void try_each_address(void)
{
    int before = count_entries("/proc/self/fd");
    struct ends both = hold_both_versions();
    const char *address = at_port_of("", both.in);
    expect_to_reach(both.in, "tcp", address);
    CHECK_EQUAL(co_dial("tcp6", address, IN_TIME), -ECONNREFUSED);
    CHECK_EQUAL(setsockopt(both.out, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int)), 0);
    CHECK_EQUAL(listen(both.out, 1), 0);
    expect_to_reach(both.out, "tcp", address);
    close_ends(both);
    CHECK_EQUAL(count_entries("/proc/self/fd"), before);
}

Test(dialling, goes_on_from_an_address_that_refuses)
{
    if (!has_ipv6())
        cr_skip_test("no IPv6 loopback");
    run_everywhere(try_each_address);
}

static void *dial_address(void *address)
{
    return AS_POINTER(co_dial("tcp", address, CO_FOREVER));
}

Test(dialling, goes_on_from_an_address_that_stays_silent)
{
    if (!has_ipv6())
        cr_skip_test("no IPv6 loopback");
    start_runtime(2, CO_NO_SPARES);
    struct ends both = hold_both_versions();
    const char *address = at_port_of("", both.in);
    CHECK(!listen(both.out, 0) && co_dial("tcp6", address, IN_TIME) >= 0);
    CHECK_EQUAL(co_wait_ready(both.out, POLLIN, IN_TIME), POLLIN);
    int before = count_entries("/proc/self/fd");
    CHECK_EQUAL(co_dial("tcp", address, SOON), -ETIMEDOUT);
    CHECK_EQUAL(cancel_and_join(parked(dial_address, AS_NUMBER(address))), -ECANCELED);
    CHECK_EQUAL(count_entries("/proc/self/fd"), before);
    int fd = co_dial("tcp", address, co_after(CO_SEC(4)));
    CHECK(fd >= 0 && !strncmp(local_text(fd), "127.0.0.1:", 10));
    stop_runtime();
}

/* Holds up getaddrinfo, which this program replaces. */
static co_mutex resolver_gate;

static void *look_up(void *unused)
{
    co_address found;
    (void)unused;
    return AS_POINTER(co_lookup("tcp", "localhost:1", &found, 1, CO_FOREVER));
}

int getaddrinfo(const char *host, const char *service, const void *hints, void *answer)
{
    int (*real)(const char *, const char *, const void *, void *) = dlsym(RTLD_NEXT, "getaddrinfo");
    co_mutex_lock(&resolver_gate);
    co_mutex_unlock(&resolver_gate);
    return real(host, service, hints, answer);
}

TEST_EVERYWHERE(dialling, a_slow_resolver_can_be_given_up_on)
{
    co_address found;
    co_mutex_lock(&resolver_gate);
    CHECK_EQUAL(co_lookup("tcp", "localhost:1", &found, 1, SOON), -ETIMEDOUT);
    CHECK_EQUAL(co_listen("tcp", "localhost:0", SOON), -ETIMEDOUT);
    CHECK_EQUAL(co_lookup("tcp", "127.0.0.1:1", &found, 1, CO_NOWAIT), 1);
    CHECK_EQUAL(cancel_and_join(parked(look_up, 0)), -ECANCELED);
    co_task *patient = parked(look_up, 0);
    co_mutex_unlock(&resolver_gate);
    CHECK_EQUAL(join(patient), 1);
}
