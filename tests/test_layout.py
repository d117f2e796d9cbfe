"""The shape of src/, as docs/architecture.md gives it."""

import re
from collections import Counter

from support.programs import ROOT

SOURCES = sorted((ROOT / "src").glob("*/**/*.[ch]"))


def folder_of(path):
    return path.parent.relative_to(ROOT / "src").as_posix()


def folders_in_order():
    page = (ROOT / "docs/architecture.md").read_text()
    rows = re.findall(r"^\| `src/([a-z0-9/]+)` \|", page, re.M)
    return {folder: rank for rank, folder in enumerate(rows)}


def test_the_manual_lists_every_folder_and_no_other():
    assert set(folders_in_order()) == {folder_of(path) for path in SOURCES}


def test_a_folder_includes_only_those_above_it():
    rank = folders_in_order()
    wrong = [f"{path.relative_to(ROOT)} includes {header}" for path in SOURCES
             for header in re.findall(r'^#include "(.*)"', path.read_text(), re.M)
             if rank[header.rpartition("/")[0]] > rank[folder_of(path)]]
    assert wrong == []


def test_no_folder_has_over_30_files():
    sizes = Counter(folder_of(path) for path in SOURCES)
    assert {folder: size for folder, size in sizes.items() if size > 30} == {}


def folders_naming(pattern):
    return {folder_of(path) for path in SOURCES if re.search(pattern, path.read_text())}


def test_each_library_is_named_only_by_the_folder_that_wraps_it():
    assert folders_naming(r"\buv_|\bUV_|<uv\.h>") == {"io"}
    assert folders_naming(r"\bllhttp[_.]") == {"proxy/h1"}
    assert folders_naming(r"\bnghttp2[_/]") == {"proxy/h2"}
