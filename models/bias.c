/* A biased lock and a biased mutex exclude, while the bias is granted, used, revoked and granted
 * anew. No task here has to wait for the mutex, as the check `locks` covers that. */
#include "explorer.h"

#include "base/biased_lock.h"
#include "sync/mutex_bias.h"

enum { TASKS = 3 };

static struct worker workers[TASKS];
static co_task tasks[TASKS];
static int begun;

static struct biased_lock lock;
static co_mutex mutex, other_mutex;
static _Atomic int guarded, uses;
static int sections;

bool cogo_can_fence_all_threads(void)
{
    return true;
}

bool cogo_bias_may_grant(void)
{
    return true;
}

static void section(void)
{
    store_relaxed(&guarded, load_relaxed(&guarded) + 1);
    sections++;
}

static void no_update_is_lost(void)
{
    model_assert(load_relaxed(&guarded) == sections, "an update under a bias is lost");
}

/* With `ends_streak`, the caller gets the bias if it has had to take the spinlock. */
static void use_lock(struct bias_holder *self, bool ends_streak)
{
    biased_lock(&lock, self);
    section();
    if (ends_streak && !load_relaxed(&self->inside))
        cogo_biased_lock_end_streak(&lock);
    biased_unlock(&lock, self);
}

static void bias_lock(void)
{
    use_lock(cogo_bias_holder_for(0), true);
}

static void hold_lock(void)
{
    use_lock(cogo_bias_holder_for(0), true);
    use_lock(cogo_bias_holder_for(0), false);
}

static void take_lock_over(void)
{
    use_lock(cogo_bias_holder_for(1), true);
    use_lock(cogo_bias_holder_for(1), false);
}

/* As a select on a plain thread does. */
static void claim_lock(void)
{
    spin_lock(&lock.spinlock);
    biased_lock_claim(&lock, NO_HOLDER);
    section();
    spin_unlock(&lock.spinlock);
}

static struct bias_holder *begin_task(void)
{
    int index = begun++;
    struct executor *executor = &workers[index].executor;
    tasks[index] = (co_task){.state = TASK_RUNNING, .limit = NEVER};
    executor->kind = &cogo_worker_kind;
    executor->current = &tasks[index];
    executor->bias_holder = cogo_bias_holder_for(index);
    model_become(executor);
    return executor->bias_holder;
}

static void gain_bias(co_mutex *locked, struct bias_holder *self)
{
    self->candidate = &locked->word;
    self->sightings = SIGHTINGS_FOR_BIAS;
    cogo_mutex_note_sighting((_Atomic uint64_t *)&locked->word, self);
}

static void use_mutex(struct bias_holder *gainer)
{
    if (co_mutex_trylock(&mutex))
        return;
    if (gainer)
        gain_bias(&mutex, gainer);
    section();
    co_mutex_unlock(&mutex);
    /* The explorer's store buffers hold the stores of one use only. */
    atomic_fetch_add(&uses, 1);
}

static void hold_mutex(void)
{
    use_mutex(begin_task());
    use_mutex(NULL);
}

static void try_mutex(void)
{
    begin_task();
    use_mutex(NULL);
}

static void move_on(void)
{
    struct bias_holder *self = begin_task();
    use_mutex(self);
    co_mutex_trylock(&other_mutex);
    gain_bias(&other_mutex, self);
    use_mutex(NULL);
}

static void mutex_is_free(void)
{
    no_update_is_lost();
    model_assert(mutex.word == 0 || mutex.word == mutex_biased_to(mutex_bias_holder(mutex.word)),
                 "a mutex that nobody holds is not free");
}

const struct scenario model_scenarios[] = {
    {"lock", bias_lock, {hold_lock, take_lock_over}, no_update_is_lost},
    {"two-revokers", bias_lock, {hold_lock, claim_lock, claim_lock}, no_update_is_lost},
    {"mutex", NULL, {hold_mutex, hold_mutex}, mutex_is_free},
    {"mutex-two-revokers", NULL, {hold_mutex, try_mutex, try_mutex}, mutex_is_free},
    {"another-mutex", NULL, {move_on, try_mutex}, mutex_is_free},
    {0},
};
