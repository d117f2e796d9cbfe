"""Configuration files as people save them, their mistakes, and the limits."""

import json

import pytest

PLAIN = """\
# Größe
dependencies:
  pricing:
    timeout:
      attempt: 500ms
    retry:
      attempts: 2
      on: [500, 503]
"""


@pytest.fixture
def check(respite, tmp_path):
    def run(text, **options):
        (tmp_path / "r.yaml").write_bytes(text if isinstance(text, bytes) else text.encode())
        return respite("check", "r.yaml", "--json", **options)
    return run


@pytest.mark.parametrize("text", [
    PLAIN,
    PLAIN.rstrip(),
    PLAIN.replace("\n", "\r\n").encode("utf-8-sig"),
    PLAIN.replace("\n", "\r"),
    PLAIN.replace("\n", "  \n\n"),
    PLAIN.encode("utf-16"),
    ("\ufeff" + PLAIN).encode("utf-16-be"),
    f"%YAML 1.2\n---\n{PLAIN}...\n",
    f"---\n{PLAIN}---\n",
    PLAIN.replace("500ms", "'0.5 s' # slow"),
    PLAIN.replace("500ms", "|\n        500ms"),
    PLAIN.replace("500ms", "${ATTEMPT}"),
    PLAIN.replace("[500, 503]", "500, 503"),
    PLAIN.replace("[500, 503]", "\n      - 500\n      - '503'"),
    "dependencies: {pricing: {timeout.attempt: 500ms, retry.attempts: !!int 2, backoff: }}",
    json.dumps({"dependencies": {"pricing": {"timeout": {"attempt": "500ms"},
                                             "retry": {"attempts": 2}}}}, indent="\t"),
], ids=range(16))
def test_it_reads_alike_however_it_is_saved(check, text):
    done = check(text, env={"ATTEMPT": "500ms"})
    assert (done.code, done.json()["dependencies"]["pricing"]["plan_ms"]) == (0, 1100)


@pytest.mark.parametrize("line, cause", [
    ("timout: {attempt: 1s}", 'unknown key "timout"; did you mean "timeout"?'),
    ("timeout: {atempt: 1s}", 'did you mean "timeout.attempt"?'),
    ("attempts: 2", 'did you mean "retry.attempts"?'),
    ("lissen: a:1", 'did you mean "listen"?'),
    ("latency: {median: 5ms}", "`median` and `p99` go together"),
    ("latency: {percentiles: {0%: 1ms, 50%: 2ms}}", "start at 0% and end at 100%"),
    ("latency: {percentiles: {0%: 3ms, 100%: 2ms}}", "times must not fall"),
    ("latency: {percentiles: {0%: 1ms, p99: 2ms}}", "expected a share"),
    ("capacity: 0", "capacity"),
    ("timeout: 2s", "timeout: this is a group of settings"),
    ("timeout: {attempt:2s}", 'put a space after "timeout.attempt:"'),
    ("timeout: {attempt: }", "timeout.attempt: needs a value"),
    ("timeout: {attempt: [1s]}", "timeout.attempt: takes one value"),
    ("timeout: {attempt: {a: 1s}}", "timeout.attempt: expected a single value"),
    ("timeout: {attempt: 0s}", "out of range"),
    ("timeout: {attempt: '1,5s'}", "is not a duration"),
    ("workers: 2", "repeated; it is also on line 3"),
    ("retry.attempts: 2", "retry.attempts: this setting is repeated"),
    ("caller_deadline: 5", "unit"),
    ("rate: fast", 'rate: "fast" is not a number'),
    ("calls: [pricin]", 'no dependency "pricin"; did you mean "pricing"?'),
    ("tls: {key: k.pem}", "tls.key: needs tls.cert"),
    ("listen: 8080", 'listen: "8080" is not host:port'),
    ("listen: http://me:hunter2@a:1", "is not host:port"),
    ("listen: a:99999", '"a:99999" is over 65535'),
    (f"listen: unix:/{'a' * 120}", "limited to 107 bytes"),
    ("routes: {prefix: /a}", "routes: expected a list"),
    ("routes: [/a]", "routes: expected a mapping"),
    ("routes: [{timeout.attempt: 1s}]", "needs a prefix"),
    ("routes: [{prefix: a}]", "the start of a path"),
    ("routes: [{prefix: /a/*}]", "no patterns"),
    ("routes: [{methods: []}]", "a list of methods"),
    ("routes: [{methods: [GET POST]}]", "a list of methods"),
    ("routes: [{prefix: /a, budget: {min: 1}}]", "budget.min: all of a dependency's routes share"),
    ("reconcile: {headers: [Authorization: hunter2]}", "put quotes around"),
    ("reconcile: {headers: [Bearer hunter2]}", "Name: value"),
    ("url: http://me:hunter2@a", "password"),
    ("url: ${RESPITE_UNSET}", "RESPITE_UNSET is not set"),
    ("url: ${URL:-hunter2}", "expected ${NAME}"),
    ("timeout: {attempt: ${SECRET}}", "put quotes around a value that uses ${NAME}"),
    ("timeout.attempt: ${SECRET}", "the value of ${SECRET} is not a duration"),
    ("${SECRET}: 1", "not in keys"),
    ("url: !env URL", "tags are not supported"),
    ("url: *nowhere", "*nowhere has no anchor"),
    ("routes: &loop [*loop]", "inside its own anchor"),
    ("<<: text", "expected a mapping's alias"),
    ("[a]: 1", "a key must be a name"),
    ('url: "http://a\\0b"', "NUL"),
    ('"\\e[2J": 1', 'unknown key "?[2J"'),
    ("\u00a0\u00a0url: http://a", "no-break space"),
    ("```", "remove the ```"),
    ("\turl: http://a", "spaces, not tabs"),
])
def test_a_mistake_gives_its_line_and_cause(check, line, cause):
    done = check("dependencies:\r\n  pricing:\r\n    workers: 1\r\n    retry: {attempts: 1}\r\n"
                 f"    {line}\r\n", env={"SECRET": "hunter2"})
    assert (done.code, done.out) == (2, b"")
    assert "r.yaml:5: " in done.err and cause in done.err
    assert "hunter2" not in done.err


