/*
 * Respite for C++17: owning types over the C API, whose headers say what each operation means and
 * what is thread-safe. Link the libraries of the parts that you use.
 *
 *   respite::dependency cache("cache", "timeout.attempt=50ms");
 *   respite::result got = cache.run(RESPITE_READ_ONLY, [&](respite::call &call) {
 *       return fetch(key, call.time_left()) ? RESPITE_HEALTHY : RESPITE_LOST;
 *   });
 *
 * A call that fails is a result. Only a bad setting or argument, or a lack of resources, throws
 * respite::error. An exception from your own callback reaches you unchanged, once the call has
 * ended and freed its slot; it never passes through C.
 */
#ifndef RESPITE_RESPITE_HPP
#define RESPITE_RESPITE_HPP

#include <respite/http.h>
#include <respite/respite.h>

#include <atomic>
#include <chrono>
#include <cstdlib>
#include <exception>
#include <functional>
#include <memory>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

/* An installation may leave out any library but the engine. */
#if __has_include(<respite/config.h>)
#include <respite/config.h>
#endif
#if __has_include(<respite/ledger.h>)
#include <respite/ledger.h>
#include <respite/transaction.h>
#endif
#if __has_include(<respite/curl.h>) && __has_include(<curl/curl.h>)
#include <respite/curl.h>
#endif

namespace respite
{

class error : public std::runtime_error
{
public:
    error(respite_code code, const char *message) : std::runtime_error(message), code_(code)
    {
    }
    respite_code code() const noexcept
    {
        return code_;
    }

private:
    respite_code code_;
};

namespace detail
{

template <auto Free> struct deleter {
    template <class T> void operator()(T *object) const noexcept
    {
        Free(object);
    }
};

template <class T, auto Free> using owned = std::unique_ptr<T, deleter<Free>>;

/* Calls a C function whose last argument is a respite_error, and throws if it gives a code. */
template <class... Parameters, class... Arguments>
void invoke(respite_code (*function)(Parameters...), Arguments... arguments)
{
    respite_error failure{};
    if (function(arguments..., &failure) != RESPITE_OK)
        throw error(failure.code, failure.message);
}

/* The same for one that gives NULL on failure. */
template <class T, class... Parameters, class... Arguments>
T *invoke(T *(*function)(Parameters...), Arguments... arguments)
{
    respite_error failure{};
    T *made = function(arguments..., &failure);
    if (!made)
        throw error(failure.code, failure.message);
    return made;
}

/* C would stop at a NUL, and so send another URL or key than the one that was meant. */
inline const char *text(const std::string &string)
{
    if (string.find('\0') != std::string::npos)
        throw error(RESPITE_ERROR_INVALID, "a string holds a NUL");
    return string.c_str();
}

inline const char *text_or_null(const std::string &string)
{
    return string.empty() ? nullptr : text(string);
}

/* While it lives, the first exception from a callback on this thread is kept in `first`. */
class catcher
{
public:
    explicit catcher(std::exception_ptr &first) noexcept : outer_(std::exchange(current_, &first))
    {
    }
    ~catcher()
    {
        current_ = outer_;
    }
    catcher(const catcher &) = delete;
    catcher &operator=(const catcher &) = delete;

    /* Returns false if `callback` threw. */
    template <class Callback> static bool run(Callback &&callback) noexcept
    {
        try {
            callback();
            return true;
        } catch (...) {
            if (current_ && !*current_)
                *current_ = std::current_exception();
            return false;
        }
    }

private:
    static inline thread_local std::exception_ptr *current_ = nullptr;
    std::exception_ptr *outer_;
};

/* Runs C code that may call back, and then throws what a callback threw. */
template <class Action> void with_callbacks(Action &&action)
{
    std::exception_ptr thrown;
    {
        catcher scope(thrown);
        action();
    }
    if (thrown)
        std::rethrow_exception(thrown);
}

} // namespace detail

/* ---- Time ---------------------------------------------------------------------------------- */

/* respite_now(), as a clock for <chrono>. A deadline of time_point::max() is none. */
struct clock {
    using duration = std::chrono::duration<respite_time, std::nano>;
    using rep = duration::rep;
    using period = duration::period;
    using time_point = std::chrono::time_point<clock>;
    static constexpr bool is_steady = true;

