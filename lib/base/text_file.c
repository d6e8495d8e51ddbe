#include "base/text_file.h"

#include "base/sys.h"

#include <fcntl.h>
#include <unistd.h>

void cogo_text_file_open(struct internal_fd *file, const char *path)
{
    /* An open that fails takes a number too, while it looks for the file. */
    if (!internal_fd_glance(file) && !sys(SYS_faccessat, AT_FDCWD, path, F_OK))
        cogo_internal_fd_open(file, sys(SYS_openat, AT_FDCWD, path, O_RDONLY | O_CLOEXEC), NULL);
}

void cogo_text_file_read(struct internal_fd *file, char *text, size_t size)
{
    struct held_number held = internal_fd_hold(file);
    long length = held.fd ? sys(SYS_pread64, held.fd, text, size - 1, 0) : 0;
    internal_fd_release(file, held);
    if (length == -ENODEV)
        cogo_internal_fd_close(file);
    text[length < 0 ? 0 : length] = 0;
}
