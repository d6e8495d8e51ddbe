/* Runs every scenario, or those whose names match the patterns given, each in a process of its
 * own. Scenarios mostly sleep, so several run at once. HUNG_AFTER_S sets how long one may take. */
#include "harness.h"

#include <fnmatch.h>
#include <ftw.h>
#include <limits.h>
#include <sys/wait.h>

enum { MAX_SCENARIOS = 512, AT_ONCE = 8, HUNG_AFTER_S = EMULATED ? 80 : 20, SKIPPED = 77 };

static struct scenario {
    const char *name;
    task_fn fn;
    pid_t process;
} scenarios[MAX_SCENARIOS];
static int scenario_count;
static char scratch[] = "/tmp/cogo-conformance-XXXXXX";

void register_scenario(const char *name, task_fn fn)
{
    CHECK(scenario_count < MAX_SCENARIOS);
    scenarios[scenario_count++] = (struct scenario){.name = name, .fn = fn};
}

void fail(const char *file, int line, const char *condition)
{
    (void)fprintf(stderr, "%s:%d: %s (errno %d)\n", basename(file), line, condition, errno);
    _exit(1);
}

void skip(void)
{
    _exit(SKIPPED);
}

void skip_if_emulated(void)
{
    if (EMULATED)
        skip();
}

void skip_without_futex_hook(void)
{
#ifdef COGO_UCONTEXT
    skip();
#endif
}

bool is_sanitized(void)
{
    extern char __interceptor_malloc[] __attribute__((weak));
    return __interceptor_malloc != NULL;
}

void skip_under_thread_sanitizer(void)
{
    /* Under another name, since gcc knows that one as a function. */
    extern char sanitizer_start[] __asm__("__tsan_init") __attribute__((weak));
    if (sanitizer_start)
        skip();
}

const char *scratch_path(const char *name)
{
    static char path[PATH_MAX];
    CHECK(snprintf(path, sizeof path, "%s/%d-%s", scratch, getpid(), name) > 0);
    return path;
}

static void start(struct scenario *scenario)
{
    scenario->process = fork();
    CHECK(scenario->process >= 0);
    if (scenario->process > 0)
        return;
    /* A timer of its own leaves alarm and SIGALRM to the scenario. */
    timer_t timer;
    struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGKILL};
    CHECK(timer_create(CLOCK_MONOTONIC, &event, &timer) == 0);
    const char *patience = getenv("HUNG_AFTER_S");
    struct itimerspec end = {.it_value = {patience ? strtol(patience, NULL, 10) : HUNG_AFTER_S, 0}};
    CHECK(timer_settime(timer, 0, &end, NULL) == 0);
    join(spawn(scenario->fn, NULL));
    exit(0);
}

static int passed, failed, skipped;

/* Waits for one scenario. */
static void finish(void)
{
    int status;
    pid_t process = wait(&status);
    CHECK(process > 0);
    if (status == 0 || status == W_EXITCODE(SKIPPED, 0)) {
        ++*(status ? &skipped : &passed);
        return;
    }
    failed++;
    for (int i = 0; i < scenario_count; i++) {
        if (scenarios[i].process != process)
            continue;
        bool hung = WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL;
        (void)fprintf(stderr, "%s %s (status %#x)\n", hung ? "HUNG" : "FAIL", scenarios[i].name,
                      (unsigned)status);
    }
}

static bool is_chosen(const char *name, char **patterns)
{
    for (char **pattern = patterns; *pattern; pattern++)
        if (fnmatch(*pattern, name, 0) == 0)
            return true;
    return !*patterns;
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *place)
{
    (void)status, (void)kind, (void)place;
    return remove(path);
}

int main(int argc, char **argv)
{
    (void)argc;
    sigset_t blocked = only_signal(BLOCKED_SIGNAL);
    CHECK(sigprocmask(SIG_SETMASK, &blocked, NULL) == 0 && signal(SIGPIPE, SIG_IGN) != SIG_ERR);
    CHECK(mkdtemp(scratch));
    bulk_data();

    int started = 0, finished = 0;
    for (int i = 0; i < scenario_count; i++) {
        if (!is_chosen(scenarios[i].name, argv + 1))
            continue;
        start(&scenarios[i]);
        for (started++; started - finished >= AT_ONCE; finished++)
            finish();
    }
    for (; finished < started; finished++)
        finish();
    CHECK(nftw(scratch, remove_entry, 4, FTW_DEPTH | FTW_PHYS) == 0);
    printf("%d passed, %d failed, %d skipped\n", passed, failed, skipped);
    return started > 0 && !failed ? 0 : 1;
}
