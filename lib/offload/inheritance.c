#include "offload/inheritance.h"

#include "base/kernel_signals.h"
#include "base/sys.h"
#include "base/thread.h"
#include "sched/operations.h"

#include <string.h>
#include <sys/prctl.h>

/* On a pool thread, the mask that it would have if it had begun the call with its caller's. */
static THREAD_LOCAL struct {
    bool is_in_call;
    uint64_t mask;
    /* The thread's mask as a change gave it back for restoring, or 0, and what that stood for. */
    uint64_t saved, mask_when_saved;
} passed_on;

int cogo_offload_thread_start(pthread_t *thread, void *(*main)(void *), void *arg)
{
    switching_disable();
    int error = cogo_thread_start(thread, main, arg);
    switching_enable();
    return error;
}

void cogo_set_callers_mask(const sigset_t *mask)
{
    passed_on.is_in_call = mask;
    passed_on.mask = mask ? blockable(kernel_set(mask)) : 0;
    passed_on.saved = 0;
}

UNSANITIZED void cogo_note_mask_change(int how, uint64_t set, const sigset_t *old,
                                       bool in_vfork_child)
{
    if (!passed_on.is_in_call)
        return;
    uint64_t before = passed_on.mask;
    set = blockable(set);
    bool restores = how == SIG_SETMASK && !old && set && set == passed_on.saved;
    passed_on.mask = restores             ? passed_on.mask_when_saved
                     : how == SIG_SETMASK ? set
                     : how == SIG_BLOCK   ? before | set
                                          : before & ~set;
    if (old) {
        passed_on.saved = blockable(kernel_set(old));
        passed_on.mask_when_saved = before;
    } else if (restores && !in_vfork_child) { /* whose parent is yet to restore its own */
        passed_on.saved = 0;
    }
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
    if (passed_on.is_in_call)
        take_on_mask();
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
    before->changed_mask = passed_on.is_in_call;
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
    if (*programs_name && (on_executor() || passed_on.is_in_call) &&
        strncmp(name, prefix, sizeof prefix - 1) == 0)
        cogo_thread_name(programs_name);
    cogo_inheritance_begin(&(struct inheritance){0});
    cogo_set_callers_mask(NULL);
}
