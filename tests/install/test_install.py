"""Respite as others get it: installed, packaged, and built into their own projects."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from support.programs import ROOT, environment
from install.abi import abi_breaks
from support.released import released_tree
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
    """Its names, less those that only Respite's other libraries can link."""
    listed = run("nm", "-D", "--defined-only", "-j", prefix / f"lib/lib{library}.so")
    return {name for name in listed.split()
            if not re.search(r"RESPITE_PRIVATE_|^rsp_\w+_shares_engine$", name)}


def defined(binary):
    """The functions of external linkage that it holds a copy of, exported or not."""
    return set(re.findall(r" [Tt] ((?:rsp|respite)_\w+)$", run("nm", binary), re.MULTILINE))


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
        compilers = ([["c++", "-std=c++17", "-xc++"]] if header.endswith(".hpp") else
                     [["cc", "-std=c11", "-xc"], ["c++", "-std=c++11", "-xc++"]])
        for compiler in compilers:
            run(*compiler, *STRICT, "-fsyntax-only", f"-I{prefix}/include", "-",
                input=f"#include <respite/{header}>\n")


def test_exactly_the_declared_functions_are_exported_and_cpp_links_them(prefix, tmp_path):
    headers = list((prefix / "include/respite").glob("*.h"))
    text = "".join(header.read_text() for header in headers)
    declared = set(re.findall(r"^RESPITE_API[^;(]*\b(respite_\w+)\(", text, re.MULTILINE))
    exported = [name for library in LIBRARIES for name in exports(prefix, library)]
    assert sorted(exported) == sorted(declared)

    includes = "".join(f"#include <respite/{header.name}>\n" for header in headers)
    uses = ", ".join(f"(void *)&{name}" for name in declared)
    run("c++", "-xc++", "-", "-o", tmp_path / "all", *pkg_config(prefix, *LIBRARIES),
        input=f"{includes}void *all[] = {{{uses}}};\nint main() {{}}\n")


@pytest.mark.parametrize("library", LIBRARIES)
def test_the_released_abi_is_kept(library, prefix):
    old = released_tree()
    assert abi_breaks(old / "include/respite", old / f"build/lib/lib{library}.so",
                      prefix / "include/respite", prefix / f"lib/lib{library}.so") == []


@pytest.mark.parametrize("before, after, is_kept", [
    ("int b; int reserved[2];", "int b; int c; int reserved[1];", True),
    ("int b; int reserved[2];", "int c; int b; int reserved[1];", False),
    ("int b; int reserved[2];", "int b; int c; int reserved[2];", False),
    ("int b;", "float b;", False),
    ("X, Y", "X, Y, Z", True),
    ("X, Y", "Z, X, Y", False),
    ("int n", "long n", False),
])
def test_the_abi_check_knows_a_break(before, after, is_kept, tmp_path):
    header = """struct respite_s { int a; int b; int reserved[2]; }; enum respite_e { X, Y };
                #define F int respite_f(struct respite_s *s, enum respite_e e, int n)\n"""
    sides = []
    for name, text in (("old", header), ("new", header.replace(before, after))):
        (folder := tmp_path / name).mkdir()
        (folder / "api.h").write_text(text)
        (folder / "f.c").write_text('#include "api.h"\nF { return 0; }\n')
        run("cc", "-g", "-shared", "f.c", "-o", "f.so", cwd=folder)
        sides += [folder, folder / "f.so"]
    assert (abi_breaks(*sides) == []) == is_kept


@pytest.fixture(scope="module")
def released_program(tmp_path_factory):
    """The consumer as 0.1.0's users built it. LD_LIBRARY_PATH chooses its libraries."""
    old, program = released_tree(), tmp_path_factory.mktemp("released") / "consumer"
    run("cc", old / "tests/install/consumer/main.c", "-o", program, f"-I{old}/include",
        f"-L{old}/build/lib", *(f"-l{library}" for library in LIBRARIES))
    return program


