/* Start lines, fields, chunks and trailers. */
#include "proxy/h1/writer.h"

#include "http/grpc.h"

/* Shorter content is cheaper to copy, and to write along with the other messages of its turn. */
#define WORTH_NO_COPY 4096

/* ---- Heads ---- */

static inline void put_field(proxy_bytes *out, rsp_text name, rsp_text value)
{
    if (!proxy_bytes_reserve(out, name.size + value.size + 4))
        return;
    char *end = mempcpy(mempcpy(out->block + out->end, name.data, name.size), ": ", 2);
    if (value.size > 0)
        end = mempcpy(end, value.data, value.size);
    out->end = (size_t)((char *)mempcpy(end, "\r\n", 2) - out->block);
}

static void put_fields(proxy_bytes *out, rsp_fields fields)
{
    for (size_t i = 0; i < fields.count; i++)
        put_field(out, fields.items[i].name, fields.items[i].value);
}

static void put_upgrade(proxy_bytes *out, rsp_text protocols)
{
    proxy_bytes_puts(out, "Connection: Upgrade\r\n");
    put_field(out, rsp_text_of("Upgrade"), protocols);
}

/* `length` is -1 if there is none to state. */
static void end_head(proxy_writer *writer, int64_t length)
{
    proxy_bytes *out = &writer->bytes;
    writer->left = length;
    if (writer->framing == PROXY_FRAMING_CHUNKED) {
        proxy_bytes_puts(out, "Transfer-Encoding: chunked\r\n");
    } else if (length >= 0 && writer->framing != PROXY_FRAMING_CLOSE) {
        proxy_bytes_puts(out, "Content-Length: ");
        proxy_bytes_put_number(out, (uint64_t)length, 10);
        proxy_bytes_puts(out, "\r\n");
    }
    proxy_bytes_puts(out, "\r\n");
}

/* HTTP/2 allows trailers after a stated length, but HTTP/1.1 has them only after chunks. */
static bool needs_chunks(const rsp_part *first)
{
    const rsp_head *head = first->head;
    if (first->last)
        return first->trailers.count > 0 || (head->has_body && head->length < 0);
    return head->length < 0 || rsp_fields_find(head->fields, "Trailer").data ||
           rsp_is_grpc(rsp_fields_find(head->fields, "Content-Type"));
}

void proxy_write_request(proxy_writer *writer, const rsp_part *first)
{
    const rsp_head *head = first->head;
    proxy_bytes *out = &writer->bytes;
    proxy_bytes_append(out, head->method);
    proxy_bytes_puts(out, " ");
    proxy_bytes_append(out, head->target);
    proxy_bytes_puts(out, " HTTP/1.1\r\n");
    put_field(out, rsp_text_of("Host"), head->authority);
    put_fields(out, head->fields);
    if (head->wants_trailers)
        proxy_bytes_puts(out, "TE: trailers\r\nConnection: TE\r\n");
    if (head->upgrade.size > 0)
        put_upgrade(out, head->upgrade);
    if (head->has_body)
        writer->framing = needs_chunks(first) ? PROXY_FRAMING_CHUNKED : PROXY_FRAMING_LENGTH;
    end_head(writer, head->length);
}

/* Chunks let a caller tell a whole body from a cut one, so they are used wherever they can be. */
static proxy_framing framing_of_answer(const rsp_part *first, bool is_to_head, bool is_http_1_0)
{
    const rsp_head *head = first->head;
    if (head->status == 101)
        return PROXY_FRAMING_CLOSE;
    if (is_to_head || head->status == 204 || head->status == 304)
        return PROXY_FRAMING_NONE;
    if (!is_http_1_0 && needs_chunks(first))
        return PROXY_FRAMING_CHUNKED;
    return head->has_body && head->length < 0 ? PROXY_FRAMING_CLOSE : PROXY_FRAMING_LENGTH;
}

