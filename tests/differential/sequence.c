/* Drawing calls, and recording what they give. */
#include "sequence.h"

#include <poll.h>
#include <stdarg.h>
#include <sys/ioctl.h>

_Atomic int broken_pipes;

static const struct {
    call_maker *make;
    unsigned weight;
} makers[] = {
    {make_read, 24},        {make_write, 30},          {make_receive, 26},
    {make_send, 30},        {make_splice, 14},         {make_bulk_transfer, 1},
    {make_poll, 8},         {make_select, 6},          {make_epoll_wait, 3},
    {make_accept, 6},       {make_connect, 6},         {make_shutdown, 4},
    {make_mode_change, 8},  {make_option_change, 8},   {make_close, 3},
    {make_duplicate, 3},    {make_new_pair, 3},        {make_fill, 3},
    {make_drain, 4},        {make_file_call, 4},       {make_sleep, 1},
    {make_signal_wait, 1},  {make_child_wait, 1},      {make_mutex_calls, 1},
    {make_rwlock_calls, 1}, {make_semaphore_calls, 1},
};

static uint64_t scramble(uint64_t value)
{
    for (int round = 0; round < 3; round++)
        value = (value ^ value >> 31) * UINT64_C(0xd1342543de82ef95) + 1;
    return value ^ value >> 32;
}

uint64_t draw(struct call *call, uint64_t bound)
{
    return scramble(call->random++) % bound;
}

static struct end use_end(struct call *call, size_t index)
{
    struct pair *pair = &call->sequence->pairs[index];
    int side = (int)draw(call, 2);
    if (pair->waiter && pair->waiter->locked_pipe == pair) {
        static struct pair out_of_reach = {.kind = DEVICES, .fd = {-1, -1}, .awaited_ends = 3};
        out_of_reach.waiter = pair->waiter;
        return (struct end){&out_of_reach, side, -1};
    }
    call->used_ends[index] |= 1U << side;
    describe(call, "[%zu.%d %s%s] ", index, side, pair->fd[side] < 0 ? "closed " : "",
             kind_names[pair->kind]);
    return (struct end){pair, side, pair->fd[side]};
}

struct end draw_end(struct call *call)
{
    return use_end(call, draw(call, PAIRS));
}

struct end draw_end_among(struct call *call, unsigned kinds)
{
    size_t index = draw(call, PAIRS);
    int tries = one_in(call, 10) ? 0 : PAIRS;
    while (tries-- > 0 && !(kinds >> call->sequence->pairs[index].kind & 1))
        index = (index + 1) % PAIRS;
    return use_end(call, index);
}

struct timespec draw_short_timeout(struct call *call)
{
    static const struct timespec timeouts[] = {{0, 0},      {0, 0},  {0, 1},  {0, 200000},
                                               {0, 200000}, {0, -1}, {-1, 0}, {0, 1000000000}};
    struct timespec timeout = timeouts[draw(call, LENGTH(timeouts))];
    describe(call, "{%ld s, %ld ns} ", timeout.tv_sec, timeout.tv_nsec);
    return timeout;
}

bool heed_timeout(struct call *call, struct end end, int option)
{
    struct timeval timeout = {0};
    getsockopt(end.fd, SOL_SOCKET, option, &timeout, &(socklen_t){sizeof timeout});
    bool is_short = !timeout.tv_sec && timeout.tv_usec;
    call->has_timeout |= is_short;
    return is_short;
}

bool anyone_waits(const struct call *call)
{
    for (int i = 0; i < PAIRS; i++)
        if (call->sequence->pairs[i].waiter)
            return true;
    return false;
}

void describe(struct call *call, const char *format, ...)
{
    size_t used = strlen(call->text);
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(call->text + used, sizeof call->text - used, format, arguments);
    va_end(arguments);
}

