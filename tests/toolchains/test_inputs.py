"""Whatever can change a build's product changes its key."""

import json

import pytest

from tests.toolchains.helpers import output
from tracerig.toolchains import build, tool
from tracerig.toolchains.cache import Cache
from tracerig.toolchains.inputs import sources


class Asked(Exception):
    pass


class KeysOnly(Cache):
    """A stand-in that builds nothing, and tells what it was asked for."""

    def entry(self, name, inputs, make, **more):
        if name != "demo":
            return super().entry(name, inputs, make, **more)
        raise Asked(json.dumps(inputs, sort_keys=True, default=str))


def inputs_of(recipe):
    with pytest.raises(Asked) as asked:
        recipe.make(KeysOnly())
    return str(asked.value)


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


@pytest.fixture(scope="module")
def toolchains():
    """From the usual cache, so that each test's empty one need not provision them."""
    return ":".join(str(tool(name).path.parent) for name in ("go", "cargo"))


@pytest.fixture(autouse=True)
def _on_path(toolchains, monkeypatch):
    monkeypatch.setenv("PATH", toolchains, prepend=":")


CC, GO, CARGO = 'kind = "cc"\nsources = ["main.c"]\n', 'kind = "go"', 'kind = "cargo"'
VIRTUALENV = 'kind = "virtualenv"\nrequirements = ["lib @ file://{outside}"]\n'


def test_a_file_that_is_included_from_outside_builds_again(recipe, project):
    main = '#include <stdio.h>\n#include "../shared/a.h"\nint main(void) { puts(WORD); }\n'
    write(project, {"main.c": main, "../shared/a.h": '#include "word.inc"\n'})
    for word in ("one", "two"):
        write(project, {"../shared/word.inc": f'#define WORD "{word}"\n'})
        assert output(build(recipe(CC)).path) == word


@pytest.mark.parametrize(
    ("table", "files", "changed"),
    [
        (CC + 'flags = ["-I../outside"]', {"main.c": "#include <a.h>"}, "../outside/a.h"),
        (CC + 'flags = ["-Wl,--version-script=names.map"]', {"main.c": ""}, "names.map"),
        (CC + 'flags = ["-L../outside", "-lx"]', {"main.c": ""}, "../outside/libx.a"),
        (GO, {}, "internal/target/a.go"),
        (GO, {"go.mod": "replace a.b/c => ../outside\n"}, "../outside/a.go"),
        (CARGO, {"Cargo.toml": '[dependencies]\na = { path = "../outside" }'}, "../outside/src/lib.rs"),
        (CARGO, {}, ".cargo/config.toml"),
        (VIRTUALENV, {}, "../outside/lib.py"),
    ],
)
def test_a_file_counts(recipe, project, table, files, changed):
    demo = recipe(table.replace("{outside}", str(project.parent / "outside")))
    keys = []
    for number in (1, 1, 2):
        write(project, files | {changed: f"[build]\njobs = {number}\n"})
        keys.append(inputs_of(demo))
    assert keys[0] == keys[1] != keys[2]


@pytest.mark.parametrize(
    ("table", "variable", "value"),
    [
        (CC, "CPATH", "/opt/include"),
        (GO, "GOAMD64", "v3"),
        (CARGO, "CARGO_PROFILE_RELEASE_LTO", "true"),
        (VIRTUALENV, "UV_RESOLUTION", "lowest"),
    ],
)
def test_a_variable_counts(recipe, project, monkeypatch, table, variable, value):
    write(project, {"main.c": ""})
    before = inputs_of(recipe(table))
    monkeypatch.setenv(variable, value)
    assert inputs_of(recipe(table)) != before


def test_what_go_env_has_written_counts(recipe, tmp_path, monkeypatch):
    monkeypatch.setenv("GOENV", str(tmp_path / "env"))
    before = inputs_of(recipe(GO))
    output("go", "env", "-w", "GOAMD64=v2")
    assert inputs_of(recipe(GO)) != before


def test_the_precedence_of_pins_counts(recipe, project):
    write(project, {"a.txt": "lib==1", "b.txt": "lib==2"})
    roles = [
        'constraints = "a.txt"\npreferred = ["b.txt"]',
        'constraints = "b.txt"\npreferred = ["a.txt"]',
        'preferred = ["a.txt", "b.txt"]',
        'preferred = ["b.txt", "a.txt"]',
    ]
    keys = {inputs_of(recipe(VIRTUALENV + each)) for each in roles}
    assert len(keys) == len(roles)


def test_sources_follow_links_and_leave_out_what_tools_wrote(project):
    written = ["target/a", "results/a", "sub/target/CACHEDIR.TAG", "sub/results/results.json"]
    write(project, dict.fromkeys([*written, "src/target/a", "../outside/b"], ""))
    (project / "linked").symlink_to("../outside")
    (project / "src/loop").symlink_to("..")
    assert sorted(sources(project)) == ["linked/b", "src/target/a"]
