#include "cli/deliver.h"

#include "cli/terminal.h"

#include <errno.h>
#include <sys/stat.h>

sim_palette cli_palette_of_stdout(void)
{
    return (sim_palette){cli_paint(stdout, CLI_PLAIN), cli_paint(stdout, CLI_BOLD),
                         cli_paint(stdout, CLI_DIM), cli_paint(stdout, CLI_RED)};
}

static bool is_same_file(const char *a, const char *b)
{
    struct stat first;
    struct stat second;
    return a && b && stat(a, &first) == 0 && stat(b, &second) == 0 && S_ISREG(first.st_mode) &&
           first.st_dev == second.st_dev && first.st_ino == second.st_ino;
}

bool cli_would_overwrite_input(const cli_arguments *arguments, const char *config,
                               const char *output)
{
    bool found = is_same_file(output, config);
    for (size_t i = 0; i < arguments->operand_count; i++)
        found |= is_same_file(output, arguments->operands[i]);
    return found;
}

bool cli_deliver(rsp_buffer *text, const char *path)
{
    errno = ENOMEM;
    FILE *stream = NULL;
    if (!text->failed)
        stream = path ? fopen(path, "we") : stdout;
    bool written = stream && fputs(rsp_buffer_text(text).data, stream) != EOF;
    if (stream && (path ? fclose(stream) : fflush(stream)) != 0)
        written = false;
    if (!written)
        cli_fail(CLI_EXIT_FAILED, "cannot write %s: %s", path ? path : "the output",
                 strerror(errno));
    rsp_buffer_free(text);
    return written;
}

int cli_fail_to_report(const respite_error *error)
{
    return cli_fail(error->code == RESPITE_ERROR_MEMORY ? CLI_EXIT_FAILED : CLI_EXIT_USAGE, "%s",
                    error->message);
}
