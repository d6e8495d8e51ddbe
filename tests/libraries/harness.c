#include "harness.h"

#include <cogo.h>

#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

void give_up(const char *what, const char *detail)
{
    fprintf(stderr, "%s failed: %.200s\n", what, detail ? detail : "");
    _exit(1);
}

const char *server_port(void)
{
    const char *port = getenv("SERVER_PORT");
    expect(port, "finding the server", "SERVER_PORT is not set");
    return port;
}

struct request request_new(enum request_kind kind, size_t size)
{
    static atomic_int ids;
    struct request request = {kind, ++ids, size, malloc(size + 1)};
    expect(request.text, "malloc", NULL);
    uint32_t state = (uint32_t)request.id;
    for (size_t i = (size_t)sprintf(request.text, "%c%d", kind, request.id); i < size - 1; i++) {
        state = state * 1664525 + 1013904223;
        request.text[i] = (char)('a' + (state >> 28));
    }
    memcpy(request.text + size - 1, "\n", 2);
    return request;
}

void request_free(struct request request)
{
    free(request.text);
}

void expect_answer(const struct request *request, const void *answer, size_t size)
{
    if (request->kind != UNANSWERED && size == request->size &&
        !memcmp(answer, request->text, size))
        return;
    fprintf(stderr, "A wrong answer: asked for %.16s (%zu bytes), got %.*s (%zu bytes)\n",
            request->text, request->size, size < 16 ? (int)size : 16, (const char *)answer, size);
    _exit(1);
}

static pthread_barrier_t meeting;

__attribute__((constructor)) static void arrange_meeting(void)
{
    pthread_barrier_init(&meeting, NULL, CROWD);
}

void meet(void)
{
    pthread_barrier_wait(&meeting);
}

bool is_last_to_arrive(void)
{
    static atomic_int arrivals;
    return ++arrivals == CROWD;
}

bool is_interrupted(void)
{
    return co_cancelled() || co_now() >= co_limit_get().ns;
}