    static time_point now() noexcept
    {
        return time_point(duration(respite_now()));
    }
};

/* For tests: while it lives, every sleep passes at once. Make it before any dependency. */
class virtual_time
{
public:
    virtual_time() noexcept
    {
        respite_clock replacement{};
        replacement.context = this;
        replacement.now = [](void *self) { return static_cast<virtual_time *>(self)->now_.load(); };
        replacement.sleep_until = [](respite_time until, void *self) {
            std::atomic<respite_time> &now = static_cast<virtual_time *>(self)->now_;
            for (respite_time was = now; was < until && !now.compare_exchange_weak(was, until);)
                continue;
        };
        respite_set_clock(&replacement);
    }
    ~virtual_time()
    {
        respite_set_clock(nullptr);
    }
    virtual_time(const virtual_time &) = delete;
    virtual_time &operator=(const virtual_time &) = delete;

    void advance(clock::duration by) noexcept
    {
        now_ += by.count();
    }

private:
    std::atomic<respite_time> now_{RESPITE_SECOND};
};

class canceller
{
public:
    canceller() : handle_(detail::invoke(respite_canceller_new))
    {
    }

    void fire() const noexcept
    {
        respite_canceller_fire(get());
    }
    bool has_fired() const noexcept
    {
        return respite_canceller_has_fired(get());
    }
    int fd() const noexcept
    {
        return respite_canceller_fd(get());
    }

    /* False if it fired first. */
    bool sleep_until(clock::time_point until) const noexcept
    {
        return respite_sleep_until(until.time_since_epoch().count(), get());
    }

    respite_canceller *get() const noexcept
    {
        return handle_.get();
    }

private:
    detail::owned<respite_canceller, respite_canceller_free> handle_;
};

/* ---- Policies ------------------------------------------------------------------------------ */

class policy
{
public:
    /* As in "timeout.attempt=200ms retry.on=502,503". */
    explicit policy(const std::string &settings = "")
        : handle_(detail::invoke(respite_policy_new, detail::text(settings)))
    {
    }
    explicit policy(const respite_policy &original)
        : handle_(detail::invoke(respite_policy_copy, &original))
    {
    }
    policy(const policy &original) : policy(*original.get())
    {
    }
    policy(policy &&) noexcept = default;
    policy &operator=(policy replacement) noexcept
    {
        handle_.swap(replacement.handle_);
        return *this;
    }

    policy &set(const std::string &name, const std::string &value)
    {
        detail::invoke(respite_policy_set, get(), detail::text(name), detail::text(value));
        return *this;
    }

    /* The value in force, with secrets masked; none if there is no such setting. */
    std::optional<std::string> value(const std::string &name) const
    {
        int size = respite_policy_get(get(), detail::text(name), nullptr, 0);
        if (size < 0)
            return std::nullopt;
        std::string shown(static_cast<size_t>(size), ' ');
        if (respite_policy_get(get(), name.c_str(), shown.data(), shown.size() + 1) != size)
            throw std::bad_alloc();
        return shown;
    }

    respite_policy *get() const noexcept
    {
        return handle_.get();
    }

private:
    detail::owned<respite_policy, respite_policy_free> handle_;
};

/* ---- Dependencies and calls ---------------------------------------------------------------- */

/* How a call ended. It is true only for a success: on false, look for RESPITE_UNKNOWN. */
struct [[nodiscard]] result {
    respite_outcome outcome;
    respite_reason reason;
    respite_refusal refusal;
    unsigned attempts;

    explicit operator bool() const noexcept
    {
        return outcome == RESPITE_SUCCEEDED;
    }
};

/* The pointers are borrowed until the call ends. */
struct call_options {
    call_options(unsigned call_flags = 0) noexcept : flags(call_flags)
    {
    }

    unsigned flags; /* RESPITE_REPEATABLE and its kin; with none, it is a write */
    clock::time_point deadline = clock::time_point::max();
    const respite::policy *policy = nullptr;
    const respite::canceller *canceller = nullptr;
};

/* It must outlive its calls. Moving it does not disturb them. */
class dependency
{
public:
    using listener = std::function<void(const respite_event &)>;

    explicit dependency(const std::string &name, const std::string &settings = "")
        : handle_(detail::invoke(respite_open, detail::text(name), detail::text(settings)))
    {
    }
    dependency(const std::string &name, const respite::policy &settings)
        : handle_(detail::invoke(respite_open_policy, detail::text(name), settings.get()))
    {
    }

    /* Calls `attempt(call &)`, which returns a respite_result, for each attempt that is allowed. */
    template <class Attempt> result run(const call_options &options, Attempt &&attempt);

