/* OpenSSL, through a blocking BIO. */
#include "echo_server.h"

#include <openssl/err.h>
#include <openssl/ssl.h>

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct client {
    SSL *ssl;
    bool is_lost;
    char report[96];
};

static SSL_CTX *context;
static char address[32];

void prepare(void)
{
    snprintf(address, sizeof address, "localhost:%d", start_echo_server(true));
    context = SSL_CTX_new(TLS_client_method());
    expect(context && SSL_CTX_load_verify_locations(context, "certificate.pem", NULL), "SSL_CTX",
           NULL);
    SSL_CTX_set_verify(context, SSL_VERIFY_PEER, NULL);
}

struct client *client_new(void)
{
    struct client *client = calloc(1, sizeof *client);
    BIO *socket = BIO_new_connect(address);
    BIO_set_conn_ip_family(socket, BIO_FAMILY_IPV4);
    BIO_set_conn_mode(socket, BIO_SOCK_NODELAY);
    client->ssl = SSL_new(context);
    SSL_set_bio(client->ssl, socket, socket);
    SSL_set_connect_state(client->ssl);
    return client;
}

/* OpenSSL's manual calls these two errors fatal. Any other would invite the program to go on. */
static const char *report(struct client *client)
{
    int cause = errno;
    int error = SSL_get_error(client->ssl, 0);
    client->is_lost |= error == SSL_ERROR_SYSCALL || error == SSL_ERROR_SSL;
    snprintf(client->report, sizeof client->report, "%s, %s",
             error == SSL_ERROR_SYSCALL ? "SSL_ERROR_SYSCALL"
             : error == SSL_ERROR_SSL   ? "SSL_ERROR_SSL"
                                        : "another error",
             strerror(cause));
    ERR_clear_error();
    return client->report;
}

const char *client_ask(struct client *client, const struct request *request)
{
    size_t moved;
    if (!SSL_write_ex(client->ssl, request->text, request->size, &moved))
        return report(client);
    char *answer = malloc(request->size);
    size_t size = 0;
    while (size < request->size &&
           SSL_read_ex(client->ssl, answer + size, request->size - size, &moved))
        size += moved;
    const char *failure = size < request->size ? report(client) : NULL;
    if (!failure)
        expect_answer(request, answer, size);
    free(answer);
    return failure;
}

bool client_is_dead(struct client *client)
{
    return client->is_lost;
}

void client_free(struct client *client)
{
    if (!client->is_lost)
        SSL_shutdown(client->ssl);
    SSL_free(client->ssl);
    ERR_clear_error();
    free(client);
}
