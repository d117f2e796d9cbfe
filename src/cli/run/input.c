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

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <unistd.h>

void cli_feed_open(cli_feed *feed, int64_t limit)
{
    *feed = (cli_feed){.kept.limit = limit, .pipe = -1};
    struct stat input;
    if (fstat(STDIN_FILENO, &input) != 0)
        return;
    if (S_ISFIFO(input.st_mode) || S_ISSOCK(input.st_mode)) {
        feed->kind = CLI_FEED_STREAM;
        feed->untouched = S_ISFIFO(input.st_mode);
    } else if (S_ISREG(input.st_mode) || S_ISBLK(input.st_mode)) {
        feed->kind = CLI_FEED_FILE;
        feed->start = lseek(STDIN_FILENO, 0, SEEK_CUR);
    }
}

void cli_feed_close(cli_feed *feed)
{
    cli_spool_empty(&feed->kept);
}

bool cli_feed_begin(cli_feed *feed, bool last_attempt, int *theirs)
{
    *theirs = -1;
    if (feed->kind == CLI_FEED_FILE)
        return lseek(STDIN_FILENO, feed->start, SEEK_SET) >= 0;
    if (feed->kind == CLI_FEED_SHARED || (last_attempt && feed->kept.size == 0))
        return true;

    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0)
        return false;
    *theirs = ends[0];
    feed->pipe = ends[1];
    feed->keeping = !last_attempt;
    feed->replayed = 0;
    feed->sent = feed->loaded = 0;
    if (feed->untouched && fcntl(feed->pipe, F_SETPIPE_SZ, PIPE_BUF) < 0)
        return false;
    return fcntl(feed->pipe, F_SETFL, O_NONBLOCK) == 0;
}

static void fail_to_read(cli_feed *feed)
{
    rsp_fail(&feed->lost, RESPITE_ERROR_SYSTEM, "%s", strerror(errno));
    feed->unreadable = true;
}

/* Moves at most `most` bytes from the stream to `chunk`, and keeps a copy. */
static void take(cli_feed *feed, size_t most)
{
    ssize_t size = read(STDIN_FILENO, feed->chunk, most);
    feed->ended = size == 0;
    if (size < 0 && errno != EAGAIN)
        fail_to_read(feed);
    if (size <= 0)
        return;
    feed->sent = 0;
    feed->loaded = (size_t)size;
    if (feed->keeping)
        feed->keeping =
            cli_spool_append(&feed->kept, feed->chunk, feed->loaded, &feed->lost) == RESPITE_OK;
    feed->replayed = feed->kept.size;
}

/* Takes from the stream as much of the shown page as the attempt has read. */
static void take_shown(cli_feed *feed)
{
    int unread = 0;
    ioctl(feed->pipe, FIONREAD, &unread);
    if (feed->shown > (size_t)unread) {
        take(feed, feed->shown - (size_t)unread);
        feed->sent = feed->loaded;
        feed->untouched = false;
        fcntl(feed->pipe, F_SETPIPE_SZ, CLI_SPOOL_CHUNK);
    }
    feed->shown = 0;
}

static void show(cli_feed *feed)
{
    ssize_t size = tee(STDIN_FILENO, feed->pipe, PIPE_BUF, SPLICE_F_NONBLOCK);
    feed->ended = size == 0;
    if (size > 0)
        feed->shown = (size_t)size;
    else if (size < 0 && errno != EAGAIN)
        feed->untouched = false; /* reading and writing will find out what is wrong */
}

static void reload(cli_feed *feed)
{
    ssize_t size = cli_spool_read(&feed->kept, feed->replayed, feed->chunk, sizeof feed->chunk);
    if (size <= 0) {
        fail_to_read(feed);
        return;
    }
    feed->sent = 0;
    feed->loaded = (size_t)size;
    feed->replayed += size;
}

static void send_chunk(cli_feed *feed)
{
    ssize_t size = write(feed->pipe, feed->chunk + feed->sent, feed->loaded - feed->sent);
    if (size >= 0)
        feed->sent += (size_t)size;
    else if (errno != EAGAIN)
        cli_feed_end(feed);
}

void cli_feed_end(cli_feed *feed)
{
    if (feed->shown > 0)
        take_shown(feed);
    cli_close(&feed->pipe);
}

static bool is_behind(const cli_feed *feed)
{
    return feed->shown > 0 || feed->sent < feed->loaded || feed->replayed < feed->kept.size;
}

struct pollfd cli_feed_interest(const cli_feed *feed)
{
    if (feed->pipe < 0 || feed->unreadable)
        return (struct pollfd){-1};
    if (is_behind(feed) || feed->ended)
        return (struct pollfd){feed->pipe, POLLOUT};
    return (struct pollfd){STDIN_FILENO, POLLIN};
}

void cli_feed_pump(cli_feed *feed, short events)
{
    if (!is_behind(feed) && !feed->ended) {
        if (feed->untouched)
            show(feed);
        else
            take(feed, sizeof feed->chunk);
    } else if (!is_behind(feed) || (events & POLLERR)) {
        cli_feed_end(feed);
    } else if (feed->shown > 0) {
        take_shown(feed);
    } else if (feed->sent == feed->loaded) {
        reload(feed);
    }
    if (feed->pipe >= 0 && feed->sent < feed->loaded)
        send_chunk(feed);
}
