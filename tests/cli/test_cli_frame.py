"""What all subcommands share: arguments, help, man pages, completion, and the manual's links."""

import re
import subprocess

import pytest

from support.programs import ROOT

COMMANDS = ["call", "run", "proxy", "ledger", "check", "sim", "tune"]


@pytest.mark.parametrize("command", COMMANDS)
def test_help_and_man_page_give_the_same_flags(respite, command):
    done = respite(command, "--help")
    assert (done.code, done.err) == (0, "")
    assert f"  {command} " in respite("--help").text
    flags = re.findall(r"^  (?:-\w, )?(--[\w-]+)", done.text.split("\nOptions\n")[1]
                       .split("\nSettings")[0], re.MULTILINE)
    page = subprocess.run(["man", "--warnings", "-l", "-"], capture_output=True, check=True,
                          input=respite("help", "man", command).out)
    assert page.stderr == b""
    assert flags and [flag for flag in flags if flag.encode() not in page.stdout] == []


def test_the_reference_page_is_the_tables(respite):
    assert respite("help", "markdown").text == (ROOT / "docs/settings.md").read_text(), \
        "run: build/bin/respite help markdown > docs/settings.md"


@pytest.mark.parametrize("words, message", [
    (["chek"], "did you mean check?"),
    (["http://me:hunter2@host/"], "must be a command"),
    (["run", "--timeout.conect", "1s"], "did you mean --timeout.connect?"),
    (["run", "--timeout.att", "1s"], "unknown option --timeout.att"),
    (["run", "--pasword=hunter2"], "unknown option --pasword;"),
    (["run", "--timeout.attempt"], "--timeout.attempt needs a value"),
    (["run", "--timeout.attempt=2"], '--timeout.attempt: "2" needs a unit'),
    (["run", "--capture=yes"], "--capture takes no value"),
    (["run", "-Z"], "unknown option -Z"),
    (["check", "--timeout.attempt", "1s"], "unknown option --timeout.attempt"),
])
def test_misuse_is_named(respite, words, message):
    done = respite(*words)
    assert (done.code, done.out) == (2, b"")
    assert message in done.err and "hunter2" not in done.err


@pytest.mark.parametrize("typed, offered", [
    ("c", ["call", "check"]),
    ("ledger re", ["reconcile", "resolve"]),
    ("call --timeout.at", ["--timeout.attempt"]),
    ("run --backoff.jitter e", ["equal"]),
])
def test_completion(respite, typed, offered):
    script = (f"{respite('help', 'bash').text}COMP_WORDS=(respite {typed})\n"
              f'COMP_CWORD={len(typed.split())}\n_respite\necho "${{COMPREPLY[@]}}"')
    done = subprocess.run(["bash", "-c", script], capture_output=True, text=True, check=True)
    assert sorted(done.stdout.split()) == offered


def prose(page):
    return re.sub(r"(?s)```.*?```", "", page.read_text())


def leads_somewhere(page, path, anchor):
    target = page.parent / path if path else page
    if not anchor or not target.exists():
        return target.exists()
    headings = re.findall(r"^#+ (.*)", prose(target), re.M)
    return anchor in (re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings)


def test_every_link_in_the_manual_leads_somewhere():
    pages = [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]
    links = [(page, *link) for page in pages
             for link in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(page))]
    assert len(links) > len(pages)
    assert [link for link in links if not leads_somewhere(*link)] == []


def test_help_lists_only_the_settings_that_a_command_uses(respite):
    names = {"--backoff.cap", "--limit.rate", "--grpc.retry_on"}
    listed = [len(names & set(respite(command, "--help").text.split()))
              for command in ("run", "call", "proxy")]
    assert listed == [1, 2, 3]
