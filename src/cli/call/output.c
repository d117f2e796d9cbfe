#include "cli/call/output.h"

#include "cli/descriptors.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

static bool cannot_write(cli_output *output)
{
    rsp_fail(&output->error, RESPITE_ERROR_SYSTEM, "cannot write %s: %s", output->name,
             strerror(errno));
    return false;
}

static bool hold(cli_output *output, const void *data, size_t size)
{
    if (cli_spill_append(&output->spill, data, size, &output->error) == RESPITE_OK)
        return true;
    rsp_error_context(&output->error, "the answer cannot be held back (use -o FILE or -N)");
    return false;
}

/* ---- Opening ---- */

static bool is_open_as(const struct stat *file, int fd)
{
    struct stat other;
    return fstat(fd, &other) == 0 && other.st_dev == file->st_dev && other.st_ino == file->st_ino;
}

/* /dev/fd/3 and its kin are links to files that someone holds open, and would not see replaced. */
static bool names_descriptor(const char *name)
{
    struct stat link;
    return (strncmp(name, "/dev/", 5) == 0 || strncmp(name, "/proc/", 6) == 0) &&
           strncmp(name, "/dev/shm/", 9) != 0 && lstat(name, &link) == 0 && S_ISLNK(link.st_mode);
}

static bool open_stream(cli_output *output, int fd, bool direct)
{
    output->fd = fd;
    if (fd < 0)
        return cannot_write(output);
    output->kind = direct ? CLI_OUTPUT_DIRECT : CLI_OUTPUT_HELD;
    return true;
}

