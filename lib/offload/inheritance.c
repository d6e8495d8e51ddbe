#include "offload/inheritance.h"

#include "base/kernel_signals.h"
#include "base/sys.h"
#include "base/thread.h"
#include "sched/operations.h"

#include <string.h>
#include <sys/prctl.h>

enum { MOST_SAVED = 8 };

/* A mask that the thread has been told of, and may restore. */
struct saved_mask {
    const sigset_t *place;
    uint64_t reported, stands_for;
};

static THREAD_LOCAL struct {
    enum {
        OUTSIDE_CALL,
        MASK_KEPT_APART,
        MASK_TAKEN_ON, /* for the rest of the call */
    } state;
    /* On a pool thread, the mask that it would have if it had begun the call with its caller's. */
    uint64_t mask;
    struct saved_mask *saved; /* the newest first */
} passed_on;

int cogo_offload_thread_start(pthread_t *thread, void *(*main)(void *), void *arg)
{
    switching_disable();
    int error = cogo_thread_start(thread, main, arg);
    switching_enable();
    return error;
}

long cogo_run_with_callers_mask(const sigset_t *mask, long (*run)(void *arg), void *arg)
{
    struct saved_mask saved[MOST_SAVED] = {0};
    passed_on.saved = saved;
    passed_on.mask = blockable(kernel_set(mask));
    passed_on.state = MASK_KEPT_APART;
    long result = run(arg);
    passed_on.state = OUTSIDE_CALL;
    return result;
}

/* The mask that was saved in that place, or else the newest of which it may be a copy. */
UNSANITIZED static const struct saved_mask *find_saved(const sigset_t *set)
{
    const struct saved_mask *found = NULL;
    for (const struct saved_mask *each = passed_on.saved; each < passed_on.saved + MOST_SAVED;
         each++)
        if (each->place && each->reported == kernel_set(set) && (!found || each->place == set))
            found = each;
    return found;
}

UNSANITIZED static void note_saved(const sigset_t *place, uint64_t stands_for)
{
    int replaced = 0;
    while (replaced < MOST_SAVED - 1 && passed_on.saved[replaced].place != place)
        replaced++;
    for (; replaced; replaced--)
        passed_on.saved[replaced] = passed_on.saved[replaced - 1];
    passed_on.saved[0] = (struct saved_mask){place, kernel_set(place), stands_for};
}

UNSANITIZED int cogo_change_thread_mask(int (*change)(int, const sigset_t *, sigset_t *), int how,
                                        const sigset_t *set, sigset_t *old)
{
    if (passed_on.state == OUTSIDE_CALL)
        return change(how, set, old);
    const struct saved_mask *restored = set && how == SIG_SETMASK ? find_saved(set) : NULL;
    uint64_t given = restored ? restored->stands_for : set ? blockable(kernel_set(set)) : 0;
    sigset_t meant = {{given}};
    bool taken_on = passed_on.state == MASK_TAKEN_ON;
    int result = change(how, restored && taken_on ? &meant : set, old);
    if (result)
        return result;
    uint64_t before = passed_on.mask;
    if (old)
        note_saved(old, taken_on ? kernel_set(old) : before);
    if (set)
        passed_on.mask = how == SIG_SETMASK ? given
                         : how == SIG_BLOCK ? before | given
                                            : before & ~given;
    return 0;
}

/* Returns the old mask. A write that failed on this thread, perhaps in another caller's job, has
 * left a signal pending which must not arrive now. */
static uint64_t take_on_mask(void)
{
    static const int of_writes[] = {SIGPIPE, SIGXFSZ};
    for (size_t i = 0; i < ARRAY_LENGTH(of_writes); i++) {
        siginfo_t info;
        if (kernel_take(signal_bit(of_writes[i]) & ~passed_on.mask, &info) &&
            !signal_is_for_one_thread(&info))
            sys(SYS_kill, sys(SYS_getpid), of_writes[i]);
    }
    return kernel_mask(SIG_SETMASK, passed_on.mask);
}

void cogo_inherit_callers_mask(void)
{
    if (passed_on.state != MASK_KEPT_APART)
        return;
    take_on_mask();
    passed_on.state = MASK_TAKEN_ON;
}

/* Other cores than the worker's own are ones that the program has chosen. */
static bool is_bound(cpu_set_t *cores)
{
    if (!on_executor() || on_local_executor() || !cogo_scheduler.config.bind_workers)
        return false;
    CPU_ZERO(cores);
    if (sys(SYS_sched_getaffinity, 0, sizeof *cores, cores) <= 0 || CPU_COUNT(cores) != 1)
        return false;
    int place = 0;
    size_t core = 0;
    for (; !CPU_ISSET(core, cores); core++)
        place += CPU_ISSET(core, &cogo_scheduler.cores) != 0;
    return CPU_ISSET(core, &cogo_scheduler.cores) &&
           place == executor_index(current_executor()) % CPU_COUNT(&cogo_scheduler.cores);
}

void cogo_inheritance_begin(struct inheritance *before)
{
    before->changed_mask = passed_on.state == MASK_KEPT_APART;
    before->mask = before->changed_mask ? take_on_mask() : 0;
    before->changed_cores = is_bound(&before->cores);
    if (before->changed_cores)
        cogo_unbind_thread();
}

void cogo_inheritance_end(const struct inheritance *before)
{
    if (before->changed_mask)
        kernel_mask(SIG_SETMASK, before->mask);
    if (before->changed_cores)
        sys(SYS_sched_setaffinity, 0, sizeof before->cores, &before->cores);
}

static char programs_name[16];

__attribute__((constructor)) static void note_name(void)
{
    sys(SYS_prctl, PR_GET_NAME, programs_name);
}

void cogo_inherit_in_child_of_fork(void)
{
    static const char prefix[] = "cogo-";
    char name[sizeof programs_name] = "";
    sys(SYS_prctl, PR_GET_NAME, name);
    if (*programs_name && (on_executor() || passed_on.state != OUTSIDE_CALL) &&
        strncmp(name, prefix, sizeof prefix - 1) == 0)
        cogo_thread_name(programs_name);
    cogo_inherit_callers_mask();
    cogo_inheritance_begin(&(struct inheritance){0});
}