    void reconfigure(const respite::policy &settings)
    {
        detail::with_callbacks([&] { detail::invoke(respite_reconfigure, get(), settings.get()); });
    }

    void force_breaker(respite_breaker_mode mode)
    {
        detail::with_callbacks([&] { respite_force_breaker(get(), mode); });
    }

    /*
     * Set it before the calls begin. An exception from it does not change the call, and is thrown
     * at the call's end; if that call was made through the C API, it is dropped.
     */
    void on_event(listener told, unsigned kinds = ~0U)
    {
        auto kept = told ? std::make_unique<listener>(std::move(told)) : nullptr;
        respite_listener relay = [](const respite_event *event, void *context) {
            detail::catcher::run([&] { (*static_cast<listener *>(context))(*event); });
        };
        respite_on_events(get(), kinds, kept ? relay : nullptr, kept.get());
        listener_ = std::move(kept);
    }

    respite_state state() const noexcept
    {
        return respite_dependency_state(get());
    }
    const char *name() const noexcept
    {
        return respite_dependency_name(get());
    }
    respite::policy policy() const
    {
        return respite::policy(*respite_dependency_policy(get()));
    }
    void seed(uint64_t value) noexcept
    {
        respite_seed(get(), value);
    }
    respite_dependency *get() const noexcept
    {
        return handle_.get();
    }

private:
    std::unique_ptr<listener> listener_;
    detail::owned<respite_dependency, respite_close> handle_;
};

/* One operation and its attempts. Leaving its scope ends it, however that happens. */
class call
{
public:
    explicit call(dependency &on, const call_options &options = {}) noexcept
    {
        respite_begin(&call_, on.get(), options.flags);
        if (options.policy)
            respite_set_policy(&call_, options.policy->get());
        respite_set_deadline(&call_, options.deadline.time_since_epoch().count());
        respite_set_canceller(&call_, options.canceller ? options.canceller->get() : nullptr);
    }
    ~call()
    {
        finish();
    }
    call(const call &) = delete;
    call &operator=(const call &) = delete;

    /* Sleeps as needed, then says whether to make an attempt. */
    [[nodiscard]] bool next() noexcept
    {
        detail::catcher scope(thrown_);
        return respite_next(&call_);
    }

    void report(respite_result how) noexcept
    {
        detail::catcher scope(thrown_);
        respite_report(&call_, how);
    }

    /* Respite cannot interrupt your code: give it this as its timeout. At least 1ms. */
    std::chrono::milliseconds time_left() const noexcept
    {
        return std::chrono::milliseconds(respite_ms_left(&call_));
    }

    unsigned attempts() const noexcept
    {
        return respite_call_attempts(&call_);
    }

    /* Throws what the listener threw, once. It may be called again, for the result. */
    result end()
    {
        respite_outcome outcome = finish();
        if (thrown_)
            std::rethrow_exception(std::exchange(thrown_, nullptr));
        return {outcome, respite_call_reason(&call_), respite_call_refusal(&call_), attempts()};
    }

    /* An exception from `attempt` ends the call, with that attempt perhaps applied. */
    template <class Attempt> result run(Attempt &&attempt)
    {
        try {
            while (next())
                report(attempt(*this));
        } catch (...) {
            finish();
            thrown_ = nullptr;
            throw;
        }
        return end();
    }

    respite_call *get() noexcept
    {
        return &call_;
    }

private:
    respite_outcome finish() noexcept
    {
        detail::catcher scope(thrown_);
        return respite_end(&call_);
    }

    respite_call call_;
    std::exception_ptr thrown_;
};

template <class Attempt> result dependency::run(const call_options &options, Attempt &&attempt)
{
    return call(*this, options).run(std::forward<Attempt>(attempt));
}

/* Their counters, in Prometheus's text format. */
inline std::string metrics(const std::vector<std::reference_wrapper<const dependency>> &of)
{
    std::vector<respite_dependency *> handles;
    handles.reserve(of.size());
    for (const dependency &each : of)
        handles.push_back(each.get());
    detail::owned<char, ::free> text(respite_metrics(handles.data(), handles.size()));
    if (!text)
        throw std::bad_alloc();
    return text.get();
}

/* A new UUIDv4, for an Idempotency-Key. */
inline std::string new_key()
{
    char key[RESPITE_KEY_SIZE];
    detail::invoke(respite_new_key, &key[0]);
    return key;
}

/* ---- Configuration files: link respite-config ---------------------------------------------- */

#ifdef RESPITE_CONFIG_H

/* Nothing that it gives depends on it afterwards. */
class config
{
public:
    explicit config(const std::string &path)
        : handle_(detail::invoke(respite_config_load, detail::text(path)))
    {
    }

