/* Changing the process's user and groups. libc has every other thread on its list make the system
 * call, and then makes it itself. It must recognise its caller on that list, or the caller's kernel
 * thread would make the call twice. */
#include "hooks/hook.h"

#include <grp.h>
#include <unistd.h>

HOOK_FILE(credentials);

HOOK int setuid(uid_t user)
{
    return ON_HOME_IDENTITY(REAL(setuid)(user));
}

HOOK int setgid(gid_t group)
{
    return ON_HOME_IDENTITY(REAL(setgid)(group));
}

HOOK int seteuid(uid_t user)
{
    return ON_HOME_IDENTITY(REAL(seteuid)(user));
}

HOOK int setegid(gid_t group)
{
    return ON_HOME_IDENTITY(REAL(setegid)(group));
}

HOOK int setreuid(uid_t real_user, uid_t effective)
{
    return ON_HOME_IDENTITY(REAL(setreuid)(real_user, effective));
}

HOOK int setregid(gid_t real_group, gid_t effective)
{
    return ON_HOME_IDENTITY(REAL(setregid)(real_group, effective));
}

HOOK int setresuid(uid_t real_user, uid_t effective, uid_t saved)
{
    return ON_HOME_IDENTITY(REAL(setresuid)(real_user, effective, saved));
}

HOOK int setresgid(gid_t real_group, gid_t effective, gid_t saved)
{
    return ON_HOME_IDENTITY(REAL(setresgid)(real_group, effective, saved));
}

/* initgroups needs no hook, as setting the same groups twice does no harm. */
HOOK int setgroups(size_t count, const gid_t *groups)
{
    return ON_HOME_IDENTITY(REAL(setgroups)(count, groups));
}
