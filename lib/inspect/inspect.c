#include "inspect/inspect.h"

#include "base/debugger.h"
#include "base/environment.h"
#include "inspect/cpu_time.h"
#include "inspect/dump.h"
#include "inspect/events.h"
#include "inspect/profile.h"
#include "inspect/simulation.h"
#include "inspect/stack_use.h"
#include "inspect/trace.h"
#include "inspect/watcher.h"
#include "sched/observer.h"

#include <cogo/profile.h>

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

__attribute__((used)) static const void *const facts_to_link = cogo_debugger_facts;

/* A handler cannot return from a fault, and dumps use SIGURG themselves. */
static bool can_dump_on(long signal)
{
    static const int unfit[] = {SIGKILL, SIGSTOP, SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT, SIGURG};
    for (size_t i = 0; i < ARRAY_LENGTH(unfit); i++)
        if (signal == unfit[i])
            return false;
    return (signal > 0 && signal <= SIGSYS) || (signal >= SIGRTMIN && signal <= SIGRTMAX);
}

/* `name` is in capitals, without spaces. Returns 0 for none, and -1 if it is not a signal. */
static long signal_named(const char *name)
{
    if (!*name || !strcmp(name, "NONE") || !strcmp(name, "OFF"))
        return 0;
    name += strncmp(name, "SIG", 3) ? 0 : 3;
    for (int signal = 1; signal <= SIGSYS; signal++)
        if (sigabbrev_np(signal) && !strcmp(name, sigabbrev_np(signal)))
            return signal;
    long base = !strncmp(name, "RTMIN", 5) ? SIGRTMIN : 0;
    base = !strncmp(name, "RTMAX", 5) ? SIGRTMAX : base;
    char *end;
    long number = strtol(name + (base ? 5 : 0), &end, 10);
    return *end || !*name || labs(number) > SIGRTMAX ? -1 : base + number;
}

static bool resolve_signal(int *signal)
{
    static const char variable[] = "COGO_DUMP_SIGNAL";
    if (*signal && !can_dump_on(*signal)) {
        struct log_buffer line;
        cogo_log_begin(&line);
        cogo_log_add(&line, "co_config.dump_signal is not a signal that can ask for a dump");
        cogo_log_print(&line);
        return false;
    }
    const char *text = *signal ? NULL : getenv(variable);
    if (!text)
        return true;
    char name[32] = "";
    for (size_t length = 0; *text && length < sizeof name - 1; text++)
        if (!isspace((unsigned char)*text))
            name[length++] = (char)(*text >= 'a' && *text <= 'z' ? *text - 'a' + 'A' : *text);
    long number = signal_named(name);
    if (number < 0)
        return cogo_environment_reject(variable, "is not a signal such as QUIT, SIGUSR1 or 3");
    if (number && !can_dump_on(number))
        return cogo_environment_reject(variable, "is a signal that cannot ask for a dump");
    *signal = (int)number;
    return true;
}

bool cogo_inspect_settings(co_config *config)
{
    return resolve_signal(&config->dump_signal) &&
           (config->abort_on_deadlock ||
            cogo_environment_flag("COGO_ABORT_ON_DEADLOCK", &config->abort_on_deadlock)) &&
           (config->report_stacks ||
            cogo_environment_flag("COGO_REPORT_STACKS", &config->report_stacks));
}

/* The file name in a variable, without the spaces around it. Its length is 0 if there is none. */
struct file_name {
    const char *text;
    size_t length;
};

static struct file_name file_named_by(const char *variable)
{
    /* A program that has gained privileges must not write where its caller says. */
    const char *text = secure_getenv(variable);
    while (text && isspace((unsigned char)*text))
        text++;
    size_t length = text ? strlen(text) : 0;
    while (length && isspace((unsigned char)text[length - 1]))
        length--;
    return (struct file_name){text, length};
}

static int reject_file(const char *variable, int error)
{
    char cause[128];
    (void)snprintf(cause, sizeof cause, "cannot be written: %s", strerrordesc_np(-error));
    cogo_environment_reject(variable, cause);
    return -EINVAL;
}

int cogo_output_suffix;

static char *output_path(struct file_name name)
{
    char *path;
    if (!cogo_output_suffix)
        return strndup(name.text, name.length);
    return asprintf(&path, "%.*s.%d", (int)name.length, name.text, cogo_output_suffix) < 0 ? NULL
                                                                                           : path;
}

/* Returns 1 if there is a trace, 0 if none is wanted, or a negative errno value. */
static int trace_as_asked(void)
{
    struct file_name name = file_named_by("COGO_TRACE");
    if (!name.length)
        return 0;
    uint64_t limit = 0;
    if (!cogo_environment_size("COGO_TRACE_LIMIT", TRACE_LEAST_LIMIT, TRACE_MOST_LIMIT, &limit))
        return -EINVAL;
    char *path = output_path(name);
    int error = path ? cogo_trace_open(path, limit) : -ENOMEM;
    free(path);
    return error ? reject_file("COGO_TRACE", error) : 1;
}

static int profile_as_asked(void)
{
    bool counting = false;
    if (!cogo_environment_flag("COGO_CPU_TIME", &counting))
        return -EINVAL;
    if (counting)
        co_cpu_time_enable(true);
    struct file_name name = file_named_by("COGO_PROFILE");
    if (!name.length)
        return 0;
    uint64_t rate = 0;
    if (!cogo_environment_number("COGO_PROFILE_RATE", 1, PROFILE_MOST_RATE, &rate))
        return -EINVAL;
    /* The workers are yet to start, so they can take the signal even if the program blocks it. */
    sigdelset(&cogo_scheduler.signal_mask, SIGPROF);
    if (!cogo_profile_has_signal()) {
        cogo_environment_reject("COGO_PROFILE", "needs SIGPROF, which the program handles itself");
        return -EINVAL;
    }
    char *path = output_path(name);
    int error = path ? cogo_profile_open(path, (int)rate) : -ENOMEM;
    free(path);
    return error ? reject_file("COGO_PROFILE", error) : 0;
}

int cogo_inspect_start(void)
{
    const co_config *config = &cogo_scheduler.config;
    cogo_driver = cogo_simulation_driver();
    clock_refresh_stamp(clock_now());
    cogo_stack_use_enable(config->report_stacks);
    int error = profile_as_asked();
    if (error)
        return error;
    int tracing = trace_as_asked();
    if (tracing < 0)
        return tracing;
    return tracing || config->dump_signal || config->abort_on_deadlock ? cogo_watcher_need() : 0;
}

void cogo_inspect_stop(void)
{
    cogo_watcher_stop();
    cogo_trace_close();
    cogo_profile_close();
    cogo_stack_use_enable(false);
    cogo_driver = NULL;
}

void cogo_inspect_forget(void)
{
    cogo_driver = NULL;
    cogo_clock_replace(NULL);
    cogo_listeners_forget();
    cogo_watcher_forget();
    cogo_trace_forget();
    cogo_profile_forget();
    cogo_cpu_time_forget();
    cogo_dump_forget();
    cogo_stack_use_forget();
    cogo_explore_forget();
}