    /* With its routes. */
    respite::policy policy(const std::string &name) const
    {
        return respite::policy(*detail::invoke(respite_config_policy, get(), detail::text(name)));
    }

    dependency open(const std::string &name) const
    {
        return dependency(name, policy(name));
    }

    std::vector<std::string> names() const
    {
        std::vector<std::string> all;
        while (const char *name = respite_config_name(get(), all.size()))
            all.emplace_back(name);
        return all;
    }

    respite_config *get() const noexcept
    {
        return handle_.get();
    }

private:
    detail::owned<respite_config, respite_config_free> handle_;
};

#endif

/* ---- Idempotency keys: link respite-ledger ------------------------------------------------- */

#ifdef RESPITE_LEDGER_H

class ledger
{
public:
    explicit ledger(const std::string &location, const respite_ledger_options &options = {})
        : handle_(detail::invoke(respite_ledger_open, detail::text(location), &options))
    {
    }

    /* As its destructor does, but throws if an answer could not be written. */
    void close()
    {
        detail::invoke(respite_ledger_close, handle_.release());
    }

    /* Calls `visit(const respite_record &)` until it returns false. */
    template <class Visit> void list(const respite_record_filter &filter, Visit visit) const
    {
        respite_record_visitor relay = [](const respite_record *record, void *context) {
            bool goes_on = false;
            detail::catcher::run([&] { goes_on = (*static_cast<Visit *>(context))(*record); });
            return goes_on;
        };
        detail::with_callbacks(
            [&] { detail::invoke(respite_ledger_list, get(), &filter, relay, &visit); });
    }

    respite_ledger *get() const noexcept
    {
        return handle_.get();
    }

private:
    static void discard(respite_ledger *handle) noexcept
    {
        respite_ledger_close(handle, nullptr);
    }

    detail::owned<respite_ledger, discard> handle_;
};

/* Keys inside your own transaction. Give get() to respite_claim() and respite_store(). */
class keys
{
public:
    keys(sqlite3 *connection, const std::string &service, const policy &settings = policy())
        : handle_(detail::invoke(respite_keys_sqlite, connection, detail::text(service),
                                 settings.get()))
    {
    }
    keys(pg_conn *connection, const std::string &service, const policy &settings = policy())
        : handle_(detail::invoke(respite_keys_postgres, connection, detail::text(service),
                                 settings.get()))
    {
    }

    respite_keys *get() const noexcept
    {
        return handle_.get();
    }

private:
    detail::owned<respite_keys, respite_keys_free> handle_;
};

#endif

/* ---- HTTP: link respite-curl --------------------------------------------------------------- */

#ifdef RESPITE_CURL_H

/* The members of a respite_request. An empty string or function stands for NULL. */
struct request {
    request(std::string target = "") : url(std::move(target))
    {
    }

    std::string url, method;
    std::vector<std::string> headers; /* "Name: value" */
    std::string body;
    std::string key, proxy;

    /* Borrowed until the call ends. */
    respite_ledger *ledger = nullptr;
    const respite::policy *policy = nullptr;
    const respite::canceller *canceller = nullptr;

    clock::time_point deadline = clock::time_point::max();
    size_t max_response = 0;
    size_t source_size = 0; /* of the body that `source` gives */
    uint64_t resume_from = 0;
    int max_redirects = 0;
    unsigned char ip_version = 0;
    bool follow_redirects = false, in_doubt = false, resume = false;

    /* These have no result: they throw to fail, which ends the call. */
    std::function<void(char *buffer, size_t size, size_t offset)> source;
    std::function<void(const respite_response &, std::string_view piece)> sink;
    std::function<void()> rewind;
    std::function<void(CURL *)> configure;
    std::function<void(const respite_response &, respite_verdict &)> judge;

