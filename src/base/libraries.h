/* Whether the Respite libraries in this process belong together. */
#ifndef RSP_BASE_LIBRARIES_H
#define RSP_BASE_LIBRARIES_H

#include <respite/respite.h>

/*
 * The loader refuses a library from another build, by the version on the engine's private symbols
 * (cmake/private-version.cmake). Those of 0.1.0 ask for none: each has its own copy of the engine,
 * which would misread this one's structs. This fails if one of them is loaded.
 */
respite_code rsp_libraries_check(respite_error *error);

#endif
