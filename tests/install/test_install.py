"""Respite as others get it: installed, packaged, and built into their own projects."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from support.programs import ROOT, environment
from support.steps import answer

HERE = Path(__file__).parent
LIBRARIES = ["respite", "respite-curl", "respite-config", "respite-ledger"]
STRICT = ["-Wall", "-Wextra", "-Wpedantic", "-Werror"]
JOBS = str(len(os.sched_getaffinity(0)))

# They share one build, so one worker runs them all.
pytestmark = pytest.mark.xdist_group("install")


def run(*command, env=None, **options):
    done = subprocess.run([str(word) for word in command], env=environment(env), text=True,
                          capture_output=True, timeout=1200, **options)
    assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-3000:]
    return done.stdout


def build_with_cmake(source, build, *options):
    run("cmake", "-S", source, "-B", build, *options)
    run("cmake", "--build", build, "--parallel", JOBS)


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """A git repository of the files as they are now, away from the checkout."""
    folder = tmp_path_factory.mktemp("source") / "respite"
    shutil.copytree(ROOT, folder, ignore=lambda where, names: [
        name for name in names if Path(where) == ROOT and name.startswith(("build", "."))])
    run("git", "init", "-q", cwd=folder)
    run("git", "add", ".", cwd=folder)
    run("git", "-c", "user.name=test", "-c", "user.email=test@example.invalid",
        "-c", "commit.gpgsign=false", "commit", "-qm", "All", cwd=folder)
    return folder


@pytest.fixture(scope="module")
def build(repository, tmp_path_factory):
    folder = tmp_path_factory.mktemp("build")
    build_with_cmake(repository, folder, "-DBUILD_TESTING=OFF", "-DCMAKE_INSTALL_LIBDIR=lib")
    return folder


@pytest.fixture(scope="module")
def prefix(build, tmp_path_factory):
    """An installation that has been moved since, so that it can rely on no recorded path."""
    folder = tmp_path_factory.mktemp("installed")
    run("cmake", "--install", build, "--prefix", folder / "first")
    return (folder / "first").rename(folder / "moved")


def pkg_config(prefix, *arguments):
    path = {"PKG_CONFIG_PATH": str(prefix / "lib/pkgconfig")}
    return run("pkg-config", "--cflags", "--libs", *arguments, env=path).split()


def exports(prefix, library):
    listed = run("nm", "-D", "--defined-only", "-j", prefix / f"lib/lib{library}.so")
    return set(listed.split())


def needs(binary):
    return set(re.findall(r"NEEDED.*\[lib([^.]+)\.so", run("readelf", "-d", binary)))


def test_the_readmes_program_survives_a_failing_server(prefix, serve, tmp_path):
    (source,) = re.findall(r"```c\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)
    (tmp_path / "fetch.c").write_text(source)
    run("cc", "-std=c11", *STRICT, "fetch.c", *pkg_config(prefix, "respite-curl"), cwd=tmp_path)
    server = serve(answer(503), answer(200, "42"))
    printed = run(tmp_path / "a.out", server.url, env={"LD_LIBRARY_PATH": str(prefix / "lib")})
    assert (printed.strip(), len(server.requests)) == ("42", 2)


def test_every_header_stands_alone_in_c_and_in_cpp(prefix):
    headers = sorted(path.name for path in (prefix / "include/respite").iterdir())
    assert headers == sorted(path.name for path in (ROOT / "include/respite").iterdir())
    for header in headers:
        for compiler in (["cc", "-std=c11", "-xc"], ["c++", "-std=c++11", "-xc++"]):
            run(*compiler, *STRICT, "-fsyntax-only", f"-I{prefix}/include", "-",
                input=f"#include <respite/{header}>\n")


def test_exactly_the_declared_functions_are_exported_and_cpp_links_them(prefix, tmp_path):
    headers = list((prefix / "include/respite").iterdir())
    text = "".join(header.read_text() for header in headers)
    declared = set(re.findall(r"^RESPITE_API[^;(]*\b(respite_\w+)\(", text, re.MULTILINE))
    exported = [name for library in LIBRARIES for name in exports(prefix, library)]
    assert sorted(exported) == sorted(declared)

    includes = "".join(f"#include <respite/{header.name}>\n" for header in headers)
    uses = ", ".join(f"(void *)&{name}" for name in declared)
    run("c++", "-xc++", "-", "-o", tmp_path / "all", *pkg_config(prefix, *LIBRARIES),
        input=f"{includes}void *all[] = {{{uses}}};\nint main() {{}}\n")


def test_no_released_symbol_has_gone(prefix):
    lines = (HERE / "symbols.txt").read_text().splitlines()
    listed = {tuple(line.split()) for line in lines if not line.startswith("#")}
    exported = {(library, name) for library in LIBRARIES for name in exports(prefix, library)}
    assert listed - exported == set(), "programs that were linked against these would break"
    assert exported - listed == set(), "add these to symbols.txt"


def test_the_archives_define_no_name_without_a_prefix(prefix):
    for library in LIBRARIES:
        names = run("nm", "-g", "--defined-only", "-j", prefix / f"lib/lib{library}.a").split()
        assert [name for name in names if not re.match(r"respite_|rsp_|.*\.o:", name)] == []


def test_each_library_links_only_what_it_is_for(prefix):
    assert needs(prefix / "lib/librespite.so") == {"c"}
    assert needs(prefix / "lib/librespite-curl.so") == {"c", "respite", "curl", "cares"}


def test_only_librespite_keeps_the_list_of_dependencies(prefix):
    holders = [library for library in LIBRARIES
               if "respite_close" in run("nm", "--defined-only", "-j",
                                         prefix / f"lib/lib{library}.so").split()]
    assert holders == ["respite"]


@pytest.mark.parametrize("way", ["find_package", "FetchContent"])
def test_a_cmake_project_can_use_it(way, prefix, repository, serve, tmp_path):
    shutil.copytree(HERE / "consumer", tmp_path / "source")
    option = (f"-DCMAKE_PREFIX_PATH={prefix}" if way == "find_package"
              else f"-DRESPITE_GIT={repository.as_uri()}")
    build_with_cmake(tmp_path / "source", tmp_path / "build", option)
    (tmp_path / "respite.yaml").write_text(
        "dependencies: {api: {idempotency: {keys: enforce}, timeout: {ledger: 20s}}}")
    server = serve(answer(201, "first"), answer(201, "second"))
    printed = [run(tmp_path / "build" / program, server.url, cwd=tmp_path)
               for program in ("shared", "static")]
    assert (printed, len(server.requests)) == (["first\n", "first\n"], 1)
    assert "respite" not in needs(tmp_path / "build/static")


def test_the_debian_package(build, tmp_path):
    run("cpack", "-G", "DEB", "-B", tmp_path, cwd=build)
    (package,) = tmp_path.glob("respite_*.deb")
    assert "libcurl4" in run("dpkg-deb", "--field", package, "Depends")
    run("dpkg-deb", "--extract", package, tmp_path / "root")
    usr = tmp_path / "root/usr"
    for path in ["lib/librespite.so.0", "include/respite/respite.h", "share/man/man1/respite.1",
                 "share/man/man1/respite-proxy.1", "share/bash-completion/completions/respite",
                 "share/respite/respite.rules.yml", "lib/systemd/system/respite.service",
                 "share/doc/respite/docs/settings.md"]:
        assert (usr / path).stat().st_size > 0
    assert "payments" in run(usr / "bin/respite", "check", usr / "share/respite/respite.yaml")
