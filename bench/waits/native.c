/* The waits of cogo's own interface. */
#include "waits.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <unistd.h>

static void lock(struct object *object)
{
    co_mutex_lock(&object->mutex);
}

static void unlock(struct object *object)
{
    co_mutex_unlock(&object->mutex);
}

static void pass_mutex(struct object *object)
{
    lock(object);
    unlock(object);
}

static void write_lock(struct object *object)
{
    co_rwlock_wrlock(&object->rwlock);
}

static void write_unlock(struct object *object)
{
    co_rwlock_wrunlock(&object->rwlock);
}

static void pass_writing(struct object *object)
{
    write_lock(object);
    write_unlock(object);
}

static void pass_reading(struct object *object)
{
    co_rwlock_rdlock(&object->rwlock);
    co_rwlock_rdunlock(&object->rwlock);
}

static void acquire(struct object *object)
{
    must(co_semaphore_acquire(&object->semaphore, 1, CO_FOREVER), "co_semaphore_acquire");
}

static void acquire_by_deadline(struct object *object)
{
    must(co_semaphore_acquire(&object->semaphore, 1, co_after(CO_SEC(600))),
         "co_semaphore_acquire");
}

static void add_permit(struct object *object)
{
    co_semaphore_release(&object->semaphore, 1);
}

static co_mutex guard;

static void await_signal(struct object *object)
{
    co_mutex_lock(&guard);
    while (!object->signals)
        must(co_cond_wait(&object->cond, &guard, CO_FOREVER), "co_cond_wait");
    object->signals--;
    co_mutex_unlock(&guard);
}

static void signal_one(struct object *object)
{
    co_mutex_lock(&guard);
    object->signals++;
    co_mutex_unlock(&guard);
    co_cond_signal(&object->cond);
}

static void add_to_group(struct object *object)
{
    co_waitgroup_add(&object->group, 1);
}

static void await_group(struct object *object)
{
    wait_for(&object->group);
}

static void finish_group(struct object *object)
{
    co_waitgroup_done(&object->group);
}

/* Initialisers end in the order in which they began, which is that of their objects. */
static co_semaphore has_begun, may_finish;

void initialise_slowly(void)
{
    co_semaphore_release(&has_begun, 1);
    must(co_semaphore_acquire(&may_finish, 1, CO_FOREVER), "co_semaphore_acquire");
}

void start_initialiser(co_fn fn, struct object *object)
{
    must(co_go(fn, object), "co_go");
    must(co_semaphore_acquire(&has_begun, 1, CO_FOREVER), "co_semaphore_acquire");
}

void end_initialiser(struct object *object)
{
    (void)object;
    co_semaphore_release(&may_finish, 1);
}

static int initialise(void *unused)
{
    (void)unused;
    initialise_slowly();
    return 0;
}

static void call_once(struct object *object)
{
    must(co_once_call(&object->once, initialise, NULL, CO_FOREVER), "co_once_call");
}

static void *call_first(void *object)
{
    call_once(object);
    return NULL;
}

static void begin_once(struct object *object)
{
    start_initialiser(call_first, object);
}

static void *end_when_told(void *unused)
{
    initialise_slowly();
    return unused;
}

static void start_task(struct object *object)
{
    must(co_spawn(&object->task, NULL, end_when_told, NULL), "co_spawn");
    must(co_semaphore_acquire(&has_begun, 1, CO_FOREVER), "co_semaphore_acquire");
}

static void join(struct object *object)
{
    must(co_join(co_task_retain(object->task), NULL, CO_FOREVER), "co_join");
}

static void detach(struct object *object)
{
    co_detach(object->task);
}

static void open_channel(struct object *object)
{
    object->chan = new_word_chan(0);
}

static void send_item(struct object *object)
{
    send_word(object->chan, 1);
}

static void receive_item(struct object *object)
{
    check(receive_word(object->chan), 1);
}

static void select_item(struct object *object)
{
    static co_chan *silent;
    silent = silent ? silent : new_word_chan(0);
    co_case cases[] = {co_case_recv(object->chan, NULL), co_case_recv(silent, NULL)};
    check((uint64_t)must(co_select(cases, 2, CO_FOREVER), "co_select"), 0);
}

static void release_channel(struct object *object)
{
    co_chan_release(object->chan);
}

static void open_timer(struct object *object)
{
    if (!(object->timer = co_timer_new(CO_FOREVER)))
        die("co_timer_new: out of memory");
}

static void await_tick(struct object *object)
{
    must(co_timer_wait(object->timer, NULL, CO_FOREVER), "co_timer_wait");
}

static void tick(struct object *object)
{
    must(co_timer_reset(object->timer, co_after(0)), "co_timer_reset");
}

static void free_timer(struct object *object)
{
    co_timer_free(object->timer);
}

static int make_resource(void *context, void **resource)
{
    *resource = context;
    return 0;
}

static void borrow(struct object *object)
{
    void *resource;
    must(co_pool_acquire(object->pool, &resource, CO_FOREVER), "co_pool_acquire");
}

static void exhaust_pool(struct object *object)
{
    co_pool_config config = {.create = make_resource, .context = object, .max_resources = 1};
    must(co_pool_new(&object->pool, &config), "co_pool_new");
    borrow(object);
}

static void give_back(struct object *object)
{
    co_pool_release(object->pool, object);
}

