"""The JDK's own TLS. TRACERIG_TEST_JAVA names more `java` commands to try, with spaces between."""

import os
import subprocess
import time

import pytest

from tests.capture.helpers import ENVIRONMENT, PROGRAMS, Server, find_plans, python, trace
from tests.capture.test_peers import peers
from tracerig import toolchains
from tracerig.recorder.capture import Capture
from tracerig.recorder.capture.events import Diagnostic, Opened
from tracerig.recorder.probes import watch


@pytest.fixture(scope="module")
def classes(tmp_path_factory):
    folder, javac = tmp_path_factory.mktemp("classes"), toolchains.tool("java").path.with_name("javac")
    subprocess.run(
        [javac, "-Xlint:all", "-Werror", "--release", "11", "-d", folder, PROGRAMS / "Talk.java"], check=True
    )
    return folder


@pytest.mark.parametrize("java", ["", *os.environ.get("TRACERIG_TEST_JAVA", "").split()])
def test_it_is_read_and_the_program_sees_nothing_of_that(server, server_context, classes, capfd, java):
    with Server(server_context) as other:
        # The JVM then checks the rewritten classes, which it otherwise trusts.
        options = ["-Xverify:all", "-XX:TieredStopAtLevel=1", "-XX:-UsePerfData", "-cp", classes]
        command = [java or toolchains.tool("java").path, *options, "Talk", str(server.port), str(other.port)]
        result = trace(command, watch=watch)
        traced = capfd.readouterr()
        assert (result.returncode, result.of(Diagnostic)) == (0, []), traced.err
        assert result.streams() == sorted(server.exchanges() + other.exchanges())
        subprocess.run(command, env=ENVIRONMENT, check=True)
    assert traced == capfd.readouterr()
    assert "AppInputStream.read(" in traced.out
    assert {each.library for each in result.of(Opened)} == {"jdk"}
    assert sorted(each[:2] for each in peers(result)) == sorted([(server.port,) * 2, (other.port,) * 2] * 2)


def test_tls_that_is_not_read_is_reported_while_its_process_runs(server):
    source = "c = secure(); ask(c); import signal; signal.pause()"
    deadline = time.monotonic() + 60
    with Capture(python(source, server.port), lambda *_: (), env=ENVIRONMENT) as capture:
        for batch in capture:
            if found := [each.code for each in batch if isinstance(each, Diagnostic)]:
                break
            assert time.monotonic() < deadline
    assert found == ["tls-without-plaintext"]


def test_a_write_to_the_engines_descriptor_fails_as_it_would_untraced():
    source = "os.write(0x74726967, bytes(20))"
    assert trace(python(source), find_plans).returncode == 1
