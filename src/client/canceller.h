/* What a waiting call needs of a canceller. Both functions accept NULL. */
#ifndef RSP_CLIENT_CANCELLER_H
#define RSP_CLIENT_CANCELLER_H

#include <respite/curl.h>

bool rsp_canceller_has_fired(respite_canceller *canceller);

/* Readable once it has fired; -1, which poll() ignores, with no canceller. */
int rsp_canceller_fd(const respite_canceller *canceller);

#endif