bool proxy_write_answer(proxy_writer *writer, const rsp_part *first, const proxy_message *request,
                        bool is_to_head, bool can_keep_alive)
{
    const rsp_head *head = first->head;
    proxy_bytes *out = &writer->bytes;
    writer->framing = framing_of_answer(first, is_to_head, request->is_http_1_0);
    bool keep_alive = can_keep_alive && writer->framing != PROXY_FRAMING_CLOSE;
    proxy_bytes_puts(out, "HTTP/1.1 ");
    proxy_bytes_put_number(out, (uint64_t)head->status, 10);
    proxy_bytes_puts(out, " ");
    proxy_bytes_append(out, head->phrase);
    proxy_bytes_puts(out, "\r\n");
    put_fields(out, head->fields);
    if (head->status == 101)
        put_upgrade(out, head->upgrade);
    else if (!keep_alive)
        proxy_bytes_puts(out, "Connection: close\r\n");
    else if (request->is_http_1_0)
        proxy_bytes_puts(out, "Connection: keep-alive\r\n");
    bool is_empty = writer->framing == PROXY_FRAMING_LENGTH && !head->has_body;
    end_head(writer, head->status == 204 ? -1 : is_empty ? 0 : head->length);
    return keep_alive;
}

/* ---- Writing ---- */

static size_t held_back(const proxy_writer *writer)
{
    return writer->framing == PROXY_FRAMING_LENGTH && writer->left == 0 && !writer->ended;
}

size_t proxy_writer_backlog(const proxy_writer *writer)
{
    size_t size = proxy_bytes_size(&writer->bytes);
    return size > 0 ? size - held_back(writer) : 0;
}

/* Writes the queue and then `lent`, and takes what went off the front of each. */
static ssize_t write_out(proxy_writer *writer, proxy_socket *socket, rsp_text *lent)
{
    ssize_t total = 0;
    while (!writer->bytes.failed) {
        rsp_text queued = proxy_bytes_text(&writer->bytes), more = *lent;
        if (queued.size + more.size <= held_back(writer))
            return total;
        (more.size > 0 ? &more : &queued)->size -= held_back(writer);
        ssize_t count = proxy_socket_write(socket, queued, more);
        if (count < 0)
            return count == PROXY_IO_AGAIN ? total : count;
        size_t of_queue = (size_t)count < queued.size ? (size_t)count : queued.size;
        proxy_bytes_consume(&writer->bytes, of_queue);
        *lent = rsp_text_skip(*lent, (size_t)count - of_queue);
        total += count;
    }
    return PROXY_IO_FAILED;
}

ssize_t proxy_writer_flush(proxy_writer *writer, proxy_socket *socket)
{
    return write_out(writer, socket, &(rsp_text){"", 0});
}

static void put_chunks(proxy_bytes *out, const rsp_part *part)
{
    if (part->data.size > 0) {
        proxy_bytes_put_number(out, part->data.size, 16);
        proxy_bytes_puts(out, "\r\n");
        proxy_bytes_append(out, part->data);
        proxy_bytes_puts(out, "\r\n");
    }
    if (part->last) {
        proxy_bytes_puts(out, "0\r\n");
        put_fields(out, part->trailers);
        proxy_bytes_puts(out, "\r\n");
    }
}

ssize_t proxy_write_body(proxy_writer *writer, const rsp_part *part, proxy_socket *socket)
{
    rsp_text content = part->data;
    ssize_t written = 0;
    writer->owed += content.size;
    writer->left -= (int64_t)content.size;
    writer->ended = part->last;
    if (writer->framing == PROXY_FRAMING_CHUNKED) {
        put_chunks(&writer->bytes, part);
    } else if (writer->framing != PROXY_FRAMING_NONE) {
        if (socket && content.size >= WORTH_NO_COPY)
            written = write_out(writer, socket, &content);
        proxy_bytes_append(&writer->bytes, content);
    }
    return written;
}

size_t proxy_writer_take_consumed(proxy_writer *writer)
{
    size_t backlog = proxy_writer_backlog(writer);
    size_t consumed = writer->owed > backlog ? writer->owed - backlog : 0;
    writer->owed -= consumed;
    return consumed;
}
