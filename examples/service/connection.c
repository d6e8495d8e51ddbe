/* A client's connection: TLS through OpenSSL's blocking calls, and HTTP/1.1 over it. */
#include "service.h"

#include <openssl/err.h>
#include <openssl/ssl.h>

#include <err.h>
#include <stdlib.h>
#include <string.h>

struct connection {
    SSL *tls;
    size_t size; /* of what `input` holds */
    char input[8192];
};

enum outcome { KEEP_OPEN, LAST_ANSWER_SENT, BROKEN };

static SSL_CTX *context;

void tls_open(void)
{
    context = SSL_CTX_new(TLS_server_method());
    if (!context || SSL_CTX_use_certificate_chain_file(context, settings.certificate) != 1 ||
        SSL_CTX_use_PrivateKey_file(context, settings.key, SSL_FILETYPE_PEM) != 1) {
        ERR_print_errors_fp(stderr);
        errx(1, "cannot use the certificate %s with the key %s", settings.certificate,
             settings.key);
    }
    SSL_CTX_set_read_ahead(context, 1);
}

void tls_close(void)
{
    SSL_CTX_free(context);
}

static co_deadline begin_clients_turn(void)
{
    return co_limit_begin(co_after(CO_MS(settings.client_ms)));
}

static bool read_more(struct connection *c)
{
    size_t count = 0;
    bool open = SSL_read_ex(c->tls, c->input + c->size, sizeof c->input - c->size, &count);
    c->size += count;
    return open;
}

/* Waits for the first byte of a request. The first call also shakes hands. */
static bool await_request(struct connection *c)
{
    co_deadline outer = begin_clients_turn();
    bool arrived = c->size || read_more(c);
    co_limit_end(outer);
    return arrived;
}

/* Returns 0, an HTTP status to refuse the request with, or -1 if the client has gone. One limit
 * covers the whole head, so a client gains nothing by sending it a byte at a time. */
static int read_request(struct connection *c, struct request *request)
{
    co_deadline outer = begin_clients_turn();
    char *blank;
    while (!(blank = memmem(c->input, c->size, "\r\n\r\n", 4)) && c->size < sizeof c->input &&
           read_more(c))
        continue;
    co_limit_end(outer);
    if (!blank)
        return c->size == sizeof c->input ? 431 : -1;
    *blank = '\0';
    int refusal = c->input + strlen(c->input) < blank ? 400 : request_parse(c->input, request);
    c->size -= (size_t)(blank + 4 - c->input);
    memmove(c->input, blank + 4, c->size);
    return refusal;
}

static bool send_answer(struct connection *c, const struct request *request, int status,
                        const char *body)
{
    char *answer;
    int size = asprintf(&answer,
                        "HTTP/1.1 %d \r\nX-Request-Id: %s\r\nConnection: %s\r\n"
                        "Content-Type: application/json\r\nContent-Length: %zu\r\n\r\n%s",
                        status, request->id, request->keep_alive ? "keep-alive" : "close",
                        strlen(body), body);
    if (size < 0)
        return false;
    metrics_count_answer(status);
    co_deadline outer = begin_clients_turn();
    bool sent = SSL_write(c->tls, answer, size) == size;
    co_limit_end(outer);
    free(answer);
    return sent;
}

/* The shields let a request finish once a shutdown has begun. Between them it shows whether one
 * has, so that the answer can say that it is the last. */
static enum outcome serve_request(struct connection *c)
{
    struct request request = {.id = "-", .timeout_ms = settings.request_ms};
    char *body = NULL;
    co_shield_begin();
    int refusal = read_request(c, &request);
    int status = refusal ? refusal : quote_answer(&request, &body);
    co_shield_end();

    request.keep_alive &= !refusal && !co_cancelled();

    co_shield_begin();
    bool sent = status > 0 && send_answer(c, &request, status, body ? body : "");
    co_shield_end();
    free(body);
    return !sent ? BROKEN : request.keep_alive ? KEEP_OPEN : LAST_ANSWER_SENT;
}

/* Closing over unread input would reset the connection, and could lose the last answer. */
static void linger(struct connection *c, int fd)
{
    co_shield_begin();
    co_deadline outer = co_limit_begin(co_after(CO_SEC(1)));
    SSL_shutdown(c->tls);
    shutdown(fd, SHUT_WR);
    while (!co_limit_checkpoint() && co_read(fd, c->input, sizeof c->input, CO_FOREVER) > 0)
        continue;
    co_limit_end(outer);
    co_shield_end();
}

int connection_serve(void *descriptor)
{
    int fd = (int)(long)descriptor;
    struct connection c = {.tls = SSL_new(context)};
    enum outcome outcome = c.tls && SSL_set_fd(c.tls, fd) ? KEEP_OPEN : BROKEN;
    if (outcome == KEEP_OPEN)
        SSL_set_accept_state(c.tls);
    /* By default an interruption resets a library's connection, which drops what is still being
     * sent. There is no need here, as nothing is read from this one after a failure. */
    co_interrupt_mode outer = co_interrupt_begin(CO_INTERRUPT_FAIL);
    int64_t charged = 0;
    while (outcome == KEEP_OPEN && await_request(&c)) {
        outcome = serve_request(&c);
        charged = metrics_charge(TASK_CONNECTION, charged);
    }
    if (outcome == LAST_ANSWER_SENT)
        linger(&c, fd);
    co_interrupt_end(outer);
    SSL_free(c.tls);
    co_close(fd);
    metrics_charge(TASK_CONNECTION, charged);
    return 0; /* an error would fail the scope, and end every connection */
}
