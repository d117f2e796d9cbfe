/* Feeds llhttp, pausing it wherever the message passes from one part to the next. */
#include "proxy/h1/parser.h"

#include "proxy/h1/fields.h"

static int on_headers_complete(llhttp_t *llhttp)
{
    proxy_parser *parser = llhttp->data;
    parser->place = PROXY_IN_BODY;
    return HPE_PAUSED;
}

static int on_body(llhttp_t *llhttp, const char *data, size_t size)
{
    proxy_input *body = &((proxy_parser *)llhttp->data)->body;
    if (data != body->data + body->size)
        memmove(body->data + body->size, data, size);
    body->size += size;
    return HPE_OK;
}

static int on_chunk_header(llhttp_t *llhttp)
{
    proxy_parser *parser = llhttp->data;
    if (llhttp->content_length > 0)
        return HPE_OK;
    parser->place = PROXY_IN_TRAILERS;
    return HPE_PAUSED;
}

static int on_message_complete(llhttp_t *llhttp)
{
    proxy_parser *parser = llhttp->data;
    parser->place = PROXY_AT_END;
    return HPE_PAUSED;
}

static const llhttp_settings_t callbacks = {
    .on_headers_complete = on_headers_complete,
    .on_body = on_body,
    .on_chunk_header = on_chunk_header,
    .on_message_complete = on_message_complete,
};

void proxy_parser_init(proxy_parser *parser, proxy_expected expected, proxy_memory *memory)
{
    memset(parser, 0, offsetof(proxy_parser, llhttp));
    parser->head.raw.memory = parser->head.index.memory = memory;
    parser->trailers.raw.memory = parser->trailers.index.memory = memory;
    parser->message.head.length = -1;
    parser->expected = expected;
    llhttp_init(&parser->llhttp, expected == PROXY_EXPECT_REQUEST ? HTTP_REQUEST : HTTP_RESPONSE,
                &callbacks);
    parser->llhttp.data = parser;
}

static void clear_section(proxy_section *section)
{
    proxy_bytes_clear(&section->raw);
    proxy_bytes_clear(&section->index);
}

void proxy_parser_drop_head(proxy_parser *parser)
{
    clear_section(&parser->head);
}

void proxy_parser_clear(proxy_parser *parser)
{
    clear_section(&parser->head);
    clear_section(&parser->trailers);
}

static void advance(proxy_input *input, size_t count)
{
    input->data += count;
    input->size -= count;
}

void proxy_skip_empty_lines(proxy_input *input)
{
    while (input->size > 0 && (input->data[0] == '\r' || input->data[0] == '\n'))
        advance(input, 1);
}

static proxy_parsed malformed(proxy_parser *parser, const char *complaint)
{
    parser->complaint = complaint;
    return PROXY_PARSED_MALFORMED;
}

/* Runs llhttp over at most `limit` bytes, or to its next pause. */
static bool execute(proxy_parser *parser, proxy_input *input, size_t limit)
{
    size_t size = input->size < limit ? input->size : limit;
    llhttp_errno_t status = llhttp_execute(&parser->llhttp, input->data, size);
    if (status == HPE_PAUSED) {
        size = (size_t)(llhttp_get_error_pos(&parser->llhttp) - input->data);
        llhttp_resume(&parser->llhttp);
    } else if (status != HPE_OK) {
        parser->complaint = llhttp_get_error_reason(&parser->llhttp);
        return false;
    }
    advance(input, size);
    return true;
}

/* Has llhttp go over a section. PROXY_PARSED_END means that the section is whole. */
static proxy_parsed gather(proxy_parser *parser, proxy_section *section, proxy_input *input)
{
    const char *start = input->data;
    unsigned place = parser->place;
    if (!execute(parser, input, RSP_MAX_HEAD - section->text.size))
        return PROXY_PARSED_MALFORMED;
    section->text = (rsp_text){start, (size_t)(input->data - start)};
    if (parser->place == place || proxy_bytes_size(&section->raw) > 0) {
        proxy_bytes_append(&section->raw, section->text);
        section->text = proxy_bytes_text(&section->raw);
    }
    if (section->raw.failed)
        return PROXY_PARSED_NO_MEMORY;
    if (parser->place != place)
        return PROXY_PARSED_END;
    return input->size > 0 ? PROXY_PARSED_TOO_LARGE : PROXY_PARSED_MORE;
}

static bool is_http_1(rsp_text version)
{
    return rsp_text_is(version, "HTTP/1.1") || rsp_text_is(version, "HTTP/1.0");
}

static const char *read_request_line(proxy_message *message, rsp_text line)
{
    message->head.method = rsp_text_split(&line, ' ');
    message->head.target = rsp_text_split(&line, ' ');
    return is_http_1(line) ? NULL : "the request is not HTTP/1.1 or HTTP/1.0";
}

static const char *read_status_line(proxy_message *message, rsp_text line, int status)
{
    if (!is_http_1(rsp_text_split(&line, ' ')))
        return "the answer is not HTTP/1.1 or HTTP/1.0";
    rsp_text code = rsp_text_split(&line, ' ');
    message->head.status = status;
    message->head.phrase = line;
    bool sound = code.size == 3 && status >= 100 && rsp_text_is_field_value(line);
    return sound ? NULL : "the status line is malformed";
}

static bool never_has_body(const proxy_parser *parser)
{
    int status = parser->message.head.status;
    return parser->expected == PROXY_EXPECT_ANSWER_TO_HEAD ||
           (parser->expected == PROXY_EXPECT_ANSWER &&
            (status < 200 || status == 204 || status == 304));
}

