#include "proxy/server/upgrade.h"

#include <errno.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/auxv.h>
#include <sys/wait.h>
#include <unistd.h>

#define READY_WITHIN_SECONDS 60
#define TIME_TO_STOP (5 * RESPITE_SECOND)

/* ---- Waiting ---- */

static void close_channel(proxy_upgrade *upgrade)
{
    proxy_socket_close(upgrade->channel);
    upgrade->channel = NULL;
}

static pid_t forget(proxy_upgrade *upgrade)
{
    pid_t successor = upgrade->successor;
    close_channel(upgrade);
    proxy_timers_remove(&upgrade->loop->timers, &upgrade->timer);
    upgrade->successor = 0;
    return successor;
}

/* One that closes the channel unready is about to exit, and its status will say more. */
static void on_channel(void *owner, int events)
{
    (void)events;
    proxy_upgrade *upgrade = owner;
    ssize_t count = proxy_socket_read(upgrade->channel);
    if (count > 0)
        upgrade->ended(upgrade, forget(upgrade), NULL);
    else if (count != PROXY_IO_AGAIN)
        close_channel(upgrade);
}

void proxy_upgrade_reap(proxy_upgrade *upgrade)
{
    int status = 0;
    if (upgrade->successor == 0 || waitpid(upgrade->successor, &status, WNOHANG) <= 0)
        return;
    char trouble[64];
    if (upgrade->is_overdue)
        snprintf(trouble, sizeof trouble, "was not ready within %ds", READY_WITHIN_SECONDS);
    else if (WIFSIGNALED(status))
        snprintf(trouble, sizeof trouble, "died of signal %d", WTERMSIG(status));
    else
        snprintf(trouble, sizeof trouble, "exited with status %d", WEXITSTATUS(status));
    upgrade->ended(upgrade, forget(upgrade), trouble);
}

static void on_overdue(proxy_timer *timer)
{
    proxy_upgrade *upgrade = PROXY_OWNER(timer, proxy_upgrade, timer);
    if (upgrade->channel)
        on_channel(upgrade, PROXY_READABLE);
    if (upgrade->successor == 0)
        return;
    close_channel(upgrade);
    kill(upgrade->successor, upgrade->is_overdue ? SIGKILL : SIGTERM);
    upgrade->is_overdue = true;
    proxy_loop_set_timer(upgrade->loop, timer, upgrade->loop->now + TIME_TO_STOP);
}

void proxy_upgrade_cancel(proxy_upgrade *upgrade)
{
    if (upgrade->successor != 0)
        kill(forget(upgrade), SIGTERM);
}

/* ---- Starting ---- */

void proxy_upgrade_offer(proxy_upgrade *upgrade, int fd, proxy_socket_kind kind, const char *owner)
{
    rsp_buffer_printf(&upgrade->sockets, "\n%d %c%s", fd, kind,
                      kind == PROXY_SOCKET_ANY_PORT ? owner : "");
    rsp_buffer_append(&upgrade->descriptors, &fd, sizeof fd);
}

/* Ours with one more variable, to free(). NULL if memory ran out. */
static char **environment_with(char *variable)
{
    size_t count = 0;
    while (environ[count])
        count++;
    char **environment = calloc(count + 2, sizeof *environment);
    if (environment) {
        memcpy(environment, environ, count * sizeof *environment);
        environment[count] = variable;
    }
    return environment;
}

/* Each of these returns 0 or an errno. To duplicate a descriptor onto itself keeps it open. */
static int spawn_with(proxy_upgrade *upgrade, const char *path, char *const *command_line,
                      char *const *environment)
{
    const int *descriptors = (const void *)upgrade->descriptors.data;
    posix_spawn_file_actions_t actions;
    int status = posix_spawn_file_actions_init(&actions);
    if (status != 0)
        return status;
    for (size_t i = 0; status == 0 && i < upgrade->descriptors.size / sizeof(int); i++)
        status = posix_spawn_file_actions_adddup2(&actions, descriptors[i], descriptors[i]);
    pid_t child = 0;
    if (status == 0)
        status = posix_spawn(&child, path, &actions, NULL, command_line, environment);
    upgrade->successor = status == 0 ? child : 0;
    posix_spawn_file_actions_destroy(&actions);
    return status;
}

static int spawn(proxy_upgrade *upgrade, const char *path, char *const *command_line, int channel)
{
    rsp_buffer variable = {0};
    rsp_buffer_printf(&variable, PROXY_HANDOVER_VARIABLE "=%d%s", channel,
                      rsp_buffer_text(&upgrade->sockets).data);
    rsp_buffer_append(&upgrade->descriptors, &channel, sizeof channel);
    char **environment = environment_with(variable.data);
    bool is_whole =
        environment && !variable.failed && !upgrade->sockets.failed && !upgrade->descriptors.failed;
    int status = is_whole ? spawn_with(upgrade, path, command_line, environment) : ENOMEM;
    free(environment);
    rsp_buffer_free(&variable);
    return status;
}

static int spawn_with_channel(proxy_upgrade *upgrade, const char *path, char *const *command_line)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, ends) != 0)
        return errno;
    upgrade->channel = proxy_socket_open(upgrade->loop, ends[0]);
    if (!upgrade->channel)
        close(ends[0]);
    int status = upgrade->channel ? spawn(upgrade, path, command_line, ends[1]) : ENOMEM;
    close(ends[1]);
    return status;
}

respite_code proxy_upgrade_start(proxy_upgrade *upgrade, char *const *command_line,
                                 respite_error *error)
{
    /* The path as it was run. /proc/self/exe would be the old file, or where a link led then. */
    const char *path = (const char *)getauxval(AT_EXECFN); /* NOLINT(performance-no-int-to-ptr) */
    int status = spawn_with_channel(upgrade, path, command_line);
    rsp_buffer_free(&upgrade->sockets);
    rsp_buffer_free(&upgrade->descriptors);
    if (status != 0) {
        close_channel(upgrade);
        return rsp_fail(error, RESPITE_ERROR_SYSTEM, "cannot run %s: %s", path, strerror(status));
    }
    upgrade->is_overdue = false;
    upgrade->timer.fire = on_overdue;
    proxy_socket_own(upgrade->channel, on_channel, upgrade);
    proxy_socket_watch(upgrade->channel, PROXY_READABLE);
    proxy_loop_set_timer(upgrade->loop, &upgrade->timer,
                         upgrade->loop->now + READY_WITHIN_SECONDS * RESPITE_SECOND);
    return RESPITE_OK;
}
