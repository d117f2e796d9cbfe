"""respite.hpp: the cases in cases.cpp, and the manual's examples."""

import re
import subprocess

import pytest

from support.programs import ROOT
from support.steps import echo, truncated

CASES = re.findall(r'\{"(\w+)", \1\}', (ROOT / "tests/cxx/cases.cpp").read_text())


def site(exchange):
    (truncated("half") if "breaks" in exchange.request.target else echo)(exchange)


@pytest.mark.parametrize("case", CASES)
def test_case(programs, serve, tmp_path, case):
    (tmp_path / "respite.yaml").write_text(
        "ledger: keys.db\ndependencies:\n"
        "  pay: {idempotency: {keys: enforce}, timeout: {attempt: 20s, ledger: 20s}}\n")
    done = programs.run("cxx-cases", case, serve(site).url)
    assert done.code == 0, done.err


def test_the_manuals_examples_compile():
    blocks = re.findall(r"```cpp\n(.*?)```", (ROOT / "docs/cxx.md").read_text(), re.S)
    assert blocks and CASES
    subprocess.run(["c++", "-std=c++17", "-Wall", "-Werror", "-fsyntax-only", "-xc++", "-",
                    f"-I{ROOT / 'include'}"], input="".join(blocks), text=True, check=True)
