/* What is the same for every library that defines the `client_` functions. */
#include "harness.h"

void ask_for_certain(struct client *client, enum request_kind kind, size_t size)
{
    struct request request = request_new(kind, size);
    const char *report = client_ask(client, &request);
    expect(!report, "a request that nothing interrupted", report);
    request_free(request);
}

void visit(int index)
{
    struct client *client = client_new();
    ask_for_certain(client, GATHERED, 32);
    for (int i = 0; i < 20; i++)
        ask_for_certain(client, ANSWERED, i == index % 20 ? 100000 : 32 + (size_t)index);
    client_free(client);
}
