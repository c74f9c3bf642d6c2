"""Go's crypto/tls, whose goroutines move between threads and whose stacks move in memory."""

import functools
import os
import subprocess

import pytest

from tests.capture.helpers import PROGRAMS, trace
from tracerig import toolchains
from tracerig.paths import cache_dir
from tracerig.recorder.capture.events import Closed, Opened


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    """Builds programs/NAME.go. TRACERIG_TEST_GO names another Go to build it with."""
    go, folder = toolchains.tool("go"), tmp_path_factory.mktemp("go")
    settings = {
        "CGO_ENABLED": "0",
        "GOFLAGS": "-buildvcs=false -trimpath",
        "GOCACHE": str(cache_dir() / "go"),
    }

    @functools.cache
    def build(name):
        command = [
            os.environ.get("TRACERIG_TEST_GO", go.path),
            "build",
            "-ldflags=-s -w",
            "-o",
            folder / name,
        ]
        subprocess.run([*command, PROGRAMS / f"{name}.go"], check=True, env=go.environment() | settings)
        return folder / name

    return build


# With a hundred, some goroutines find their slot in the table of calls taken.
@pytest.mark.parametrize(("count", "lines"), [(8, 500), (100, 10)])
def test_goroutines_with_moving_stacks_lose_nothing(server, built, count, lines):
    result = trace([built("goroutines"), server.port, count, lines])
    result.assert_equals(server, count)
    assert {(opened.library, opened.server_port) for opened in result.of(Opened)} == {("go", server.port)}


def test_a_run_of_reads_hardly_stops(server, built, capfd):
    trace([built("reads"), server.port, "burst"]).assert_equals(server, 1)
    assert 0 < int(capfd.readouterr().out) < 200


def test_a_read_that_ended_in_a_panic_is_not_taken_for_the_next(server, built):
    result = trace([built("reads"), server.port, "panics"])
    (first, _), second = server.exchanges()
    assert (result.returncode, result.degraded, result.streams()) == (0, [], [(first, b""), second])


def test_a_client_that_stops_reading_and_closes_gets_a_new_stream_at_the_same_address(server, built):
    trace([built("reads"), server.port, "reuses"]).assert_equals(server, 50)


def test_a_connection_closed_under_its_reader_keeps_its_last_bytes_and_ends_at_once(server, built, capfd):
    result = trace([built("reads"), server.port, "closes"])
    got = [bytes.fromhex(line) for line in capfd.readouterr().out.split()]
    assert (result.returncode, result.degraded, len(got)) == (0, [], 100)
    assert result.streams() == sorted((b"GET %d 300\n" % turn, each) for turn, each in enumerate(got))
    assert [type(each) for each in result.of(Opened | Closed)] == [Opened, Closed] * 100