def pay_with(program, libraries, server, folder):
    """Runs the consumer with each library taken from its folder in `libraries`."""
    (folder / "respite.yaml").write_text(
        "dependencies: {api: {idempotency: {keys: enforce}, timeout: {ledger: 20s}}}")
    for library, source in libraries.items():
        shutil.copy(source / f"lib{library}.so.0", folder)
    return subprocess.run([program, server.url], cwd=folder, text=True, capture_output=True,
                          env=environment({"LD_LIBRARY_PATH": str(folder)}), timeout=60)


def test_a_released_binary_runs_on_these_libraries(released_program, prefix, serve, tmp_path):
    server = serve(answer(201, "first"), answer(201, "second"))
    libraries = dict.fromkeys(LIBRARIES, prefix / "lib")
    printed = [pay_with(released_program, libraries, server, tmp_path).stdout for _ in range(2)]
    assert (printed, len(server.requests)) == (["first\n", "first\n"], 1)


@pytest.mark.parametrize("outdated", LIBRARIES)
def test_a_library_of_the_first_release_is_refused(outdated, released_program, prefix, serve,
                                                   tmp_path):
    server = serve(answer(201))
    libraries = dict.fromkeys(LIBRARIES, prefix / "lib")
    libraries[outdated] = released_tree() / "build/lib"
    done = pay_with(released_program, libraries, server, tmp_path)
    cause = "RESPITE_PRIVATE_" if outdated == "respite" else f"lib{outdated} is 0.1.0"
    assert (done.returncode != 0, cause in done.stderr, server.requests) == (True, True, [])


def test_an_engine_with_other_headers_is_refused(released_program, repository, prefix, serve,
                                                 tmp_path):
    shutil.copytree(repository, tmp_path / "source")
    header = tmp_path / "source/src/policy/policy.h"
    header.write_text(header.read_text().replace("struct respite_policy {",
                                                 "struct respite_policy {\n    long one_more;"))
    run("cmake", "-S", tmp_path / "source", "-B", tmp_path / "build", "-DRESPITE_PROGRAMS=OFF",
        "-DCMAKE_BUILD_TYPE=None")
    run("cmake", "--build", tmp_path / "build", "--target", "respite", "--parallel", JOBS)
    server = serve(answer(201))
    libraries = {**dict.fromkeys(LIBRARIES, prefix / "lib"), "respite": tmp_path / "build/lib"}
    done = pay_with(released_program, libraries, server, tmp_path)
    assert re.search(r"version `RESPITE_PRIVATE_\w+' not found", done.stderr)
    assert server.requests == []


def test_the_archives_define_no_name_without_a_prefix(prefix):
    for library in LIBRARIES:
        names = run("nm", "-g", "--defined-only", "-j", prefix / f"lib/lib{library}.a").split()
        # DW.ref is the compiler's own, for unwinding, and no C name can clash with it.
        assert [name for name in names if not re.match(r"respite_|rsp_|DW\.ref|.*\.o:", name)] == []


def test_each_library_links_only_what_it_is_for(prefix):
    assert needs(prefix / "lib/librespite.so") == {"c"}
    assert needs(prefix / "lib/librespite-curl.so") - {"gcc_s"} == {"c", "respite", "curl", "cares"}


@pytest.mark.parametrize("library", LIBRARIES[1:])
def test_no_other_library_has_a_copy_of_the_engine(library, prefix):
    engine = defined(prefix / "lib/librespite.so")
    assert "respite_open" in engine and "rsp_fail" in engine
    assert defined(prefix / f"lib/lib{library}.so") & engine == set()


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
                 "lib/systemd/system/respite.socket", "share/respite/respite.json",
                 "share/doc/respite/docs/settings.md"]:
        assert (usr / path).stat().st_size > 0
    assert "payments" in run(usr / "bin/respite", "check", usr / "share/respite/respite.yaml")
