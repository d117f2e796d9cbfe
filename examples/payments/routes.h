/* Which handler serves which request. */
#ifndef PAYMENTS_ROUTES_H
#define PAYMENTS_ROUTES_H

#include "exchange.h"

/* Fills in ex->ids from `path`, a copy of the target that it cuts up; or answers, and gives NULL.
 */
handler *route(exchange *ex, char *path);

#endif
