#include "base/buffer.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#define FIRST_CAPACITY 64

static bool grow(rsp_buffer *buffer, size_t needed)
{
    size_t capacity = buffer->capacity ? buffer->capacity * 2 : FIRST_CAPACITY;
    if (capacity < needed)
        capacity = needed;
    char *data = realloc(buffer->data, capacity);
    if (!data)
        return false;
    data[buffer->size] = '\0';
    buffer->data = data;
    buffer->capacity = capacity;
    return true;
}

bool rsp_buffer_reserve(rsp_buffer *buffer, size_t extra)
{
    if (buffer->failed)
        return false;
    if (extra < buffer->capacity - buffer->size)
        return true;
    buffer->failed = extra > SIZE_MAX / 4 || !grow(buffer, buffer->size + extra + 1);
    return !buffer->failed;
}

void rsp_buffer_append(rsp_buffer *buffer, const void *data, size_t size)
{
    if (size == 0 || !rsp_buffer_reserve(buffer, size))
        return;
    memcpy(buffer->data + buffer->size, data, size);
    buffer->size += size;
    buffer->data[buffer->size] = '\0';
}

void rsp_buffer_puts(rsp_buffer *buffer, const char *string)
{
    rsp_buffer_append(buffer, string, strlen(string));
}

void rsp_buffer_printf(rsp_buffer *buffer, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    int size = vsnprintf(NULL, 0, format, arguments);
    va_end(arguments);
    if (size < 0 || !rsp_buffer_reserve(buffer, (size_t)size)) {
        buffer->failed = true;
        return;
    }
    va_start(arguments, format);
    vsnprintf(buffer->data + buffer->size, (size_t)size + 1, format, arguments);
    va_end(arguments);
    buffer->size += (size_t)size;
}

void rsp_buffer_clear(rsp_buffer *buffer)
{
    buffer->size = 0;
    buffer->failed = false;
    if (buffer->data)
        buffer->data[0] = '\0';
}

char *rsp_buffer_take(rsp_buffer *buffer)
{
    if (!rsp_buffer_reserve(buffer, 0)) {
        rsp_buffer_free(buffer);
        return NULL;
    }
    char *data = buffer->data;
    *buffer = (rsp_buffer){0};
    return data;
}

void rsp_buffer_free(rsp_buffer *buffer)
{
    free(buffer->data);
    *buffer = (rsp_buffer){0};
}

int rsp_buffer_write(const char *bytes, size_t size, void *buffer)
{
    rsp_buffer_append(buffer, bytes, size);
    return 0;
}
