/*
 * One HTTP/1 message, from bytes that come in any pieces. It does no I/O. llhttp finds the framing,
 * and whatever two servers could read differently is refused on top of that.
 */
#ifndef PROXY_H1_PARSER_H
#define PROXY_H1_PARSER_H

#include "http/message.h"
#include "io/memory.h"

#include <llhttp.h>

/* Bytes that the parser may overwrite. */
typedef struct proxy_input {
    char *data;
    size_t size;
} proxy_input;

/* A head or trailers. */
typedef struct proxy_section {
    proxy_bytes raw; /* a copy, only if it came in several pieces */
    proxy_bytes index;
    rsp_text text;
} proxy_section;

typedef enum proxy_framing {
    PROXY_FRAMING_NONE,
    PROXY_FRAMING_LENGTH,
    PROXY_FRAMING_CHUNKED,
    PROXY_FRAMING_CLOSE
} proxy_framing;

/* Its texts may point into the input that completed the head or the trailers. */
typedef struct proxy_message {
    rsp_head head; /* its target, authority and upgrade are as they came */
    rsp_fields trailers;
    size_t hosts; /* how many Host fields it had */
    bool is_http_1_0;
    bool keep_alive;
    proxy_framing framing;
    rsp_text keep_alive_hint; /* the Keep-Alive header */
} proxy_message;

typedef enum proxy_expected {
    PROXY_EXPECT_REQUEST,
    PROXY_EXPECT_ANSWER,
    PROXY_EXPECT_ANSWER_TO_HEAD
} proxy_expected;

typedef enum proxy_parsed {
    PROXY_PARSED_MORE, /* all the input is used */
    PROXY_PARSED_HEAD, /* the head is whole: call again, even with no input left */
    PROXY_PARSED_END,  /* the message is whole, and the input that is left follows it */
    PROXY_PARSED_MALFORMED,
    PROXY_PARSED_TOO_LARGE,
    PROXY_PARSED_NO_MEMORY
} proxy_parsed;

typedef struct proxy_parser {
    proxy_message message;
    proxy_section head, trailers;
    const char *complaint; /* why it is malformed; static, and quotes none of the input */
    proxy_expected expected;
    enum { PROXY_IN_HEAD, PROXY_IN_BODY, PROXY_IN_TRAILERS, PROXY_AT_END } place;
    uint64_t left;    /* of a stated length */
    proxy_input body; /* gathered during one call */
    llhttp_t llhttp;
} proxy_parser;

void proxy_parser_init(proxy_parser *parser, proxy_expected expected, proxy_memory *memory);
void proxy_parser_clear(proxy_parser *parser);

/* Gives back the memory of a head that has been passed on. */
void proxy_parser_drop_head(proxy_parser *parser);

/*
 * Takes bytes off the front of `input`. `body` is set to the content among them, without its
 * framing, which is gathered in place. After the end or an error, do not call it again.
 */
proxy_parsed proxy_parse(proxy_parser *parser, proxy_input *input, rsp_text *body);

/* Drops the empty lines that may come before a message (RFC 9112, section 2.2). */
void proxy_skip_empty_lines(proxy_input *input);

/* After a switch of protocols: all that follows is content, until the connection closes. */
static inline void proxy_parser_tunnel(proxy_parser *parser)
{
    parser->place = PROXY_IN_BODY;
    parser->message.framing = PROXY_FRAMING_CLOSE;
    parser->message.head.length = -1;
    parser->message.head.has_body = true;
    parser->message.keep_alive = false;
}

/* Whether an orderly close at this point ends the message, rather than breaking it off. */
static inline bool proxy_parser_ends_at_close(const proxy_parser *parser)
{
    return parser->place != PROXY_IN_HEAD && parser->message.framing == PROXY_FRAMING_CLOSE;
}

#endif
