/* Each client fetches a page from tls_server.py. */
#include "crowd.h"

#include <curl/curl.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

void prepare(void)
{
    expect(curl_global_init(CURL_GLOBAL_DEFAULT) == CURLE_OK, "curl_global_init", NULL);
}

static CURLcode fetch(const char *path, FILE *body)
{
    char url[64];
    snprintf(url, sizeof url, "https://localhost:%s%s", port, path);
    CURL *curl = curl_easy_init();
    curl_easy_setopt(curl, CURLOPT_URL, url);
    curl_easy_setopt(curl, CURLOPT_PROXY, "");
    curl_easy_setopt(curl, CURLOPT_CAINFO, certificate);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, body);
    CURLcode code = curl_easy_perform(curl);
    curl_easy_cleanup(curl);
    return code;
}

void visit(int index)
{
    char path[32], *text;
    size_t size;
    snprintf(path, sizeof path, "/%d", index);
    FILE *body = open_memstream(&text, &size);
    CURLcode code = fetch(path, body);
    expect(code == CURLE_OK, "curl_easy_perform", curl_easy_strerror(code));
    fclose(body);
    expect(strcmp(text, path) == 0, "the echo of the path", text);
    free(text);
}

void release(void)
{
}

bool visit_in_vain(void)
{
    return fetch("/never", stdout) != CURLE_OK;
}
