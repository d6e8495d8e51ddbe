/* Random sends, receives, selects, closes and cancellations, one at a time, against a model: a
 * queue for each channel, and one list of the calls that are parked, oldest first. */
#include "model.h"

enum { CHANNELS = 3, MOST_CAPACITY = 3, MOST_CASES = 4, STEPS = 60, NO_CHANNEL = CHANNELS };

/* Wider than a word, so that a shared stack's items take the long way. */
struct item {
    long number, padding[2];
};

static struct model {
    co_chan *real;
    int capacity, length;
    long queue[MOST_CAPACITY + 1];
    bool closed;
} models[CHANNELS + 1];

static struct call {
    int count;
    bool by_select;
    struct choice {
        int channel;
        bool sends;
        long number;
    } choices[MOST_CASES];
    co_deadline deadline;
    co_task *task; /* while it is parked */
    int chosen, result;
    long received;
} calls[STEPS];

static int made;

static void *perform(void *arg)
{
    struct call *call = arg;
    struct item items[MOST_CASES] = {0};
    co_case cases[MOST_CASES] = {0};
    for (int i = 0; i < call->count; i++) {
        co_chan *chan = models[call->choices[i].channel].real;
        items[i].number = call->choices[i].number;
        cases[i] =
            call->choices[i].sends ? co_case_send(chan, &items[i]) : co_case_recv(chan, &items[i]);
    }
    if (call->by_select) {
        call->chosen = co_select(cases, (size_t)call->count, call->deadline);
        call->result = call->chosen < 0 ? call->chosen : cases[call->chosen].result;
    } else {
        call->result = call->choices[0].sends ? co_chan_send(cases->object, items, call->deadline)
                                              : co_chan_recv(cases->object, items, call->deadline);
        call->chosen = call->result && call->result != -EPIPE ? call->result : 0;
    }
    for (int i = 0; i < call->count; i++) {
        if (i == call->chosen && !call->result)
            call->received = items[i].number;
        else
            CHECK_EQUAL(items[i].number, call->choices[i].number);
    }
    return NULL;
}

static struct call *oldest_parked(int channel, bool sends)
{
    for (struct call *call = calls; call < calls + made; call++)
        for (int i = 0; call->task && i < call->count; i++)
            if (call->choices[i].channel == channel && call->choices[i].sends == sends)
                return call;
    return NULL;
}

static bool is_ready(const struct choice *choice)
{
    const struct model *model = &models[choice->channel];
    if (choice->channel == NO_CHANNEL)
        return false;
    return model->closed || oldest_parked(choice->channel, !choice->sends) ||
           (choice->sends ? model->length < model->capacity : model->length > 0);
}

/* Returns the choice that the call took, which must be on this channel. */
static const struct choice *expect_end(struct call *call, int channel, int result)
{
    join(call->task);
    call->task = NULL;
    CHECK_EQUAL(call->result, result);
    CHECK(call->chosen >= 0 && call->choices[call->chosen].channel == channel);
    return &call->choices[call->chosen];
}

static long dequeue(struct model *model)
{
    long number = model->queue[0];
    memmove(model->queue, model->queue + 1, (size_t)--model->length * sizeof number);
    return number;
}

/* The call has ended; the model follows the choice that it took. */
static void apply(const struct call *call)
{
    CHECK(call->chosen >= 0);
    const struct choice *choice = &call->choices[call->chosen];
    struct model *model = &models[choice->channel];
    CHECK(is_ready(choice));
    bool refused = model->closed && (choice->sends || !model->length);
    CHECK_EQUAL(call->result, refused ? -EPIPE : 0);
    if (refused)
        return;
    struct call *partner = oldest_parked(choice->channel, !choice->sends);
    const struct choice *theirs = partner ? expect_end(partner, choice->channel, 0) : NULL;
    CHECK(!theirs || theirs->sends != choice->sends);
    const struct choice *send = choice->sends ? choice : theirs;
    const struct call *receiver = choice->sends ? partner : call;
    if (send)
        model->queue[model->length++] = send->number;
    if (receiver)
        CHECK_EQUAL(receiver->received, dequeue(model));
}

static void make_call(void)
{
    struct call *call = &calls[made];
    *call = (struct call){.by_select = pick(2), .deadline = pick(3) ? CO_FOREVER : CO_NOWAIT};
    call->count = call->by_select ? pick(MOST_CASES + 1) : 1;
    bool ready = false;
    for (int i = 0; i < call->count; i++) {
        call->choices[i].channel = pick(CHANNELS + call->by_select);
        call->choices[i].sends = pick(2);
        call->choices[i].number = made * MOST_CASES + i;
        ready |= is_ready(&call->choices[i]);
    }
    if (!ready && call->deadline.ns) {
        await_parked(call->task = spawn(perform, call));
    } else {
        perform(call);
        if (ready)
            apply(call);
        else
            CHECK_EQUAL(call->result, -ETIMEDOUT);
    }
    made++;
}

static void close_channel(int channel)
{
    CHECK_EQUAL(co_chan_close(models[channel].real), models[channel].closed ? -EPIPE : 0);
    models[channel].closed = true;
    for (int sends = 0; sends < 2; sends++)
        for (struct call *call; (call = oldest_parked(channel, sends));)
            expect_end(call, channel, -EPIPE);
}

static void cancel_call(struct call *call)
{
    if (!call->task)
        return;
    co_cancel(call->task);
    join(call->task);
    call->task = NULL;
    CHECK_EQUAL(call->result, -ECANCELED);
}

static void trial(void)
{
    made = 0;
    for (struct model *model = models; model < models + CHANNELS; model++) {
        *model = (struct model){.capacity = pick(MOST_CAPACITY + 1)};
        model->real = co_chan_new(sizeof(struct item), (size_t)model->capacity);
    }
    for (int step = 0; step < STEPS; step++) {
        int action = pick(40);
        if (!action)
            close_channel(pick(CHANNELS));
        else if (action < 6 && made)
            cancel_call(&calls[made - 1 - pick(made < 4 ? made : 4)]);
        else
            make_call();
        for (struct model *model = models; model < models + CHANNELS; model++)
            CHECK_EQUAL(co_chan_length(model->real), model->length);
    }
    while (made)
        cancel_call(&calls[--made]);
    for (int i = 0; i < CHANNELS; i++)
        co_chan_release(models[i].real);
}

TEST_EVERYWHERE(model, channels_and_select)
{
    for_seeds(20, trial);
}
