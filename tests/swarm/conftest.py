import contextlib
import os
import signal
import sys
from pathlib import Path

import pytest

from tests.swarm.helpers import processes_of
from tracerig.agents.swarm import Swarm
from tracerig.errors import MissingPrerequisite
from tracerig.toolchains import build, recipes


@pytest.fixture(scope="session")
def stub():
    try:
        return str(build(recipes()["swarm-stub"]).path)
    except MissingPrerequisite as error:
        pytest.skip(str(error))


@pytest.fixture
def swarm(tmp_path, monkeypatch):
    """An empty swarm, which the command uses too. The working directory is an empty folder."""
    work = tmp_path / "work"
    work.mkdir()
    monkeypatch.chdir(work)
    # Also the tag by which `processes_of` knows what this test started.
    monkeypatch.setenv("TRACERIG_SWARM_ROOT", str(tmp_path / "root"))
    made = Swarm()
    yield made
    for process in processes_of(made):
        with contextlib.suppress(ProcessLookupError):
            os.kill(process.pid, signal.SIGKILL)


@pytest.fixture
def scripted(swarm):
    """Spawns a stand-in child that runs some Python, with the names in child.py."""

    def spawn(source, task="", **options):
        child = Path(__file__).with_name("child.py")
        return swarm.spawn(task, exe=sys.executable, args=["-S", str(child), source], **options).id

    return spawn