    /* These only watch. If one throws, the call goes on, and the exception waits for its end. */
    std::function<void(const respite_progress &)> progress;
    std::function<void(CURL *)> inspect;
};

inline std::string_view body_of(const respite_response &answer) noexcept
{
    return {answer.body, answer.body_size};
}

/* The first header of this name, whatever its case. */
inline std::optional<std::string_view> header_of(const respite_response &answer, const char *name)
{
    const char *value = respite_response_find(&answer, name);
    return value ? std::optional<std::string_view>(value) : std::nullopt;
}

/* A respite_response that frees itself. It is true only for a success. */
class [[nodiscard]] response : public respite_response
{
public:
    response() noexcept : respite_response()
    {
        status_line = body = redirect_heads = "";
    }
    response(response &&original) noexcept : response()
    {
        swap(original);
    }
    response &operator=(response replacement) noexcept
    {
        swap(replacement);
        return *this;
    }
    ~response()
    {
        respite_response_free(this);
    }

    explicit operator bool() const noexcept
    {
        return outcome == RESPITE_SUCCEEDED;
    }
    std::string_view text() const noexcept
    {
        return body_of(*this);
    }
    std::optional<std::string_view> header(const char *name) const
    {
        return header_of(*this, name);
    }

private:
    void swap(response &other) noexcept
    {
        std::swap<respite_response>(*this, other);
    }
};

namespace detail
{

inline const request &request_of(void *context) noexcept
{
    return *static_cast<const request *>(context);
}

inline void relay_bodies(const request &from, respite_request &to)
{
    if (from.source)
        to.source = [](void *buffer, size_t size, size_t offset, void *context) {
            return catcher::run(
                [&] { request_of(context).source(static_cast<char *>(buffer), size, offset); });
        };
    if (from.sink)
        to.sink = [](const respite_response *answer, const void *data, size_t size, void *context) {
            std::string_view piece(static_cast<const char *>(data), size);
            return catcher::run([&] { request_of(context).sink(*answer, piece); });
        };
    if (from.rewind)
        to.rewind = [](void *context) { return catcher::run(request_of(context).rewind); };
}

inline void relay_hooks(const request &from, respite_request &to)
{
    if (from.configure)
        to.configure = [](CURL *easy, void *context) {
            return catcher::run([&] { request_of(context).configure(easy); });
        };
    if (from.judge)
        to.judge = [](const respite_response *answer, respite_verdict *verdict, void *context) {
            if (catcher::run([&] { request_of(context).judge(*answer, *verdict); }))
                return;
            *verdict = respite_verdict{};
            verdict->failed = true;
        };
    if (from.progress)
        to.progress = [](const respite_progress *progress, void *context) {
            catcher::run([&] { request_of(context).progress(*progress); });
        };
    if (from.inspect)
        to.inspect = [](CURL *easy, void *context) {
            catcher::run([&] { request_of(context).inspect(easy); });
        };
}

/* All but its headers. */
inline respite_request borrow(const request &from)
{
    respite_request to{};
    to.url = text_or_null(from.url);
    to.method = text_or_null(from.method);
    to.body = from.body.empty() ? nullptr : from.body.data();
    to.body_size = from.source ? from.source_size : from.body.size();
    to.key = text_or_null(from.key);
    to.proxy = text_or_null(from.proxy);
    to.ledger = from.ledger;
    to.policy = from.policy ? from.policy->get() : nullptr;
    to.canceller = from.canceller ? from.canceller->get() : nullptr;
    to.deadline = from.deadline.time_since_epoch().count();
    to.max_response = from.max_response;
    to.resume_from = from.resume_from;
    to.max_redirects = from.max_redirects;
    to.ip_version = from.ip_version;
    to.follow_redirects = from.follow_redirects;
    to.in_doubt = from.in_doubt;
    to.resume = from.resume;
    to.context = const_cast<request *>(&from);
    relay_bodies(from, to);
    relay_hooks(from, to);
    return to;
}

} // namespace detail

/* Fills in `answer` even if a callback throws, so that a write's outcome is not lost. */
inline void perform(dependency &on, const request &wanted, response &answer)
{
    answer = response();
    answer.outcome = wanted.in_doubt ? RESPITE_UNKNOWN : RESPITE_FAILED;
    answer.reason = RESPITE_REASON_NOT_RETRYABLE;
    std::vector<const char *> headers;
    headers.reserve(wanted.headers.size() + 1);
    for (const std::string &line : wanted.headers)
        headers.push_back(detail::text(line));
    headers.push_back(nullptr);
    respite_request borrowed = detail::borrow(wanted);
    borrowed.headers = headers.data();
    detail::with_callbacks([&] { answer.outcome = respite_perform(on.get(), &borrowed, &answer); });
}

inline response perform(dependency &on, const request &wanted)
{
    response answer;
    perform(on, wanted, answer);
    return answer;
}

#endif

} // namespace respite

#endif
