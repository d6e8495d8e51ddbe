/* The orderings of tasks, channels, locks, scopes, timers and generators. */
#include "orderings.h"

/* Large enough to be moved by a call of memcpy. */
struct item {
    long words[8];
};

static _Atomic(void *) box;
static co_chan *chan;
static co_timer *timer;
static co_scope *scope;

static struct objects {
    co_mutex mutex, other_mutex;
    co_rwlock rwlock;
    co_cond cond;
    co_semaphore semaphore;
    co_waitgroup group;
    co_once once;
    _Atomic(void *) signalled;
} objects;

/* clang-format off */
static void mark(void) { post(&box, &box); }
static void await_mark(void) { collect(&box); }
static void clear(void) { objects = (struct objects){0}; }

static void unbuffered(void) { chan = co_chan_new(sizeof(struct item), 0); }
static void one_slot(void) { chan = co_chan_new(sizeof(struct item), 1); }
static void two_slots(void) { chan = co_chan_new(sizeof(struct item), 2); }
static void signals_only(void) { chan = co_chan_new(0, 3); }
static void release_chan(void) { co_chan_release(chan); }
static void send_item(void) { OK(co_chan_send(chan, &(struct item){{1}}, CO_FOREVER)); }
static void receive_item(void) { OK(co_chan_recv(chan, &(struct item){{0}}, CO_FOREVER)); }
static void full_slot(void) { one_slot(); send_item(); }
static void receive_two(void) { receive_item(); receive_item(); }
static void send_and_mark(void) { send_item(); mark(); }
static void send_after_mark(void) { await_mark(); send_item(); }
static void close_chan(void) { OK(co_chan_close(chan)); }
static void find_closed(void) { CHECK_EQUAL(co_chan_recv(chan, NULL, CO_FOREVER), -EPIPE); }

static void lock(void) { co_mutex_lock(&objects.mutex); }
static void unlock(void) { co_mutex_unlock(&objects.mutex); }
static void pass_lock(void) { lock(); unlock(); }
static void pass_timed(void) { OK(co_mutex_timedlock(&objects.mutex, CO_FOREVER)); unlock(); }
static void pass_trying(void) { while (co_mutex_trylock(&objects.mutex)) co_gosched(); unlock(); }
static void unlock_and_mark(void) { unlock(); mark(); }
static void pass_other_lock(void)
{ await_mark(); co_mutex_lock(&objects.other_mutex); co_mutex_unlock(&objects.other_mutex); }

static void write_lock(void) { co_rwlock_wrlock(&objects.rwlock); }
static void write_unlock(void) { co_rwlock_wrunlock(&objects.rwlock); }
static void read_lock(void) { co_rwlock_rdlock(&objects.rwlock); }
static void read_unlock(void) { co_rwlock_rdunlock(&objects.rwlock); }
static void pass_writing(void) { write_lock(); write_unlock(); }
static void pass_reading(void) { read_lock(); read_unlock(); }
static void read_unlock_and_mark(void) { read_unlock(); mark(); }
static void read_after_mark(void) { await_mark(); pass_reading(); }

static void add_permit(void) { co_semaphore_release(&objects.semaphore, 1); }
static void take_permit(void) { OK(co_semaphore_acquire(&objects.semaphore, 1, CO_FOREVER)); }
static void add_two(void) { co_waitgroup_add(&objects.group, 2); }
static void done(void) { co_waitgroup_done(&objects.group); }
static void await_group(void) { OK(co_waitgroup_wait(&objects.group, CO_FOREVER)); }
static void done_and_mark(void) { done(); mark(); }
static void be_last(void) { await_mark(); done(); await_group(); }
static void done_twice(void) { done(); done(); }

static void cancel_taker(void) { co_cancel(taker()); }
static void await_cancel(void) { CHECK_EQUAL(co_sleep_until(CO_FOREVER), -ECANCELED); }
static void poll_cancel(void) { while (!co_cancelled()) co_gosched(); }

