"""Spans, as a collector receives them."""

import json
import re
import time

import pytest

from support.ports import refused_url
from support.steps import answer, hang_up, silence
from support.waiting import eventually

TRACE, PARENT = "0123456789abcdef" * 2, "fedcba9876543210"


def traceparent(flags="01", trace=TRACE):
    return {"traceparent": f"00-{trace}-{PARENT}-{flags}"}


@pytest.fixture
def collector(serve):
    return serve(answer(200, "{}"))


@pytest.fixture
def tracing(sidecar, collector):
    def start(url, settings=None, **variables):
        env = {"EXPORTER_OTLP_ENDPOINT": collector.url, "BSP_SCHEDULE_DELAY": "10", **variables}
        return sidecar(url, settings, env={f"OTEL_{name}": text for name, text in env.items()},
                       arguments=("--access-log", "-"))
    return start


def flat(attributes):
    return {each["key"]: next(iter(each["value"].values())) for each in attributes}


def spans_at_exit(proxy, collector):
    """In the order of their starts, with their attributes as a dict."""
    assert proxy.process.stop() == 0
    spans = [{**span, "attributes": flat(span["attributes"])} for request in collector.requests
             for resource in json.loads(request.body)["resourceSpans"]
             for scope in resource["scopeSpans"] for span in scope["spans"]]
    return sorted(spans, key=lambda span: (int(span["startTimeUnixNano"]), span["kind"]))


def test_a_call_and_its_attempts(serve, tracing, collector):
    server, began = serve(hang_up, answer(503), answer(404)), time.time_ns()
    proxy = tracing(server.url, {"routes": [{"prefix": "/a/", "methods": ["GET"]}]},
                    BSP_SCHEDULE_DELAY="60000")
    proxy.ask("GET", '/a/"b?token=hunter2', {
        **traceparent(), "tracestate": "a=b", "Authorization": "hunter2", "Cookie": "hunter2"})
    call, *attempts = spans_at_exit(proxy, collector)
    assert (call["name"], call["kind"], call["traceId"], call["parentSpanId"]) == (
        "GET /a/", 2, TRACE, PARENT)
    assert "status" not in call
    assert call["attributes"] == {
        "http.request.method": "GET", "url.path": '/a/"b', "url.scheme": "http",
        "http.route": "/a/", "client.address": "127.0.0.1", "http.response.status_code": "404",
        "respite.dependency": "api", "respite.outcome": "failed",
        "respite.reason": "not_retryable", "respite.attempts": "3"}
    assert [(each["name"], each["kind"], each["parentSpanId"], each["status"])
            for each in attempts] == [("GET", 3, call["spanId"], {"code": 2})] * 3
    assert [(each["attributes"].get("http.request.resend_count"), each["attributes"]["error.type"])
            for each in attempts] == [(None, "headers"), ("1", "503"), ("2", "404")]
    assert {"server.address": "127.0.0.1", "server.port": str(server.port),
            "url.full": server.url + '/a/"b'}.items() <= attempts[0]["attributes"].items()
    assert [(each.headers["traceparent"], each.headers["tracestate"])
            for each in server.requests] == [
        (f"00-{TRACE}-{each['spanId']}-01", "a=b") for each in attempts]
    assert began < int(call["startTimeUnixNano"]) < int(attempts[2]["endTimeUnixNano"]) <= int(
        call["endTimeUnixNano"]) < time.time_ns()
    assert b"hunter2" not in collector.requests[0].body
    assert json.loads(proxy.process.text)["trace_id"] == TRACE


def shape(value):
    if isinstance(value, dict):
        return {name: shape(each) for name, each in value.items()}
    return [shape(value[0])] if isinstance(value, list) else type(value)


def test_a_request_has_the_shape_of_the_specifications_example(serve, tracing, collector):
    """That is examples/trace.json of opentelemetry-proto. Its scope's attributes are optional."""
    attributes = [{"key": str, "value": {"stringValue": str}}]
    tracing(serve(answer()).url).ask(headers=traceparent())
    request = collector.wait_for()
    assert (request.method, request.target, request.headers["Content-Type"]) == (
        "POST", "/v1/traces", "application/json")
    assert shape(json.loads(request.body)) == {"resourceSpans": [{
        "resource": {"attributes": attributes},
        "scopeSpans": [{"scope": {"name": str, "version": str}, "spans": [{
            "traceId": str, "spanId": str, "parentSpanId": str, "name": str, "kind": int,
            "startTimeUnixNano": str, "endTimeUnixNano": str, "attributes": attributes}]}]}]}


def test_an_invalid_traceparent_begins_a_new_trace(serve, tracing, collector):
    invalid = [f"00-{'0' * 32}-{PARENT}-01", f"00-{TRACE}-{'0' * 16}-01", f"ff-{TRACE}-{PARENT}-01",
               f"00-{TRACE.upper()}-{PARENT}-01", f"00-{TRACE}-{PARENT}-01-more", "00-short",
               f"01-{TRACE}-{PARENT}-01x", f"00_{TRACE}-{PARENT}-01"]
    server = serve(answer())
    proxy = tracing(server.url)
    for each in (*invalid, f"01-{TRACE}-{PARENT}-09-more"):
        proxy.ask(headers={"traceparent": each, "tracestate": "a=b"})
    calls = [span for span in spans_at_exit(proxy, collector) if span["kind"] == 2]
    assert [span.get("parentSpanId") for span in calls] == [None] * len(invalid) + [PARENT]
    assert len({span["traceId"] for span in calls}) == len(calls)
    assert [each.headers["tracestate"] for each in server.requests] == [None] * 8 + ["a=b"]


