/* Settings as people type them, and the CPU quota. */
#include "support.h"

#include "cores.h"
#include "settings.h"

#include <limits.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static co_config resolved(const char *variable, const char *text)
{
    co_config config;
    setenv(variable, text, 1);
    cr_assert(cogo_settings_resolve(NULL, 1, &config), "%s=%s", variable, text);
    unsetenv(variable);
    return config;
}

Test(settings, sizes_take_units_spaces_and_any_case)
{
    static const char *const same[] = {"65536",   "64k",   "64K",        "64KiB",   " 64 kb\t",
                                       "64kib\n", "+64Ki", "0.0625 MiB", "65536 B", "064k"};
    for (size_t i = 0; i < sizeof same / sizeof *same; i++)
        cr_assert_eq(resolved("COGO_STACK_SIZE", same[i]).stack_size, 65536, "%s", same[i]);
    cr_assert_eq(resolved("COGO_SHARED_STACK_SIZE", "1g").shared_stack_size, 1 << 30);
    cr_assert_eq(resolved("COGO_STACK_SIZE", " ").stack_size, 256 << 10);
    cr_assert_eq(resolved("COGO_WORKERS", " 3 ").workers, 3);
    cr_assert_eq(resolved("COGO_SPARES", "0").spares, 0);
    cr_assert(resolved("COGO_BIND_WORKERS", "TRUE ").bind_workers);
    cr_assert(!resolved("COGO_BIND_WORKERS", "Off").bind_workers);
}

Test(settings, the_program_overrides_the_environment)
{
    setenv("COGO_WORKERS", "abc", 1);
    setenv("COGO_SPARES", "5", 1);
    co_config config;
    cr_assert(
        cogo_settings_resolve(&(co_config){.workers = 3, .spares = CO_NO_SPARES}, 1, &config));
    cr_assert(config.workers == 3 && config.spares == 0);
}

static const char *const *bad;

static void *nothing(void *unused)
{
    return unused;
}

static void start_with_bad_setting(void)
{
    setenv(bad[0], bad[1], 1);
    errno = EDOM;
    CHECK_EQUAL(co_go(nothing, NULL), -EINVAL);
    CHECK_EQUAL(errno, EDOM);
    unsetenv(bad[0]);
    join(spawn(nothing, NULL));
}

Test(settings, a_bad_one_is_named_with_its_cause_and_harms_nothing)
{
    static const char *const cases[][3] = {
        {"COGO_WORKERS", "abc", "COGO_WORKERS=\"abc\" is not a whole number\n"},
        {"COGO_WORKERS", "2x", "not a whole number"},
        {"COGO_WORKERS", "0", "must be from 1 to 4096"},
        {"COGO_WORKERS", "18446744073709551618", "out of range"},
        {"COGO_SPARES", "-1", "must be from 0 to 4096"},
        {"COGO_STACK_SIZE", "64 kilos", "not a size"},
        {"COGO_STACK_SIZE", "-64k", "not a size"},
        {"COGO_STACK_SIZE", "64", "out of range"},
        {"COGO_SHARED_STACK_SIZE", "9T", "out of range"},
        {"COGO_REPORT_HOGS", "maybe\n%n", "\"maybe\\x0a%n\" is neither on"},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        bad = cases[i];
        const char *errors = run_in_child(start_with_bad_setting, 0);
        cr_assert(strstr(errors, bad[0]) && strstr(errors, bad[2]), "%s", errors);
    }
}

static void start_with_bad_fields(void)
{
    CHECK_EQUAL(co_start(&(co_config){.workers = -2}), -EINVAL);
    CHECK_EQUAL(co_start(&(co_config){.stack_size = SIZE_MAX}), -EINVAL);
    CHECK_EQUAL(co_start(&(co_config){.reserved = {0, 1}}), -EINVAL);
}

Test(settings, so_is_a_bad_field)
{
    const char *errors = run_in_child(start_with_bad_fields, 0);
    cr_assert(strstr(errors, "co_config.workers") && strstr(errors, "co_config.stack_size") &&
              strstr(errors, "co_config.reserved"));
}

static void put(const char *path, const char *text)
{
    FILE *file = fopen(path, "w");
    cr_assert(file && fputs(text, file) >= 0 && !fclose(file));
}

Test(settings, the_quota_is_the_tightest_on_the_way_to_the_root)
{
    char root[] = "/tmp/cogo-cgroup-XXXXXX";
    cr_assert(mkdtemp(root) && !chdir(root) && !mkdir("cpu", 0700) && !mkdir("cpu/a", 0700));
    cr_assert_eq(cogo_cgroup_cores("self", root), INT_MAX);
    put("self", "0::/cpu/a\n");
    put("cpu/a/cpu.max", "max 100000\n");
    cr_assert_eq(cogo_cgroup_cores("self", root), INT_MAX);
    put("cpu.max", "800000 100000\n");
    cr_assert_eq(cogo_cgroup_cores("self", root), 8);
    put("cpu/cpu.max", "250000 100000\n");
    cr_assert_eq(cogo_cgroup_cores("self", root), 3);

    put("self", "7:cpuset:/a\n3:cpuacct,cpu:/a/unseen\n");
    put("cpu/a/cpu.cfs_period_us", "100000\n");
    put("cpu/a/cpu.cfs_quota_us", "-1\n");
    cr_assert_eq(cogo_cgroup_cores("self", root), INT_MAX);
    put("cpu/a/cpu.cfs_quota_us", "50000\n");
    cr_assert_eq(cogo_cgroup_cores("self", root), 1);

    static const char *const made[] = {"self",
                                       "cpu.max",
                                       "cpu/cpu.max",
                                       "cpu/a/cpu.max",
                                       "cpu/a/cpu.cfs_period_us",
                                       "cpu/a/cpu.cfs_quota_us",
                                       "cpu/a",
                                       "cpu"};
    for (size_t i = 0; i < sizeof made / sizeof *made; i++)
        cr_assert_eq(remove(made[i]), 0);
    cr_assert_eq(rmdir(root), 0);
}
