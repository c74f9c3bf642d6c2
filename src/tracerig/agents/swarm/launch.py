"""Starting a watcher that will outlive this process."""

import json
import os
import subprocess
from collections.abc import Mapping

from tracerig.agents.swarm import liveness, stored
from tracerig.agents.swarm.state import WATCHER_DIED, Folder, State
from tracerig.errors import TracerigError
from tracerig.process import python_module, tail


def launch(folder: Folder, state: State, env: Mapping[str, str], task: str = "", lost: bool = False) -> None:
    """Returns once the child runs. The caller holds the start lock. `lost`: the last watcher died."""
    folder.inbox.unlink(missing_ok=True)
    folder.log.touch(0o600)
    # Held before the state says `running`, and then handed on: the agent never looks dead meanwhile,
    # and a stop that comes now waits in it for the watcher.
    lifeline = liveness.create(folder.lifeline)
    try:
        stored.save(folder.state, state)
        watcher = subprocess.Popen(
            [*python_module("tracerig.agents.swarm.watcher"), str(folder.path), str(lifeline)],
            cwd="/",
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            pass_fds=[lifeline],
            start_new_session=True,
        )
    finally:
        os.close(lifeline)
    said, _ = watcher.communicate(json.dumps({"env": dict(env), "task": task, "lost": lost}).encode())
    state = folder.read()
    if state.status == "failed" and state.exit_code is None:
        cause = tail(said) if said and state.detail == WATCHER_DIED else state.detail
        raise TracerigError(
            f"agent '{folder.path.name}' did not start: {cause}",
            f"Mend that, and delete {folder.path}."
            if state.generation == 1
            else "Mend that, and resume it again.",
        )
