/* Uses respite.hpp as a program would. test_cxx.py runs each case, and gives it a server. */
#include <respite/respite.hpp>

#include <cstdio>
#include <cstring>
#include <map>
#include <sqlite3.h>
#include <thread>

using namespace std::chrono_literals;

#define CHECK(condition) check(static_cast<bool>(condition), #condition, __LINE__)

namespace
{

/* With one slot and no queue, a slot that leaked would refuse the next call. */
const std::string one_slot =
    "limit.concurrency=1 limit.queue=0 backoff.base=1ms timeout.attempt=20s "
    "timeout.connect=20s timeout.ledger=20s";

struct trouble {
};

void check(bool holds, const char *condition, int line)
{
    if (!holds)
        throw std::logic_error("line " + std::to_string(line) + ": " + condition);
}

template <class Exception, class Action> bool throws(Action &&action)
{
    try {
        static_cast<void>(action());
    } catch (const Exception &) {
        return true;
    }
    return false;
}

respite_result healthy(respite::call &)
{
    return RESPITE_HEALTHY;
}

void values(const std::string &)
{
    respite::policy first("retry.attempts=5");
    respite::policy second = first;
    second.set("retry.attempts", "7");
    CHECK(first.value("retry.attempts") == "5" && second.value("retry.attempts") == "7");
    first = std::move(second);
    CHECK(first.value("retry.attempts") == "7" && !first.value("nonsense"));
    CHECK(throws<respite::error>(
        [&] { return first.set("retry.attempts", std::string("1\0x", 3)); }));
    try {
        respite::dependency bad("db", "retry.atempts=1");
        CHECK(!"it opened");
    } catch (const respite::error &error) {
        CHECK(error.code() == RESPITE_ERROR_INVALID && std::strstr(error.what(), "retry.attempts"));
    }
    CHECK(respite::new_key().size() == 36);
}

void lambda(const std::string &)
{
    respite::virtual_time time;
    respite::dependency db("db", "backoff.base=10s backoff.jitter=none timeout.attempt=1s");
    auto began = respite::clock::now();
    respite::result got = db.run(RESPITE_REPEATABLE, [&](respite::call &call) {
        CHECK(call.time_left() == 1s);
        time.advance(500ms);
        return call.attempts() < 3 ? RESPITE_LOST : RESPITE_HEALTHY;
    });
    CHECK(got && got.attempts == 3 && respite::clock::now() - began == 31500ms);

    got = db.run({}, [](respite::call &) { return RESPITE_LOST; });
    CHECK(!got && got.outcome == RESPITE_UNKNOWN && got.reason == RESPITE_REASON_UNSAFE);

    respite::policy once("retry.attempts=1");
    respite::call_options options(RESPITE_READ_ONLY);
    options.policy = &once;
    options.deadline = respite::clock::now() + 550ms;
    got = db.run(options, [](respite::call &call) {
        CHECK(call.time_left() == 500ms);
        return RESPITE_UNSENT;
    });
    CHECK(got.reason == RESPITE_REASON_ATTEMPTS && got.attempts == 1);
}

void state(const std::string &)
{
    respite::dependency db("db");
    CHECK(db.run({}, healthy));
    db.reconfigure(db.policy().set("limit.concurrency", "7"));
    CHECK(db.state().concurrency_limit == 7 && db.state().succeeded == 1);
    db.force_breaker(RESPITE_BREAKER_FORCED_OPEN);
    CHECK(db.run({}, healthy).refusal == RESPITE_REFUSAL_BREAKER);
    CHECK(respite::metrics({db}).find("dependency=\"db\"") != std::string::npos);
}

void cancelling(const std::string &)
{
    respite::dependency db("db", "backoff.base=1h backoff.cap=1h backoff.jitter=none");
    respite::canceller shutdown;
    respite::call_options options;
    options.canceller = &shutdown;
    std::thread stopper;
    respite::result got = db.run(options, [&](respite::call &) {
        stopper = std::thread([&] { shutdown.fire(); });
        return RESPITE_UNSENT;
    });
    stopper.join();
    CHECK(got.reason == RESPITE_REASON_CANCELLED && got.outcome == RESPITE_FAILED);
    CHECK(shutdown.has_fired() && !shutdown.sleep_until(respite::clock::now() + 1h));
}

void throwing_attempt(const std::string &)
{
    respite::dependency db("db", one_slot);
    auto fails = [](respite::call &) -> respite_result { throw trouble(); };
    CHECK(throws<trouble>([&] { return db.run({}, fails); }));
    respite::call kept(db);
    CHECK(throws<trouble>([&] { return kept.run(fails); }));
    CHECK(db.state().in_flight == 0 && kept.end().outcome == RESPITE_UNKNOWN);
    {
        respite::call left(db);
        CHECK(left.next());
    }
    CHECK(db.run({}, healthy));
}

void throwing_listener(const std::string &url)
{
    respite::dependency first("db", one_slot);
    int events = 0;
    first.on_event([&](const respite_event &) {
        events++;
        throw trouble();
    });
    respite::dependency db = std::move(first);
    respite::call kept(db);
    CHECK(throws<trouble>([&] { return kept.run(healthy); }));
    CHECK(kept.end() && events == 3);
    respite::response answer;
    CHECK(throws<trouble>([&] { respite::perform(db, url, answer); }));
    CHECK(answer && db.state().in_flight == 0);
    db.on_event(nullptr);
    CHECK(db.run({}, healthy));
}

void http(const std::string &url)
{
    respite::dependency api("api", one_slot);
    respite::request request(url);
    request.headers = {"X-Name: a"};
    request.body = std::string("a\0b", 3);
    respite::response answer = respite::perform(api, request);
    respite::response moved = std::move(answer);
    CHECK(moved && moved.status == 200 && moved.text() == request.body);
    CHECK(moved.header("content-length") == "3" && !moved.header("Absent"));

    std::string received;
    request.body.clear();
    request.source_size = 4;
    request.source = [](char *buffer, size_t size, size_t offset) {
        std::memcpy(buffer, &"wxyz"[offset], size);
    };
    request.sink = [&](const respite_response &, std::string_view piece) { received += piece; };
    CHECK(respite::perform(api, request) && received == "wxyz");

    request.url += std::string("\0/other", 7);
    CHECK(throws<respite::error>([&] { return respite::perform(api, request); }));
    CHECK(respite::perform(api, {"nonsense"}).error.code == RESPITE_ERROR_INVALID);
}

void throwing_callbacks(const std::string &url)
{
    respite::dependency api("api", one_slot);
    auto fails = [](auto &&...) { throw trouble(); };
    std::vector<respite::request> requests(7, respite::request(url));
    for (respite::request &each : requests)
        each.method = "POST";
    requests[0].sink = fails;
    requests[1].source = fails;
    requests[1].source_size = 1;
    requests[2].configure = fails;
    requests[3].judge = fails;
    requests[4].progress = fails;
    requests[5].inspect = fails;
    requests[6] = url + "/breaks";
    requests[6].sink = [](auto &&...) {};
    requests[6].rewind = fails;
    const respite_outcome outcomes[] = {RESPITE_UNKNOWN, RESPITE_UNKNOWN,   RESPITE_FAILED,
                                        RESPITE_UNKNOWN, RESPITE_SUCCEEDED, RESPITE_SUCCEEDED,
                                        RESPITE_FAILED};
    for (size_t i = 0; i < requests.size(); i++) {
        std::fprintf(stderr, "request %zu\n", i);
        respite::response answer;
        CHECK(throws<trouble>([&] { respite::perform(api, requests[i], answer); }));
        CHECK(answer.outcome == outcomes[i] && api.state().in_flight == 0);
        CHECK(respite::perform(api, url));
    }
}

void files(const std::string &url)
{
    respite::dependency pay = respite::config("respite.yaml").open("pay");
    CHECK(respite::config("respite.yaml").names() == std::vector<std::string>{"pay"});
    CHECK(throws<respite::error>([] { return respite::config("respite.yaml").open("other"); }));
    respite::ledger ledger("keys.db");
    respite::request charge(url);
    charge.body = "5";
    charge.key = "k";
    charge.ledger = ledger.get();
    CHECK(!respite::perform(pay, charge).replayed && respite::perform(pay, charge).replayed);
    CHECK(throws<trouble>([&] {
        ledger.list({}, [](const respite_record &record) -> bool {
            CHECK(std::strcmp(record.key, "k") == 0);
            throw trouble();
        });
    }));
    ledger.close();

    sqlite3 *opened = nullptr;
    CHECK(sqlite3_open(":memory:", &opened) == SQLITE_OK);
    std::unique_ptr<sqlite3, int (*)(sqlite3 *)> database(opened, sqlite3_close);
    CHECK(respite::keys(database.get(), "shop").get());
}

} // namespace

int main(int argc, char **argv)
{
    const std::map<std::string, void (*)(const std::string &)> cases = {
        {"values", values},
        {"lambda", lambda},
        {"state", state},
        {"cancelling", cancelling},
        {"throwing_attempt", throwing_attempt},
        {"throwing_listener", throwing_listener},
        {"http", http},
        {"throwing_callbacks", throwing_callbacks},
        {"files", files}};
    try {
        CHECK(argc == 3);
        cases.at(argv[1])(argv[2]);
    } catch (const std::exception &failure) {
        std::fprintf(stderr, "%s\n", failure.what());
        return 1;
    }
    return 0;
}
