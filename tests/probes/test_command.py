import json
import shutil
import sys

import pytest

from tests.probes.helpers import OPENSSL, SHARED, compile_c, stand_ins, symbol_offsets
from tracerig.cli import main
from tracerig.recorder.probes import loader

MAIN = "int main(void) { return 0; }\n"


@pytest.fixture
def probes(plan_cache, capsys):
    def run(*args):
        status = main(["probes", *map(str, args), "--json"])
        out, err = capsys.readouterr()
        return status, json.loads(out) if out else None, err

    return run


@pytest.fixture(scope="module")
def built(cc, tmp_path_factory):
    return compile_c(cc, tmp_path_factory.mktemp("built") / "agent", stand_ins(*OPENSSL) + MAIN)


@pytest.fixture
def agent(built, tmp_path):
    return place(built, tmp_path / "real" / "agent")


def place(source, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    return shutil.copy(source, path)


def script(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    path.chmod(0o755)
    return path


def paths(answer):
    status, document, _ = answer
    assert status == 0
    return [plan["path"] for plan in document["plans"]]


def test_json_and_text_give_the_points(probes, agent, capsys):
    status, document, _ = probes(agent)
    (plan,) = document["plans"]
    assert (status, document["version"]) == (0, 1)
    assert (plan["library"], plan["resolver"], plan["source"]) == ("openssl", "openssl-symbols", "executable")
    where = symbol_offsets(agent)
    assert [(point["symbol"], point["offset"], point["direction"]) for point in plan["points"]] == [
        ("SSL_write", where["SSL_write"], "outbound"),
        ("SSL_read", where["SSL_read"], "inbound"),
        ("SSL_free", where["SSL_free"], "control"),
    ]
    assert main(["probes", str(agent)]) == 0
    assert f"{where['SSL_read']:#x}  inbound   SSL_read" in capsys.readouterr().out


@pytest.mark.parametrize("option", [("--provider", "go"), ("--source", "shared-library")])
def test_a_filter_that_matches_nothing_says_what_there_is(probes, agent, option):
    status, document, message = probes(agent, *option)
    assert (status, document["plans"]) == (1, [])
    assert "has: openssl (executable)" in message


def test_a_program_with_no_tls_exits_1(cc, probes, tmp_path):
    status, document, message = probes(compile_c(cc, tmp_path / "plain", MAIN))
    assert (status, document["plans"]) == (1, [])
    assert f"no TLS probe points in {tmp_path}/plain" in message


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("just words", "neither an ELF file nor a script"),
        ("#!/no/such/interpreter", "cannot run: '/no/such/interpreter' does not exist"),
        ('#!/bin/sh\nexec "${0%/*}/bad"', "leads back to itself"),
        ("\x7fELF", "damaged ELF file"),
    ],
)
def test_a_bad_file_exits_2(probes, tmp_path, text, message):
    status, document, error = probes(script(tmp_path / "bad", text))
    assert (status, document) == (2, None)
    assert message in error


@pytest.mark.parametrize(
    ("name", "message"),
    [("no-such-agent", "is not on PATH"), ("./nothing", "does not exist"), ("/", "not a file")],
)
def test_a_bad_name_exits_2(probes, name, message):
    status, _, error = probes(name)
    assert status == 2
    assert message in error


@pytest.mark.parametrize(
    "text",
    [
        "#!REAL/agent --flag",
        "#!/usr/bin/env agent",
        "#!/usr/bin/env -S -u NAME A=b agent --flag",
        '#!/bin/sh\nexec REAL/agent "$@"',
        '#!/bin/sh\nexec 2>&1\nexport D="$(cd "$(dirname "$0")" && pwd)"\nexec -a x "${D}/../real/agent"',
        '#!/bin/sh\nif a; then\n exec /gone\nelse\n A=b exec env C=d "${0%/*}/../real/agent"\nfi',
        "#!/bin/sh\n'''exec' \"REAL/agent\" \"$0\" \"$@\"\n' '''",
    ],
)
def test_a_script_on_path_is_followed_and_not_run(probes, agent, tmp_path, monkeypatch, text):
    shebang, _, rest = text.replace("REAL", str(agent.parent)).partition("\n")
    script(tmp_path / "bin" / "launcher", f"{shebang}\n: > {tmp_path}/ran\n{rest}\n")
    monkeypatch.setenv("PATH", f"{tmp_path}/bin:{agent.parent}")
    assert paths(probes("launcher")) == [str(agent)]
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("home", ["node_modules", "node_modules/@maker/agent/node_modules"])
def test_an_npm_launcher_leads_to_its_platform_package(probes, built, tmp_path, home):
    package = tmp_path / "node_modules/@maker/agent"
    launcher = script(package / "bin/cli.js", "#!/usr/bin/env node\n")
    platforms = [f"@maker/agent-{name}" for name in ("linux-x64-musl", "linux-arm64", "linux-x64")]
    manifest = {"bin": {"agent": "./bin/cli.js"}, "optionalDependencies": dict.fromkeys(platforms, "1")}
    (package / "package.json").write_text(json.dumps(manifest))
    for platform in platforms:
        for name in ("a-helper", "agent"):
            native = place(built, tmp_path / home / platform / "vendor/bin" / name)
    (tmp_path / "link").symlink_to(launcher)
    shim = script(
        tmp_path / "shim", f'#!/bin/sh\nexec "{place(built, tmp_path / "node")}" "{launcher}" "$@"\n'
    )
    assert paths(probes(tmp_path / "link")) == paths(probes(shim)) == [str(native)]


