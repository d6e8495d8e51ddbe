/* Each client fetches a page from tls_server.py, through a blocking BIO. */
#include "crowd.h"

#include <openssl/err.h>
#include <openssl/ssl.h>

#include <stdio.h>
#include <string.h>

static SSL_CTX *context;

void prepare(void)
{
    context = SSL_CTX_new(TLS_client_method());
    expect(context && SSL_CTX_load_verify_locations(context, certificate, NULL), "SSL_CTX",
           certificate);
    SSL_CTX_set_verify(context, SSL_VERIFY_PEER, NULL);
}

/* Reads the answer until it ends with the path, and returns whether it came to that. */
static bool fetch(const char *path)
{
    char answer[1024] = "", ending[48];
    snprintf(ending, sizeof ending, "\r\n\r\n%s", path);
    BIO *bio = BIO_new_ssl_connect(context);
    BIO_set_conn_hostname(bio, "localhost");
    BIO_set_conn_port(bio, port);
    BIO_set_conn_ip_family(bio, BIO_FAMILY_IPV4);
    bool alive = BIO_do_connect(bio) == 1 && BIO_printf(bio, "GET %s HTTP/1.0\r\n\r\n", path) > 0;
    for (size_t length = 0, count = 0; alive && !strstr(answer, ending); length += count)
        alive = BIO_read_ex(bio, answer + length, sizeof answer - 1 - length, &count);
    BIO_free_all(bio);
    return alive;
}

void visit(int index)
{
    char path[32];
    snprintf(path, sizeof path, "/%d", index);
    bool fetched = fetch(path);
    expect(fetched, "the fetch", ERR_reason_error_string(ERR_get_error()));
}

void release(void)
{
}

bool visit_in_vain(void)
{
    return !fetch("/never");
}
