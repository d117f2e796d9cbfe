#include "client/response.h"

#include <stdlib.h>

/* What a response owns. It is kept in `reserved`, so that the response may be moved. */
typedef struct storage {
    char *head, *body, *redirects;
    respite_response_header *headers;
    respite_attempt *attempts;
    size_t attempt_room;
} storage;

_Static_assert(sizeof(storage) <= sizeof((respite_response){0}.reserved), "no room for storage");

static storage *storage_of(respite_response *response)
{
    return (storage *)response->reserved;
}

static void append_string(rsp_buffer *buffer, rsp_text text)
{
    /* libcurl refuses a NUL in a header, but the strings must stay in step whatever it does. */
    size_t size = strnlen(text.data, text.size);
    if (!rsp_buffer_reserve(buffer, size + 1))
        return;
    memcpy(buffer->data + buffer->size, text.data, size);
    buffer->size += size + 1;
    buffer->data[buffer->size - 1] = buffer->data[buffer->size] = '\0';
}

void rsp_curl_head_start(rsp_curl_head *head, int status, rsp_text status_line)
{
    head->status = status;
    head->count = 0;
    rsp_buffer_clear(&head->text);
    rsp_buffer_reserve(&head->text, 500);
    append_string(&head->text, status_line);
}

void rsp_curl_head_add(rsp_curl_head *head, rsp_header header)
{
    append_string(&head->text, header.name);
    append_string(&head->text, header.value);
    head->count++;
}

void rsp_curl_head_continue(rsp_curl_head *head, rsp_text more)
{
    if (head->count == 0 || head->text.failed)
        return;
    head->text.data[head->text.size - 1] = ' ';
    append_string(&head->text, more);
}

/* The header after `previous`, which is the status line or a value. */
static respite_response_header header_after(const char *previous)
{
    const char *name = previous + strlen(previous) + 1;
    return (respite_response_header){name, name + strlen(name) + 1};
}

bool rsp_curl_head_copy(rsp_curl_head *to, const rsp_curl_head *from)
{
    to->status = from->status;
    to->count = from->count;
    rsp_buffer_clear(&to->text);
    rsp_buffer_append(&to->text, from->text.data, from->text.size);
    return !to->text.failed;
}

void rsp_curl_head_write(const rsp_curl_head *head, rsp_buffer *out)
{
    respite_response_header header = {.value = head->text.data};
    rsp_buffer_printf(out, "%s\r\n", head->text.data);
    for (size_t i = 0; i < head->count; i++) {
        header = header_after(header.value);
        rsp_buffer_printf(out, "%s: %s\r\n", header.name, header.value);
    }
    rsp_buffer_puts(out, "\r\n");
}

const char *rsp_curl_head_find(const rsp_curl_head *head, const char *name)
{
    respite_response_header header = {.value = head->text.data};
    for (size_t i = 0; i < head->count && !head->text.failed; i++) {
        header = header_after(header.value);
        if (rsp_text_is_nocase(rsp_text_of(header.name), name))
            return header.value;
    }
    return NULL;
}

void rsp_response_init(respite_response *response)
{
    *response = (respite_response){.status_line = "", .body = "", .redirect_heads = ""};
}

void rsp_response_forget_answer(respite_response *response)
{
    storage *owned = storage_of(response);
    free(owned->head);
    free(owned->headers);
    response->headers = owned->headers = NULL;
    free(owned->redirects);
    response->redirect_url = owned->head = owned->redirects = NULL;
    response->redirect_heads = "";
    response->redirect_count = 0;
    response->status = 0;
    response->status_line = "";
    response->header_count = 0;
    response->replayed = false;
    rsp_response_take_body(response, &(rsp_buffer){0});
}

bool rsp_response_take_head(respite_response *response, rsp_curl_head *head)
{
    storage *owned = storage_of(response);
    rsp_response_forget_answer(response);
    if (head->text.failed)
        return false;
    owned->headers = malloc((head->count + 1) * sizeof *owned->headers);
    if (!owned->headers)
        return false;
    owned->head = head->text.data;
    for (size_t i = 0; i < head->count; i++)
        owned->headers[i] = header_after(i == 0 ? owned->head : owned->headers[i - 1].value);

    response->status = head->status;
    response->status_line = owned->head;
    response->headers = owned->headers;
    response->header_count = head->count;
    const char *replayed = respite_response_find(response, RSP_HEADER_REPLAYED);
    response->replayed = replayed && rsp_text_is_nocase(rsp_text_of(replayed), "true");
    *head = (rsp_curl_head){0};
    return true;
}

bool rsp_response_set_redirects(respite_response *response, size_t count, rsp_text heads,
                                const char *url)
{
    rsp_buffer both = {0};
    append_string(&both, heads);
    rsp_buffer_puts(&both, url);
    char *text = rsp_buffer_take(&both);
    if (!text)
        return false;
    response->redirect_heads = storage_of(response)->redirects = text;
    response->redirect_url = text + strlen(text) + 1;
    response->redirect_count = count;
    return true;
}

void rsp_response_take_body(respite_response *response, rsp_buffer *body)
{
    storage *owned = storage_of(response);
    free(owned->body);
    owned->body = body->data;
    response->body = rsp_buffer_text(body).data;
    response->body_size = body->size;
    *body = (rsp_buffer){0};
}

bool rsp_response_view(const respite_response *response, rsp_buffer *headers,
                       rsp_whole_answer *view)
{
    for (size_t i = 0; i < response->header_count; i++) {
        rsp_header header = {rsp_text_of(response->headers[i].name),
                             rsp_text_of(response->headers[i].value)};
        rsp_buffer_append(headers, &header, sizeof header);
    }
    rsp_text phrase = rsp_text_of(response->status_line);
    rsp_text_split(&phrase, ' ');
    rsp_text_split(&phrase, ' ');
    *view = (rsp_whole_answer){.status = response->status,
                               .phrase = phrase,
                               .headers = (const void *)headers->data,
                               .header_count = response->header_count,
                               .body = {response->body, response->body_size}};
    return !headers->failed;
}

bool rsp_response_expect_attempt(respite_response *response)
{
    storage *owned = storage_of(response);
    if (response->attempt_count < owned->attempt_room)
        return true;
    size_t room = 2 * owned->attempt_room + 2;
    respite_attempt *attempts = realloc(owned->attempts, room * sizeof *attempts);
    if (!attempts)
        return false;
    response->attempts = owned->attempts = attempts;
    owned->attempt_room = room;
    return true;
}

size_t rsp_response_add_attempt(respite_response *response)
{
    *rsp_response_attempt(response, response->attempt_count) =
        (respite_attempt){.duration = RESPITE_NEVER};
    return response->attempt_count++;
}

respite_attempt *rsp_response_attempt(respite_response *response, size_t index)
{
    return &storage_of(response)->attempts[index];
}

const char *respite_response_find(const respite_response *response, const char *name)
{
    for (size_t i = 0; i < response->header_count; i++) {
        if (rsp_text_is_nocase(rsp_text_of(response->headers[i].name), name))
            return response->headers[i].value;
    }
    return NULL;
}

void respite_response_free(respite_response *response)
{
    storage *owned = storage_of(response);
    rsp_response_forget_answer(response);
    free(owned->attempts);
    *owned = (storage){0};
    response->attempts = NULL;
    response->attempt_count = 0;
}
