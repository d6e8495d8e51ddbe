/* Working out an answer: shedding load, the request's deadline, and the work in parallel. */
#include "service.h"

#include <stdlib.h>
#include <string.h>

struct quote {
    long item, price, boxes;
    char *name;
};

static co_rate *admission;
/* It has no destructor, as a request outlasts the scopes of the tasks that work for it. */
static co_inherited present_request;

void quotes_open(void)
{
    must(co_rate_new(&admission, settings.rate, settings.rate), "cannot make a rate limiter");
}

void quotes_close(void)
{
    co_rate_free(admission);
}

const char *request_id(void)
{
    const struct request *request = co_inherited_get(&present_request);
    return request ? request->id : "-";
}

static int find_name(void *arg)
{
    struct quote *quote = arg;
    int error = database_name(quote->item, &quote->name);
    metrics_charge(TASK_DATABASE, 0);
    return error;
}

/* The fewest full boxes of 1, 7, 12 and 30 that hold `count` pieces. This stands for any long
 * computation. */
static int count_boxes(long count, long *boxes)
{
    static const int sizes[] = {7, 12, 30};
    enum { KEPT = 32 };
    long fewest[KEPT] = {0};
    for (long n = 1; n <= count; n++) {
        int error = n % 4096 ? 0 : co_limit_checkpoint();
        if (error)
            return error;
        long best = fewest[(n - 1) % KEPT];
        for (size_t i = 0; i < sizeof sizes / sizeof *sizes && sizes[i] <= n; i++)
            if (fewest[(n - sizes[i]) % KEPT] < best)
                best = fewest[(n - sizes[i]) % KEPT];
        fewest[n % KEPT] = best + 1;
    }
    *boxes = fewest[count % KEPT];
    return 0;
}

/* The first part that fails cancels the others. */
static int gather(const struct request *request, struct quote *quote)
{
    co_scope *scope = co_scope_begin(0);
    const co_attr attr = {.name = "database"};
    co_scope_fail(scope, co_scope_spawn(scope, &attr, find_name, quote, CO_FOREVER));
    co_scope_fail(scope, upstream_price(quote->item, &quote->price));
    co_scope_fail(scope, count_boxes(request->count, &quote->boxes));
    return co_scope_end(scope);
}

static int status_of(int error)
{
    switch (error) {
    case 0:
        return 200;
    case -ENOENT:
        return 404;
    case -EBUSY:
    case -ENOMEM:
    case -ECANCELED:
        return 503;
    case -ETIMEDOUT:
        return 504;
    default:
        return 502;
    }
}

int quote_answer(struct request *request, char **body)
{
    if (co_rate_tryacquire(admission, 1))
        return 429;
    struct quote quote = {.item = request->item};
    int error = co_inherited_set(&present_request, request);
    co_deadline outer = co_limit_begin(co_after(CO_MS(request->timeout_ms)));
    if (!error)
        error = gather(request, &quote);
    co_limit_end(outer);
    if (!error && asprintf(body, "{\"item\": %ld, \"name\": %s, \"price\": %ld, \"boxes\": %ld}\n",
                           quote.item, quote.name, quote.price, quote.boxes) < 0) {
        *body = NULL;
        error = -ENOMEM;
    }
    if (error && error != -ENOENT)
        log_line("item %ld: %s", quote.item, strerror(-error));
    co_inherited_set(&present_request, NULL);
    free(quote.name);
    return status_of(error);
}
