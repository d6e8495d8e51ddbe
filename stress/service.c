/* Hedged requests go through a rate limiter to a small pool, under deadlines and cancellation.
 * A resource has one user at a time, the cap holds, every resource is destroyed once, and the pool
 * is whole at the end. A request's inherited value outlives all that use it, and the rate limiter
 * gives no more than its rate. Then force reaches children that only it can end. */
#include "crowd.h"

enum { CAP = 3, ATTEMPTS = 3, BURST = 4, PER_SECOND = 50000 };

struct resource {
    int uses; /* plain, so that ThreadSanitizer checks each hand-over */
    bool taken, spoiled;
};

struct request {
    int id;
};

struct attempt {
    uint64_t random;
    int request_id, result;
    bool ran;
};

static co_pool *pool;
static co_rate *rate;
static atomic_int resources, requests, tokens;

static void count(atomic_int *counter, int change)
{
    atomic_fetch_add_explicit(counter, change, memory_order_relaxed);
}

static int create(void *unused, void **resource)
{
    (void)unused;
    int error = co_sleep(CO_US(1));
    if (error)
        return error;
    CHECK(atomic_fetch_add_explicit(&resources, 1, memory_order_relaxed) < CAP);
    *resource = calloc(1, sizeof(struct resource));
    return 0;
}

static void destroy(void *unused, void *resource)
{
    (void)unused;
    CHECK(!((struct resource *)resource)->taken);
    free(resource);
    co_gosched();
    count(&resources, -1);
}

static bool check(void *unused, void *resource)
{
    (void)unused;
    return !((struct resource *)resource)->spoiled;
}

static void end_request(void *request)
{
    free(request);
    count(&requests, -1);
}

static co_inherited present_request = {.destructor = end_request};

static int use_pool(uint64_t *random)
{
    void *acquired;
    int error = co_pool_acquire(pool, &acquired, random_deadline(random));
    if (!succeeded(error))
        return error;
    struct resource *resource = acquired;
    CHECK(!resource->taken && !resource->spoiled);
    resource->taken = true;
    random_pause(random);
    resource->taken = false;
    resource->spoiled = ++resource->uses == 5;
    if (random_below(random, 8)) {
        co_pool_release(pool, resource);
        return 0;
    }
    co_pool_discard(pool, resource);
    return -EIO;
}

static int run_attempt(void *arg)
{
    struct attempt *attempt = arg;
    attempt->ran = true;
    int wanted = 1 + (int)random_below(&attempt->random, BURST);
    attempt->result = co_rate_acquire(rate, wanted, random_deadline(&attempt->random));
    if (succeeded(attempt->result)) {
        count(&tokens, wanted);
        attempt->result = use_pool(&attempt->random);
    }
    CHECK_EQUAL(((struct request *)co_inherited_get(&present_request))->id, attempt->request_id);
    return attempt->result;
}

static void hedge(uint64_t *random)
{
    struct request *request = malloc(sizeof *request);
    request->id = (int)random_below(random, INT32_MAX);
    count(&requests, 1);
    CHECK_EQUAL(co_inherited_set(&present_request, request), 0);
    struct attempt *attempts = calloc(ATTEMPTS, sizeof *attempts);
    co_scope *race = co_race_begin(random_below(random, ATTEMPTS), CO_US(random_below(random, 60)));
    for (int i = 0; i < ATTEMPTS; i++) {
        attempts[i].random = random_below(random, INT32_MAX);
        attempts[i].request_id = request->id;
        succeeded(co_scope_spawn(race, &(co_attr){.shared_stack = random_below(random, 2)},
                                 run_attempt, &attempts[i], random_deadline(random)));
    }
    CHECK_EQUAL(co_inherited_set(&present_request, NULL), 0);
    void *winner;
    int error = co_race_end(race, &winner);
    CHECK(error ? !winner : ((struct attempt *)winner)->ran && !((struct attempt *)winner)->result);
    for (int i = 0; error && !co_cancelled() && i < ATTEMPTS; i++)
        CHECK(!attempts[i].ran || attempts[i].result);
    free(attempts);
}

static int hold_out(void *depth)
{
    co_shield_begin();
    co_scope *scope = co_scope_begin(0);
    for (int i = 0; depth && i < 2; i++)
        succeeded(co_scope_go(scope, hold_out, AS_POINTER(AS_NUMBER(depth) - 1)));
    CHECK_EQUAL(co_sleep(INT64_MAX), -ECANCELED);
    CHECK_EQUAL(co_scope_end(scope), -ECANCELED);
    co_shield_end();
    return 0;
}

static void *serve(void *seed)
{
    uint64_t random = (uint64_t)AS_NUMBER(seed);
    for (int i = 0; i < 4; i++)
        hedge(&random);
    co_scope *scope = co_scope_begin(0);
    succeeded(co_scope_go(scope, hold_out, AS_POINTER(2)));
    if (random_below(&random, 2))
        co_scope_cancel(scope);
    random_pause(&random);
    co_scope_force_cancel(scope);
    CHECK_EQUAL(co_scope_end(scope), -ECANCELED);
    return seed;
}

static void *watch(void *seed)
{
    uint64_t random = (uint64_t)AS_NUMBER(seed);
    co_task *server = stress_spawn(&random, serve, seed);
    void *result = NULL;
    co_case ended = co_case_ended(server, &result);
    while (!succeeded(co_select(&ended, 1, random_deadline(&random))) && !co_cancelled())
        random_pause(&random);
    co_cancel(server);
    co_shield_begin();
    CHECK(stress_join(server) == AS_NUMBER(seed) && (co_self() || result == seed));
    co_shield_end();
    return NULL;
}

void stress_round(uint64_t *random)
{
    co_pool_config config = {.create = create,
                             .destroy = destroy,
                             .check = check,
                             .max_resources = CAP,
                             .max_waiters = (int)random_below(random, 5) - 1,
                             .idle_timeout = CO_US(random_below(random, 4) * 50)};
    int64_t start = co_now();
    tokens = 0;
    CHECK(!co_pool_new(&pool, &config) && !co_rate_new(&rate, PER_SECOND, BURST));
    run_crowd(random, watch);
    CHECK(!requests && tokens <= BURST + (co_now() - start) * PER_SECOND / CO_SEC(1) + 1);
    co_rate_free(rate);
    co_pool_free(pool); /* hangs if a place was lost */
    CHECK(!resources);
}
