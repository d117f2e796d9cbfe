#include "config/delay.h"

static const struct {
    const char *centre, *spread;
} shapes[] = {[RSP_DELAY_FIXED] = {"fixed", NULL},
              [RSP_DELAY_NORMAL] = {"normal", "deviation"},
              [RSP_DELAY_EXPONENTIAL] = {"exponential", NULL},
              [RSP_DELAY_LOG_NORMAL] = {"median", "p99"}};

static respite_code expect_together(const rsp_entry *entry, const char *a, const char *b,
                                    respite_error *error)
{
    if (!b || !rsp_node_find(entry->value, a) == !rsp_node_find(entry->value, b))
        return RESPITE_OK;
    return rsp_entry_fail(entry, error, "`%s` and `%s` go together", a, b);
}

static respite_code choose_shape(const rsp_entry *entry, rsp_delay_shape *shape,
                                 respite_error *error)
{
    size_t named = 0;
    for (size_t i = 0; i < RSP_COUNT(shapes); i++) {
        respite_code code = expect_together(entry, shapes[i].centre, shapes[i].spread, error);
        if (code)
            return code;
        if (rsp_node_find(entry->value, shapes[i].centre)) {
            *shape = (rsp_delay_shape)i;
            named++;
        }
    }
    if (named != 1)
        return rsp_entry_fail(entry, error, "give one of fixed, normal, exponential and median");
    return expect_together(entry, "outlier", "outlier_share", error);
}

static respite_code read_time(const rsp_entry *entry, const char *key, respite_time min,
                              respite_time *time, respite_error *error)
{
    return rsp_entry_duration(key ? rsp_node_find(entry->value, key) : NULL, min, RSP_DAY, time,
                              error);
}

static respite_code read_distribution(const rsp_entry *entry, rsp_delay *delay,
                                      respite_error *error)
{
    static const char *const keys[] = {"fixed", "normal",  "deviation",     "exponential", "median",
                                       "p99",   "outlier", "outlier_share", NULL};
    respite_code code = rsp_entry_expect_keys(entry, keys, error);
    if (!code)
        code = choose_shape(entry, &delay->shape, error);
    bool skewed = delay->shape == RSP_DELAY_LOG_NORMAL;
    if (!code)
        code = read_time(entry, shapes[delay->shape].centre, skewed ? RSP_MICROSECOND : 0,
                         &delay->centre, error);
    if (!code)
        code = read_time(entry, shapes[delay->shape].spread, skewed ? delay->centre : 0,
                         &delay->spread, error);
    if (!code)
        code = read_time(entry, "outlier", 0, &delay->outlier, error);
    return code ? code
                : rsp_entry_ratio(rsp_node_find(entry->value, "outlier_share"), 1, RSP_ONE,
                                  &delay->outlier_share, error);
}

respite_code rsp_entry_delay(const rsp_entry *entry, rsp_delay *delay, respite_error *error)
{
    if (!entry)
        return RESPITE_OK;
    *delay = (rsp_delay){0};
    if (entry->value->kind == RSP_NODE_MAPPING)
        return read_distribution(entry, delay, error);
    return rsp_entry_duration(entry, 0, RSP_DAY, &delay->centre, error);
}