static void new_timer(void) { timer = co_timer_new(CO_FOREVER); }
static void free_timer(void) { co_timer_free(timer); }
static void set_timer(void) { co_timer_reset(timer, co_after(CO_US(50))); }
static void await_timer(void) { OK(co_timer_wait(timer, NULL, CO_FOREVER)); }

static void *nothing(void *unused) { return unused; }
static int succeed(void *unused) { (void)unused; return 0; }
static void *add_permit_there(void *unused) { add_permit(); return unused; }
static void *take_permit_there(void *unused) { take_permit(); return unused; }
static void *mark_there(void *unused) { mark(); return unused; }
static void go_and_add(void) { OK(co_go(add_permit_there, NULL)); }
static void go_and_mark(void) { OK(co_go(mark_there, NULL)); }
static void add_on_pool(void) { OK(co_blocking_call(add_permit_there, NULL, NULL)); }
static void take_on_pool(void) { OK(co_blocking_call(take_permit_there, NULL, NULL)); }
/* clang-format on */

static void select_on_chan(co_case_kind kind)
{
    struct item item = {{1}};
    co_chan *idle = co_chan_new(0, 0);
    co_case cases[] = {{.kind = CO_CASE_RECV, .object = idle},
                       {.kind = kind, .object = chan, .item = &item}};
    CHECK_EQUAL(co_select(cases, 2, CO_FOREVER), 1);
    co_chan_release(idle);
}

static void select_send(void)
{
    select_on_chan(CO_CASE_SEND);
}

static void select_receive(void)
{
    select_on_chan(CO_CASE_RECV);
}

static void select_timer(void)
{
    OK(co_select(&(co_case){.kind = CO_CASE_TIMER, .object = timer}, 1, CO_FOREVER));
}

static void signal_condition(void)
{
    lock();
    post(&objects.signalled, &objects);
    unlock();
    co_cond_broadcast(&objects.cond);
}

static void await_condition(void)
{
    lock();
    while (!atomic_load_explicit(&objects.signalled, memory_order_relaxed))
        OK(co_cond_wait(&objects.cond, &objects.mutex, CO_FOREVER));
    unlock();
}

static int mark_and_sleep(void *unused)
{
    mark();
    co_sleep(CO_US(100));
    return succeed(unused);
}

static void call_once(void)
{
    OK(co_once_call(&objects.once, mark_and_sleep, NULL, CO_FOREVER));
}

static void call_once_again(void)
{
    await_mark();
    call_once();
}

static void spawn_for_taker(void)
{
    co_task *task;
    OK(co_spawn(&task, NULL, nothing, NULL));
    post(&box, task);
}

static void join_givers_task(void)
{
    OK(co_join(collect(&box), NULL, CO_FOREVER));
}

/* The new task is likely to get the record and the stack of the giver's. */
static void join_own_task(void)
{
    await_mark();
    co_sleep(CO_US(100));
    spawn_for_taker();
    join_givers_task();
}

static void spawn_and_join(void)
{
    co_task *task;
    OK(co_spawn(&task, NULL, nothing, NULL));
    OK(co_join(task, NULL, CO_FOREVER));
    mark();
}

static int take_permit_in_scope(void *unused)
{
    take_permit();
    return succeed(unused);
}

/* The child that took is not the last to end. */
static void take_through_scope(void)
{
    co_scope *own = co_scope_begin(0);
    OK(co_scope_go(own, take_permit_in_scope, NULL));
    OK(co_scope_go(own, mark_and_sleep, NULL));
    OK(co_scope_end(own));
    await_mark();
}

static void fail_scope(void)
{
    co_scope_fail(collect(&box), -EIO);
    post(&objects.signalled, &objects);
}

static void await_failure(void)
{
    scope = co_scope_begin(0);
    post(&box, scope);
    await_cancel();
    collect(&objects.signalled);
    CHECK_EQUAL(co_scope_end(scope), -EIO);
}

static int park_and_yield(void *unused)
{
    while (co_sleep(CO_US(10)) == 0 && co_generator_yield(unused, NULL) == 0)
        continue;
    return 0;
}

