"""Real programs act on real files."""

import json
import os
import sys

import pytest

import tracerig
from tests.recorder.helpers import stored
from tests.recorder.helpers import tracerig as run


@pytest.fixture
def work(tmp_path):
    (folder := tmp_path / "work").mkdir()
    for name in ("a", "b", ".env"):
        (folder / name).write_text("secret contents")
    return folder


def record(work, command, **options):
    argv = ["bash", "-c", command] if isinstance(command, str) else command
    return tracerig.record(argv, output=work.with_name("t.db"), cwd=work, **options)


def effect(work, command, **options):
    record(work, command, **options).close()
    files = json.loads(run("summary", work.with_name("t.db"), "--json").stdout)["files"]
    return {os.path.relpath(x["path"], work): x["change"] for x in files if x["path"].startswith(f"{work}/")}


def python(source):
    return [sys.executable, "-I", "-S", "-c", f"import os, ctypes\n{source}"]


@pytest.mark.parametrize(
    ("command", "changes"),
    [
        ("echo > new; echo > a; rm b", {"new": "created", "a": "modified", "b": "deleted"}),
        ("echo x >> a; : >> b; cat .env", {"a": "modified"}),
        ("echo > t; mv t a", {"a": "modified"}),
        ("sed -i s/s/z/ a", {"a": "modified"}),
        ("mv a c; mv c d", {"d": "renamed"}),
        ("mv a b", {"a": "deleted", "b": "modified"}),
        ("mv a c; echo > a", {"a": "modified", "c": "created"}),
        ("echo > t; rm t; rm a; echo > a", {"a": "modified"}),
        (
            "mkdir -p d/e; cd d/e; echo > ../f; ln -s ../../a s; ln ../../b h",
            dict.fromkeys(("d/f", "d/e/s", "d/e/h"), "created"),
        ),
        ("mkdir d; echo > d/f; mv d e", {"e/f": "created"}),
        ("ln -s a link; echo > link; rm link", {"a": "modified"}),
        ("ln -s . here; rm here/a here", {"a": "deleted"}),
        ("truncate -s 2 a; echo > /dev/null; rm -f nothing; echo > no/such", {"a": "modified"}),
        ("echo > $'\\xff\\n'", {"\\xff\n": "created"}),
        (python("os.unlink('a', dir_fd=os.open('.', os.O_RDONLY))"), {"a": "deleted"}),
        (
            python("d = f'/proc/self/fd/{os.open(os.curdir, 0)}'; os.rename(d + '/a', d + '/c')"),
            {"c": "renamed"},
        ),
        (
            python("import mmap; f = open('a', 'r+b'); m = mmap.mmap(f.fileno(), 0); m[0] = 0; m.flush()"),
            {"a": "modified"},
        ),
        (python("open('a', 'r+').read()"), {}),
        (
            python("ctypes.CDLL(None).prctl(4, 0); open('new', 'w'); os.remove('a')"),
            {"new": "created", "a": "deleted"},
        ),
    ],
    ids=str,
)
def test_the_net_effect(work, command, changes):
    assert effect(work, command) == changes


def test_reads_only_on_request_and_never_contents(work):
    assert effect(work, "cat .env >/dev/null; cat a >> b", files="all") == {
        ".env": "read",
        "a": "read",
        "b": "modified",
    }
    assert b"secret contents" not in stored(work.with_name("t.db"))
    with record(work, "rm a", files="none") as trace:
        assert [action.kind for action in trace.actions() if "file" in action.kind] == []
    assert json.loads(run("summary", trace.path, "--json").stdout)["files"] is None


def test_a_failed_attempt_is_marked(work):
    with record(work, "mkdir d; touch d/f; rmdir d; echo > a/b") as trace:
        failed = [
            (x.detail.change, x.detail.path, x.detail.error)
            for x in trace.actions()
            if x.kind[:4] == "file" and x.status == "error"
        ]
    assert failed == [("deleted", f"{work}/d", "ENOTEMPTY"), ("created", f"{work}/a/b", "ENOTDIR")]


def test_a_scan_gives_a_bounded_trace_that_still_shows_what_came_after(work):
    for folder in range(40):
        (work / "tree" / str(folder)).mkdir(parents=True)
        for number in range(100):
            (work / "tree" / str(folder) / str(number)).touch()
    scan = "import glob\nfor path in glob.glob('tree/*/*') + ['.env']: open(path).close()"
    with record(work, python(scan), files="all") as trace:
        reads = [x.detail.path for x in trace.actions("file.read") if x.detail.path.startswith(str(work))]
        (bulk,) = trace.actions("file.bulk_read")
    assert (len(reads), reads[-1]) == (101, f"{work}/.env")
    assert (bulk.detail.count, bulk.detail.folder) == (3900, f"{work}/tree")


def test_a_key_in_a_path_is_masked(work):
    key = "Zq7vK2mW9xR4tB8nL5cJ3hF6"
    record(work, "touch $OPENAI_API_KEY", env=os.environ | {"OPENAI_API_KEY": key}).close()
    assert key.encode() not in stored(work.with_name("t.db"))
