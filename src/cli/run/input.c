/*
 * Gives every attempt the same stdin: a file is rewound, and a stream is kept as it is read.
 *
 * A command that never reads must leave a pipe as it was, for whoever reads it next, as in
 * `hosts | while read host; do respite run ...; done`. So the first page is only shown to the
 * command, with tee(). Its own pipe holds one page until then, and so polls as writable just when
 * that page has been read.
 */
#include "cli/run/input.h"

#include "base/text.h"
#include "cli/descriptors.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <unistd.h>

void cli_input_open(cli_input *input, int64_t limit)
{
    *input = (cli_input){.kept.limit = limit, .pipe = -1};
    struct stat file;
    if (fstat(STDIN_FILENO, &file) != 0)
        return;
    if (S_ISFIFO(file.st_mode) || S_ISSOCK(file.st_mode)) {
        input->kind = CLI_INPUT_STREAM;
        input->untouched = S_ISFIFO(file.st_mode);
    } else if (S_ISREG(file.st_mode) || S_ISBLK(file.st_mode)) {
        input->kind = CLI_INPUT_FILE;
        input->start = lseek(STDIN_FILENO, 0, SEEK_CUR);
    }
}

void cli_input_close(cli_input *input)
{
    cli_spool_empty(&input->kept);
}

bool cli_input_begin(cli_input *input, bool last_attempt, int *theirs)
{
    *theirs = -1;
    if (input->kind == CLI_INPUT_FILE)
        return lseek(STDIN_FILENO, input->start, SEEK_SET) >= 0;
    if (input->kind == CLI_INPUT_SHARED || (last_attempt && input->kept.size == 0))
        return true;

    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0)
        return false;
    *theirs = ends[0];
    input->pipe = ends[1];
    input->keeping = !last_attempt;
    input->replayed = 0;
    input->sent = input->loaded = 0;
    if (input->untouched && fcntl(input->pipe, F_SETPIPE_SZ, PIPE_BUF) < 0)
        return false;
    return fcntl(input->pipe, F_SETFL, O_NONBLOCK) == 0;
}

static void fail_to_read(cli_input *input)
{
    rsp_fail(&input->lost, RESPITE_ERROR_SYSTEM, "%s", strerror(errno));
    input->unreadable = true;
}

/* Moves at most `most` bytes from the stream to `chunk`, and keeps a copy. */
static void take(cli_input *input, size_t most)
{
    ssize_t size = read(STDIN_FILENO, input->chunk, most);
    input->ended = size == 0;
    if (size < 0 && errno != EAGAIN)
        fail_to_read(input);
    if (size <= 0)
        return;
    input->sent = 0;
    input->loaded = (size_t)size;
    if (input->keeping)
        input->keeping =
            cli_spool_append(&input->kept, input->chunk, input->loaded, &input->lost) == RESPITE_OK;
    input->replayed = input->kept.size;
}

/* Takes from the stream as much of the shown page as the attempt has read. */
static void take_shown(cli_input *input)
{
    int unread = 0;
    ioctl(input->pipe, FIONREAD, &unread);
    if (input->shown > (size_t)unread) {
        take(input, input->shown - (size_t)unread);
        input->sent = input->loaded;
        input->untouched = false;
        fcntl(input->pipe, F_SETPIPE_SZ, CLI_SPOOL_CHUNK);
    }
    input->shown = 0;
}

static void show(cli_input *input)
{
    ssize_t size = tee(STDIN_FILENO, input->pipe, PIPE_BUF, SPLICE_F_NONBLOCK);
    input->ended = size == 0;
    if (size > 0)
        input->shown = (size_t)size;
    else if (size < 0 && errno != EAGAIN)
        input->untouched = false; /* reading and writing will find out what is wrong */
}

static void reload(cli_input *input)
{
    ssize_t size = cli_spool_read(&input->kept, input->replayed, input->chunk, sizeof input->chunk);
    if (size <= 0) {
        fail_to_read(input);
        return;
    }
    input->sent = 0;
    input->loaded = (size_t)size;
    input->replayed += size;
}

static void send_chunk(cli_input *input)
{
    ssize_t size = write(input->pipe, input->chunk + input->sent, input->loaded - input->sent);
    if (size >= 0)
        input->sent += (size_t)size;
    else if (errno != EAGAIN)
        cli_input_end(input);
}

void cli_input_end(cli_input *input)
{
    if (input->shown > 0)
        take_shown(input);
    cli_close(&input->pipe);
}

static bool is_behind(const cli_input *input)
{
    return input->shown > 0 || input->sent < input->loaded || input->replayed < input->kept.size;
}

struct pollfd cli_input_interest(const cli_input *input)
{
    if (input->pipe < 0 || input->unreadable)
        return (struct pollfd){-1};
    if (is_behind(input) || input->ended)
        return (struct pollfd){input->pipe, POLLOUT};
    return (struct pollfd){STDIN_FILENO, POLLIN};
}

void cli_input_pump(cli_input *input, short events)
{
    if (!is_behind(input) && !input->ended) {
        if (input->untouched)
            show(input);
        else
            take(input, sizeof input->chunk);
    } else if (!is_behind(input) || (events & POLLERR)) {
        cli_input_end(input);
    } else if (input->shown > 0) {
        take_shown(input);
    } else if (input->sent == input->loaded) {
        reload(input);
    }
    if (input->pipe >= 0 && input->sent < input->loaded)
        send_chunk(input);
}