/* RFC 9112, section 6.3. Any coding but one `chunked` could be read in two ways. */
static const char *read_framing(proxy_parser *parser, const proxy_hop *hop)
{
    proxy_message *message = &parser->message;
    bool chunked = parser->llhttp.flags & F_CHUNKED;
    if (parser->llhttp.flags & F_CONTENT_LENGTH) {
        if (parser->llhttp.content_length > INT64_MAX)
            return "Content-Length is too large";
        parser->left = parser->llhttp.content_length;
        message->head.length = (int64_t)parser->left;
    }
    if (hop->transfer_encodings > 0 && (message->head.length >= 0 || message->is_http_1_0))
        return "Transfer-Encoding comes with Content-Length, or in HTTP/1.0";
    if (hop->transfer_encodings != (chunked ? 1 : 0) ||
        (chunked && !rsp_text_is_nocase(hop->transfer_encoding, "chunked")))
        return "Transfer-Encoding is not just chunked";

    if (never_has_body(parser))
        parser->llhttp.flags |= F_SKIPBODY;
    else if (chunked)
        message->framing = PROXY_FRAMING_CHUNKED;
    else if (message->head.length > 0)
        message->framing = PROXY_FRAMING_LENGTH;
    else if (message->head.length < 0 && parser->expected != PROXY_EXPECT_REQUEST)
        message->framing = PROXY_FRAMING_CLOSE;

    /* A 204 that announces a body may send one, which would be taken for the next answer. */
    bool may_overrun = message->head.status == 204 && (chunked || message->head.length > 0);
    /* After a 101 the connection no longer speaks HTTP, whether or not a tunnel is opened. */
    message->keep_alive =
        llhttp_should_keep_alive(&parser->llhttp) && !may_overrun && message->head.status != 101;
    return NULL;
}

static const char *read_head(proxy_parser *parser)
{
    proxy_message *message = &parser->message;
    rsp_text lines = parser->head.text;
    rsp_text first;
    if (!proxy_take_line(&lines, &first))
        return "a line does not end in CRLF";
    message->is_http_1_0 = parser->llhttp.http_minor == 0;

    proxy_hop hop = {0};
    const char *complaint = parser->expected == PROXY_EXPECT_REQUEST
                                ? read_request_line(message, first)
                                : read_status_line(message, first, parser->llhttp.status_code);
    if (!complaint)
        complaint = proxy_fields_read(&message->head.fields, &parser->head.index, lines, &hop);
    if (complaint)
        return complaint;
    message->head.authority = hop.host;
    message->hosts = hop.hosts;
    message->keep_alive_hint = hop.keep_alive;
    if (parser->llhttp.upgrade)
        message->head.upgrade = hop.upgrade;
    parser->llhttp.upgrade = 0; /* Whether to switch is not for llhttp to decide. */
    return read_framing(parser, &hop);
}

static proxy_parsed parse_head(proxy_parser *parser, proxy_input *input)
{
    proxy_section *head = &parser->head;
    if (head->text.size == 0)
        proxy_skip_empty_lines(input);
    proxy_parsed parsed = gather(parser, head, input);
    if (parsed != PROXY_PARSED_END)
        return parsed;
    const char *complaint = read_head(parser);
    if (complaint)
        return malformed(parser, complaint);
    parser->message.head.has_body = parser->message.framing != PROXY_FRAMING_NONE;
    if (!parser->message.head.has_body)
        parser->place = PROXY_AT_END;
    return head->index.failed ? PROXY_PARSED_NO_MEMORY : PROXY_PARSED_HEAD;
}

static proxy_parsed parse_trailers(proxy_parser *parser, proxy_input *input)
{
    proxy_section *trailers = &parser->trailers;
    proxy_parsed parsed = gather(parser, trailers, input);
    if (parsed != PROXY_PARSED_END)
        return parsed;
    proxy_hop hop = {0};
    const char *complaint =
        proxy_fields_read(&parser->message.trailers, &trailers->index, trailers->text, &hop);
    if (complaint)
        return malformed(parser, complaint);
    return trailers->index.failed ? PROXY_PARSED_NO_MEMORY : PROXY_PARSED_END;
}

static void take_unframed(proxy_parser *parser, proxy_input *input, rsp_text *body)
{
    body->size = input->size;
    if (parser->message.framing == PROXY_FRAMING_LENGTH) {
        body->size = parser->left < input->size ? (size_t)parser->left : input->size;
        parser->left -= body->size;
        parser->place = parser->left > 0 ? PROXY_IN_BODY : PROXY_AT_END;
    }
    advance(input, body->size);
}

proxy_parsed proxy_parse(proxy_parser *parser, proxy_input *input, rsp_text *body)
{
    *body = (rsp_text){input->data, 0};
    if (parser->place == PROXY_IN_HEAD)
        return parse_head(parser, input);
    if (parser->place == PROXY_IN_BODY && parser->message.framing != PROXY_FRAMING_CHUNKED) {
        take_unframed(parser, input, body);
    } else if (parser->place == PROXY_IN_BODY) {
        parser->body = (proxy_input){input->data, 0};
        if (!execute(parser, input, SIZE_MAX))
            return PROXY_PARSED_MALFORMED;
        body->size = parser->body.size;
    }
    if (parser->place == PROXY_IN_TRAILERS)
        return parse_trailers(parser, input);
    return parser->place == PROXY_AT_END ? PROXY_PARSED_END : PROXY_PARSED_MORE;
}
