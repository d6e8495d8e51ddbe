/* A task's processor time is what its threads' clocks gained during its turns.
 *
 * The accounts lie outside the task records, so that other programs pay no memory for them. They
 * are found by the record's address: each page of records has a sheet of accounts. Sheets are never
 * freed, as a handle may outlast the runtime, and a record's next task takes its account over. */
#include "inspect/cpu_time.h"

#include "base/clock.h"
#include "base/memory.h"
#include "base/sys.h"
#include "base/thread.h"
#include "inspect/events.h"

#include <cogo/profile.h>

#include <string.h>

enum { BUCKETS = 16384, PAGE = 4096 };

struct account {
    struct spinlock lock; /* guards the rest */
    int clock;            /* of the thread on which the task runs; 0 between turns */
    uint64_t task_id;
    int64_t total; /* during a turn, less the clock's value at its beginning */
};

struct sheet {
    struct sheet *next;
    uintptr_t page;
    struct account accounts[PAGE / sizeof(co_task) + 1];
};

static struct spinlock adding;
static _Atomic(struct sheet *) buckets[BUCKETS];
static _Atomic bool has_sheets;

static struct account *find(const co_task *task)
{
    uintptr_t page = (uintptr_t)task / PAGE;
    /* Acquire: pairs with the store in add. */
    struct sheet *sheet = atomic_load_explicit(&buckets[page % BUCKETS], memory_order_acquire);
    while (sheet && sheet->page != page)
        sheet = sheet->next;
    return sheet ? &sheet->accounts[(uintptr_t)task % PAGE / sizeof *task] : NULL;
}

/* Returns NULL if memory is short. */
static struct account *add(const co_task *task)
{
    struct sheet *sheet = cogo_alloc_aligned(sizeof *sheet);
    spin_lock(&adding);
    if (sheet && !find(task)) {
        sheet->page = (uintptr_t)task / PAGE;
        sheet->next = load_relaxed(&buckets[sheet->page % BUCKETS]);
        store_relaxed(&has_sheets, true);
        /* Release: pairs with find. */
        atomic_store_explicit(&buckets[sheet->page % BUCKETS], sheet, memory_order_release);
        sheet = NULL;
    }
    spin_unlock(&adding);
    cogo_free(sheet);
    return find(task);
}

static int64_t read_clock(int clock)
{
    struct timespec now = {0};
    sys(SYS_clock_gettime, clock, &now);
    return now.tv_sec * SECOND + now.tv_nsec;
}

void cogo_cpu_time_begin_turn(const co_task *task, int thread_id)
{
    struct account *account = find(task);
    account = account ? account : add(task);
    if (!account)
        return;
    spin_lock(&account->lock);
    if (account->task_id != task->id)
        account->total = 0;
    account->task_id = task->id;
    account->clock = thread_cpu_clock(thread_id ? thread_id : (int)sys(SYS_gettid));
    account->total -= read_clock(CLOCK_THREAD_CPUTIME_ID);
    spin_unlock(&account->lock);
}

void cogo_cpu_time_end_turn(const co_task *task)
{
    struct account *account = find(task);
    if (!account)
        return;
    spin_lock(&account->lock);
    if (account->clock)
        account->total += read_clock(CLOCK_THREAD_CPUTIME_ID);
    account->clock = 0;
    spin_unlock(&account->lock);
}

int64_t co_task_cpu_time(const co_task *task)
{
    struct account *account = task ? find(task) : NULL;
    if (!account)
        return 0;
    spin_lock(&account->lock);
    int64_t total = 0;
    if (account->task_id == task->id)
        total = account->total + (account->clock ? read_clock(account->clock) : 0);
    spin_unlock(&account->lock);
    return total;
}

void co_cpu_time_enable(bool enabled)
{
    cogo_listener_set(LISTENER_CPU_TIME, enabled);
}

/* The parent's other threads may have held any of the locks. */
void cogo_cpu_time_forget(void)
{
    adding = (struct spinlock){0};
    for (size_t i = 0; load_relaxed(&has_sheets) && i < BUCKETS; i++)
        for (struct sheet *sheet = load_relaxed(&buckets[i]); sheet; sheet = sheet->next)
            memset(sheet->accounts, 0, sizeof sheet->accounts);
}
