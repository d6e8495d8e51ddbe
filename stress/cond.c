/* Each token comes with one signal, for which impatient waiters compete with a patient one. A
 * signal that a failed wait swallowed would leave the producer waiting for ever. The patient waiter
 * frees its last condition variable as soon as the wait returns. */
#include "crowd.h"

enum { TOKENS = 60 };

static co_mutex mutex;
static co_cond offered, taken, *farewell;
static int tokens, patient_took;
static bool closed;

static void take_token(void)
{
    tokens--;
    co_cond_signal(&taken);
}

static void *wait_impatiently(void *seed)
{
    uint64_t random = (uint64_t)AS_NUMBER(seed);
    long took = 0;
    for (int i = 0; i < 20; i++) {
        co_mutex_lock(&mutex);
        if (!closed && succeeded(co_cond_wait(&offered, &mutex, random_deadline(&random))) &&
            tokens) {
            take_token();
            took++;
        }
        co_mutex_unlock(&mutex);
    }
    return AS_POINTER(took);
}

static void *wait_patiently(void *unused)
{
    co_mutex_lock(&mutex);
    for (patient_took = 0; !closed;) {
        if (tokens) {
            take_token();
            patient_took++;
        }
        CHECK_EQUAL(co_cond_wait(&offered, &mutex, CO_FOREVER), 0);
    }
    farewell = calloc(1, sizeof *farewell);
    co_cond_signal(&taken);
    CHECK_EQUAL(co_cond_wait(farewell, &mutex, CO_FOREVER), 0);
    free(farewell);
    farewell = NULL;
    co_mutex_unlock(&mutex);
    return unused;
}

static void *produce(void *seed)
{
    uint64_t random = (uint64_t)AS_NUMBER(seed);
    for (int i = 0; i < TOKENS; i++) {
        random_pause(&random);
        co_mutex_lock(&mutex);
        tokens++;
        co_cond_signal(&offered);
        while (tokens)
            CHECK_EQUAL(co_cond_wait(&taken, &mutex, CO_FOREVER), 0);
        co_mutex_unlock(&mutex);
    }
    co_mutex_lock(&mutex);
    closed = true;
    co_cond_broadcast(&offered);
    while (!farewell)
        CHECK_EQUAL(co_cond_wait(&taken, &mutex, CO_FOREVER), 0);
    co_cond *last = farewell;
    co_mutex_unlock(&mutex);
    co_cond_signal(last);
    return NULL;
}

void stress_round(uint64_t *random)
{
    closed = false;
    co_task *patient = stress_spawn(random, wait_patiently, NULL);
    co_task *producer = stress_spawn(random, produce, random_seed(random));
    long took = run_crowd(random, wait_impatiently);
    stress_join(producer);
    stress_join(patient);
    CHECK_EQUAL(took + patient_took, TOKENS);
}
