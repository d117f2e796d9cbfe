/* Headers as libcurl takes and gives them: whole lines. */
#ifndef RSP_CLIENT_HEADER_LINE_H
#define RSP_CLIENT_HEADER_LINE_H

#include "http/names.h"

#include <curl/curl.h>

/* Splits at the colon, or at the semicolon of "Name;". With neither, the name is empty. */
static inline rsp_header rsp_header_of_line(rsp_text line)
{
    const char *colon = memchr(line.data, ':', line.size);
    const char *semicolon = memchr(line.data, ';', colon ? (size_t)(colon - line.data) : line.size);
    if (!colon && !semicolon)
        return (rsp_header){{line.data, 0}, line};
    size_t at = (size_t)((semicolon ? semicolon : colon) - line.data);
    return (rsp_header){{line.data, at}, rsp_text_trim(rsp_text_skip(line, at + 1))};
}

static inline bool rsp_line_is_header(const char *line, const char *name)
{
    return rsp_text_is_nocase(rsp_header_of_line(rsp_text_of(line)).name, name);
}

static inline bool rsp_lines_have(const struct curl_slist *lines, const char *name)
{
    while (lines && !rsp_line_is_header(lines->data, name))
        lines = lines->next;
    return lines != NULL;
}

#endif
