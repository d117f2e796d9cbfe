#include "proxy/exchange/upload.h"

static int64_t held(const proxy_upload *upload)
{
    return (int64_t)proxy_bytes_size(&upload->bytes);
}

bool proxy_upload_add(proxy_upload *upload, const rsp_part *part, bool is_grpc)
{
    proxy_bytes_append(&upload->bytes, part->data);
    if (upload->bytes.failed ||
        !proxy_trailers_keep(&upload->trailers, upload->bytes.memory, part->trailers))
        return false;
    upload->received += (int64_t)part->data.size;
    upload->is_whole = part->last;
    if (is_grpc)
        rsp_grpc_count_messages(&upload->messages, part->data);
    return true;
}

void proxy_upload_discard(proxy_upload *upload, const rsp_part *part)
{
    proxy_upload_clear(upload);
    upload->received += (int64_t)part->data.size;
    upload->is_whole = part->last;
}

bool proxy_upload_next(const proxy_upload *upload, proxy_upload_cursor *cursor, rsp_part *part)
{
    int64_t unsent = upload->received - cursor->given;
    if (cursor->gave_last || unsent > held(upload))
        return false;
    int64_t size = rsp_min(unsent, (int64_t)PROXY_WINDOW - (cursor->given - cursor->consumed));
    part->data = rsp_text_skip(proxy_bytes_text(&upload->bytes), (size_t)(held(upload) - unsent));
    part->data.size = (size_t)size;
    part->last = upload->is_whole && size == unsent;
    part->trailers = part->last ? proxy_field_list_view(&upload->trailers) : (rsp_fields){0};
    bool is_news = size > 0 || part->last || !cursor->gave_head;
    cursor->given += size;
    cursor->gave_head = true;
    cursor->gave_last = part->last;
    return is_news;
}

void proxy_upload_release(proxy_upload *upload, int64_t sent)
{
    int64_t count = sent - (upload->received - held(upload));
    if (!upload->is_streamed || count <= 0)
        return;
    proxy_bytes_consume(&upload->bytes, (size_t)count);
    upload->is_spent = true;
}

size_t proxy_upload_take_credit(proxy_upload *upload)
{
    int64_t settled = upload->received - (upload->is_streamed ? held(upload) : 0);
    int64_t credit = rsp_max(settled - upload->acknowledged, 0);
    upload->acknowledged += credit;
    return (size_t)credit;
}

void proxy_upload_clear(proxy_upload *upload)
{
    proxy_bytes_clear(&upload->bytes);
    proxy_field_list_close(&upload->trailers);
}
