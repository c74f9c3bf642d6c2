import os
import shutil
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.toolchains.helpers import output, script
from tracerig.errors import BuildError, InputError
from tracerig.process import Tree
from tracerig.toolchains import build, recipes, status

BUILD_DEMO = (
    "import sys; from tracerig.toolchains import build, recipes;"
    "build(recipes([sys.argv[1]])['demo'], lambda line: print(line, flush=True))"
)


@pytest.fixture
def demo(project, recipe):
    (project / "word.h").write_text('#define WORD "one"\n')
    (project / "main.c").write_text('#include <stdio.h>\n#include "word.h"\nint main(void) { puts(WORD); }\n')
    return recipe('kind = "cc"\nsources = ["*.c"]')


@pytest.fixture
def gate(tmp_path, monkeypatch):
    """A FIFO at which the compiler stops, with half its output written, for as long as the FIFO exists."""
    fifo = tmp_path / "gate"
    os.mkfifo(fifo)
    hold = f"""
        [ "$1" = --version ] || [ ! -p '{fifo}' ] || {{
            for word; do [ "$last" = -o ] && echo half > "$word"; last=$word; done
            cat '{fifo}'
        }}
        exec cc "$@"
    """
    monkeypatch.setenv("CC", str(script(tmp_path / "held-cc", hold)))
    return fifo


def builder(project):
    return Tree([sys.executable, "-c", BUILD_DEMO, project], stdout=subprocess.PIPE)


def test_a_second_build_starts_no_process(demo, monkeypatch):
    said = []
    first = build(demo, said.append)
    assert output(first.path) == "one"

    monkeypatch.setattr(subprocess, "Popen", None)
    assert build(demo, said.append) == first
    assert said[0] == "building demo"
    assert said.count("building demo") == 1


def test_the_key_is_the_content_and_not_the_time_or_the_place(demo, project, tmp_path):
    first = build(demo).path
    copy = shutil.copytree(project, tmp_path / "elsewhere", copy_function=shutil.copyfile)
    assert build(recipes([copy])["demo"]).path == first

    before = (project / "word.h").stat()
    (project / "word.h").write_text('#define WORD "two"\n')
    os.utime(project / "word.h", ns=(before.st_atime_ns, before.st_mtime_ns))
    assert output(build(demo).path) == "two"


def test_a_new_compiler_version_builds_again(demo, tmp_path, monkeypatch):
    def built_by(version):
        body = f'[ "$1" = --version ] && exec echo {version}; exec cc "$@"'
        monkeypatch.setenv("CC", str(script(tmp_path / "other-cc", body)))
        return build(demo).path

    assert built_by("9.1") != built_by("10.1")


def test_nothing_is_written_beside_the_sources(demo, project):
    before = sorted(project.rglob("*"))
    project.chmod(0o555)
    try:
        build(demo)
    finally:
        project.chmod(0o755)
    assert sorted(project.rglob("*")) == before


def test_a_second_process_waits_and_does_not_build_again(demo, project, gate):
    with builder(project) as first, gate.open("w") as held, builder(project) as second:
        assert second.stdout.readline() == b"waiting for another build of demo\n"
        gate.unlink()
        held.close()
        assert (first.wait(), second.wait()) == (0, 0)
        assert second.stdout.read() == b""
    assert output(build(demo).path) == "one"


def test_threads_share_one_build(demo):
    said = []
    with ThreadPoolExecutor(4) as pool:
        paths = set(pool.map(lambda _: build(demo, said.append).path, range(4)))
    assert len(paths) == 1
    assert said.count("building demo") == 1


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupted_build_is_never_used(demo, project, cache, gate, number):
    with builder(project) as tree, gate.open("w"):
        (half,) = cache.glob("builds/demo-*/demo")
        tree.send_signal(number)
        assert tree.wait() != 0
    gate.unlink()

    assert half.exists() == (number == signal.SIGKILL)
    assert status(demo).state == "will be built"
    assert output(build(demo).path) == "one"


def test_a_failed_build_shows_the_end_of_its_log_and_where_the_rest_is(demo, project, cache):
    (project / "main.c").write_text("int main(void) { return no_such_name; }\n")
    with pytest.raises(
        BuildError, match=r"(?s)^building demo failed: \S+ exited with 1.*no_such_name"
    ) as raised:
        build(demo)
    (log,) = cache.glob("builds/demo-*.log")
    assert str(log) in raised.value.next_step
    assert not list(cache.glob("builds/demo-*/"))


def test_a_missing_source_is_named(recipe):
    with pytest.raises(InputError, match=r"cannot read .*absent\.c"):
        build(recipe('kind = "cc"\nsources = ["absent.c"]'))


def test_a_cache_that_cannot_be_made_names_the_setting(demo, cache):
    cache.write_text("a file is in the way")
    with pytest.raises(BuildError, match="TRACERIG_CACHE"):
        build(demo)


def test_status_builds_nothing(demo, cache):
    assert status(demo).state == "will be built"
    assert not (cache / "builds").exists()
    version = build(demo).version
    assert (status(demo).state, status(demo).detail) == ("ready", version)
