/* -v: the headers that pass, fit to be pasted into a bug report. */
#include "cli/call/reporter.h"
#include "cli/terminal.h"
#include "client/header_line.h"

static bool contains(rsp_text text, const char *word)
{
    size_t size = strlen(word);
    for (size_t at = 0; at + size <= text.size; at++) {
        if (rsp_text_is_nocase((rsp_text){text.data + at, size}, word))
            return true;
    }
    return false;
}

static bool is_secret(rsp_text name)
{
    static const char *const signs[] = {"auth",    "cookie",     "key",     "token",
                                        "secret",  "pass",       "pwd",     "jwt",
                                        "art-api", "credential", "session", "signature"};
    if (rsp_text_is_nocase(name, RSP_HEADER_KEY) || contains(name, "authenticate"))
        return false;
    for (size_t i = 0; i < RSP_COUNT(signs); i++) {
        if (contains(name, signs[i]))
            return true;
    }
    return false;
}

/* Leaves out the rest of a word after any of `marks`, and whatever a terminal might obey. */
static void append_safely(rsp_buffer *out, rsp_text line, const char *marks)
{
    bool in_query = false;
    for (size_t i = 0; i < line.size; i++) {
        char c = line.data[i];
        bool is_mark = c != '\0' && strchr(marks, c);
        in_query = in_query && c != ' ';
        if (!in_query)
            rsp_buffer_printf(out, "%c%s", c >= ' ' && c <= '~' ? c : '.', is_mark ? "***" : "");
        in_query = in_query || is_mark;
    }
}

static void show_line(char mark, rsp_text line)
{
    rsp_header header = rsp_header_of_line(line);
    bool is_header = rsp_text_is_token(header.name);
    bool has_login = contains(header.value, "://") && contains(header.value, "@");
    bool has_token = mark == '>' && contains(header.value, "bearer ");
    rsp_buffer shown = {0};
    if (is_header && (is_secret(header.name) || has_login || has_token))
        rsp_buffer_printf(&shown, "%.*s: ***", RSP_TEXT_ARGS(header.name));
    else
        append_safely(&shown, line, is_header ? "?#" : "?"); /* OAuth puts tokens in fragments */
    cli_progress_clear();
    fprintf(stderr, "%s%c %s%s\n", cli_paint(stderr, CLI_DIM), mark, rsp_buffer_text(&shown).data,
            cli_paint(stderr, CLI_PLAIN));
    rsp_buffer_free(&shown);
}

/* libcurl's other remarks can quote headers and URLs whole. */
static bool is_about_connection(rsp_text text)
{
    static const char *const openings[] = {"Connected to ", "Re-using existing", "SSL connection"};
    for (size_t i = 0; i < RSP_COUNT(openings); i++) {
        size_t size = strlen(openings[i]);
        if (text.size >= size && memcmp(text.data, openings[i], size) == 0)
            return true;
    }
    return false;
}

static int on_debug(CURL *easy, curl_infotype kind, char *data, size_t size, void *context)
{
    (void)easy, (void)context;
    rsp_text rest = {data, size};
    if (kind == CURLINFO_TEXT && is_about_connection(rest))
        show_line('*', rsp_text_trim(rest));
    /* A folded line has no name to say whether it continues a secret. */
    if (kind == CURLINFO_HEADER_IN && size > 0 && (data[0] == ' ' || data[0] == '\t'))
        rest = rsp_text_of("***");
    while (rest.size > 0 && (kind == CURLINFO_HEADER_IN || kind == CURLINFO_HEADER_OUT))
        show_line(kind == CURLINFO_HEADER_IN ? '<' : '>', rsp_text_split(&rest, '\n'));
    return 0;
}

void cli_call_trace(CURL *easy)
{
    curl_easy_setopt(easy, CURLOPT_DEBUGFUNCTION, on_debug);
    curl_easy_setopt(easy, CURLOPT_VERBOSE, 1L);
}
