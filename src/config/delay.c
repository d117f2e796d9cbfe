#include "config/delay.h"

static const struct {
    const char *centre, *spread;
} shapes[] = {[RSP_DELAY_FIXED] = {"fixed", NULL},
              [RSP_DELAY_NORMAL] = {"normal", "deviation"},
              [RSP_DELAY_EXPONENTIAL] = {"exponential", NULL},
              [RSP_DELAY_LOG_NORMAL] = {"median", "p99"},
              [RSP_DELAY_MEASURED] = {"percentiles", NULL}};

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
        return rsp_entry_fail(entry, error,
                              "give one of fixed, normal, exponential, median and percentiles");
    return expect_together(entry, "outlier", "outlier_share", error);
}

static respite_code read_time(const rsp_entry *entry, const char *key, respite_time min,
                              respite_time *time, respite_error *error)
{
    return rsp_entry_duration(key ? rsp_node_find(entry->value, key) : NULL, min, RSP_DAY, time,
                              error);
}

static respite_code add_percentile(const rsp_entry *entry, rsp_delay *delay, respite_error *error)
{
    int64_t share = 0;
    respite_time time = 0;
    if (!rsp_parse_ratio(rsp_text_of(entry->key), &share) || share > RSP_ONE)
        return rsp_entry_fail(entry, error, "expected a share from 0%% to 100%%");
    respite_code code = rsp_entry_duration(entry, 0, RSP_DAY, &time, error);
    rsp_percentile *added = &delay->percentiles[delay->percentile_count++];
    *added = (rsp_percentile){(uint32_t)share, (float)time};
    if (!code && added > delay->percentiles &&
        (added->share <= added[-1].share || added->time < added[-1].time))
        return rsp_entry_fail(entry, error, "shares must rise, and their times must not fall");
    return code;
}

static respite_code read_percentiles(const rsp_entry *entry, rsp_delay *delay, respite_error *error)
{
    size_t count = entry->value->count;
    respite_code code = rsp_entry_expect(entry, RSP_NODE_MAPPING, error);
    if (!code && count > RSP_MAX_PERCENTILES)
        return rsp_entry_fail(entry, error, "there is a limit of %d", RSP_MAX_PERCENTILES);
    for (size_t i = 0; !code && i < count; i++)
        code = add_percentile(&entry->value->entries[i], delay, error);
    if (!code && (count < 2 || delay->percentiles[0].share != 0 ||
                  delay->percentiles[count - 1].share != RSP_ONE))
        return rsp_entry_fail(entry, error, "they must start at 0%% and end at 100%%");
    return code;
}

static respite_code read_distribution(const rsp_entry *entry, rsp_delay *delay,
                                      respite_error *error)
{
    static const char *const keys[] = {"fixed", "normal",  "deviation",     "exponential", "median",
                                       "p99",   "outlier", "outlier_share", "percentiles", NULL};
    respite_code code = rsp_entry_expect_keys(entry, keys, error);
    if (!code)
        code = choose_shape(entry, &delay->shape, error);
    bool skewed = delay->shape == RSP_DELAY_LOG_NORMAL;
    if (!code && delay->shape == RSP_DELAY_MEASURED)
        code = read_percentiles(rsp_node_find(entry->value, "percentiles"), delay, error);
    else if (!code)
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
