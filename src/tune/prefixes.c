#include "tune/prefixes.h"

#include <math.h>
#include <stdlib.h>

#define MAX_DEPTH 3
#define MAX_SEGMENT 32
#define MAX_CHILDREN 48
#define RARE 500         /* under one in so many of its parent's calls */
#define FEW_CALLS 3      /* too few to say that a prefix is slow */
#define FEW_OTHERS 100   /* too few to stand apart from */
#define MEDIAN_APART 3.0 /* times as long, or as short */
#define P99_APART 4.0

struct tune_prefix {
    char text[TUNE_PREFIX_SIZE]; /* with no slash at its end */
    bool is_whole_path;          /* of some call, so a route's prefix cannot end in a slash */
    bool is_split, holds_split;
    tune_prefix *parent, *children[MAX_CHILDREN];
    size_t child_count;
    int64_t last_seen; /* by the count of its parent's calls */
    tune_traffic traffic;
};

/* The first segment of a path, with its slash. Empty if it looks like an id or a token. */
static rsp_text first_segment(const char *path)
{
    static const char plain[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_.";
    size_t size = *path == '/' ? strspn(path + 1, plain) + 1 : 0;
    size_t digits = 0;
    for (size_t i = 0; i < size; i++)
        digits += rsp_is_digit(path[i]);
    bool is_word = size > 1 && size <= MAX_SEGMENT && digits < size - 1 && digits <= 4 &&
                   (path[size] == '/' || path[size] == '\0');
    return (rsp_text){path, is_word ? size : 0};
}

static tune_prefix *find_child(const tune_prefix *parent, rsp_text text)
{
    for (size_t i = 0; i < parent->child_count; i++) {
        if (rsp_text_is(text, parent->children[i]->text))
            return parent->children[i];
    }
    return NULL;
}

static void free_children(tune_prefix *prefix, size_t *room) // NOLINT(misc-no-recursion)
{
    for (size_t i = 0; i < prefix->child_count; i++) {
        free_children(prefix->children[i], room);
        free(prefix->children[i]);
    }
    *room += prefix->child_count;
}

/* Names such as users' would fill the tree, so the rare one that was seen longest ago gives way. */
static tune_prefix *reuse_child(tune_prefix *parent, size_t *room)
{
    int64_t rare = rsp_max(parent->traffic.counts.calls / RARE, FEW_CALLS);
    tune_prefix *oldest = NULL;
    for (size_t i = 0; i < parent->child_count; i++) {
        tune_prefix *child = parent->children[i];
        if (child->traffic.counts.calls < rare && (!oldest || child->last_seen < oldest->last_seen))
            oldest = child;
    }
    if (!oldest)
        return NULL;
    free_children(oldest, room);
    return memset(oldest, 0, sizeof *oldest);
}

/* `*child` is NULL if there is no room for it. False if memory ran out. */
static bool add_child(tune_prefix *parent, rsp_text text, size_t *room, tune_prefix **child)
{
    if (parent->child_count == MAX_CHILDREN || *room == 0) {
        *child = reuse_child(parent, room);
    } else if ((*child = calloc(1, sizeof **child))) {
        parent->children[parent->child_count++] = *child;
        --*room;
    } else {
        return false;
    }
    if (*child) {
        memcpy((*child)->text, text.data, text.size);
        (*child)->parent = parent;
    }
    return true;
}

bool tune_prefixes_add(tune_prefix **root, const tune_call *call, const respite_policy *policy,
                       size_t *room)
{
    if (!*root && !(*root = calloc(1, sizeof **root)))
        return false;
    char path[RSP_MAX_PREFIX + 1];
    path[rsp_path_normalise(rsp_text_of(call->path), path)] = '\0';

    tune_prefix *parent = *root;
    parent->traffic.counts.calls++;
    rsp_text text = {path, 0};
    for (size_t depth = 0; depth < MAX_DEPTH && first_segment(path + text.size).size; depth++) {
        text.size += first_segment(path + text.size).size;
        tune_prefix *child = find_child(parent, text);
        if (!child && !add_child(parent, text, room, &child))
            return false;
        if (!child)
            break;
        child->last_seen = parent->traffic.counts.calls;
        child->is_whole_path |= path[text.size] == '\0';
        tune_traffic_add(&child->traffic, call, policy);
        parent = child;
    }
    return true;
}

static void name(const tune_prefix *prefix, char text[TUNE_PREFIX_SIZE])
{
    char *end = stpcpy(text, prefix->text);
    if (!prefix->is_whole_path)
        memcpy(end, "/", sizeof "/");
}

static double log_ratio(const tune_traffic *a, const tune_traffic *b, double share)
{
    /* Below a few milliseconds, no timeout would tell them apart. */
    const double floor = 5 * RESPITE_MILLISECOND;
    return log(fmax((double)tune_traffic_quantile(a, share), floor) /
               fmax((double)tune_traffic_quantile(b, share), floor));
}

/* How much of the variance in latency it explains, as a regression tree would ask; or 0. */
static double apartness(const tune_traffic *part, const tune_traffic *whole)
{
    if (tune_traffic_sent(part) < TUNE_ENOUGH_CALLS || part->counts.answered < FEW_OTHERS ||
        whole->counts.answered - part->counts.answered < FEW_OTHERS)
        return 0;
    tune_traffic rest = *whole;
    tune_traffic_remove(&rest, part);
    double median = log_ratio(part, &rest, 0.5);
    double tail = log_ratio(part, &rest, 0.99);
    double size = (double)part->counts.answered;
    double others = (double)rest.counts.answered;

    /* A quick prefix is left to the dependency, unless it is the exception. */
    double gap = median >= log(MEDIAN_APART) || tail >= log(P99_APART) ? fmax(median, tail) : 0;
    if (size < others && -median >= log(MEDIAN_APART) && -tail >= log(P99_APART))
        gap = -median / 2;
    return gap * gap * size * others / (size + others);
}

/* A route's prefix is plain text, so one for /report also takes the calls to /reports. */
static bool would_take(const tune_prefix *prefix, const tune_prefix *sibling)
{
    return sibling == prefix || (prefix->is_whole_path && !sibling->is_split &&
                                 strncmp(sibling->text, prefix->text, strlen(prefix->text)) == 0);
}

/* The calls that a route for it would take. False if some of those have a route already. */
static bool gather(const tune_prefix *prefix, tune_traffic *taken)
{
    *taken = (tune_traffic){.passing_status = prefix->traffic.passing_status,
                            .lasting_status = prefix->traffic.lasting_status};
    for (size_t i = 0; i < prefix->parent->child_count; i++) {
        const tune_prefix *sibling = prefix->parent->children[i];
        if (!would_take(prefix, sibling))
            continue;
        if (sibling->holds_split)
            return false;
        tune_traffic_merge(taken, &sibling->traffic);
    }
    return true;
}

typedef struct choice {
    tune_prefix *prefix;
    double score;
} choice;

// NOLINTNEXTLINE(misc-no-recursion): it goes MAX_DEPTH deep.
static void choose(tune_prefix *parent, const tune_traffic *whole, choice *best)
{
    for (size_t i = 0; i < parent->child_count; i++) {
        tune_prefix *child = parent->children[i];
        if (child->is_split)
            continue;
        tune_traffic taken;
        double score = gather(child, &taken) ? apartness(&taken, whole) : 0;
        if (score > best->score)
            *best = (choice){child, score};
        choose(child, whole, best);
    }
}

bool tune_prefixes_split(tune_prefix *root, tune_traffic *traffic, char prefix[TUNE_PREFIX_SIZE],
                         tune_traffic *apart)
{
    choice best = {0};
    if (root)
        choose(root, traffic, &best);
    if (!best.prefix)
        return false;
    gather(best.prefix, apart);
    for (size_t i = 0; i < best.prefix->parent->child_count; i++) {
        tune_prefix *sibling = best.prefix->parent->children[i];
        sibling->is_split |= would_take(best.prefix, sibling);
    }
    for (tune_prefix *above = best.prefix->parent; above; above = above->parent)
        above->holds_split = true;
    name(best.prefix, prefix);
    tune_traffic_remove(traffic, apart);
    return true;
}

// NOLINTNEXTLINE(misc-no-recursion): it goes MAX_DEPTH deep.
static void find_slowest(const tune_prefix *parent, respite_time time, respite_time *slowest,
                         char prefix[TUNE_PREFIX_SIZE])
{
    for (size_t i = 0; i < parent->child_count; i++) {
        const tune_prefix *child = parent->children[i];
        const tune_traffic *traffic = &child->traffic;
        if (child->is_split)
            continue;
        if (!child->holds_split && traffic->counts.answered >= FEW_CALLS &&
            tune_traffic_quantile(traffic, 0.5) > time &&
            tune_traffic_quantile(traffic, 1) > *slowest) {
            *slowest = tune_traffic_quantile(traffic, 1);
            name(child, prefix);
        }
        find_slowest(child, time, slowest, prefix);
    }
}

respite_time tune_prefixes_slowest(const tune_prefix *root, respite_time time,
                                   char prefix[TUNE_PREFIX_SIZE])
{
    respite_time slowest = 0;
    if (root)
        find_slowest(root, time, &slowest, prefix);
    return slowest;
}

void tune_prefixes_free(tune_prefix *root)
{
    size_t room = 0;
    if (root)
        free_children(root, &room);
    free(root);
}
