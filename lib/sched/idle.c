/* The accesses to `count` and `searchers` are seq_cst, for handshake 1 in scheduler.c. */
#include "sched/idle.h"

struct idle_workers cogo_idle;

static void set_standby(struct worker *worker)
{
    store_relaxed(&cogo_idle.standby, worker);
    store_relaxed(&cogo_idle.covered, worker != NULL);
}

static void unlist(struct worker *worker)
{
    *worker->idle_link = worker->next_idle;
    if (worker->next_idle)
        worker->next_idle->idle_link = worker->idle_link;
    worker->idle_link = NULL;
    atomic_fetch_sub(&cogo_idle.count, 1);
    if (load_relaxed(&cogo_idle.standby) == worker)
        set_standby(NULL);
}

/* The standby is taken last of its kind, as another would have to be appointed. */
static struct worker *first_to_wake(void)
{
    struct worker *first = cogo_idle.with_alarm;
    if (!first)
        return cogo_idle.without_alarm;
    return first == load_relaxed(&cogo_idle.standby) && first->next_idle ? first->next_idle : first;
}

struct worker *cogo_idle_recruit(void)
{
    spin_lock(&cogo_idle.lock);
    struct worker *worker = atomic_load(&cogo_idle.searchers) ? NULL : first_to_wake();
    if (worker) {
        atomic_fetch_add(&cogo_idle.searchers, 1);
        unlist(worker);
    }
    spin_unlock(&cogo_idle.lock);
    return worker;
}

void cogo_idle_wake_one(void)
{
    struct worker *worker = cogo_idle_recruit();
    if (worker)
        cogo_executor_kick(&worker->executor);
}

/* The last worker to fall asleep cancels the alarm. It does so under the lock, or else it might
 * cancel the alarm that the next one to wake has set. */
static void count_out(void)
{
    struct worker *standby = load_relaxed(&cogo_idle.standby);
    if (--cogo_idle.awake || !standby)
        return;
    if (standby->alarm_is_set)
        cogo_poller_set_alarm(standby->executor.reactor, 0);
    standby->alarm_is_set = false;
    set_standby(NULL);
}

bool cogo_idle_join(struct worker *worker, bool searching)
{
    bool has_alarm = cogo_poller_has_alarm(worker->executor.reactor);
    struct worker **list = has_alarm ? &cogo_idle.with_alarm : &cogo_idle.without_alarm;
    spin_lock(&cogo_idle.lock);
    worker->next_idle = *list;
    if (*list)
        (*list)->idle_link = &worker->next_idle;
    worker->idle_link = list;
    *list = worker;
    atomic_fetch_add(&cogo_idle.count, 1);
    if (searching)
        atomic_fetch_sub(&cogo_idle.searchers, 1);
    count_out();
    bool stands_by = cogo_idle.awake && has_alarm && !load_relaxed(&cogo_idle.standby);
    if (stands_by)
        set_standby(worker);
    spin_unlock(&cogo_idle.lock);
    return stands_by;
}

bool cogo_idle_leave(struct worker *worker)
{
    spin_lock(&cogo_idle.lock);
    bool recruited = !worker->idle_link;
    if (!recruited)
        unlist(worker);
    cogo_idle.awake++;
    bool had_alarm = worker->alarm_is_set;
    worker->alarm_is_set = false;
    spin_unlock(&cogo_idle.lock);
    if (had_alarm)
        cogo_poller_set_alarm(worker->executor.reactor, 0);
    return recruited;
}

void cogo_idle_count_in(void)
{
    spin_lock(&cogo_idle.lock);
    cogo_idle.awake++;
    spin_unlock(&cogo_idle.lock);
}

void cogo_idle_count_out(void)
{
    spin_lock(&cogo_idle.lock);
    count_out();
    bool uncovered = cogo_idle.awake && !load_relaxed(&cogo_idle.standby);
    spin_unlock(&cogo_idle.lock);
    /* The caller may have been the standby a moment ago. */
    if (uncovered)
        cogo_idle_set_alarm(NULL);
}

void cogo_idle_set_alarm(struct worker *busy)
{
    spin_lock(&cogo_idle.lock);
    struct worker *standby = load_relaxed(&cogo_idle.standby);
    if (load_relaxed(&cogo_idle.covered))
        standby = NULL;
    else if (!standby)
        standby = cogo_idle.with_alarm;
    if (standby) {
        set_standby(standby);
        standby->alarm_is_set = true;
    }
    spin_unlock(&cogo_idle.lock);
    if (!standby)
        return;
    /* This saves the standby a first look, in which it would only note the coming turn. */
    if (busy)
        worker_note_turn(busy, load_relaxed(&busy->executor.ticks) + 1, busy->executor.now);
    cogo_poller_set_alarm(standby->executor.reactor, STANDBY_DELAY);
}

void cogo_idle_uncover(struct worker *standby)
{
    spin_lock(&cogo_idle.lock);
    /* Seq_cst: handshake 4. */
    if (load_relaxed(&cogo_idle.standby) == standby)
        atomic_store(&cogo_idle.covered, false);
    spin_unlock(&cogo_idle.lock);
}