@pytest.mark.parametrize("sampler, sampled", [
    ("", [True, False, True]), ("nonsense", [True, False, True]), ("always_on", [True] * 3),
    ("always_off", [False] * 3), ("parentbased_always_off", [True, False, False])])
def test_samplers(serve, tracing, collector, sampler, sampled):
    server = serve(answer())
    proxy = tracing(server.url, TRACES_SAMPLER=sampler)
    for path, headers in enumerate([traceparent("01"), traceparent("00"), {}]):
        proxy.ask("GET", f"/{path}", headers)
    paths = {span["attributes"].get("url.path") for span in spans_at_exit(proxy, collector)}
    assert [f"/{path}" in paths for path in range(3)] == sampled
    sent = [each.headers["traceparent"] for each in server.requests]
    assert [PARENT in each for each in sent[:2]] == [not each for each in sampled[:2]]
    assert re.fullmatch(f"00-[0-9a-f]{{32}}-[0-9a-f]{{16}}-0{sampled[2]:d}", sent[2])


def test_a_ratio_goes_by_the_id(serve, tracing, collector):
    proxy = tracing(serve(answer()).url, TRACES_SAMPLER="traceidratio", TRACES_SAMPLER_ARG="0.25")
    traces = [f"{'1' * 18}{digit:x}8{'0' * 12}" for digit in range(16)]
    for trace in traces:
        proxy.ask(headers=traceparent(trace=trace))
    assert {span["traceId"] for span in spans_at_exit(proxy, collector)} == set(traces[:4])


def test_the_exporters_variables(serve, tracing, collector):
    proxy = tracing(serve(answer()).url, EXPORTER_OTLP_TRACES_ENDPOINT=collector.url + "/own",
                    EXPORTER_OTLP_HEADERS="Authorization=Bearer%20hunter2, bad=hunter2%0d%0aA:b",
                    RESOURCE_ATTRIBUTES='service.name=lost,zone=a%2C"b', SERVICE_NAME="shop",
                    BSP_MAX_EXPORT_BATCH_SIZE="1", BSP_MAX_QUEUE_SIZE="many")
    proxy.ask()
    assert (len(spans_at_exit(proxy, collector)), len(collector.requests)) == (2, 2)
    request = collector.requests[0]
    assert (request.target, request.headers["Authorization"], request.headers["bad"]) == (
        "/own", "Bearer hunter2", None)
    assert flat(json.loads(request.body)["resourceSpans"][0]["resource"]["attributes"]) == {
        "service.name": "shop", "zone": 'a,"b'}
    assert (proxy.process.err.count("warning"), "hunter2" in proxy.process.err) == (2, False)


@pytest.mark.parametrize("variable, value", [
    ("SDK_DISABLED", "TRUE"), ("TRACES_EXPORTER", "none"), ("EXPORTER_OTLP_PROTOCOL", "grpc"),
    ("EXPORTER_OTLP_ENDPOINT", ""), ("EXPORTER_OTLP_ENDPOINT", "127.0.0.1:1")])
def test_turned_off_it_leaves_the_header_alone(serve, tracing, collector, variable, value):
    server = serve(answer())
    proxy = tracing(server.url, **{variable: value})
    proxy.ask(headers=traceparent())
    assert spans_at_exit(proxy, collector) == []
    assert server.requests[0].headers["traceparent"] == traceparent()["traceparent"]


def test_a_fault_is_marked_and_a_path_with_a_secret_is_not_shown(serve, tracing, collector):
    proxy = tracing(serve(answer()).url + "/hunter2", {"fault.share": "100%", "fault.delay": "1ms"})
    proxy.ask("PURGE", "/a")
    call, attempt = spans_at_exit(proxy, collector)
    assert (call["name"], call["attributes"]["http.request.method"]) == ("HTTP", "_OTHER")
    assert attempt["attributes"]["respite.fault"] == "delay"
    assert attempt["attributes"]["url.full"].endswith("/***/a")


@pytest.mark.parametrize("status, dropped", [(503, 0), (500, 1)])
def test_only_some_statuses_are_retried(serve, tracing, collector, status, dropped):
    collector.script(answer(status), answer(200))
    proxy = tracing(serve(answer()).url, BSP_MAX_EXPORT_BATCH_SIZE="1")
    proxy.ask()
    collector.wait_for(3 - dropped)
    assert proxy.metric("respite_proxy_spans_dropped_total") == dropped


def test_a_collector_that_hangs_costs_spans_and_nothing_else(serve, tracing, collector):
    collector.script(silence)
    proxy = tracing(serve(answer()).url, BSP_MAX_QUEUE_SIZE="10", EXPORTER_OTLP_TIMEOUT="600000")
    proxy.ask()
    collector.wait_for()
    assert {proxy.ask().status for _ in range(20)} == {200}
    eventually(lambda: proxy.metric("respite_proxy_spans_dropped_total") in (30, 31))
    assert proxy.process.stop() == 0


def test_an_absent_collector_is_logged_once(serve, tracing):
    proxy = tracing(serve(answer()).url, EXPORTER_OTLP_ENDPOINT=refused_url() + "/hunter2",
                    EXPORTER_OTLP_TIMEOUT="50")
    for count in (2, 4):
        proxy.ask()
        eventually(lambda: proxy.metric("respite_proxy_spans_dropped_total") == count)
    assert (proxy.process.err.count("dropped"), "hunter2" in proxy.process.err) == (1, False)
