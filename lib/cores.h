/* How much processor time the process may use. One thread at a time makes these calls. */
#pragma once

/* The tightest CPU quota of the process's cgroup and its ancestors, in cores, rounded up; INT_MAX
 * if there is none. `membership` is /proc/self/cgroup, and `root` is /sys/fs/cgroup. */
int cogo_cgroup_cores(const char *membership, const char *root);
/* Closes the files that it has kept open. */
void cogo_cgroup_close(void);

/* The cores that the calling thread may run on, or the quota if that is less. */
int cogo_usable_cores(void);