static void hand_generator_on(void)
{
    co_generator *generator = co_generator_new(park_and_yield, NULL, 0);
    CHECK_EQUAL(co_generator_resume(generator, NULL, NULL), 1);
    post(&box, generator);
}

static void resume_generator(void)
{
    co_generator *generator = collect(&box);
    CHECK_EQUAL(co_generator_resume(generator, NULL, NULL), 1);
    co_generator_free(generator);
}

static void run_own_generator(void)
{
    co_generator *generator = co_generator_new(park_and_yield, NULL, 0);
    CHECK_EQUAL(co_generator_resume(generator, NULL, NULL), 1);
    co_generator_free(generator);
}

static void generate_and_mark(void)
{
    run_own_generator();
    mark();
}

static void generate_after_mark(void)
{
    await_mark();
    run_own_generator();
}

#define CHANNEL(make) .set_up = (make), .tear_down = release_chan
#define HOLDING(first) .set_up = clear, .prepare = (first)

const struct ordering sync_orderings[] = {
    {"sleep", mark, await_mark, .orders_nothing = true},
    {"spawn", go_and_add, take_permit, .set_up = clear},
    {"unjoined task", go_and_mark, await_mark, .orders_nothing = true},
    {"join", spawn_for_taker, join_givers_task},
    {"reused record", spawn_and_join, join_own_task, .orders_nothing = true},
    {"cancel", cancel_taker, await_cancel, .only_in_tasks = true},
    {"cancel, polled", cancel_taker, poll_cancel, .only_in_tasks = true},
    {"into the pool", add_on_pool, take_permit, .set_up = clear},
    {"out of the pool", add_permit, take_on_pool, .set_up = clear},
    {"unbuffered send", send_item, receive_item, CHANNEL(unbuffered)},
    {"unbuffered receive", receive_item, send_item, CHANNEL(unbuffered)},
    {"buffered send", send_item, receive_item, CHANNEL(two_slots)},
    {"send to a full buffer", send_item, receive_two, CHANNEL(full_slot)},
    {"receive that makes room", receive_item, send_item, CHANNEL(full_slot)},
    {"empty items", send_item, receive_item, CHANNEL(signals_only)},
    {"two senders", send_and_mark, send_after_mark, CHANNEL(two_slots), .orders_nothing = true},
    {"close", close_chan, find_closed, CHANNEL(two_slots)},
    {"select to select", select_send, select_receive, CHANNEL(unbuffered)},
    {"select back", select_receive, select_send, CHANNEL(unbuffered)},
    {"buffered select", select_send, select_receive, CHANNEL(one_slot)},
    {"select on close", close_chan, select_receive, CHANNEL(one_slot)},
    {"mutex", unlock, pass_lock, HOLDING(lock)},
    {"mutex, timed", unlock, pass_timed, HOLDING(lock)},
    {"mutex, tried", unlock, pass_trying, HOLDING(lock)},
    {"two mutexes", unlock_and_mark, pass_other_lock, HOLDING(lock), .orders_nothing = true},
    {"writer to writer", write_unlock, pass_writing, HOLDING(write_lock)},
    {"writer to reader", write_unlock, pass_reading, HOLDING(write_lock)},
    {"reader to writer", read_unlock, pass_writing, HOLDING(read_lock)},
    {"two readers", read_unlock_and_mark, read_after_mark, HOLDING(read_lock),
     .orders_nothing = true},
    {"condition", signal_condition, await_condition, .set_up = clear},
    {"semaphore", add_permit, take_permit, .set_up = clear},
    {"wait group", done_twice, await_group, HOLDING(add_two)},
    {"wait group, not last", done_and_mark, be_last, HOLDING(add_two)},
    {"once", call_once, call_once_again, .set_up = clear},
    {"scope's end", add_permit, take_through_scope, .set_up = clear},
    {"scope's failure", fail_scope, await_failure, .set_up = clear},
    {"timer", set_timer, await_timer, new_timer, free_timer},
    {"select on a timer", set_timer, select_timer, new_timer, free_timer},
    {"generator", hand_generator_on, resume_generator},
    {"two generators", generate_and_mark, generate_after_mark, .orders_nothing = true},
    {NULL},
};
