/* A depth-first search over states. A step lets one thread run up to its next access to shared
 * memory, or moves one buffered store to memory. States that were seen before are cut off.
 *
 * Which words are shared is learnt: all start out private, where an access is not a step, and the
 * search begins again whenever a word turns out to have a writer and a second thread. */
#include "explorer.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <ucontext.h>

enum { BUFFER_SIZE = 20, STACK_SIZE = 16 << 10, MOST_STEPS = 2000, SEEN_SIZE = 1 << 23 };
enum { HOLDS, VIOLATED, BROKEN };
enum { WRITTEN = 0x40, SHARED = 0x80 }; /* in `users`, above one bit for each thread */

/* What a thread needs before its next step. */
enum need { NOTHING, WORD_FLUSHED, SEQ_CST_FLUSHED, ALL_FLUSHED, WORD_SET, A_CHANGE, ENDED };

struct store {
    void *object;
    uint64_t value;
    uint32_t size;
    memory_order order;
};

struct thread {
    void *resume[5]; /* for __builtin_longjmp */
    char *lowest;    /* of the live bytes on its stack */
    struct executor *executor;
    enum need need;
    const volatile void *subject; /* the word, or the thread, that `need` is about */
    const char *site;
    bool has_seen_all; /* no other thread has changed memory since its last model_spin */
    int buffered;
    struct store buffer[BUFFER_SIZE];
};

struct step {
    int thread;
    const char *site;
    char *state; /* before it */
};

/* On the heap, and so no part of a state. */
struct search {
    void *resume[5];
    struct thread *running;
    const struct scenario *scenario;
    const char *violation;
    bool learnt;
    uint8_t *users; /* for each byte of static data */
    uint64_t *seen;
    size_t states;
    int depth;
    struct step path[MOST_STEPS];
    _Alignas(16) char stacks[MODEL_THREADS][STACK_SIZE];
};

extern char __data_start[], _end[];

static struct search *search;
static struct thread threads[MODEL_THREADS];

static size_t data_size(void)
{
    return (size_t)(_end - __data_start);
}

static NOINLINE NORETURN void jump(void **to)
{
    __builtin_longjmp(to, 1);
}

static NOINLINE NORETURN void leave_stack(void)
{
    search->running->lowest = __builtin_frame_address(0);
    jump(search->resume);
}

static NOINLINE void pause_for(enum need need, const volatile void *subject, const char *site)
{
    struct thread *self = search->running;
    self->need = need;
    self->subject = subject;
    self->site = site;
    if (!__builtin_setjmp(self->resume))
        leave_stack();
}

void model_exit(void)
{
    struct thread *self = search->running;
    memset(self, 0, offsetof(struct thread, buffered));
    self->need = ENDED;
    self->lowest = search->stacks[self - threads] + STACK_SIZE;
    jump(search->resume);
}

static NORETURN void report(void)
{
    for (int i = 0; i < search->depth; i++)
        printf("  thread %d  %s\n", search->path[i].thread, search->path[i].site);
    printf("%s: %s\n", search->scenario->name, search->violation);
    exit(VIOLATED);
}

void model_fail(const char *violation)
{
    search->violation = violation;
    if (search->running)
        model_exit();
    report();
}

void model_give_up(const char *cause)
{
    puts(cause);
    exit(BROKEN);
}

void model_become(struct executor *executor)
{
    cogo_thread_executor = executor;
    if (search->running)
        search->running->executor = executor;
}

static bool is_shared(const volatile void *object, bool writing)
{
    size_t offset = (uintptr_t)object - (uintptr_t)__data_start;
    if (!search->running || offset >= data_size())
        return false;
    uint8_t *users = &search->users[offset];
    *users |= 1 << (search->running - threads) | (writing ? WRITTEN : 0);
    if ((*users & (WRITTEN | SHARED)) == WRITTEN && __builtin_popcount(*users) > 2) {
        *users |= SHARED;
        search->learnt = true;
    }
    return *users & SHARED;
}

static uint64_t read_word(const volatile void *object, size_t size)
{
    uint64_t value = 0;
    memcpy(&value, (const void *)object, size);
    return value;
}

static void write_word(const struct thread *writer, void *object, size_t size, uint64_t value)
{
    if (writer && memcmp(object, &value, size))
        for (struct thread *other = threads; other < threads + MODEL_THREADS; other++)
            other->has_seen_all &= other == writer;
    memcpy(object, &value, size);
}

static const struct store *newest_store(const struct thread *thread, const volatile void *object)
{
    for (int i = thread->buffered; i--;)
        if (thread->buffer[i].object == object)
            return &thread->buffer[i];
    return NULL;
}