static void pass_pool(struct object *object)
{
    borrow(object);
    give_back(object);
}

static void free_pool(struct object *object)
{
    co_pool_free(object->pool);
}

static void take_token(struct object *object)
{
    must(co_rate_acquire(object->rate, 1, CO_FOREVER), "co_rate_acquire");
}

static void stop_tokens(struct object *object)
{
    must(co_rate_new(&object->rate, 0, 1), "co_rate_new");
    take_token(object);
}

static void start_tokens(struct object *object)
{
    must(co_rate_set(object->rate, 1e9, 1), "co_rate_set");
}

static void free_rate(struct object *object)
{
    co_rate_free(object->rate);
}

/* With one each, a single task nests all of these. */
static void fill_scope(struct object *object)
{
    if (!(object->scope = co_scope_begin(1)))
        die("co_scope_begin: out of memory");
    must(co_scope_go(object->scope, initialise, NULL), "co_scope_go");
    must(co_semaphore_acquire(&has_begun, 1, CO_FOREVER), "co_semaphore_acquire");
}

static int succeed(void *unused)
{
    (void)unused;
    return 0;
}

static void spawn_in_scope(struct object *object)
{
    must(co_scope_go(object->scope, succeed, NULL), "co_scope_go");
}

static void end_scope(struct object *object)
{
    must(co_scope_end(object->scope), "co_scope_end");
}

void open_counter(struct object *object)
{
    object->fd = (int)sys(eventfd(0, EFD_SEMAPHORE), "eventfd");
}

void count_up(struct object *object)
{
    sys(eventfd_write(object->fd, 1), "eventfd_write");
}

static void read_counter(struct object *object)
{
    eventfd_t value;
    must(co_read(object->fd, &value, sizeof value, CO_FOREVER), "co_read");
}

static void await_counter(struct object *object)
{
    must(co_wait_ready(object->fd, POLLIN, CO_FOREVER), "co_wait_ready");
}

char page[PAGE];

void open_full_pipe(struct object *object)
{
    sys(pipe(object->ends), "pipe");
    if (sys(fcntl(object->ends[1], F_SETPIPE_SZ, PAGE), "fcntl") != PAGE)
        skip("a pipe cannot be made as small as 4 KiB");
    sys(write(object->ends[1], page, PAGE), "write");
}

void read_page(struct object *object)
{
    check((uint64_t)read(object->ends[0], page, PAGE), PAGE);
}

static void write_page(struct object *object)
{
    must(co_write(object->ends[1], page, PAGE, NULL, CO_FOREVER), "co_write");
}

void close_ends(struct object *object)
{
    close(object->ends[0]);
    close(object->ends[1]);
}

/* The kernel gives it an abstract name. */
void open_listener(struct object *object)
{
    object->fd = (int)sys(socket(AF_UNIX, SOCK_STREAM, 0), "socket");
    sys(bind(object->fd, &(struct sockaddr){.sa_family = AF_UNIX}, sizeof(sa_family_t)), "bind");
    sys(listen(object->fd, 1), "listen");
}

void connect_to(struct object *object)
{
    struct sockaddr address;
    socklen_t size = sizeof address;
    sys(getsockname(object->fd, &address, &size), "getsockname");
    int fd = (int)sys(socket(AF_UNIX, SOCK_STREAM, 0), "socket");
    sys(connect(fd, &address, size), "connect");
    close(fd);
}

static void accept_one(struct object *object)
{
    close((int)must(co_accept(object->fd, NULL, NULL, CO_FOREVER), "co_accept"));
}

void close_descriptor(struct object *object)
{
    close(object->fd);
}

const struct kind native_kinds[] = {
    {"co_mutex", lock, pass_mutex, unlock, false, NULL, 0},
    {"co_rdlock", write_lock, pass_reading, write_unlock, false, NULL, 0},
    {"co_wrlock", write_lock, pass_writing, write_unlock, false, NULL, 0},
    {"co_semaphore", NULL, acquire, add_permit, true, NULL, 0},
    {"deadline", NULL, acquire_by_deadline, add_permit, true, NULL, 0},
    {"co_cond", NULL, await_signal, signal_one, true, NULL, 0},
    {"co_waitgroup", add_to_group, await_group, finish_group, false, NULL, 0},
    {"co_once", begin_once, call_once, end_initialiser, false, NULL, 0},
    {"co_join", start_task, join, end_initialiser, false, detach, 0},
    {"co_recv", open_channel, receive_item, send_item, true, release_channel, 0},
    {"co_send", open_channel, send_item, receive_item, true, release_channel, 0},
    {"co_select", open_channel, select_item, send_item, true, release_channel, 0},
    {"co_timer", open_timer, await_tick, tick, true, free_timer, 0},
    {"co_pool", exhaust_pool, pass_pool, give_back, false, free_pool, 0},
    {"co_rate", stop_tokens, take_token, start_tokens, false, free_rate, 0},
    {"co_scope_go", fill_scope, spawn_in_scope, end_initialiser, false, end_scope, 0},
    {"co_write", open_full_pipe, write_page, read_page, true, close_ends, 2},
    {"co_wait_ready", open_counter, await_counter, count_up, false, close_descriptor, 1},
    {"co_read", open_counter, read_counter, count_up, true, close_descriptor, 1},
    {"co_accept", open_listener, accept_one, connect_to, true, close_descriptor, 1},
    {0},
};
