/* libcurl, which polls its connection together with a descriptor for wake-ups. It replaces a dead
 * connection by itself, so its handle must always stay right. The crowd and every fourth other
 * handle use TLS. */
#include "echo_server.h"

#include <curl/curl.h>

#include <stdio.h>
#include <stdlib.h>

struct client {
    CURL *curl;
    bool has_url;
};

static int ports[2];
static struct curl_slist *headers;

void prepare(void)
{
    expect(curl_global_init(CURL_GLOBAL_DEFAULT) == CURLE_OK, "curl_global_init", NULL);
    headers = curl_slist_append(NULL, "Expect:");
    ports[false] = start_echo_server(false);
    ports[true] = start_echo_server(true);
}

struct client *client_new(void)
{
    struct client *client = calloc(1, sizeof *client);
    client->curl = curl_easy_init();
    curl_easy_setopt(client->curl, CURLOPT_PROXY, "");
    curl_easy_setopt(client->curl, CURLOPT_CAINFO, "certificate.pem");
    curl_easy_setopt(client->curl, CURLOPT_HTTPHEADER, headers);
    return client;
}

static void set_url(CURL *curl, bool with_tls)
{
    char url[64];
    snprintf(url, sizeof url, "%s://localhost:%d/", with_tls ? "https" : "http", ports[with_tls]);
    curl_easy_setopt(curl, CURLOPT_URL, url);
}

const char *client_ask(struct client *client, const struct request *request)
{
    if (!client->has_url)
        set_url(client->curl, request->kind == GATHERED || request->id % 4 == 0);
    client->has_url = true;
    char *answer;
    size_t size;
    FILE *body = open_memstream(&answer, &size);
    curl_easy_setopt(client->curl, CURLOPT_POSTFIELDS, request->text);
    curl_easy_setopt(client->curl, CURLOPT_WRITEDATA, body);
    CURLcode code = curl_easy_perform(client->curl);
    fclose(body);
    if (code == CURLE_OK)
        expect_answer(request, answer, size);
    free(answer);
    return code == CURLE_OK ? NULL : curl_easy_strerror(code);
}

bool client_is_dead(struct client *client)
{
    (void)client;
    return false;
}

void client_free(struct client *client)
{
    curl_easy_cleanup(client->curl);
    free(client);
}
