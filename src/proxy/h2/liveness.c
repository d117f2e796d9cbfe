/* When to PING a dependency, and what its silence means. */
#include "proxy/h2/liveness.h"

#include "base/units.h"

/* The silence that prompts a PING: after request bytes, and while streams only wait. */
#define AFTER_REQUEST RESPITE_SECOND
#define WHILE_WAITING (10 * RESPITE_SECOND)

/* A server that is only paused may yet answer its calls, so dropping it waits much longer. */
#define RETIRE_AFTER RESPITE_SECOND
#define DROP_AFTER (20 * RESPITE_SECOND)

#define UNPROMPTED_INTERVAL (5 * RSP_MINUTE + RESPITE_SECOND) /* gRPC's proposal A8 */

proxy_h2_liveness proxy_h2_liveness_start(respite_time now)
{
    return (proxy_h2_liveness){now, RESPITE_NEVER, RESPITE_NEVER, .may_ping_at = 0};
}

void proxy_h2_liveness_heard(proxy_h2_liveness *liveness, respite_time now)
{
    liveness->heard_at = now;
    liveness->asked_at = liveness->pinged_at = RESPITE_NEVER;
}

/* What comes ahead of the acknowledgement was sent before the PING arrived, and earns no other. */
void proxy_h2_liveness_answered(proxy_h2_liveness *liveness)
{
    if (!liveness->awaits_ack)
        liveness->may_ping_at = 0;
}

void proxy_h2_liveness_acknowledged(proxy_h2_liveness *liveness, respite_time now)
{
    liveness->awaits_ack = false;
    liveness->may_ping_at = now + UNPROMPTED_INTERVAL;
}

void proxy_h2_liveness_asked(proxy_h2_liveness *liveness, respite_time now)
{
    liveness->asked_at = rsp_min(liveness->asked_at, now);
}

proxy_h2_advice proxy_h2_liveness_advise(proxy_h2_liveness *liveness, respite_time now)
{
    if (proxy_h2_liveness_is_pinged(liveness)) {
        respite_time waited = now - liveness->pinged_at;
        if (waited >= DROP_AFTER)
            return PROXY_H2_DROP;
        return waited >= RETIRE_AFTER ? PROXY_H2_RETIRE : PROXY_H2_WAIT;
    }
    bool is_silent =
        now - AFTER_REQUEST >= liveness->asked_at || now - WHILE_WAITING >= liveness->heard_at;
    if (!is_silent || now < liveness->may_ping_at)
        return PROXY_H2_WAIT;
    liveness->pinged_at = now;
    if (liveness->awaits_ack) /* it went silent again before it came to our last one */
        return PROXY_H2_WAIT;
    liveness->awaits_ack = true;
    return PROXY_H2_PING;
}

/* A request that its caller gives up, as a lost hedge is, counts only where no PING can tell. */
bool proxy_h2_liveness_is_doubted(const proxy_h2_liveness *liveness, bool timed_out,
                                  respite_time now)
{
    return liveness->asked_at != RESPITE_NEVER && (timed_out || now < liveness->may_ping_at);
}
