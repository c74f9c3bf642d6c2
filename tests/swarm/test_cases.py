"""The driver's checks can fail. The cases themselves run under `tracerig check`."""

import json
import shlex

import pytest

from tracerig.paths import shipped
from tracerig.process import Network
from tracerig.suite.draw import draw
from tracerig.suite.drivers import Context
from tracerig.suite.drivers.swarm import Settings, drive
from tracerig.toolchains import Artifact


def verdicts(settings, name, script, tmp_path):
    exe = tmp_path / "stand-in"
    exe.write_text(f"#!/bin/sh\n{script}\n")
    exe.chmod(0o700)
    artifact = Artifact(name=name, path=exe, version="", tls=(), bin_dirs=())
    with Network() as network:
        given = {"folder": tmp_path, "artifacts": {name: artifact}, "seed": 1, "network": network}
        context = Context(**given, progress=print, require_tracer=lambda: None)
        return {check.name: check for check in drive(settings, context)}


@pytest.mark.parametrize(
    ("script", "failing", "said"),
    [
        ('[ $# = 6 ] && set -- "$@" "first task"; exec {stub} "$@"', "resume", "the logged replies"),
        ('touch litter; exec {stub} "$@"', "shutdown", "litter"),
    ],
    ids=["repeats-its-task", "litters"],
)
def test_a_stub_that_breaks_the_contract_fails(stub, tmp_path, script, failing, said):
    checks = verdicts(Settings(), "swarm-stub", script.format(stub=shlex.quote(stub)), tmp_path)
    first = next(check for check in checks.values() if check.verdict != "pass")
    assert (first.name, said in first.detail) == (failing, True)


def test_a_cli_that_only_seems_to_resume_fails(tmp_path):
    # The stand-in has no tools, so its wrapper reports one.
    result = f"ran-{draw(1, 'swarm', 'claude').workload.tool_marker}"
    block = {"type": "tool_result", "tool_use_id": "1", "content": result}
    line = json.dumps({"type": "user", "message": {"content": [block]}})
    standin = shlex.quote(str(shipped() / "workloads/standin/cli.py"))
    script = f"echo '{line}'; exec {standin} \"$@\""
    checks = verdicts(Settings("claude", ("--fault=recall",)), "claude", script, tmp_path)
    assert [name for name, check in checks.items() if check.verdict != "pass"] == ["history", "trace"]
    assert "the count of each prompt in turn 2" in checks["history"].detail
