/* The monitor runs this, so it opens no stream and allocates nothing. */
#include "cores.h"

#include "base/text_file.h"

#include <limits.h>
#include <sched.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/sysinfo.h>

enum { MOST_KEPT = 32 };

/* For as long as the membership is the same, a search reads the same files in the same order. */
static struct {
    struct internal_fd membership, limits[MOST_KEPT];
    char last_membership[PATH_MAX];
    int next;
} files;

static void close_limits(void)
{
    for (int i = 0; i < MOST_KEPT; i++)
        cogo_internal_fd_close(&files.limits[i]);
}

void cogo_cgroup_close(void)
{
    cogo_internal_fd_close(&files.membership);
    close_limits();
    /* In a child of fork, the parent's monitor may still count as a holder. */
    memset(&files, 0, sizeof files);
}

/* Reads up to two numbers. One that is missing, or "max", gives 0. */
static void read_numbers(const char *directory, const char *name, long numbers[2])
{
    char path[PATH_MAX];
    char text[64];
    struct internal_fd surplus = {0};
    struct internal_fd *file = files.next < MOST_KEPT ? &files.limits[files.next++] : &surplus;
    if (snprintf(path, sizeof path, "%s/%s", directory, name) < (int)sizeof path)
        cogo_text_file_open(file, path);
    cogo_text_file_read(file, text, sizeof text);
    cogo_internal_fd_close(&surplus);
    char *rest;
    numbers[0] = strtol(text, &rest, 10);
    numbers[1] = strtol(rest, NULL, 10);
}

static long cores_in(const char *directory, bool unified)
{
    long quota[2];
    read_numbers(directory, unified ? "cpu.max" : "cpu.cfs_quota_us", quota);
    long period[2] = {quota[1]};
    if (!unified)
        read_numbers(directory, "cpu.cfs_period_us", period);
    return quota[0] > 0 && period[0] > 0 ? (quota[0] - 1) / period[0] + 1 : INT_MAX;
}

/* A line is "id:controllers:path", with no controllers for the unified hierarchy. */
static long cores_for(char *line, const char *root)
{
    strsep(&line, ":");
    char *controllers = strsep(&line, ":");
    if (!line)
        return INT_MAX;
    bool unified = !*controllers;
    bool limits_cpu = unified;
    for (char *name; !limits_cpu && (name = strsep(&controllers, ","));)
        limits_cpu = !strcmp(name, "cpu");
    char directory[PATH_MAX];
    if (!limits_cpu || snprintf(directory, sizeof directory, "%s%s%s", root, unified ? "" : "/cpu",
                                line) >= (int)sizeof directory)
        return INT_MAX;

    long fewest = INT_MAX;
    for (char *slash = strchr(directory, 0); slash && slash >= directory + strlen(root);
         slash = strrchr(directory, '/')) {
        *slash = 0;
        long cores = cores_in(directory, unified);
        fewest = cores < fewest ? cores : fewest;
    }
    return fewest;
}

int cogo_cgroup_cores(const char *membership, const char *root)
{
    char text[PATH_MAX];
    cogo_text_file_open(&files.membership, membership);
    cogo_text_file_read(&files.membership, text, sizeof text);
    if (strcmp(text, files.last_membership) != 0) {
        close_limits();
        memcpy(files.last_membership, text, strlen(text) + 1);
    }
    files.next = 0;
    long fewest = INT_MAX;
    for (char *rest = text, *line; (line = strsep(&rest, "\n"));)
        fewest = earlier(fewest, cores_for(line, root));
    return (int)fewest;
}

int cogo_usable_cores(void)
{
    /* The call fails on a machine with more cores than the set holds. */
    cpu_set_t cores;
    int count = sched_getaffinity(0, sizeof cores, &cores) ? get_nprocs() : CPU_COUNT(&cores);
    return (int)earlier(count, cogo_cgroup_cores("/proc/self/cgroup", "/sys/fs/cgroup"));
}
