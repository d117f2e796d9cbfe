/*
 * Preloaded, it counts a program's writes to files and sockets and its syncs, and does what $FAULT
 * says at number $FAULT_AT. It reports on stderr that it has, so a test knows when it is through.
 *
 *   kill-before, kill-after   SIGKILL, on one side of the call
 *   full                      this and every later write to a file finds the disk full
 *   io-error                  this one write or sync of a file fails
 *   cut                       the socket dies once these bytes have left, before any answer
 *   hang                      this write or sync of a file never returns
 */
#include <dlfcn.h>
#include <errno.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#define REAL(name) (__extension__(__typeof__(&(name))) dlsym(RTLD_NEXT, #name))

static atomic_long calls;

static bool fault_is(const char *name)
{
    const char *fault = getenv("FAULT");
    return fault && strcmp(fault, name) == 0;
}

static bool is_due(void)
{
    static const char notice[] = "fault injected\n";
    const char *chosen = getenv("FAULT_AT");
    long at = chosen ? strtol(chosen, NULL, 10) : 0, number = ++calls;
    if (number == at && write(STDERR_FILENO, notice, sizeof notice - 1) < 0)
        abort();
    if (number == at && fault_is("kill-before"))
        kill(getpid(), SIGKILL);
    return number == at || (number > at && fault_is("full"));
}

static ssize_t afterwards(bool due, ssize_t result)
{
    if (due && fault_is("kill-after"))
        kill(getpid(), SIGKILL);
    return result;
}

static bool file_fails(bool due)
{
    while (due && fault_is("hang"))
        pause();
    if (!due || !(fault_is("full") || fault_is("io-error")))
        return false;
    errno = fault_is("full") ? ENOSPC : EIO;
    return true;
}

/* A quick peer may have answered already, and a shutdown leaves that answer readable. */
static void cut(int socket)
{
    char answer[4096];
    shutdown(socket, SHUT_RDWR);
    while (recv(socket, answer, sizeof answer, MSG_DONTWAIT) > 0)
        continue;
}

/* The C library names its parameters with underscores. NOLINTBEGIN(readability-inconsistent-*) */
ssize_t pwrite64(int file, const void *data, size_t size, off64_t offset)
{
    bool due = is_due();
    return file_fails(due) ? -1 : afterwards(due, REAL(pwrite64)(file, data, size, offset));
}

int fdatasync(int file)
{
    bool due = is_due();
    return file_fails(due) ? -1 : (int)afterwards(due, REAL(fdatasync)(file));
}

int fsync(int file)
{
    return fdatasync(file);
}

ssize_t send(int socket, const void *data, size_t size, int flags)
{
    bool due = is_due();
    ssize_t sent = REAL(send)(socket, data, size, flags);
    if (due && fault_is("cut"))
        cut(socket);
    return afterwards(due, sent);
}
/* NOLINTEND(readability-inconsistent-*) */