/* Returns the running thread if the word is shared, and else NULL. */
static struct thread *begin_update(const volatile void *object, memory_order order,
                                   const char *site)
{
    if (!is_shared(object, true))
        return NULL;
    if (order >= memory_order_release)
        pause_for(ALL_FLUSHED, search->running, site);
    else
        pause_for(WORD_FLUSHED, object, site);
    return search->running;
}

uint64_t model_access(enum model_access access, const volatile void *object, size_t size,
                      uint64_t operand, memory_order order, const char *site)
{
    struct thread *self = search->running;
    if (access == MODEL_LOAD) {
        if (!is_shared(object, false))
            return read_word(object, size);
        pause_for(order == memory_order_seq_cst ? SEQ_CST_FLUSHED : NOTHING, NULL, site);
        const struct store *own = newest_store(self, object);
        return read_word(own ? &own->value : object, size);
    }
    if (access == MODEL_STORE && is_shared(object, true)) {
        pause_for(NOTHING, NULL, site);
        if (self->buffered == BUFFER_SIZE)
            model_give_up("a store buffer is full");
        self->buffer[self->buffered++] = (struct store){(void *)object, operand, size, order};
        return 0;
    }
    struct thread *writer = begin_update(object, order, site);
    uint64_t old = read_word(object, size);
    const uint64_t results[] = {
        [MODEL_STORE] = operand,    [MODEL_EXCHANGE] = operand,  [MODEL_ADD] = old + operand,
        [MODEL_OR] = old | operand, [MODEL_AND] = old & operand,
    };
    write_word(writer, (void *)object, size, results[access]);
    return old;
}

bool model_compare_exchange(volatile void *object, size_t size, void *expected, uint64_t desired,
                            memory_order order, const char *site)
{
    struct thread *writer = begin_update(object, order, site);
    bool same = read_word(object, size) == read_word(expected, size);
    if (same)
        write_word(writer, (void *)object, size, desired);
    else
        memcpy(expected, (void *)object, size);
    return same;
}

void model_await(_Atomic int *word)
{
    is_shared(word, false);
    pause_for(WORD_SET, word, "ends its wait");
}

int model_take(_Atomic int *word)
{
    is_shared(word, true);
    pause_for(WORD_SET, word, "ends its wait");
    int value = (int)read_word(word, sizeof *word);
    write_word(search->running, (void *)word, sizeof *word, 0);
    return value;
}

void model_spin(void)
{
    pause_for(A_CHANGE, NULL, "spins");
    search->running->has_seen_all = true;
}

void model_fence_all(void)
{
    pause_for(ALL_FLUSHED, search->running, "begins a membarrier");
    for (int i = 0; i < MODEL_THREADS; i++)
        if (search->scenario->threads[i] && &threads[i] != search->running)
            pause_for(ALL_FLUSHED, &threads[i], "fences a thread");
}

static bool may_run(const struct thread *thread)
{
    switch (thread->need) {
    case WORD_FLUSHED:
        return !newest_store(thread, thread->subject);
    case SEQ_CST_FLUSHED:
        for (int i = 0; i < thread->buffered; i++)
            if (thread->buffer[i].order == memory_order_seq_cst)
                return false;
        return true;
    case ALL_FLUSHED:
        return !((const struct thread *)thread->subject)->buffered;
    case WORD_SET:
        return read_word(thread->subject, sizeof(int));
    case A_CHANGE:
        return !thread->has_seen_all;
    default:
        return thread->need == NOTHING;
    }
}

static bool may_flush(const struct thread *thread, int index)
{
    const struct store *store = &thread->buffer[index];
    for (int i = 0; i < index; i++)
        if (store->order != memory_order_relaxed || thread->buffer[i].object == store->object)
            return false;
    return true;
}

static void flush(struct thread *thread, int index)
{
    struct store *store = &thread->buffer[index];
    write_word(thread, store->object, store->size, store->value);
    memmove(store, store + 1, (size_t)(--thread->buffered - index) * sizeof *store);
    thread->buffer[thread->buffered] = (struct store){0};
}

static void thread_main(void)
{
    search->scenario->threads[search->running - threads]();
    model_exit();
}

/* Dead bytes are zeroed, or what other paths left there would make equal states look different. */
static NOINLINE void run(struct thread *thread, const ucontext_t *start)
{
    char *stack = search->stacks[thread - threads];
    memset(stack, 0, start ? 0 : (size_t)(thread->lowest - stack));
    search->running = thread;
    cogo_thread_executor = thread->executor;
    if (!__builtin_setjmp(search->resume)) {
        if (start)
            setcontext(start);
        jump(thread->resume);
    }
    search->running = NULL;
    if (search->violation)
        report();
}

static uint64_t mix(uint64_t hash, uint64_t word)
{
    unsigned __int128 product = (unsigned __int128)(hash ^ word) * 0x9e3779b97f4a7c15U;
    return (uint64_t)product ^ (uint64_t)(product >> 64);
}

