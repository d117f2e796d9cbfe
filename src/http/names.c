#include "http/names.h"

bool rsp_header_is_hop_by_hop(rsp_text name)
{
    return rsp_text_is_nocase(name, "Connection") || rsp_text_is_nocase(name, "Keep-Alive") ||
           rsp_text_is_nocase(name, "Proxy-Connection") || rsp_text_is_nocase(name, "TE") ||
           rsp_text_is_nocase(name, "Transfer-Encoding") || rsp_text_is_nocase(name, "Upgrade") ||
           rsp_text_is_nocase(name, "Proxy-Authenticate") ||
           rsp_text_is_nocase(name, "Proxy-Authorization");
}
