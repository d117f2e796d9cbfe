/* Follows the bounds of frames, and leaves all else about them to nghttp2. */
#include "proxy/h2/screen.h"

#include <nghttp2/nghttp2.h>

#define RESET_SIZE 4

static rsp_text take(rsp_text *input, size_t most)
{
    rsp_text taken = {input->data, most < input->size ? most : input->size};
    *input = rsp_text_skip(*input, taken.size);
    return taken;
}

static uint32_t number_at(const char *bytes, size_t size)
{
    uint32_t number = 0;
    for (size_t i = 0; i < size; i++)
        number = number << 8 | (unsigned char)bytes[i];
    return number;
}

static void begin_frame(proxy_h2_screen *screen, const char *header)
{
    uint32_t id = number_at(header + 5, 4) & INT32_MAX;
    screen->left = number_at(header, 3);
    screen->drops =
        header[3] == NGHTTP2_RST_STREAM && screen->left == RESET_SIZE && id > screen->last_opened;
    if (header[3] == NGHTTP2_HEADERS && id > screen->last_opened)
        screen->last_opened = id;
}

static rsp_text join_header(proxy_h2_screen *screen, rsp_text *input)
{
    rsp_text piece = take(input, sizeof screen->header - screen->header_size);
    memcpy(screen->header + screen->header_size, piece.data, piece.size);
    screen->header_size = (screen->header_size + piece.size) % sizeof screen->header;
    if (screen->header_size > 0)
        return (rsp_text){screen->header, 0};
    begin_frame(screen, screen->header);
    return (rsp_text){screen->header, screen->drops ? 0 : sizeof screen->header};
}

static size_t take_payload(proxy_h2_screen *screen, rsp_text *input)
{
    size_t size = take(input, screen->left).size;
    screen->left -= size;
    return size;
}

rsp_text proxy_h2_screen_next(proxy_h2_screen *screen, rsp_text *input)
{
    if (!screen->has_begun)
        *screen = (proxy_h2_screen){.has_begun = true, .left = NGHTTP2_CLIENT_MAGIC_LEN};
    if (screen->drops)
        take_payload(screen, input);
    if (input->size == 0)
        return *input;
    if (screen->left == 0 && (screen->header_size > 0 || input->size < sizeof screen->header))
        return join_header(screen, input);
    rsp_text run = {input->data, take_payload(screen, input)};
    while (input->size >= sizeof screen->header) {
        begin_frame(screen, take(input, sizeof screen->header).data);
        if (screen->drops)
            break;
        run.size += sizeof screen->header + take_payload(screen, input);
    }
    return run;
}