/* Most of a state is zeroes, which are skipped; each other word counts with its address. */
static uint64_t hash_bytes(const char *from, const char *to)
{
    uint64_t hash = 0;
    for (uint64_t word, block[8]; from < to; from += sizeof word) {
        for (; to - from > (ptrdiff_t)sizeof block; from += sizeof block) {
            memcpy(block, from, sizeof block);
            if (block[0] | block[1] | block[2] | block[3] | block[4] | block[5] | block[6] |
                block[7])
                break;
        }
        memcpy(&word, from, sizeof word);
        if (word)
            hash += mix(mix(mix(1, (uintptr_t)from), word), 1);
    }
    return hash;
}

static bool state_is_new(void)
{
    uint64_t hash = hash_bytes(__data_start, _end);
    for (int i = 0; i < MODEL_THREADS; i++)
        hash += hash_bytes(threads[i].lowest, search->stacks[i] + STACK_SIZE);
    size_t slot = hash % SEEN_SIZE;
    for (; search->seen[slot]; slot = (slot + 1) % SEEN_SIZE)
        if (search->seen[slot] == hash)
            return false;
    if (++search->states > SEEN_SIZE * 3 / 4)
        model_give_up("there are too many states");
    search->seen[slot] = hash;
    return true;
}

static void copy_state(char *copy, bool restoring)
{
    memcpy(restoring ? __data_start : copy, restoring ? copy : __data_start, data_size());
    /* The compiler does not know that those bytes are our variables. */
    __asm__ volatile("" : : "r"(threads) : "memory");
    copy += data_size();
    for (int i = 0; i < MODEL_THREADS; i++) {
        char *live = threads[i].lowest;
        size_t size = (size_t)(search->stacks[i] + STACK_SIZE - live);
        memcpy(restoring ? live : copy, restoring ? copy : live, size);
        copy += size;
    }
}

static void *allocate(size_t size)
{
    void *memory = calloc(1, size);
    if (!memory)
        model_give_up("there is no memory");
    return memory;
}

static void check_at_rest(void)
{
    for (int i = 0; i < MODEL_THREADS; i++)
        model_assert(threads[i].need != A_CHANGE, "a thread spins for ever");
    search->scenario->at_rest();
}

static void explore(void)
{
    if (search->learnt || !state_is_new())
        return;
    if (search->depth == MOST_STEPS)
        model_give_up("a path does not end");
    struct step *step = &search->path[search->depth];
    if (!step->state)
        step->state = allocate(data_size() + sizeof search->stacks);
    copy_state(step->state, false);
    bool moved = false;
    for (struct thread *thread = threads; thread < threads + MODEL_THREADS; thread++) {
        for (int store = -1; store < thread->buffered && !search->learnt; store++) {
            if (store < 0 ? !may_run(thread) : !may_flush(thread, store))
                continue;
            step->thread = (int)(thread - threads);
            step->site = store < 0 ? thread->site : "has a store reach memory";
            search->depth++;
            if (store < 0)
                run(thread, NULL);
            else
                flush(thread, store);
            explore();
            search->depth--;
            copy_state(step->state, true);
            moved = true;
        }
    }
    if (!moved)
        check_at_rest();
}

static void start_thread(int index)
{
    char *stack = search->stacks[index];
    if (!search->scenario->threads[index]) {
        threads[index] = (struct thread){.need = ENDED, .lowest = stack + STACK_SIZE};
        return;
    }
    ucontext_t start;
    getcontext(&start);
    start.uc_stack = (stack_t){.ss_sp = memset(stack, 0, STACK_SIZE), .ss_size = STACK_SIZE};
    start.uc_link = NULL;
    makecontext(&start, thread_main, 0);
    run(&threads[index], &start);
}

static void check(const struct scenario *scenario, const char *pristine)
{
    search->scenario = scenario;
    memset(search->users, 0, data_size());
    do {
        memcpy(__data_start, pristine, data_size());
        search->seen = allocate(SEEN_SIZE * sizeof *search->seen);
        search->states = 0;
        search->learnt = false;
        cogo_thread_executor = NULL;
        if (scenario->set_up)
            scenario->set_up();
        for (int i = 0; i < MODEL_THREADS; i++)
            start_thread(i);
        explore();
        free(search->seen);
    } while (search->learnt);
    printf("%s: %zu states\n", scenario->name, search->states);
}

/* With an argument, checks only the scenario of that name. */
int main(int count, char **arguments)
{
    model_has_begun = true;
    search = allocate(sizeof *search);
    search->users = allocate(data_size());
    char *pristine = memcpy(allocate(data_size()), __data_start, data_size());
    for (const struct scenario *scenario = model_scenarios; scenario->name; scenario++)
        if (count < 2 || !strcmp(arguments[1], scenario->name))
            check(scenario, pristine);
    free(pristine);
    return search->scenario ? HOLDS : BROKEN;
}