@pytest.mark.parametrize("text, cause", [
    ("", "r.yaml:1: there are no dependencies"),
    ("admin:\u00a0a\ndrain: 1s\n", "no-break space"),
    ("- a\n", "r.yaml:1: expected a mapping"),
    ("dependencies: [a]\n", "r.yaml:1: dependencies: expected a mapping"),
    ("\ndependancies: {a: {}}\n", 'r.yaml:2: unknown key "dependancies"; did you mean "dep'),
    (PLAIN + "threads: 0\n", "r.yaml:9: threads: 0 is out of range"),
    (PLAIN + "ledger: ''\n", "r.yaml:9: ledger: expected"),
    (PLAIN + "  pricing: {}\n", "r.yaml:9: pricing: this key is repeated; it is also on line 3"),
    (PLAIN + '  "a\\nb": {}\n', "r.yaml:9: a?b: a name has"),
    (PLAIN + "---\n" + PLAIN, "r.yaml:9: a second YAML document"),
    (("\n" + PLAIN).encode("latin-1"), "r.yaml:2: "),
    ("dependencies:\n  a: {url: 'x\n", "quoted scalar from line 2"),
], ids=range(12))
def test_a_mistake_in_the_whole_file(check, text, cause):
    done = check(text)
    assert done.code == 2 and cause in done.err


def doubling(first, template, levels):
    return f"k0: &k0 {first}\n" + "".join(
        f"k{n + 1}: &k{n + 1} {template.replace('X', f'*k{n}')}\n" for n in range(levels))


def many(template, count):
    return ",".join(template.replace("N", str(n)) for n in range(count))


@pytest.mark.parametrize("make, limit", [
    (lambda: "#" * (16 << 20) + "\n" + PLAIN, "limit of 16MiB"),
    (lambda: "[" * 1_000_000, "limit of 32 levels"),
    (lambda: doubling("a", "[X]", 40), "limit of 32 levels"),
    (lambda: doubling("a", "[X, X, X, X, X, X, X, X]", 20), "aliases expanded"),
    (lambda: doubling("a" * (1 << 20), "[X, X]", 8), "aliases expanded"),
    (lambda: "a: " + "${BIG}" * 100_000, "64MiB of text"),
    (lambda: "dependencies: {a: {routes: [%s]}}" % many("{prefix: /N}", 1001), "1000 routes"),
    (lambda: "defaults: {reconcile.id: /%s}\ndependencies: {%s}"
     % ("a" * (8 << 20), many("dN: {}", 1000)), "limit of 256MiB"),
], ids=range(8))
def test_a_file_past_a_limit_is_refused(check, make, limit):
    done = check(make(), env={"BIG": "a" * 100_000})
    assert done.code == 2 and limit in done.err


@pytest.mark.parametrize("path, cause", [
    ("missing.yaml", "No such file"), (".", "Is a directory"), ("/dev/zero", "limit of 16MiB")])
def test_a_file_that_cannot_be_read_is_named(respite, path, cause):
    done = respite("check", path)
    assert done.code == 2 and f"{path}: " in done.err and cause in done.err


@pytest.mark.parametrize("key", ["fallback", "headers_to_add", "weight"])
def test_a_key_that_is_like_no_other_gets_no_suggestion(check, key):
    done = check(f"dependencies: {{a: {{{key}: 1}}}}")
    assert (done.code, f'unknown key "{key}"' in done.err, "mean" in done.err) == (2, True, False)
