#include "echo_server.h"

#include <openssl/ssl.h>

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>

enum { LONGEST_LINE = 128 * 1024, RECENT_IDS = 1 << 16 };

/* A listener, or a connection. */
struct endpoint {
    int fd;
    SSL_CTX *tls; /* or NULL */
};

static void expect_first_arrival(const char *line)
{
    static atomic_int seen[RECENT_IDS];
    int id = atoi(line + 1);
    expect(atomic_exchange(&seen[id % RECENT_IDS], id) != id, "sending a request only once", line);
}

/* Returns the size of a whole line, or 0. */
static int read_line(BIO *stream, char *line)
{
    int size = BIO_gets(stream, line, LONGEST_LINE);
    return size > 0 && line[size - 1] == '\n' ? size : 0;
}

static bool serve_request(BIO *stream, char *line)
{
    int size = read_line(stream, line);
    bool http = size && !strncmp(line, "POST ", 5);
    if (http) {
        while (size > 2)
            size = read_line(stream, line);
        size = size ? read_line(stream, line) : 0;
    }
    if (!size)
        return false;
    expect_first_arrival(line);
    if (line[0] == UNANSWERED)
        return true;
    if (line[0] == GATHERED)
        meet();
    if (http)
        BIO_printf(stream, "HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n", size);
    return BIO_write(stream, line, size) == size && BIO_flush(stream) == 1;
}

static void *serve_connection(void *arg)
{
    struct endpoint *connection = arg;
    BIO *stream = BIO_new_socket(connection->fd, BIO_CLOSE);
    if (connection->tls)
        stream = BIO_push(BIO_new_ssl(connection->tls, false), stream);
    free(connection);
    stream = BIO_push(BIO_new(BIO_f_buffer()), stream);
    char *line = malloc(LONGEST_LINE);
    while (serve_request(stream, line))
        continue;
    free(line);
    BIO_free_all(stream);
    return NULL;
}

static void start_thread(void *(*run)(void *), int fd, SSL_CTX *tls)
{
    pthread_t thread;
    struct endpoint *endpoint = malloc(sizeof *endpoint);
    *endpoint = (struct endpoint){fd, tls};
    expect(!pthread_create(&thread, NULL, run, endpoint), "pthread_create", NULL);
    pthread_detach(thread);
}

static void *accept_connections(void *arg)
{
    const struct endpoint *listener = arg;
    for (;;) {
        int fd = accept(listener->fd, NULL, NULL);
        if (fd >= 0)
            start_thread(serve_connection, fd, listener->tls);
    }
    return NULL;
}

int start_echo_server(bool with_tls)
{
    SSL_CTX *tls = NULL;
    if (with_tls) {
        tls = SSL_CTX_new(TLS_server_method());
        expect(tls && SSL_CTX_use_certificate_chain_file(tls, "certificate.pem") &&
                   SSL_CTX_use_PrivateKey_file(tls, "key.pem", SSL_FILETYPE_PEM) &&
                   SSL_CTX_set_num_tickets(tls, 0),
               "loading the certificate", NULL);
    }
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    socklen_t size = sizeof address;
    int listener = socket(AF_INET, SOCK_STREAM, 0);
    expect(!setsockopt(listener, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int)) &&
               !bind(listener, (struct sockaddr *)&address, size) && !listen(listener, SOMAXCONN) &&
               !getsockname(listener, (struct sockaddr *)&address, &size),
           "listening", NULL);
    start_thread(accept_connections, listener, tls);
    return ntohs(address.sin_port);
}
