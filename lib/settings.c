#include "settings.h"

#include "base/environment.h"
#include "base/log.h"
#include "stack/stack.h"

enum {
    MOST_THREADS = 4096,
    DEFAULT_SPARES = 16,
    DEFAULT_STACK_SIZE = 256 << 10,
    DEFAULT_SHARED_STACK_SIZE = 1 << 20,
};

static bool reject(const char *field, const char *cause, uint64_t most)
{
    struct log_buffer line;
    cogo_log_begin(&line);
    cogo_log_add(&line, "co_config.");
    cogo_log_add(&line, field);
    cogo_log_add(&line, cause);
    cogo_log_add_number(&line, most);
    cogo_log_print(&line);
    return false;
}

static bool resolve_count(const char *field, const char *variable, int least, int fallback,
                          int *count)
{
    if (*count)
        return (*count > 0 && *count <= MOST_THREADS) ||
               reject(field, " is out of range: it must be from 0 to ", MOST_THREADS);
    uint64_t value = (uint64_t)fallback;
    bool valid = cogo_environment_number(variable, (uint64_t)least, MOST_THREADS, &value);
    *count = (int)value;
    return valid;
}

static bool resolve_size(const char *field, const char *variable, size_t fallback, size_t *size)
{
    if (*size)
        return *size <= STACK_LARGEST ||
               reject(field, " is out of range: it must be at most ", STACK_LARGEST);
    uint64_t value = fallback;
    bool valid = cogo_environment_size(variable, 4096, STACK_LARGEST, &value);
    *size = value;
    return valid;
}

/* A program that has turned spares off has asked for a fixed set of threads. */
static bool resolve_thread_identity(co_config *config)
{
    static const char *const words[] = {
        [CO_IDENTITY_TASK] = "task", [CO_IDENTITY_WORKER] = "worker"};
    if (config->thread_identity)
        return (unsigned)config->thread_identity <= CO_IDENTITY_WORKER ||
               reject("thread_identity", " is out of range: it must be from 0 to ",
                      CO_IDENTITY_WORKER);
    config->thread_identity = config->spares ? CO_IDENTITY_TASK : CO_IDENTITY_WORKER;
    return cogo_environment_word("COGO_THREAD_IDENTITY", words, ARRAY_LENGTH(words),
                                 "is neither task nor worker", &config->thread_identity);
}

bool cogo_settings_resolve(const co_config *given, int cores, co_config *config)
{
    *config = given ? *given : (co_config){0};
    for (size_t i = 0; i < ARRAY_LENGTH(config->reserved); i++)
        if (config->reserved[i])
            return reject("reserved", " must be all ", 0);
    bool no_spares = config->spares == CO_NO_SPARES;
    if (no_spares)
        config->spares = 0;
    return resolve_count("workers", "COGO_WORKERS", 1, cores, &config->workers) &&
           (no_spares ||
            resolve_count("spares", "COGO_SPARES", 0, DEFAULT_SPARES, &config->spares)) &&
           resolve_thread_identity(config) &&
           resolve_count("pool_threads", "COGO_POOL_THREADS", 0, 0, &config->pool_threads) &&
           resolve_size("stack_size", "COGO_STACK_SIZE", DEFAULT_STACK_SIZE, &config->stack_size) &&
           resolve_size("shared_stack_size", "COGO_SHARED_STACK_SIZE", DEFAULT_SHARED_STACK_SIZE,
                        &config->shared_stack_size) &&
           (config->bind_workers ||
            cogo_environment_flag("COGO_BIND_WORKERS", &config->bind_workers)) &&
           (config->report_hogs || cogo_environment_flag("COGO_REPORT_HOGS", &config->report_hogs));
}

bool cogo_count_is_set(int field, const char *variable)
{
    uint64_t value = UINT64_MAX;
    return field ||
           (cogo_environment_number(variable, 0, MOST_THREADS, &value) && value != UINT64_MAX);
}
