#include "proxy/message/spool.h"

bool proxy_spool_add(proxy_spool *spool, const rsp_part *part)
{
    proxy_memory *memory = spool->body.memory;
    if (part->head && part->head != &spool->head &&
        !proxy_head_keep(&spool->fields, memory, part->head, &spool->head))
        return false;
    proxy_bytes_append(&spool->body, part->data);
    if (spool->body.failed || !proxy_trailers_keep(&spool->trailers, memory, part->trailers))
        return false;
    spool->is_whole = part->last;
    return true;
}

void proxy_spool_trim(proxy_spool *spool)
{
    if (spool->is_recording || spool->taken == 0)
        return;
    proxy_bytes_consume(&spool->body, spool->taken);
    spool->taken = 0;
}

bool proxy_spool_take(proxy_spool *spool, size_t room, rsp_part *part)
{
    proxy_spool_trim(spool);
    if (spool->end_taken || (!spool->head_taken && spool->head.status == 0))
        return false;
    rsp_text data = rsp_text_skip(proxy_bytes_text(&spool->body), spool->taken);
    bool last = spool->is_whole && data.size <= room;
    *part = (rsp_part){spool->head_taken ? NULL : &spool->head,
                       {data.data, data.size < room ? data.size : room},
                       last,
                       last ? proxy_field_list_view(&spool->trailers) : (rsp_fields){0}};
    spool->taken += part->data.size;
    spool->head_taken = true;
    spool->end_taken = last;
    return part->head || part->data.size > 0 || last;
}

void proxy_spool_clear(proxy_spool *spool)
{
    proxy_field_list_close(&spool->fields);
    proxy_field_list_close(&spool->trailers);
    proxy_bytes_clear(&spool->body);
    spool->taken = 0;
}