static int copy_of(int fd)
{
    return fcntl(fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
}

static mode_t mode_of_new_file(void)
{
    mode_t mask = umask(0);
    umask(mask);
    return 0666 & ~mask;
}

/* With its last slash. */
static size_t folder_size(const char *path)
{
    return (size_t)(basename(path) - path);
}

/* Unlike realpath(), it leads to a file that is not there yet. stat() has ruled out a loop. */
static char *follow_links(const char *name)
{
    char *path = strdup(name);
    char target[PATH_MAX];
    for (ssize_t size; path && (size = readlink(path, target, sizeof target)) > 0;) {
        rsp_buffer next = {0};
        rsp_buffer_append(&next, path, target[0] == '/' ? 0 : folder_size(path));
        rsp_buffer_append(&next, target, (size_t)size);
        free(path);
        path = rsp_buffer_take(&next);
    }
    return path;
}

/* `old` is the file that is there now, or NULL. A link to it stays a link. */
static bool open_temporary(cli_output *output, const struct stat *old)
{
    output->path = follow_links(output->name);
    if (!output->path || (old && access(output->path, W_OK) != 0))
        return cannot_write(output);
    rsp_buffer temporary = {0};
    rsp_buffer_append(&temporary, output->path, folder_size(output->path));
    rsp_buffer_puts(&temporary, ".respite-XXXXXX");
    output->temporary = rsp_buffer_take(&temporary);
    output->fd = output->temporary ? mkostemp(output->temporary, O_CLOEXEC) : -1;
    if (output->fd < 0)
        return cannot_write(output);
    output->kind = CLI_OUTPUT_REPLACED;

    /* Where the owner cannot be kept, the group's rights must not pass to another group. */
    mode_t mode = old ? old->st_mode & 0777 : mode_of_new_file();
    if (old && fchown(output->fd, old->st_uid, old->st_gid) != 0 &&
        fchown(output->fd, (uid_t)-1, old->st_gid) != 0)
        mode &= ~(mode_t)S_IRWXG;
    fchmod(output->fd, mode); /* some file systems have no modes */
    return true;
}

bool cli_output_open(cli_output *output, const char *name, bool direct)
{
    struct stat file;
    bool standard = !name || strcmp(name, "-") == 0;
    output->name = standard ? "standard output" : name;
    if (standard)
        return open_stream(output, copy_of(STDOUT_FILENO), direct);
    if (strcmp(name, "/dev/null") == 0) {
        output->kind = CLI_OUTPUT_NOWHERE;
        return true;
    }
    if (stat(name, &file) != 0)
        return errno == ENOENT && name[0] ? open_temporary(output, NULL) : cannot_write(output);
    for (int fd = STDOUT_FILENO; fd <= STDERR_FILENO; fd++) {
        if (is_open_as(&file, fd))
            return open_stream(output, copy_of(fd), direct);
    }
    if (S_ISREG(file.st_mode) && !names_descriptor(name))
        return open_temporary(output, &file);
    return open_stream(output, open(name, O_WRONLY | O_APPEND | O_CLOEXEC | O_NOCTTY), direct);
}

int64_t cli_output_continue(cli_output *output)
{
    struct stat file;
    if (output->kind != CLI_OUTPUT_REPLACED)
        return 0;
    unlink(output->temporary);
    cli_close(&output->fd);
    output->kind = CLI_OUTPUT_CONTINUED;
    return stat(output->path, &file) == 0 ? file.st_size : 0;
}

respite_code cli_make_folders(const char *file, respite_error *error)
{
    char *path = strdup(file);
    if (!path)
        return rsp_fail_memory(error);
    respite_code code = RESPITE_OK;
    for (char *end = path; !code && *end && (end = strchr(end + 1, '/')); *end = '/') {
        *end = '\0';
        if (mkdir(path, 0750) != 0 && errno != EEXIST) /* curl's mode */
            code = rsp_fail(error, RESPITE_ERROR_SYSTEM, "cannot make the folder %s: %s", path,
                            strerror(errno));
    }
    free(path);
    return code;
}

/* ---- Writing ---- */

/* A continued file is made or emptied only once there is something better to put in it. */
static bool ready_continued(cli_output *output)
{
    if (output->fd < 0)
        output->fd = open(output->path, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0666);
    if (output->fd < 0 || (output->is_stale && ftruncate(output->fd, 0) != 0))
        return cannot_write(output);
    output->is_stale = false;
    return true;
}

/* Our only signals ask us to stop, so a write that one interrupts is not tried again. */
static bool write_all(cli_output *output, const char *data, size_t size)
{
    struct pollfd writable = {.fd = output->fd, .events = POLLOUT};
    while (size > 0) {
        errno = EINTR;
        if (output->stop && *output->stop)
            return cannot_write(output);
        ssize_t written = write(output->fd, data, size);
        if (written < 0 && errno == EAGAIN && poll(&writable, 1, -1) >= 0)
            continue;
        if (written < 0)
            return cannot_write(output);
        data += written;
        size -= (size_t)written;
    }
    return true;
}

bool cli_output_write(cli_output *output, const void *data, size_t size)
{
    if (output->kind == CLI_OUTPUT_HELD)
        return hold(output, data, size);
    if (output->kind == CLI_OUTPUT_CONTINUED && !ready_continued(output))
        return false;
    return output->kind == CLI_OUTPUT_NOWHERE || write_all(output, data, size);
}

bool cli_output_rewind(cli_output *output)
{
    cli_spill_empty(&output->spill);
    output->is_stale = true;
    return output->kind != CLI_OUTPUT_REPLACED ||
           (ftruncate(output->fd, 0) == 0 && lseek(output->fd, 0, SEEK_SET) == 0) ||
           cannot_write(output);
}

static bool write_held(cli_output *output)
{
    char piece[64 * 1024];
    for (size_t offset = 0; offset < cli_spill_size(&output->spill); offset += sizeof piece) {
        size_t left = cli_spill_size(&output->spill) - offset;
        size_t size = left < sizeof piece ? left : sizeof piece;
        if (!cli_spill_read(&output->spill, piece, size, offset))
            return cannot_write(output);
        if (!write_all(output, piece, size))
            return false;
    }
    return true;
}

bool cli_output_commit(cli_output *output)
{
    if (output->kind == CLI_OUTPUT_CONTINUED)
        return ready_continued(output);
    if (output->kind != CLI_OUTPUT_REPLACED)
        return write_held(output);
    /* Without the sync, a power cut could leave the new name on an empty file. */
    if (fsync(output->fd) != 0 || rename(output->temporary, output->path) != 0)
        return cannot_write(output);
    output->kind = CLI_OUTPUT_DIRECT;
    return true;
}

void cli_output_close(cli_output *output)
{
    if (output->kind == CLI_OUTPUT_REPLACED)
        unlink(output->temporary);
    if (output->kind != CLI_OUTPUT_CLOSED && output->kind != CLI_OUTPUT_NOWHERE)
        cli_close(&output->fd);
    free(output->path);
    free(output->temporary);
    cli_spill_empty(&output->spill);
}
