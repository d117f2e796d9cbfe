/* The field lines of a head or trailers that llhttp has accepted. */
#ifndef PROXY_H1_FIELDS_H
#define PROXY_H1_FIELDS_H

#include "proxy/h1/parser.h"

/* What the fields that are not passed on have said. */
typedef struct proxy_hop {
    rsp_text transfer_encoding, upgrade, keep_alive;
    size_t transfer_encodings;
} proxy_hop;

/* Takes a line off the front of `rest`. False unless it ends in CRLF, and has no other CR. */
bool proxy_take_line(rsp_text *rest, rsp_text *line);

/*
 * Fills in the section's fields from `lines`, which end in an empty one. Returns a complaint, or
 * NULL. If memory ran out, the section's index says so.
 */
const char *proxy_fields_read(proxy_section *section, rsp_text lines, proxy_hop *hop);

#endif
