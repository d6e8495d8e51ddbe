/* The worst cases of what is cheap while it stays on one worker: objects that keep changing hands,
 * waits that another worker keeps cancelling, and timeouts that are never withdrawn. */
#include "workloads.h"

#include <errno.h>
#include <stdlib.h>

enum { MOST_USES = 2000000, MOST_OBJECTS = 100000, IN_TRANSIT = 64, CANCEL_BATCH = 1000 };

struct object {
    co_mutex mutex;
    co_chan *chan; /* used in place of the mutex, if there is one */
    uint64_t count;
};

static co_chan *conveyor;
static int uses_each, objects;
static bool with_channels;

static void use(struct object *object)
{
    for (int i = 0, count = uses_each; i < count; i++) {
        if (object->chan) {
            send_word(object->chan, 1);
            object->count += receive_word(object->chan);
        } else {
            co_mutex_lock(&object->mutex);
            object->count++;
            co_mutex_unlock(&object->mutex);
        }
    }
}

/* Each object is new, so that nothing can be learnt from its past. */
static void *make_and_use(void *unused)
{
    for (int i = 0; i < objects; i++) {
        struct object *object = allocate(1, sizeof *object);
        object->chan = with_channels ? new_word_chan(1) : NULL;
        use(object);
        send_word(conveyor, (uintptr_t)object);
    }
    return unused;
}

static void *use_and_free(void *unused)
{
    for (int i = 0; i < objects; i++) {
        struct object *object = (struct object *)(uintptr_t)receive_word(conveyor);
        use(object);
        check(object->count, 2 * (uint64_t)uses_each);
        if (object->chan)
            co_chan_release(object->chan);
        free(object);
    }
    return unused;
}

static co_task *spawn_on(int worker, co_fn body, void *argument)
{
    co_task *task;
    must(co_spawn(&task, &(co_attr){.worker = CO_WORKER(worker)}, body, argument), "co_spawn");
    return task;
}

static void join(co_task *task)
{
    must(co_join(task, NULL, CO_FOREVER), "co_join");
}

static void hand_over(int uses)
{
    if (uses > MOST_USES)
        die("an object takes at most %d uses", MOST_USES);
    uses_each = uses;
    objects = MOST_USES / uses < MOST_OBJECTS ? MOST_USES / uses : MOST_OBJECTS;
    conveyor = new_word_chan(IN_TRANSIT);
    int64_t start = now();
    co_task *maker = spawn_on(0, make_and_use, NULL);
    join(spawn_on(1, use_and_free, NULL));
    join(maker);
    report("handover", ns_per(start, 2 * (uint64_t)objects * (uint64_t)uses), "ns");
}

void bench_handover_mutex(int uses)
{
    hand_over(uses);
}

void bench_handover_chan(int uses)
{
    with_channels = true;
    hand_over(uses);
}

static co_waitgroup started;

static void *wait_for_nothing(void *never)
{
    co_waitgroup_done(&started);
    check(co_chan_recv(never, NULL, CO_FOREVER) == -ECANCELED, true);
    return NULL;
}

static void *cancel_batches(void *never)
{
    static co_task *tasks[CANCEL_BATCH];
    for (int left = objects; left > 0; left -= CANCEL_BATCH) {
        int batch = left < CANCEL_BATCH ? left : CANCEL_BATCH;
        co_waitgroup_add(&started, batch);
        for (int i = 0; i < batch; i++)
            tasks[i] = spawn_on(1, wait_for_nothing, never);
        wait_for(&started);
        for (int i = 0; i < batch; i++)
            co_cancel(tasks[i]);
        for (int i = 0; i < batch; i++)
            join(tasks[i]);
    }
    return NULL;
}

/* The figure is for a task's whole life. */
void bench_cancel(int tasks)
{
    objects = tasks;
    int64_t start = now();
    join(spawn_on(0, cancel_batches, new_word_chan(0)));
    report("cancel", ns_per(start, (uint64_t)tasks), "ns");
}

enum { TIMEOUTS_EACH = 5 };

static void time_out(int id)
{
    co_chan *never = new_word_chan(0);
    uint64_t seed = (uint64_t)id + 1;
    for (int i = 0; i < TIMEOUTS_EACH; i++) {
        co_deadline deadline = co_after(CO_MS(50 + next_random(&seed) % 50));
        check(co_chan_recv(never, NULL, deadline) == -ETIMEDOUT, true);
    }
    co_chan_release(never);
}

/* These timeouts are distant enough to be kept out of the heap at first, and all of them expire. */
void bench_timeouts(int tasks)
{
    int64_t cpu = cpu_now();
    fan_out(tasks, NULL, time_out);
    report("timeouts", (double)(cpu_now() - cpu) / tasks / TIMEOUTS_EACH, "ns");
}
