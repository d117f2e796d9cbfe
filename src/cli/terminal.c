#include "cli/terminal.h"

#include "cli/command.h"

#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define ERASE_LINE "\r\033[K"
#define WRAP_OFF "\033[?7l"
#define WRAP_ON "\033[?7h"

static bool progress_is_showing;

static bool is_capable_terminal(FILE *stream)
{
    const char *kind = getenv("TERM");
    return isatty(fileno(stream)) && !(kind && strcmp(kind, "dumb") == 0);
}

static bool has_colour(FILE *stream)
{
    const char *refusal = getenv("NO_COLOR");
    return !(refusal && *refusal) && is_capable_terminal(stream);
}

const char *cli_paint(FILE *stream, cli_colour colour)
{
    static const char *const sequences[] = {
        [CLI_PLAIN] = "\033[0m", [CLI_BOLD] = "\033[1m",   [CLI_DIM] = "\033[2m",
        [CLI_RED] = "\033[31m",  [CLI_GREEN] = "\033[32m", [CLI_YELLOW] = "\033[33m",
    };
    return has_colour(stream) ? sequences[colour] : "";
}

void cli_progress(const char *format, ...)
{
    if (!is_capable_terminal(stderr))
        return;
    char line[512];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    /* A line that wrapped could not be erased again. */
    fprintf(stderr, ERASE_LINE WRAP_OFF "%s" WRAP_ON, line);
    progress_is_showing = true;
}

void cli_progress_clear(void)
{
    if (progress_is_showing)
        fputs(ERASE_LINE, stderr);
    progress_is_showing = false;
}

/* One write, so that lines from several threads or processes do not mix. */
__attribute__((format(printf, 2, 0))) static void say(cli_colour colour, const char *format,
                                                      va_list arguments)
{
    char line[2048];
    vsnprintf(line, sizeof line, format, arguments);
    /* Messages repeat names and paths, which must not be able to drive the terminal. */
    for (char *c = line; *c; c++) {
        if (((unsigned char)*c < ' ' && *c != '\n' && *c != '\t') || *c == 0x7f)
            *c = '?';
    }
    if (progress_is_showing)
        cli_progress_clear();
    fprintf(stderr, "%srespite:%s %s\n", cli_paint(stderr, colour), cli_paint(stderr, CLI_PLAIN),
            line);
}

void cli_say(cli_colour colour, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    say(colour, format, arguments);
    va_end(arguments);
}

int cli_fail(int status, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    say(CLI_RED, format, arguments);
    va_end(arguments);
    return status;
}

void cli_progress_bar(double done, const char *label)
{
    static const char bar[] = "##############################";
    static respite_time due;
    respite_time now = respite_now();
    if (due == 0) /* Quick work shows none. */
        due = now + 300 * RESPITE_MILLISECOND;
    if (now < due)
        return;
    due = now + 100 * RESPITE_MILLISECOND;
    int width = sizeof bar - 1;
    if (done < 0)
        cli_progress("%s", label);
    else
        cli_progress("[%-*.*s] %3.0f%%  %s", width, (int)(done * width), bar, done * 100, label);
}