def test_a_pyenv_shim_leads_to_the_selected_version(probes, built, tmp_path, monkeypatch):
    shim = script(tmp_path / "shims/tool", "#!/bin/sh\n")
    old, new = (place(built, tmp_path / "versions" / version / "bin/tool") for version in ("1", "2"))
    (tmp_path / "version").write_text("1\n")
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("PYENV_VERSION", raising=False)
    assert paths(probes(shim)) == [str(old)]
    (tmp_path / ".python-version").write_text("2\n")
    assert paths(probes(shim)) == [str(new)]


@pytest.mark.parametrize(
    ("tags", "winner"), [("--disable-new-dtags", "own"), ("--enable-new-dtags", "chosen")]
)
def test_libraries_are_searched_in_the_loaders_order(cc, probes, tmp_path, monkeypatch, tags, winner):
    own = compile_c(cc, tmp_path / "own/libtls.so", stand_ins(*OPENSSL), *SHARED)
    place(own, tmp_path / "chosen/libtls.so")
    script(tmp_path / "other/libtls.so", "not for this machine")
    program = compile_c(
        cc, tmp_path / "program", MAIN, f"-L{own.parent}", "-ltls", f"-Wl,{tags},-rpath,$ORIGIN/own"
    )
    monkeypatch.delenv("LD_LIBRARY_PATH", raising=False)
    assert paths(probes(program)) == [str(own)]
    monkeypatch.setenv("LD_LIBRARY_PATH", f"{tmp_path}/other:{tmp_path}/chosen")
    assert paths(probes(program, "--source", "shared-library")) == [f"{tmp_path}/{winner}/libtls.so"]


def test_a_library_of_a_library_is_found_or_named_as_missing(cc, probes, tmp_path):
    tls = compile_c(cc, tmp_path / "lib/libinner.so", stand_ins(*OPENSSL), *SHARED)
    compile_c(cc, tmp_path / "lib/libouter.so", stand_ins("get"), *SHARED, f"-L{tls.parent}", "-linner")
    link = (f"-L{tls.parent}", "-louter", f"-Wl,-rpath-link,{tls.parent},-rpath,$ORIGIN/lib")
    handed_down = compile_c(cc, tmp_path / "rpath", MAIN, *link, "-Wl,--disable-new-dtags")
    not_handed_down = compile_c(cc, tmp_path / "runpath", MAIN, *link, "-Wl,--enable-new-dtags")
    assert paths(probes(handed_down)) == [str(tls)]
    status, _, message = probes(not_handed_down)
    assert status == 1
    assert "cannot find libinner.so" in message


def test_python_leads_to_the_openssl_that_it_loads(probes):
    import ssl  # noqa: F401

    (path,) = paths(probes(sys.executable, "--provider", "openssl"))
    with open("/proc/self/maps") as maps:
        assert path in maps.read()


@pytest.mark.parametrize(
    "lines", ["A=x\n" + "A=$A$A\n" * 64, "$( dirname $0 " * 290 + "\n"], ids=["doubling", "never closed"]
)
def test_a_script_cannot_make_its_reader_blow_up(probes, agent, tmp_path, lines):
    launcher = script(tmp_path / "launcher", f"#!/bin/sh\n{lines * 10}exec {agent}\n")
    assert paths(probes(launcher)) == [str(agent)]


@pytest.mark.parametrize(
    "manifest",
    ["[" * 100_000, '{"bin": {"a": "\\u0000"}}', '{"bin": {"a": "loop"}}'],
    ids=["deep", "NUL", "loop"],
)
def test_a_broken_package_json_is_passed_over(probes, agent, tmp_path, manifest):
    (tmp_path / "package.json").write_text(manifest)
    (tmp_path / "loop").symlink_to("loop")
    assert paths(probes(script(tmp_path / "launcher", f"#!{agent}\n"))) == [str(agent)]


def test_what_is_broken_in_ld_so_conf_is_passed_over(probes, cc, tmp_path, monkeypatch):
    library = compile_c(cc, tmp_path / "lib" / "libtls.so", stand_ins(*OPENSSL), *SHARED)
    program = compile_c(cc, tmp_path / "program", MAIN, f"-L{library.parent}", "-ltls")
    config = tmp_path / "etc [1]" / "ld.so.conf"
    script(config, "include a\0/* \ninclude ../lib ../*/ld.so.conf ../*/../*/ld.so.conf *.more\n")
    script(config.with_suffix(".more"), f"{library.parent}\n")
    monkeypatch.setattr(loader, "_CONFIG", config)
    assert paths(probes(program)) == [str(library)]