void digest(struct call *call, const void *bytes, size_t size)
{
    uint64_t sum = call->outcome.digest;
    for (size_t i = 0; i < size; i++)
        sum = sum * 1000003 + ((const unsigned char *)bytes)[i];
    call->outcome.digest = sum;
}

void digest_number(struct call *call, long number)
{
    digest(call, &number, sizeof number);
}

void call_enter(struct call *call, bool may_block)
{
    errno = UNTOUCHED_ERRNO;
    if (may_block && !call->has_timeout)
        call->state = CALLING;
}

long call_return(struct call *call, long result)
{
    call->outcome.result = result;
    call->outcome.error = errno;
    if (atomic_exchange(&call->state, RETURNED) == BLOCKED)
        call->blocked = true;
    return result;
}

void call_make(struct call *call)
{
    unsigned total = 0;
    for (size_t i = 0; i < LENGTH(makers); i++)
        total += makers[i].weight;
    size_t chosen = 0;
    for (uint64_t left = draw(call, total); left >= makers[chosen].weight; chosen++)
        left -= makers[chosen].weight;
    makers[chosen].make(call);
}

bool call_leave_waiting(struct call *call)
{
    struct pair *pairs = call->sequence->pairs;
    for (int i = 0; i < PAIRS; i++)
        if (call->used_ends[i] && pairs[i].waiter)
            return false;
    for (int i = 0; i < PAIRS; i++) {
        if (call->used_ends[i]) {
            pairs[i].waiter = call;
            pairs[i].awaited_ends = call->used_ends[i];
        }
    }
    return true;
}

void call_note_end(struct call *call, int after)
{
    call->ended_after = after;
    for (struct pair *pair = call->sequence->pairs; pair < call->sequence->pairs + PAIRS; pair++) {
        if (pair->waiter == call) {
            pair->waiter = NULL;
            pair->awaited_ends = 0;
        }
    }
}

void call_deliver(struct call *call)
{
    for (int i = 0; i < PAIRS; i++)
        pair_deliver(&call->sequence->pairs[i]);
}

int count_unread(const struct sequence *sequence)
{
    int total = 0;
    for (int i = 0; i < 2 * PAIRS; i++) {
        const struct pair *pair = &sequence->pairs[i / 2];
        int unread = 0;
        if (!is_socket(pair->kind) || !(pair->awaited_ends >> i % 2 & 1))
            continue;
        ioctl(pair->fd[i % 2], FIONREAD, &unread);
        total += unread + (poll_now(pair->fd[i % 2], POLLIN) & POLLIN);
    }
    return total;
}

void call_finish(struct call *call)
{
    /* How much of a woken writer's data the first draining took was a race. */
    if (call->drained)
        pair_drain(call->drained);
    call_deliver(call);
    call->unread = count_unread(call->sequence);
    call->broken_pipes = broken_pipes;
}

bool calls_are_equal(const struct call *one, const struct call *other)
{
    if (one->ended_after == NOT_ENDED || other->ended_after == NOT_ENDED)
        return one->ended_after == other->ended_after;
    return one->ended_after == other->ended_after && one->outcome.result == other->outcome.result &&
           one->outcome.error == other->outcome.error &&
           one->outcome.digest == other->outcome.digest;
}

void sequence_begin(struct sequence *sequence, uint64_t seed)
{
    memset(sequence, 0, sizeof *sequence);
    sequence->seed = seed;
    broken_pipes = 0;
    for (int i = 0; i < MOST_CALLS; i++) {
        sequence->calls[i].sequence = sequence;
        sequence->calls[i].random = scramble(scramble(seed) + (uint64_t)i);
        sequence->calls[i].ended_after = NOT_ENDED;
    }
    for (int i = 0; i < PAIRS; i++)
        pair_open(&sequence->pairs[i], (enum kind)(scramble(seed * PAIRS + (uint64_t)i) % KINDS));
}

void sequence_end(struct sequence *sequence)
{
    for (int i = 0; i < PAIRS; i++)
        pair_close(&sequence->pairs[i]);
}
